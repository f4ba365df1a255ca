"""Makes a fork of the fork server into what a new interpreter would be, from start to exit."""

import atexit
import contextlib
import ctypes
import gc
import io
import os
import signal
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from guild_raytune import integrations
from guild_raytune.client.entry import Entry
from guild_raytune.core.processes import exit_with

_OWN_VARIABLES = (
    "RUN_DIR",
    "RUN_ID",
    "FLAG_",
    "MASTER_PORT",
    "PET_MASTER_PORT",
    "WANDB_SWEEP_PARAM_PATH",
)
_CUDA_NOT_INITIALIZED = 3
_FILE = io.IOBase.__mro__[1]  # not abstract, and so far quicker to test for


def shared_part(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that a library might have read when the fork server imported it."""
    return {name: value for name, value in env.items() if not name.startswith(_OWN_VARIABLES)}


def freeze() -> None:
    """Spares every fork from collecting or finalizing the objects that the fork server has now."""
    gc.freeze()
    for finalizer in list(vars(weakref.finalize)["_registry"]):
        finalizer.atexit = False


def has_started_cuda() -> bool:
    """If it has, a fork cannot use CUDA. Asking the driver for its devices does not start CUDA."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:  # nothing has loaded it
        return False
    return driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_NOT_INITIALIZED


def is_shadowed(entry: Entry, run_dir: Path) -> bool:
    """Whether the project has a module that a new interpreter would load in place of ours."""
    main = entry.source(run_dir)
    names = {
        path.stem
        for folder in {run_dir, main.parent if main else run_dir}
        for path in folder.iterdir()
        if path.suffix == ".py" or os.path.exists(path / "__init__.py")
    }
    is_customized = not names.isdisjoint(["sitecustomize", "usercustomize"])
    return is_customized or any(name in sys.modules for name in names - {"__main__"})


def become(
    entry: Entry, run_dir: Path, env: Mapping[str, str], own_variables: list[str]
) -> NoReturn:
    # Python made the relative parts of PYTHONPATH absolute when the fork server started.
    home = os.getcwd()
    sys.path[:] = [
        str(run_dir) + path[len(home) :] if Path(path).is_relative_to(home) else path
        for path in sys.path
    ]
    os.chdir(run_dir)
    sys.path_importer_cache.pop("", None)
    for name in [name for name in os.environ if name.startswith(_OWN_VARIABLES)]:
        del os.environ[name]
    own = (name for name in env if name.startswith(_OWN_VARIABLES) or name in own_variables)
    os.environ.update({name: env[name] for name in own})
    _reseed()
    integrations.install()
    code = 1
    try:
        code = run_to_exit(entry)
    finally:
        exit_with(code)


def _reseed() -> None:
    """Forks would share NumPy's and torch's random state. Python's `random` reseeds itself."""
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def run_to_exit(entry: Entry) -> int:
    """Runs the command in this interpreter, winds it up, and returns its exit code."""
    ours = sys.modules["__main__"]
    code = _exit_code_of(entry)
    main = sys.modules["__main__"]
    _shut_down({} if main is ours else vars(main))
    return code


def _exit_code_of(entry: Entry) -> int:
    try:
        entry.run()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        print(request.code, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return -signal.SIGINT
    return 0


def _shut_down(script_globals: dict[str, Any]) -> None:
    """What the interpreter does at exit, less the slow unloading of every library."""
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    # The libraries' own objects are frozen, so these are the script's.
    files = [item for item in gc.get_objects() if issubclass(type(item), _FILE)]
    script_globals.clear()
    gc.collect()
    for file in sorted(files, key=_depth):
        with contextlib.suppress(Exception):
            if file.fileno() <= 2:
                file.flush()
            else:
                file.close()
    ctypes.CDLL(None).fflush(None)


def _depth(file: io.IOBase) -> int:
    """A file must close before the one that it writes to: text, then gzip, buffer, descriptor."""
    if isinstance(file, io.TextIOBase):
        return 0
    if isinstance(file, io.FileIO):
        return 3
    return 2 if isinstance(file, io.BufferedWriter | io.BufferedRandom) else 1
