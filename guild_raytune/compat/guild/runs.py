"""A Guild run on disk. Writing one directly costs a twentieth of starting one through Guild."""

import contextlib
import itertools
import os
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml
from guild import opref, run_manifest, run_util, var
from guild import run as guild_run

from guild_raytune.core import privacy
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import can_write_in, own_folder, write_whole

# Keys in the `flags-extra` of a stored operation, which --restart and --proto keep.
PLAN = "raytune"
LAUNCH = "raytune-launch"  # holds how flags are passed, and the command that our launcher replaced


class Run:
    def __init__(self, folder: Path) -> None:
        self.dir = folder
        self.id = folder.name
        self.short_id = self.id[:8]
        self.ours = own_folder(folder)

    @classmethod
    def current(cls) -> "Run":
        """The run that this process belongs to."""
        if "RUN_DIR" not in os.environ:
            raise UsageError("this program is an operation. Start it with `guild run`.")
        return cls(Path(os.environ["RUN_DIR"]))

    @classmethod
    def with_id(cls, run_id: str) -> "Run":
        return cls(Path(var.runs_dir(), run_id).absolute())

    @classmethod
    def new(cls) -> "Run":
        """A run that is not on disk yet. Guild sees it once `reveal` was called."""
        return cls.with_id(uuid.uuid4().hex)

    @classmethod
    def all(cls) -> list["Run"]:
        """Those of the Guild home, oldest first."""
        return [cls(Path(run.dir)) for run in var.runs(sort=["timestamp"])]

    @classmethod
    def having(cls, name: str) -> list["Run"]:
        """Those with that file of the plugin's, oldest first. No other run is read."""
        folders = Path(var.runs_dir()).absolute().glob("*")
        found = [cls(path) for path in folders if (own_folder(path) / name).exists()]
        return sorted(
            (run for run in found if run.exists), key=lambda run: run.as_guild.timestamp or 0
        )

    def create(self, when: float | None = None) -> None:
        self.path("attrs").mkdir(parents=True, exist_ok=True)
        self.ours.mkdir(exist_ok=True)
        self.set("id", self.id)
        self.set("initialized", _timestamp(when))

    def reveal(self, reference: str) -> None:
        write_whole(self.path("opref"), reference)

    def path(self, *parts: str) -> Path:
        return self.dir.joinpath(".guild", *parts)

    @property
    def exists(self) -> bool:
        return self.path("opref").exists()

    @property
    def opref(self) -> str:
        return self.path("opref").read_text(encoding="utf-8")

    @property
    def proto(self) -> "Run":
        """In a search, the operation that its trials run."""
        return Run(self.path("proto"))

    @property
    def as_guild(self) -> Any:
        return guild_run.Run(self.id, str(self.dir))

    @property
    def operation(self) -> str:
        return run_util.format_operation(self.as_guild, nowarn=True)

    @property
    def project_dir(self) -> Path:
        """The folder of its script or its guild.yml, or that in which a built-in operation ran."""
        env = self.get("op", {}).get("op-cmd", {}).get("cmd-env", {})
        reference = self.as_guild.opref
        if reference.pkg_type == "guildfile":
            return Path(reference.pkg_name).parent
        if reference.pkg_type == "script":
            return Path(reference.pkg_name)
        return Path(env.get("PROJECT_DIR", ""))

    @property
    def status(self) -> str:
        return self.as_guild.status

    def get(self, name: str, default: Any = None) -> Any:
        try:
            value = yaml.load(self.path("attrs", name).read_bytes(), yaml.CSafeLoader)
        except FileNotFoundError:
            return default
        return default if value is None else value

    def extra(self, key: str) -> Any:
        """What its stored operation has under that key of `flags-extra`, or else an empty dict."""
        return (self.get("op", {}).get("flags-extra") or {}).get(key, {})

    def set(self, name: str, value: Any) -> None:
        try:
            text = yaml.dump(value, Dumper=yaml.CSafeDumper)
        except UnicodeEncodeError:  # bytes that are not UTF-8, from a path or a variable
            text = yaml.safe_dump(value)
        text = text.replace("\n...\n", "\n")  # YAML's end mark
        write_whole(self.path("attrs", name), text, aside=self.path())

    def unset(self, name: str) -> None:
        self.path("attrs", name).unlink(missing_ok=True)

    def listed_files(self) -> list[str]:
        """Its source and its dependencies."""
        if not self.path("manifest").exists():
            return []
        return [entry[1] for entry in run_manifest.read_manifest_entries(str(self.dir))]

    def retag(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        before, unwanted = self.get("tags", []), list(remove)
        after = [tag for tag in dict.fromkeys([*before, *add]) if tag not in unwanted]
        if after != before:
            self.set("tags", after)

    def mark_running(self, pid: int, started: float | None = None) -> None:
        """`guild stop` signals `pid`, and the run counts as running while that lives."""
        if started is not None:
            self.set("started", _timestamp(started))
        write_whole(self.path("LOCK"), str(pid))
        self._remove("attrs/exit_status", "attrs/stopped", "PENDING", "STAGED")

    def mark_pending(self) -> None:
        self.path("PENDING").touch()
        self._remove("LOCK")

    def mark_staged(self) -> None:
        self.set("started", _timestamp())
        self.path("STAGED").touch()
        self._remove("PENDING")

    def mark_ended(self, exit_status: int, stopped: float | None = None) -> None:
        try:
            self.set("exit_status", exit_status)
            self.set("stopped", _timestamp(stopped))
        finally:  # even on a full disk it must not show as running
            self._remove("LOCK", "PENDING", "STAGED")

    def _remove(self, *names: str) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def append_output(self, lines: bytes, stream: int, when: float) -> None:
        with self.path("output").open("ab") as output:
            output.write(lines)
        with self.path("output.index").open("ab") as entries:
            entries.write(struct.pack("!QB", int(when * 1000), stream) * lines.count(b"\n"))

    def timed_output(self) -> Iterator[tuple[str, float]]:
        """Its output, in pieces that were each written within one millisecond."""
        with contextlib.suppress(FileNotFoundError), self.path("output").open("rb") as output:
            entries = struct.iter_unpack("!QB", self.path("output.index").read_bytes())
            for when, group in itertools.groupby(entries, lambda entry: entry[0]):
                lines = itertools.islice(output, sum(1 for _ in group))
                yield b"".join(lines).decode(errors="replace"), when / 1000

    def last_lines(self, count: int) -> list[str]:
        try:
            with self.path("output").open("rb") as output:
                output.seek(max(0, output.seek(0, os.SEEK_END) - 16_384))
                text = output.read().decode(errors="replace")
        except FileNotFoundError:
            return []
        return [line for line in text.splitlines() if line.strip()][-count:]

    def forget_secrets(self, declared: Iterable[str] = ()) -> None:
        """Guild stores API keys and logins with the environment, and a staged run stores all."""
        if env := self.get("env"):
            self.set("env", privacy.public(env, list(declared)))
        self._remove("ENV")


def refuse_unwritable_home() -> None:
    if not can_write_in(folder := Path(var.runs_dir())):
        raise UsageError(f"cannot write runs into {folder}. Make it writable, or set GUILD_HOME.")


def foreign_opref(name: str) -> str:
    """For a run that no Guild operation made."""
    return str(opref.OpRef("import", "guild-raytune", "", "", name))


def _timestamp(seconds: float | None = None) -> int:
    return int((time.time() if seconds is None else seconds) * 1_000_000)
