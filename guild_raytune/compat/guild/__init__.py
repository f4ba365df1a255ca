"""Every use of Guild's internals."""
