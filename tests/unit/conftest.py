import sys

import pytest

_STARTS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec")
_started = []

sys.addaudithook(lambda event, args: _started.append(args) if event in _STARTS else None)


@pytest.fixture(autouse=True)
def starts_no_process():
    """`make quick` runs this folder. Matplotlib lists the fonts once on each machine."""
    _started.clear()
    yield
    assert [args for args in _started if "fc-list" not in str(args)] == []
