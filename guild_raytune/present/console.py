"""What a search prints: a line for each trial, a summary, and on a terminal one live line."""

import contextlib
import os
import time
from collections import Counter

from guild_raytune.events import State
from guild_raytune.present import words
from guild_raytune.record.search import SearchRecord
from guild_raytune.record.trial import TrialRecord

_LAST_LINES = 8
_FAILURES_SHOWN_WHOLE = 3  # of those that end alike
_QUIET_SECONDS = 0.15  # for Guild to pass the last line on, before the live one is drawn below it


class Console:
    def __init__(self, search: SearchRecord, guild_pid: int | None = None) -> None:
        """Guild records this process's output, so the live line goes to Guild's own terminal."""
        self.total = self.done = 0
        self.transcript = bytearray()
        self._search = search
        self._began = self._printed = self._drawn = time.monotonic()
        self._done_before = 0
        self._terminal = _terminal_of(guild_pid) if guild_pid else None
        self._is_live = False
        self._said: set[str] = set()
        self._failures = Counter[str]()
        self._flag_width = 0

    def count_from(self, done: int, total: int) -> None:
        self.done, self._done_before, self.total = done, done, total

    def say(self, text: str) -> None:
        self.clear()
        data = f"{text}\n".encode(errors="replace")
        self.transcript += data
        with contextlib.suppress(OSError):  # `guild run` may be gone
            print(data.decode(), end="", flush=True)
        self._printed = time.monotonic()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def trial_ended(self, trial: TrialRecord, is_best: bool) -> None:
        self.done += 1
        flags = words.flags(trial.data.flags, self._search.data.space)
        self._flag_width = min(60, max(self._flag_width, len(flags)))
        parts = [trial.run.short_id, flags.ljust(self._flag_width), words.outcome(trial).ljust(17)]
        if trial.data.last is not None:
            value = trial.value(self._search.data.rank_by)
            shown = words.number(trial.data.last if value is None else value)
            parts.append(f"{trial.objective.name}={shown}")
        if self._search.data.members > 1 and (group := self._search.standing(trial.data.position)):
            parts.append(f"mean={words.number(group.value)}")
        parts += ["best so far"] if is_best else []
        self.say(f"[{self.done}/{self.total}] " + "  ".join(filter(None, parts)).rstrip())
        if trial.state == State.FAILED:
            self._show_failure(trial)
        elif trial.data.message:
            self.say(f"    {trial.data.message}")

    def _show_failure(self, trial: TrialRecord) -> None:
        lines = [words.printable(line)[:300] for line in trial.run.last_lines(_LAST_LINES)]
        ending = "".join(lines[-1:])
        self._failures[ending] += 1
        for line in lines if self._failures[ending] <= _FAILURES_SHOWN_WHOLE else lines[-1:]:
            self.say(f"    | {line}")
        self.say(f"    {trial.data.message}; see 'guild cat --output {trial.run.short_id}'")

    def progress(self, running: int) -> None:
        now = time.monotonic()
        if self._terminal is None or now - max(self._printed, self._drawn) < _QUIET_SECONDS:
            return
        parts = [f"{self.done}/{self.total} done", f"{running} running"]
        if best := self._search.best:
            parts.append(f"best {best.trials[0].objective.name}={words.number(best.value)}")
        if done := self.done - self._done_before:
            left = (now - self._began) / done * (self.total - self.done)
            parts.append(f"about {words.duration(left)} left")
        with contextlib.suppress(OSError):
            width = os.get_terminal_size(self._terminal).columns or 80
            os.write(self._terminal, f"\r\x1b[K{', '.join(parts)[: width - 1]}".encode())
        self._drawn, self._is_live = now + 0.3, True

    def clear(self) -> None:
        if self._is_live and self._terminal is not None:
            self._is_live = False
            with contextlib.suppress(OSError):
                os.write(self._terminal, b"\r\x1b[K")

    def summary(self, opening: str = "Done in") -> None:
        search, took = self._search, words.duration(time.monotonic() - self._began)
        self.say(f"{opening} {took}: {words.tally(search.trials)}")
        commands = {"compare": words.compare_command(search)}
        if best := search.best:
            first, is_group = best.trials[0], len(best.trials) > 1
            shared = [
                name
                for name in search.data.space
                if all(t.data.flags.get(name) == first.data.flags.get(name) for t in best.trials)
            ]
            ids = " ".join(trial.run.short_id for trial in best.trials)
            value = (
                f"{'mean ' if is_group else ''}{first.objective.name}={words.number(best.value)}"
            )
            self.say(f"Best: {ids}  {value}  {words.flags(first.data.flags, shared)}".rstrip())
            commands["re-run"] = words.rerun_command(first) or ""
            if first.checkpoint:
                commands["checkpoint"] = str(first.run.dir / first.checkpoint)
        for name, command in commands.items():
            if command and search.configurations:
                self.say(f"  {name + ':':<9} {command}")


def _terminal_of(pid: int) -> int | None:
    path = f"/proc/{pid}/fd/1"
    try:
        if not os.readlink(path).startswith(("/dev/pts/", "/dev/tty")):
            return None
        return os.open(path, os.O_WRONLY | os.O_NOCTTY)
    except OSError:
        return None
