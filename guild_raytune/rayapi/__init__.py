"""Every use of Ray's internals."""
