import os
import tempfile

from guild_raytune.client import shared_files


def test_a_temporary_file_is_no_shared_output(tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_DIR", "/runs/0123456789")
    descriptor, path = tempfile.mkstemp(dir=tmp_path)
    os.close(descriptor)
    shared_files._on_audit("tempfile.mkstemp", (path,))
    assert not shared_files._is_shared_output(path)
    assert shared_files._is_shared_output(str(tmp_path / "model.pt"))
