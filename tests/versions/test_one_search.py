"""One search from its start to its report, which `make versions` runs in each environment."""

import pytest

SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=float, default=1.0)
parser.add_argument("--kind", default="a")
args = parser.parse_args()
for epoch in range(1, 10):
    loss = args.x + (args.kind == "b") + 1 / epoch
"""
PRINTS = '    print(f"epoch {epoch} | val_loss {loss} | size {args.x}")'
# A script that reports waits for the scheduler, and so can be pruned however fast it is.
REPORTS = '    import guild_raytune; guild_raytune.report({"val_loss": loss, "size": args.x})'


@pytest.mark.parametrize(
    ("options", "last_line"),
    [("searcher=auto", PRINTS), ("searcher=optuna -Fo scheduler=asha", REPORTS)],
    ids=["auto", "optuna"],
)
def test_a_search_resumes_and_is_published(project, options, last_line):
    project.write("train.py", SCRIPT + last_line)
    console = project.guild(
        "run train.py x=uniform[0.0:4.0] kind=[a,b] -o raytune --minimize val_loss -m 9 "
        f"--random-seed 1 -Fo {options} -Fo require=size<3"
    )
    first = project.trials
    # Optuna's first ten points are random.
    console += project.guild(f"run --restart {project.search.id} -m 11 -Fo publish=report")
    assert "Warning" not in console
    assert project.trials[:9] == first
    assert [trial.status for trial in project.trials] == ["completed"] * 11

    whole = [trial for trial in project.trials if not trial.get("pruned")]
    if "asha" in options:
        assert len(whole) < 11
    allowed = [trial for trial in whole if trial.flags["x"] < 3]
    best = project.best
    assert best in allowed
    assert best.exact("val_loss")[-1] == min(trial.exact("val_loss")[-1] for trial in allowed)
    assert best.exact("val_loss")[-1] == best.flags["x"] + (best.flags["kind"] == "b") + 1 / 9

    assert "Flag importance" in (project.dir / "report/README.md").read_text()
    assert best.short_id in project.guild("compare --table")
    project.assert_nothing_left()
