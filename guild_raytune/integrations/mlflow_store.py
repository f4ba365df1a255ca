"""Gives all trials the MLflow store that their script has alone, in the project's folder.

MLflow finds a local store from the working folder, which for a trial is its own run.
"""

import contextlib
import fcntl
import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from guild_raytune.client.project_paths import in_project
from guild_raytune.compat import patching

_DEFAULT_FOLDER = "mlruns"  # the file store, or else the artifacts of a database
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")

_opened: set[tuple[type, str]] = set()


def moved(uri: str) -> str:
    """The URI that names the same place in the project. A server's stays as it is."""
    if (path := _local_path(uri)) is None or (new := in_project(path)) == path:
        return uri
    if uri.startswith("sqlite"):
        return uri.replace(f":///{uri.partition(':///')[2].partition('?')[0]}", f":///{new}", 1)
    return Path(new).as_uri() if uri.startswith("file:") else new


def _local_path(uri: str) -> str | None:
    parts = urlsplit(uri)
    if parts.scheme.startswith("sqlite"):
        path = unquote(uri.partition(":///")[2].partition("?")[0])
        return None if path in ("", ":memory:") or path.startswith("file:") else path
    if parts.scheme == "file":
        return unquote(parts.path)
    if parts.scheme or uri in ("databricks", "databricks-uc", "uc"):
        return None
    return uri or _DEFAULT_FOLDER


@contextlib.contextmanager
def _one_at_a_time(uri: str) -> Iterator[None]:
    """MLflow makes a local store, or an experiment there, in steps that two trials can mix up."""
    if _local_path(uri) is None and not uri.startswith(_DATABASES):
        yield
        return
    folder = Path(os.environ.get("GUILD_HOME", ""), "locks")
    if not folder.parent.is_dir():  # a cluster's node, which keeps its runs in a folder of its own
        folder = Path(os.environ["RUN_DIR"]).parent
    folder.mkdir(exist_ok=True)
    with (folder / "mlflow").open("a") as file:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _attach_to_defaults(utils: Any) -> None:
    patching.wrap(utils, "get_tracking_uri", lambda mlflows_own: moved(mlflows_own()))
    if hasattr(utils, "_has_existing_mlruns_data"):  # which chooses between files and SQLite
        patching.wrap(utils, "_has_existing_mlruns_data", _has_file_store)


def _has_file_store(_mlflows_own: Any) -> bool:
    return any(Path(in_project(_DEFAULT_FOLDER)).glob("[0-9]*/meta.yaml"))


def _attach_to_tracking(module: Any) -> None:
    def get(mlflows_own: Any, registry: Any, uri: str, artifact_uri: str | None = None) -> Any:
        if artifact_uri is None and uri.startswith(_DATABASES):
            artifact_uri = in_project(_DEFAULT_FOLDER)
        return _open(mlflows_own, registry, uri, artifact_uri)

    patching.wrap(module.TrackingStoreRegistry, "_get_store_with_resolved_uri", get)


def _attach_to_models(module: Any) -> None:
    patching.wrap(module.ModelRegistryStoreRegistry, "_get_store_with_resolved_uri", _open)


def _open(mlflows_own: Any, registry: Any, uri: str, *rest: Any) -> Any:
    """MLflow asks for its store at every call, and creates it only at the first."""
    uri = moved(uri)
    if (type(registry), uri) in _opened:
        return mlflows_own(registry, uri, *rest)
    with _one_at_a_time(uri):
        store = mlflows_own(registry, uri, *rest)
    _opened.add((type(registry), uri))
    return store


def _attach_to_client(module: Any) -> None:
    patching.wrap(module.TrackingServiceClient, "create_experiment", _create_experiment)
    patching.wrap(module.TrackingServiceClient, "get_experiment_by_name", _find_experiment)


def _find_experiment(mlflows_own: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _one_at_a_time(client.tracking_uri):
        return mlflows_own(client, *args, **kwargs)


def _create_experiment(mlflows_own: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A trial joins the experiment that another trial has created before it."""
    call = inspect.signature(mlflows_own).bind(client, *args, **kwargs)
    if location := call.arguments.get("artifact_location"):
        call.arguments["artifact_location"] = moved(str(location))
    try:
        with _one_at_a_time(client.tracking_uri):
            return mlflows_own(*call.args, **call.kwargs)
    except Exception as error:
        if getattr(error, "error_code", None) != "RESOURCE_ALREADY_EXISTS":
            raise
        existing = client.get_experiment_by_name(call.arguments["name"])
        if not existing or existing.lifecycle_stage != "active":
            raise
        return existing.experiment_id


HOOKS = {
    "mlflow.tracking._tracking_service.utils": _attach_to_defaults,
    "mlflow.tracking._tracking_service.registry": _attach_to_tracking,
    "mlflow.tracking._tracking_service.client": _attach_to_client,
    "mlflow.tracking._model_registry.registry": _attach_to_models,
}
