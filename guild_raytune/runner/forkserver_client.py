"""Starts a node's fork server, and asks it for trials."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from guild_raytune.core.errors import RayError
from guild_raytune.core.processes import STOP_SIGNALS
from guild_raytune.runner import fork
from guild_raytune.runner.job import Job

_PROGRAM = "from guild_raytune.runner.forkserver import serve; serve()"


class ForkServer:
    def __init__(
        self, scratch: Path, command: Sequence[str], preload: Sequence[str], env: Mapping[str, str]
    ) -> None:
        """With no `command`, it preloads nothing and starts each trial in a new interpreter."""
        self.address = str(scratch / "forkserver")
        self._home = scratch / "empty"
        self._home.mkdir()
        self._command, self._preload, self._env = command, preload, fork.shared_part(env)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address)
        self._listener.listen(1024)
        self._is_closed = False
        self._failure = ""
        self._process = self._start()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def _start(self) -> "subprocess.Popen[bytes]":
        """It gets the trials' environment only to fork them: that may be for another Python."""
        with open(f"{self.address}.log", "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _PROGRAM],
                env=self._env if self._command else None,
                cwd=self._home,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[self._listener.fileno()],
                start_new_session=True,
                bufsize=0,
            )
        assert process.stdin
        orders = [self._listener.fileno(), self._command, self._preload]
        with contextlib.suppress(BrokenPipeError):  # its exit code will tell
            process.stdin.write(json.dumps(orders).encode() + b"\n")
        return process

    def can_fork(self, env: Mapping[str, str]) -> bool:
        return bool(self._command) and fork.shared_part(env) == self._env

    def _keep_alive(self) -> None:
        """Requests wait at the socket, so a fork server that died loses none of them."""
        try:
            while (code := self._process.wait()) and not self._is_closed:
                if -code not in (signal.SIGKILL, *STOP_SIGNALS):
                    if not self._command:
                        raise OSError(log_tail(self.address).strip())
                    self._command = ()  # a new interpreter will show the trial's error
                self._process = self._start()
        except OSError as error:
            self._failure = f"the process that starts trials cannot run: {error}"
            self._listener.close()

    def check(self) -> None:
        """Raises if no trial can start here any more."""
        if not os.path.exists(self.address):
            raise RayError(
                f"the search's scratch folder {self._home.parent} was removed, perhaps by a "
                "cleaner of temporary files. RAY_TMPDIR names another place for it."
            )
        if self._failure:
            raise RayError(self._failure)

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()


def log_tail(address: str) -> str:
    """The end of what that fork server and its supervisors have printed."""
    try:
        return Path(f"{address}.log").read_text(errors="replace")[-1000:]
    except FileNotFoundError:
        return ""


def is_this_python(program: str, env: Mapping[str, str]) -> bool:
    """Two virtual environments link to the same file, so the folder must match too."""
    found = shutil.which(program, path=env.get("PATH"))
    return bool(
        found
        and os.path.samefile(found, sys.executable)
        and os.path.samefile(os.path.dirname(found), os.path.dirname(sys.executable))
    )


class Child:
    """The process of one attempt, as its supervisor lets us see it."""

    def __init__(self, job: Job) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(job.forkserver)
        (self.stdout, out), (self.stderr, err) = os.pipe(), os.pipe()
        socket.send_fds(self.connection, [b"\0"], [out, err])
        os.close(out)
        os.close(err)
        request = {"args": job.args, "env": job.env, "cwd": str(job.run_dir), "fork": job.may_fork}
        request |= {"cores": job.allocation.cores, "own": job.own_variables}
        self.connection.sendall(json.dumps(request).encode() + b"\n")

    def signal(self, signum: int) -> None:
        """Sends it to the trial's process group."""
        with contextlib.suppress(OSError):  # it has ended, as the next read will tell
            self.connection.send(bytes([signum]))

    def close(self) -> None:
        """Whatever still runs is killed."""
        self.connection.close()
        os.close(self.stdout)
        os.close(self.stderr)
