"""The published page, in a real browser."""

import shutil

import pytest
from browser import Browser
from records import varied_search

from guild_raytune.reporting import report


@pytest.mark.skipif(not Browser.program, reason="it needs Chromium")
def test_the_html_page_in_a_browser(home, tmp_path):
    search = varied_search(12)
    page = shutil.copy(report.write(search, tmp_path / "out", 1), tmp_path / "alone.html")
    with Browser() as tab:
        tab.goto(f"file://{page}")
        assert tab.title() == f"Search {search.run.short_id}: train"
        assert (
            tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        )
        assert tab.evaluate("document.scripts.length") == 0
        assert tab.evaluate("document.body.scrollWidth <= window.innerWidth")
        assert "<script>document.title" in tab.inner_text("body")
        tab.goto(f"file://{tmp_path}/out/index.html")
        tab.click(f"text={search.best.trials[0].run.short_id}")
        assert tab.title().startswith("Trial ")
