"""Writes the report on a search: README.md, index.html, the plots, and the top trials."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from guild_raytune.core import privacy
from guild_raytune.core.states import State
from guild_raytune.reporting.report import destination, document
from guild_raytune.reporting.report.contents.masking import Masker
from guild_raytune.reporting.report.contents.trial_files import TrialFiles, learn_unpublished
from guild_raytune.reporting.report.masked_analysis import MaskedAnalysis
from guild_raytune.store.search import SearchRecord


def write(
    search: SearchRecord, folder: Path, top: int, say: Callable[[str], object] | None = None
) -> Path:
    """Returns the path of the HTML page. `say` is told what was masked or left out."""
    from guild_raytune.reporting.report import pages  # which imports matplotlib

    destination.check(folder)
    masker = _masker(search)
    analysis = MaskedAnalysis(search, masker)
    published = [trial for found in analysis.scores[:top] for trial in found.trials]
    files = [TrialFiles(trial.run, masker) for trial in published]
    if search.trials and not files:  # the pages may still quote what a script holds
        TrialFiles(search.trials[0].run, masker)
    with tempfile.TemporaryDirectory() as staged:
        left_out: dict[str, str] = {}
        for trial, its_files in zip(published, files, strict=True):
            own = Path(staged, pages.TRIALS, trial.run.id)
            output = its_files.write(own)
            left_out |= its_files.left_out
            _write_page(own, _masked(pages.trial_page(analysis, trial, own, output), masker))
            (own.parent / ".guild-nocopy").touch()  # or the next run would take them for source
        page = _masked(pages.search_page(analysis, published), masker)
        sentences = list(masker.sentences(left_out))
        _write_page(Path(staged), [*page, *pages.withheld(sentences)])
        destination.replace(folder, Path(staged))
    if say:
        for sentence in sentences:
            say(sentence)
    return folder / "index.html"


def _masker(search: SearchRecord) -> Masker:
    """It knows the secrets that are not in the files of the published trials."""
    masker = Masker()
    trials = [trial for each in (search, *search.confirmations) for trial in each.trials]
    masker.learn_flags(flag for trial in trials for flag in trial.data.flags.items())
    masker.learn(privacy.secret_variables(os.environ, (search.data.plan or {}).get("secrets", [])))
    masker.learn_text("\n".join(space["text"] for space in search.data.space.values()))
    failed = (trial for trial in trials if trial.state == State.FAILED)
    masker.learn_text("\n".join({line for trial in failed for line in trial.run.last_lines(20)}))
    if trials and trials[0].run.project_dir.is_dir():
        learn_unpublished(trials[0].run.project_dir, masker)
    return masker


def _masked(page: Iterable[document.Block], masker: Masker) -> list[document.Block]:
    """Pages mask what they quote. This catches a secret in any other text, such as a name."""
    return [document.with_text(block, masker.distinctive) for block in page]


def _write_page(folder: Path, blocks: list[document.Block]) -> None:
    for name, render in (("README.md", document.as_markdown), ("index.html", document.as_html)):
        (folder / name).write_text(render(blocks), encoding="utf-8", errors="replace")
    for block in blocks:
        if isinstance(block, document.Figure):
            (folder / block.path).parent.mkdir(exist_ok=True)
            (folder / block.path).write_bytes(block.png)
