"""Which of a trial's checkpoints its run keeps, and which of them has the trial's value."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from guild_raytune.core import checkpoints

Entry = dict[str, Any]  # as trial.json stores it


class TrialCheckpoints:
    def __init__(self, run_dir: Path, entries: list[Entry]) -> None:
        self._run_dir, self.entries = run_dir, entries

    @property
    def last(self) -> Entry | None:
        """The one from which an attempt would go on."""
        return next((each for each in reversed(self.entries) if not each.get("is_model")), None)

    @property
    def has_ours(self) -> bool:
        return any(each.get("is_ours") for each in self.entries)

    def at(self, step: int) -> Entry | None:
        """A later one of the same step has been trained further."""
        return next((each for each in self.entries if each["step"] == step), None)

    def thin_out(self, recent: int, steps: Collection[int]) -> list[Entry]:
        """Keeps so many of the last, and those of these steps. Returns the others."""
        resumable = [each for each in self.entries if not each.get("is_model")]
        kept = [*resumable[-recent:], *map(self.at, steps)]
        dropped = [each for each in self.entries if each not in kept]
        self.entries = [each for each in self.entries if each in kept]
        return dropped

    def delete(self, dropped: list[Entry]) -> None:
        for each in dropped:
            checkpoints.discard(self._run_dir, each["path"])

    def link(self, entry: Entry | None) -> None:
        """Makes it available under the name `latest`."""
        if entry and (self._run_dir / entry["path"]).exists():
            checkpoints.link_latest(self._run_dir, entry["path"])

    def tidy(self) -> None:
        """Forgets those that a person has deleted, and deletes those that are half written."""
        self.entries = [each for each in self.entries if (self._run_dir / each["path"]).exists()]
        checkpoints.keep_only(self._run_dir, [each["path"] for each in self.entries])

    def drop_resume_state(self) -> None:
        """Of those that the script did not ask for, only the model stays."""
        for each in self.entries:
            if each.get("is_ours"):
                checkpoints.drop_resume_state(self._run_dir, each["path"])

    def copy(self, source: "TrialCheckpoints", entry: Entry) -> Entry:
        folder = checkpoints.folder_of(entry["path"])
        shutil.rmtree(staged := checkpoints.staging(self._run_dir))
        shutil.copytree(source._run_dir / folder, staged)
        name = str(Path(entry["path"]).relative_to(folder))
        return entry | {"path": checkpoints.commit(self._run_dir, entry["step"], name)}
