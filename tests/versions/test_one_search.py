"""One search from its start to its report, which `make versions` runs in each environment."""

import pytest

SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=float, default=1.0)
parser.add_argument("--kind", default="a")
args = parser.parse_args()
for epoch in range(1, 10):
    print(f"epoch {epoch} | val_loss {args.x + (args.kind == 'b') + 1 / epoch!r} | size {args.x}")
"""


@pytest.mark.parametrize("searcher", ["auto", "optuna"])
def test_a_search_prunes_resumes_and_is_published(project, searcher):
    project.write("train.py", SCRIPT)
    console = project.guild(
        "run train.py x=uniform[0.0:4.0] kind=[a,b] -o raytune --minimize val_loss -m 12 "
        f"--random-seed 1 -Fo searcher={searcher} -Fo require=size<3 -Fo max-concurrent=1"
        + " -Fo scheduler=asha" * (searcher == "optuna")
    )
    first = project.trials
    console += project.guild(f"run --restart {project.search.id} -m 14 -Fo publish=report")
    assert "Warning" not in console
    assert project.trials[:12] == first
    assert [trial.status for trial in project.trials] == ["completed"] * 14

    whole = [trial for trial in project.trials if not trial.get("pruned")]
    assert 0 < len(whole) < 14
    allowed = [trial for trial in whole if trial.flags["x"] < 3]
    best = min(allowed, key=lambda trial: trial.values("val_loss")[-1])
    assert project.best == best
    assert best.exact("val_loss")[-1] == best.flags["x"] + (best.flags["kind"] == "b") + 1 / 9

    assert "Flag importance" in (project.dir / "report/README.md").read_text()
    assert best.short_id in project.guild("compare --table")
    project.assert_nothing_left()
