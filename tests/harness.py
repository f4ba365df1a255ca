"""Runs the real `guild` command in a throwaway project, and reads runs back as Guild does."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from pathlib import Path

import psutil
import yaml
from guild import run as guild_run
from guild import tfevent

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parent.parent
SCRIPTS = Path(__file__).parent / "scripts"
LOOPBACK_ONLY = shlex.split(
    """unshare --map-root-user --net sh -c 'ip link set lo up; exec "$@"' -"""
)
PATIENCE = int(os.environ.get("TEST_PATIENCE", 600))  # seconds, after which a test counts as hung


def wait_until(condition, what="the condition", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def can_unshare(*options):
    command = ["unshare", "--map-root-user", *options, "true"]
    return bool(shutil.which("unshare")) and not subprocess.run(command).returncode


class Run:
    def __init__(self, folder):
        self.dir, self.id, self.short_id = folder, folder.name, folder.name[:8]

    def __repr__(self):
        return f"<{self.short_id} {self.status} {self.flags}>"

    def __eq__(self, other):
        return self.dir == other.dir

    def get(self, name, default=None):
        return guild_run.Run(self.id, str(self.dir)).get(name, default)

    @property
    def status(self):
        return guild_run.Run(self.id, str(self.dir)).status

    @property
    def flags(self):
        return self.get("flags", {})

    @property
    def tags(self):
        return self.get("tags", [])

    @property
    def output(self):
        path = self.dir / ".guild/output"
        return path.read_text() if path.exists() else ""

    @property
    def data(self):
        return json.loads((self.dir / ".guild/raytune/trial.json").read_text())

    @property
    def scalars(self):
        """The script's own, without the measurements."""
        return {n: pairs for n, pairs in self.all_scalars.items() if not n.startswith("sys/")}

    @property
    def all_scalars(self):
        """Each name's (step, value) pairs, from every folder that Guild reads."""
        found = {}
        for _, _, reader in tfevent.scalar_readers(str(self.dir)):
            for name, value, step in reader:
                found.setdefault(name, []).append((step, value))
        return found

    def values(self, name="loss"):
        return [value for _, value in self.all_scalars.get(name, [])]

    def exact(self, name):
        """With every digit, which Guild's reader does not keep."""
        lines = (self.dir / ".guild/raytune/scalars.jsonl").read_text().splitlines()
        return [row[1] for row in map(json.loads, lines) if row[0] == name]

    def json(self, name):
        return json.loads((self.dir / name).read_text())


class Project:
    def __init__(self, root):
        self.dir, self.home, self.user_home = root / "project", root / "guild", root / "home"
        for folder in (self.dir, self.home, self.user_home):
            folder.mkdir(parents=True)
        (self.user_home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        self.temp = Path(tempfile.mkdtemp(prefix="t", dir="/tmp"))
        self._mark = uuid.uuid4().hex
        inherited = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "COVERAGE_PROCESS_START")
        self.env = {name: os.environ[name] for name in inherited if name in os.environ} | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.user_home),
            "TMPDIR": str(self.temp),
            "GUILD_HOME": str(self.home),
            "NO_PIP_FREEZE": "1",
            "PYTHONPATH": str(SCRIPTS / "site"),
            "TEST_QUICK_IMPORTS": "1",
            "TEST_RAY_LOCK": f"/tmp/guild-raytune-tests-{os.getuid()}.lock",
            "MPLCONFIGDIR": str(root.parent / "matplotlib"),
            "TEST_MARK": self._mark,
            "SPT_NOENV": "1",  # or the titles that Ray gives its processes can overwrite the mark
            "GATES": str(root),
        }
        self.gates = root

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def add(self, *scripts):
        for name in scripts:
            shutil.copy(SCRIPTS / name, self.dir)
        return self

    def define(self, script, flags, **attributes):
        """Makes the script the operation `op`. It reads its flags from the environment, and
        starts without `guild.op_main`, whose plugins import torch."""
        self.add(script, "flags.py")
        operation = {"exec": f"python {Path(script).name}", "flags": flags} | attributes
        (self.dir / "guild.yml").write_text(yaml.safe_dump({"op": operation}))
        return self

    def open_gate(self, name="gate"):
        (self.gates / name).touch()

    def start(self, command, env=None, prefix=(), **options):
        args = shlex.split(command)
        args[1:1] = ["-y"] if args[0] == "run" else []
        return self.spawn([*prefix, "guild", *args], env, **options)

    def spawn(self, args, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "cwd": self.dir}
        return subprocess.Popen(
            args,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            errors="replace",  # Guild copies two pipes in blocks, which can split a character
            **pipes | options,
        )

    def finish(self, process, fails=False):
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired as hang:
            shown = (hang.output or b"").decode(errors="replace")
            raise AssertionError(f"it hangs after:\n{shown}") from None
        assert fails is None or bool(process.returncode) == fails, output
        return output

    def guild(self, command, env=None, prefix=(), fails=False):
        return self.finish(self.start(command, env, prefix), fails)

    def refused(self, command, env=None):
        """The message of a command that must fail cleanly."""
        output = self.guild(command, env, fails=True)
        assert not re.search("^Traceback", output, re.MULTILINE), output
        assert not {run.status for run in self.runs} & {"pending", "running"}
        return output

    @property
    def runs(self):
        runs = [Run(path.parent.parent) for path in self.home.glob("runs/*/.guild/opref")]
        return sorted(runs, key=lambda run: run.get("initialized", 0))

    @property
    def search(self):
        return [run for run in self.runs if (run.dir / ".guild/raytune/search.json").exists()][-1]

    @property
    def trials(self):
        """Of the latest search, in the order of their creation."""
        with contextlib.suppress(IndexError):
            tag = f"search-{self.search.short_id}"
            return [run for run in self.runs if tag in run.tags]
        return []

    def by(self, flag):
        return {trial.flags[flag]: trial for trial in self.trials}

    @property
    def best(self):
        (winner,) = [trial for trial in self.trials if "best" in trial.tags]
        assert f"best-{self.search.short_id}" in winner.tags
        return winner

    def processes(self):
        """Those that this project's commands started, at any depth, and that still live."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get("TEST_MARK") == self._mark
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def processes_named(self, text):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                found += [process] if text in " ".join(process.cmdline()) else []
        return sorted(found, key=lambda process: (process.create_time(), process.pid))

    def wait_for_processes(self, seconds=30):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.processes(), seconds=seconds)
        assert not (left := self.processes()), [process.cmdline() for process in left]

    def assert_nothing_left(self):
        self.wait_for_processes()
        assert not {run.status for run in self.runs} & {"running", "pending"}, self.runs

    def kill_all(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def close(self):
        self.kill_all()
        shutil.rmtree(self.temp, ignore_errors=True)
