"""Writes the report on a search: README.md, index.html, the plots, and the top trials."""

import csv
import fnmatch
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from guild_raytune.compat.guild.operation import publish
from guild_raytune.core import privacy
from guild_raytune.core.files import FORMULA_STARTS
from guild_raytune.reporting import destination, document
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.store.search import SearchRecord


def write(search: SearchRecord, folder: Path, top: int) -> Path:
    """Returns the path of the HTML page."""
    from guild_raytune.reporting import pages  # which imports matplotlib

    destination.check(folder)
    declared = (search.data.plan or {}).get("secrets", [])
    analysis = Analysis(search, privacy.secret_values(os.environ, declared))
    published = [trial for found in analysis.scores[:top] for trial in found.trials]
    with tempfile.TemporaryDirectory() as staged:
        for trial in published:
            own = publish(trial.run, Path(staged, pages.TRIALS))
            _make_safe(own, analysis)
            _write_page(own, pages.trial_page(analysis, trial, own))
        _write_page(Path(staged), pages.search_page(analysis, published))
        destination.replace(folder, Path(staged))
    return folder / "index.html"


def _write_page(folder: Path, page: Iterable[document.Block]) -> None:
    blocks = list(page)
    for name, render in (("README.md", document.as_markdown), ("index.html", document.as_html)):
        (folder / name).write_text(render(blocks), encoding="utf-8", errors="replace")
    for block in blocks:
        if isinstance(block, document.Figure):
            (folder / block.path).parent.mkdir(exist_ok=True)
            (folder / block.path).write_bytes(block.png)


def _make_safe(folder: Path, analysis: Analysis) -> None:
    """Guild's page escapes nothing, and its source copy may hold credentials."""
    (folder / "README.md").unlink()
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        is_source = path.parent != folder
        names = (part.lower() for part in path.relative_to(folder).parts)
        if is_source and path.suffix != ".py" and any(map(_is_credentials, names)):
            path.unlink()
            continue
        text = path.read_bytes().decode(errors="surrogateescape")
        # In code, `key=...` is an argument.
        masked = privacy.mask_logins(privacy.mask(text, analysis.secrets))
        path.write_bytes(
            (masked if is_source else analysis.masked(text)).encode(errors="surrogateescape")
        )
        if path.suffix == ".csv" and not is_source:
            _escape_formulas(path)


def _is_credentials(name: str) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in privacy.CREDENTIAL_FILES)


def _escape_formulas(path: Path) -> None:
    def escaped(cell: str) -> str:
        try:
            float(cell)
        except ValueError:
            return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
        return cell

    with path.open(newline="", errors="surrogateescape") as file:
        rows = [list(map(escaped, row)) for row in csv.reader(file)]
    with path.open("w", newline="", errors="surrogateescape") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
