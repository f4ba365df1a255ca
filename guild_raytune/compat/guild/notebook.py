"""Guild's support for notebooks, mended for current Jupyter packages.

Guild needs a module that IPython 9 has dropped, and extensions that Notebook 7 cannot load. It
also shows a notebook's output only at the end, when no trial can be pruned any more.
"""

import contextlib
import logging
import os
import re
import signal
import sys
import tempfile
from importlib.util import find_spec
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.core.variables import as_python

MODULE = "guild.plugins.nbexec"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def mend_flag_import(ipynb: Any) -> None:
    patching.wrap(ipynb, "_ipython_to_python", lambda _own, cell: as_python(cell))


def is_runner(filename: str) -> bool:
    return filename.endswith(f"{MODULE.replace('.', os.sep)}.py")


def run() -> None:
    """In place of Guild's module as the main one."""
    from guild.plugins import ipynb, nbexec
    from IPython.core.inputtransformer2 import TransformerManager

    transform = TransformerManager().transform_cell
    patching.wrap(ipynb, "_ipython_to_python", lambda _own, cell: transform(cell))
    patching.wrap(nbexec, "_check_env", lambda _own: None)
    patching.wrap(nbexec, "_apply_flags_to_notebook", _apply_flags)
    patching.wrap(nbexec, "_nbexec", lambda _own, path: _execute(path))
    patching.wrap(nbexec, "_print_output", lambda _own, _path: None)
    patching.wrap(nbexec, "_nbconvert_html", _save_html)
    try:
        nbexec.main()
    except KeyboardInterrupt:  # for which Guild would report success
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _apply_flags(guilds_own: Any, state: Any) -> None:
    """Most flags are in the run's copy already. Guild would rewrite its cells all the same."""
    if state.flags:
        guilds_own(state)


def _save_html(guilds_own: Any, *args: Any) -> None:
    if find_spec("nbconvert"):
        with contextlib.suppress(SystemExit):  # it has said why, and the training has succeeded
            guilds_own(*args)


def _execute(path: str) -> None:
    import nbformat
    from jupyter_client.kernelspec import find_kernel_specs
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    logging.getLogger("traitlets").setLevel(logging.WARNING)
    notebook = nbformat.read(path, as_version=4)
    named = notebook.metadata.get("kernelspec", {}).get("name")
    kernel = named if named in find_kernel_specs() else "python3"
    client = NotebookClient(notebook, kernel_name=kernel)
    patching.wrap(client, "output", _print)
    manager = client.create_kernel_manager()
    if manager.ipykernel:  # or what a C library prints would come twice
        client.extra_arguments = ["--IPKernelApp.capture_fd_output=False"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the outputs are kept
    try:
        _run_cells(client, manager)
    except CellExecutionError as error:
        if error.ename != "SystemExit" or error.evalue not in ("", "0"):
            sys.exit(1)
    except DeadKernelError:
        sys.exit("the notebook's kernel died")
    finally:
        nbformat.write(notebook, path)


def _run_cells(client: Any, manager: Any) -> None:
    """`client.execute` has handlers for signals, which end in a traceback."""
    env = os.environ | {"PYDEVD_DISABLE_FILE_VALIDATION": "1"}
    with tempfile.TemporaryDirectory() as folder:
        # Kernels that start together can choose the same TCP port.
        manager.transport, manager.ip = "ipc", os.path.join(folder, "k")
        with client.setup_kernel(env=env, cleanup_kc=True):
            try:
                for place, cell in enumerate(client.nb.cells):
                    client.execute_cell(cell, place, client.code_cells_executed + 1)
            except KeyboardInterrupt:
                client.shutdown_kernel = "immediate"  # as a script ends on SIGTERM
                raise


def _print(keep: Any, outputs: Any, message: dict[str, Any], *args: Any) -> Any:
    kind, content = message["msg_type"], message["content"]
    if kind == "stream":
        stream = sys.stderr if content["name"] == "stderr" else sys.stdout
        print(content["text"], end="", file=stream, flush=True)
    elif kind == "execute_result":
        text = content["data"].get("text/plain", "")
        print(f"Out[{content['execution_count']}]: {text}", flush=True)
    elif kind == "error":
        print(_COLOUR.sub("", "\n".join(content["traceback"])), file=sys.stderr, flush=True)
    return keep(outputs, message, *args)
