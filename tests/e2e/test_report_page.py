"""The published page: in a real browser, and while its search runs."""

import shutil

import pytest
from browser import Browser
from harness import wait_until
from records import varied_search

from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.report import refresher, writer
from guild_raytune.search.notifications import Tick, TrialEnded


@pytest.mark.skipif(not Browser.program, reason="it needs Chromium")
def test_the_html_page_in_a_browser(home, tmp_path):
    search = varied_search(12)
    page = shutil.copy(writer.write(search, tmp_path / "out", 1), tmp_path / "alone.html")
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


def test_the_report_is_refreshed_once_a_trial_has_ended(home, tmp_path, monkeypatch):
    monkeypatch.setenv("GUILD_HOME", str(home))
    monkeypatch.setattr(refresher, "_LEAST_SECONDS", 0)
    search, page = varied_search(1), tmp_path / "out/README.md"
    search.plan = Plan({}, given_options={"publish": str(page.parent)})
    search.save()
    refreshing, trial = refresher.ReportRefresher(search.run), search.trials[0]
    refreshing(TrialEnded(trial.data, 1, True))
    wait_until(lambda: refreshing(Tick([], None)) or page.exists())
    refreshing.close()
    assert trial.run.short_id in page.read_text()
