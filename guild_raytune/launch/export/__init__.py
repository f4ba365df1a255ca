"""`raytune:export`: a folder with a search's winner, which needs neither Guild nor the plugin."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import yaml

from guild_raytune.compat.guild import without_guild
from guild_raytune.core import privacy
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import can_write_in
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.launch.export.trial import TrialExport
from guild_raytune.reporting import formatting, value_lines
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.reporting.console import summary
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord


def carry_out(prefix: str | None, given: Flags) -> None:
    if unknown := next((flag for flag in given if flag != "dest"), None):
        hint = did_you_mean(unknown, ["search", "dest"])
        raise UsageError(f"raytune:export takes search and dest, but not {unknown}.{hint}")
    search = SearchRecord.find(prefix)
    if not (best := search.best):
        raise UsageError(_no_winner(search))
    shown = str(given.get("dest") or "model")
    folder = Path(os.path.realpath(without_guild.working_dir() / os.path.expanduser(shown)))
    _check(folder, shown)
    lines = [f"Best: {summary.describe(Analysis(search), best)}", *_caveats(search)]
    with _whole_or_nothing(folder) as staged:
        for trial in best.trials:
            name = _folder_name(search, trial) if len(best.trials) > 1 else ""
            export = TrialExport(search, trial, staged / name, Path(shown, name))
            lines += export.write()
            _write_flags(staged / name, export.flags, trial)
        if search.plan and len(best.trials) > 1:
            common = {n: v for n, v in export.flags.items() if n not in search.plan.averaged}
            _write_flags(staged, common, None)
        text = privacy.mask_named("\n".join(map(formatting.printable, lines)))
        opening = f"the winner of search {search.run.short_id}"
        (staged / "README.txt").write_text(f"This is {opening}.\n{text}\n", errors="replace")
    print(f"Wrote {opening} to {formatting.printable(shown)}\n{text}")


def _no_winner(search: SearchRecord) -> str:
    which = f"search {search.run.short_id} has no winner"
    if search.run.status == "running":
        return f"{which} yet. Wait for a trial to end, or name another search with search=ID."
    cause = "meets its requirements" if search.scores() else "gave a value of its objective"
    return f"{which}, since no trial {cause}. Name another with search=ID."


def _check(folder: Path, shown: str) -> None:
    if folder.is_file() or (folder.is_dir() and not _is_empty(folder)):
        numbers = (n for n in itertools.count(2) if not os.path.lexists(f"{folder}-{n}"))
        free = os.path.relpath(f"{folder}-{next(numbers)}", without_guild.working_dir())
        raise UsageError(
            f"{shown} exists already, and an export overwrites nothing. Name a new or empty "
            f"folder, as in dest={shlex.quote(free)}."
        )
    if not can_write_in(folder.parent):
        raise UsageError(f"cannot make the folder {shown}. Name another with dest=FOLDER.")


def _is_empty(folder: Path) -> bool:
    return os.access(folder, os.R_OK) and not os.listdir(folder)


@contextlib.contextmanager
def _whole_or_nothing(folder: Path) -> Iterator[Path]:
    """A rename replaces no folder that has been filled meanwhile."""
    staged = folder.with_name(f".raytune-export-{uuid.uuid4().hex[:8]}")
    try:
        staged.mkdir(parents=True)
        (staged / ".guild-nocopy").touch()  # or the next run would take it for source
        yield staged
        staged.rename(folder)
    except OSError as error:
        raise UsageError(f"nothing was exported: {error}. Mend that, and export again.") from None
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _caveats(search: SearchRecord) -> Iterator[str]:
    assert search.best
    if search.run.status == "running":
        yield "The search still runs, so a later trial may do better."
    if len(search.best.trials) > 1:
        yield "Its value is a mean over these trials, and each has a model of its own."
    if search.best.is_partial:
        yield f"It is only partly trained. {formatting.PARTIAL_WINNER}"
    elif search.plan:
        yield f"{value_lines.rule(search.rule, search.best)}."


def _folder_name(search: SearchRecord, trial: TrialRecord) -> str:
    told_apart = formatting.flags(trial.data.flags, search.plan.averaged if search.plan else ())
    name = told_apart.replace(" ", ",")
    is_plain = re.fullmatch(r"[\w=,.+-]{1,100}", name) and "..." not in name
    return name if is_plain else trial.run.short_id


def _write_flags(folder: Path, flags: Flags, trial: TrialRecord | None) -> None:
    """A trial whose flags `pbt` has changed also gets the changes."""
    files = {"flags.yml": flags, "flag-changes.yml": list(trial.data.changes) if trial else []}
    for name, data in files.items():
        if data or name == "flags.yml":
            masked = privacy.masked_flag("", data)
            (folder / name).write_text(yaml.safe_dump(masked, allow_unicode=True), encoding="utf-8")
