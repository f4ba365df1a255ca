"""Exports one trial: the files that it wrote, its checkpoint, and a way to train it again."""

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.compat.guild import operation
from guild_raytune.compat.guild.operation import Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import checkpoints, privacy
from guild_raytune.core.rule import BEST
from guild_raytune.core.text import some
from guild_raytune.flags.invocation import Invocation
from guild_raytune.launch.export import copying
from guild_raytune.launch.export.command import PlainCommand
from guild_raytune.reporting import formatting, value_lines
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord


class TrialExport:
    def __init__(self, search: SearchRecord, trial: TrialRecord, folder: Path, shown: Path) -> None:
        """`shown` is the user's name for what `folder` will become."""
        self._search, self._trial, self._run = search, trial, trial.run
        self._folder, self._shown = folder, shown
        self.flags = trial.data.flags
        self._operation = Operation(trial.run) if search.plan else None
        self._invocation = self._operation and Invocation(self._operation)
        secrets = [found for n, v in self.flags.items() for found in privacy.secrets_in(n, v)]
        declared = search.plan.secrets if search.plan else ()
        env = self._operation.command(trial.flags, trial.run)[1] if self._operation else {}
        secrets += privacy.secret_variables(os.environ | env, declared)
        self._copier = copying.Copier(trial.run.dir, privacy.spellings(secrets))
        self._outside = self._output_folders()

    def _output_folders(self) -> dict[str, Path]:
        """By flag, the trial's own folders outside its run."""
        if not self._invocation:
            return {}
        return {
            name: Path(folder)
            for name, value in self._trial.flags.items()
            for folder in self._invocation.output_folders({name: value}, self._run)
        }

    def write(self) -> list[str]:
        """Returns the lines that tell the user what is where."""
        self._folder.mkdir(exist_ok=True)
        given = self._given_files()
        written = [name for name in copying.walk(self._run.dir) if self._is_written(name, given)]
        lines = [*self._write_files(written), *self._write_checkpoint()]
        lines.append(self._line("flags", "flags.yml"))
        lines += self._write_command(given, written)
        if masked := [os.path.relpath(path, self._folder) for path in self._copier.masked]:
            lines.append(f"  Secrets are replaced by {privacy.MASK} in {some(masked, 5)}.")
        if kept := [os.path.relpath(path, self._folder) for path in self._copier.unmasked]:
            lines.append(f"  Warning: a secret could not be taken out of {some(kept, 5)}.")
        return lines

    def _line(self, label: str, name: str | Path) -> str:
        return f"  {label + ':':<11} {self._shown / name}"

    def _given_files(self) -> dict[str, Path]:
        """What the run had before its script started, each with the path to copy it from."""
        proto, given = self._search.run.proto, {}
        for name in operation.source_files(self._run) if self._run.listed_files() else ():
            is_kept = (proto.dir / name).is_file() and not name.endswith(".py")  # it may hold flags
            given[os.path.normpath(name)] = (proto.dir if is_kept else self._run.dir) / name
        own = list(operation.dependency_files(self._run)) if given else []
        own += self._invocation.passing.links if self._invocation else ()
        return given | {os.path.normpath(name): self._run.dir / name for name in own}

    def _is_written(self, name: str, given: dict[str, Path]) -> bool:
        """A script may have overwritten an old result that Guild had copied as source."""
        path = self._run.dir / name
        if Path(name).parts[0] == checkpoints.FOLDER or self._copier.leads_out(path):
            return False
        if self._invocation and name in self._invocation.passing.wandb_files:
            return False
        if origin := given.get(name):
            return origin != path and not filecmp.cmp(origin, path, shallow=False)
        return not any(str(parent) in given for parent in Path(name).parents)

    def _write_files(self, written: list[str]) -> Iterator[str]:
        files = self._folder / "files"
        for name in written:
            self._copier.copy(self._run.dir / name, files / name)
        for flag, folder in self._outside.items():
            if folder.is_dir():
                self._copier.copy(folder, files / copying.output_name(flag))
            else:
                yield f"  Its folder for {flag} is missing here: {folder}"
        yield self._line("files", "files") if files.exists() else "  It wrote no files."
        if self._trial.data.has_lost_files:
            yield "  Files that it wrote after its last checkpoint were lost with a node."

    def _write_checkpoint(self) -> Iterator[str]:
        trial, rule = self._trial, self._search.rule
        if entry := trial.valued_checkpoint(rule):
            path = Path("checkpoint", Path(entry["path"]).name)
            if (self._run.dir / entry["path"]).exists():
                self._copier.copy(self._run.dir / entry["path"], self._folder / path)
                yield self._line("checkpoint", path)
            else:
                yield "  Its checkpoint has been deleted."
        if note := value_lines.checkpoint_note(trial, rule):
            yield f"  {note}"
        step = trial.valued_step(rule)
        if step and step < trial.data.steps and rule.applied_to(trial.data.values) == BEST:
            yield f"  Its value is that of step {step}, and its files may hold a later model."

    def _write_command(self, given: dict[str, Path], written: list[str]) -> Iterator[str]:
        if not (self._operation and self._invocation):
            yield "  It has no command of its own, since another tuner ran it."
            return
        if any(change["flags"] or "copied" in change for change in self._trial.data.changes):
            yield self._line("changes", "flag-changes.yml")
            yield "  No one command trains it, since pbt changed it. flags.yml has its last flags."
            return
        # A new training must write neither into the winner's folders nor into the user's.
        flags = dict(self._trial.flags)
        for name in self._outside:
            flags[name] = copying.output_name(name) + self._invocation.outputs[name].rest
        command = PlainCommand(self._operation, flags, self._run)
        if command.needs_plugin:
            rerun = formatting.rerun_command(self._trial)
            yield f"  It has no script of its own, so only Guild trains it: {rerun}"
            return
        source = self._folder / "source"
        self._write_source(source, given, written, flags)
        for name in self._outside:
            if self._invocation.outputs[name].is_made:
                (source / copying.output_name(name)).mkdir(exist_ok=True)
        yield from command.write(self._folder, self._shown, self._copier)
        plan = self._search.plan
        if plan and self._trial.data.steps == plan.options.max_steps:
            yield f"  The search stopped it at step {plan.options.max_steps}, which that does not."

    def _write_source(
        self, source: Path, given: dict[str, Path], written: list[str], flags: dict[str, object]
    ) -> None:
        assert self._operation and self._invocation
        source.mkdir()
        project = self._operation.project_dir.absolute()
        moved = {str(self._trial.flags[name]): str(flags[name]) for name in self._outside}
        for name, origin in given.items():
            if _is_credentials(name) and (project / name).exists():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).symlink_to(project / name)
            elif os.path.lexists(origin) and not os.path.lexists(source / name):
                self._copier.copy(origin, source / name, moved)
        for name in (name for name in written if name.endswith(".ipynb")):  # they hold the flags
            self._copier.copy(self._run.dir / name, source / name, moved)
        self._invocation.write_files(flags, Run(source))
        for name in self._invocation.passing.wandb_files:
            self._copier.clean(source / name)
        if config := self._invocation.passing.config_file:
            self._copier.clean(source / self._operation.source_dest / config)
        copying.link_project(project, source, written, self._folder)


def _is_credentials(name: str) -> bool:
    path = Path(name)
    return path.suffix != ".py" and any(map(path.match, privacy.CREDENTIAL_FILES))
