"""Every use of another project's internals, and every monkeypatch."""
