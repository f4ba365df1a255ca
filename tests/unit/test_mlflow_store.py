import pytest

from guild_raytune.integrations import mlflow_store


@pytest.fixture
def folders(tmp_path, monkeypatch):
    for name in ("run", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "run")
    monkeypatch.setenv("RUN_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("PROJECT_DIR", str(tmp_path / "project"))
    return tmp_path


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("mlruns", "@/project/mlruns"),
        ("../logs", "@/logs"),
        ("file:./a%20b", "file://@/project/a%20b"),
        ("file://@/run/mlruns", "file://@/project/mlruns"),
        ("sqlite:///db/a.db?timeout=9", "sqlite:///@/project/db/a.db?timeout=9"),
        ("sqlite:///@/run/mlflow.db", "sqlite:///@/project/mlflow.db"),
        *((uri, uri) for uri in ("sqlite:///:memory:", "/data/a", "databricks", "s3://a/b")),
    ],
)
def test_a_local_uri_leads_into_the_project(folders, uri, expected):
    assert mlflow_store.moved(uri.replace("@", str(folders))) == expected.replace("@", str(folders))


def test_a_node_that_lacks_the_project_keeps_the_store_in_the_run(folders):
    (folders / "project").rmdir()
    assert mlflow_store.moved("sqlite:///mlflow.db") == f"sqlite:///{folders}/run/mlflow.db"
