"""The uses of Guild's and Ray's internals, and the helpers that patch any library."""
