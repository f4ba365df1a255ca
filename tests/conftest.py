import os
import signal

import pytest
from hypothesis import settings

os.environ["NO_GUILD_MODEL_FINDER"] = "1"
# The matrices of a simulated search are small, and idle threads spin on the other worker's core.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from harness import Project

# A shell ignores it for a background job, and the commands of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The cluster's tests hold Ray for long, so the other worker takes those that need none.

    The largest files follow, so that neither worker is left with one at the end.
    """
    first = ["test_cluster", "unit", "test_guild", "test_report_page", "test_tuner", "test_manual"]

    def place(item):
        names = {item.path.stem, item.path.parent.name}
        return min((first.index(name) for name in names & set(first)), default=len(first))

    items.sort(key=place)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="class")
def shared(tmp_path_factory):
    """A project whose one search a class of tests looks at from several sides."""
    made = Project(tmp_path_factory.mktemp("shared"))
    yield made
    made.close()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A Guild home for tests that write runs in this process."""
    from guild import config

    monkeypatch.setattr(config, "guild_home", lambda: str(tmp_path))
    return tmp_path
