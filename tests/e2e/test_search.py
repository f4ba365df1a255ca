"""A search of an unchanged script, and what Guild's own commands make of its trials."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SCRIPT = """
    import argparse
    from pathlib import Path
    from sibling import OFFSET

    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=float, default=0.0)
    parser.add_argument("--name", default="plain")
    args = parser.parse_args()
    if args.x == 3:
        raise ValueError("three is bad")
    for step in (1, 2):
        print(f"step {step} | loss={args.x + OFFSET / step}")
    Path("model.txt").write_text(args.name)
"""


class TestAScript:
    @pytest.fixture(scope="class")
    def console(self, shared):
        shared.write("train.py", SCRIPT)
        shared.write("sibling.py", "OFFSET = 0.1")
        for leftover in ("~orch-1.0.dist-info", "unbuilt.egg-info"):
            shared.write(f"../site/{leftover}/RECORD", "")
        path = f"{shared.env['PYTHONPATH']}:{shared.dir.parent / 'site'}"
        return shared.guild(
            "run train.py x=[2,1,3] 'name=a b' -o ray-tune --minimize loss -l 'x is ${x}' -t mine",
            env={"NO_PIP_FREEZE": "0", "PYTHONPATH": path},
        )

    @pytest.fixture(scope="class", autouse=True)
    def first_compare(self, shared, console):
        """Any later command would fill Guild's cache itself."""
        return shared.guild("--debug compare -t")

    def test_console(self, shared, console):
        search, best = shared.search.short_id, shared.best.short_id
        assert f"Search {search}: 3 trials, " in console
        assert "minimizing loss\n  x: one of 2.0, 1.0, 3.0\n" in console
        assert re.search(
            r"Reading loss from the output\n  loss = (.*) in: step 1 . loss=\1\n", console
        )
        assert re.search(rf"\[\d/3\] {best}  x=1.0 +completed +loss=1.050  best so far", console)
        assert re.search(r"Done in [\d.]+ s: 2 completed, 0 pruned, 1 failed", console)
        assert f"Best: {best}  loss=1.050  x=1.0\n" in console
        assert f"  compare:  guild compare -Ft search-{search} --min loss\n" in console
        assert "step 2 |" not in console

    def test_a_failed_trial_shows_its_last_lines(self, shared, console):
        failed = shared.by("x")[3]
        assert failed.status == "error"
        assert "| ValueError: three is bad" in console
        assert f"guild cat --output {failed.short_id}" in console
        assert "guild_raytune" not in failed.output

    def test_a_trial_is_a_whole_run(self, shared, console):
        best = shared.best
        assert best.flags == {"x": 1.0, "name": "a b"}
        assert best.get("label") == "x is 1.0"
        assert best.tags[:2] == ["mine", f"search-{shared.search.short_id}"]
        assert best.scalars == {"loss": [(1, 1.1), (2, 1.05)]}
        assert best.get("started") < best.get("stopped")
        assert (best.dir / "model.txt").read_text() == "a b"
        assert best.get("allocation")["cpus"] == 1
        assert best.data["format"] == 2

    def test_a_trial_lists_the_packages_that_pip_does(self, shared, console):
        def packages(lines):
            return sorted((canonicalize_name(r.name), r.specifier) for r in map(Requirement, lines))

        command = [sys.executable, "-m", "pip", "list", "--format=freeze"]
        listed = subprocess.check_output(command, text=True)
        assert packages(shared.best.get("pip_freeze")) == packages(listed.split())

    def test_the_search_shows_no_trials_scalars(self, shared, console):
        assert shared.search.status == "completed"
        assert shared.search.all_scalars == {}
        assert shared.search.get("resources")["cpus"] >= 1

    def test_the_first_compare_finds_guilds_cache_filled(self, first_compare):
        assert first_compare.count("found events in") == 3
        assert "is stale" not in first_compare

    def test_compare(self, shared, console):
        table = shared.guild(f"compare -Ft search-{shared.search.short_id} --min loss --csv -")
        rows = [row for row in csv.DictReader(io.StringIO(table)) if row["loss"]]
        assert [(r["x"], r["loss"], r["steps"], r["pruned"]) for r in rows] == [
            ("1.0", "1.05", "2", "False"),
            ("2.0", "2.05", "2", "False"),
        ]

    def test_other_commands(self, shared, console):
        best, other = shared.best, shared.by("x")[2]
        assert shared.guild(f"select -Ft best-{shared.search.short_id}").strip() == best.id
        assert "loss: 1.050000 (step 2)" in shared.guild(f"runs info {best.id}")
        assert shared.guild(f"cat --output {best.id}") == "step 1 | loss=1.1\nstep 2 | loss=1.05\n"
        assert "sibling.py" in shared.guild(f"ls --sourcecode {best.id}")
        assert "x: 2.0" in shared.guild(f"diff --flags -c diff {best.id} {other.id}", fails=None)
        shared.guild(f"publish -y -Ft search-{shared.search.short_id}")
        assert (
            "| loss | 2 | 1.05 |"
            in (shared.dir / "published-runs" / best.id / "README.md").read_text()
        )

    def test_nothing_is_left(self, shared, console):
        shared.assert_nothing_left()
        assert list(shared.temp.iterdir()) == []
        assert not {"ray_results", ".ray"} & {path.name for path in shared.user_home.iterdir()}

    def test_a_lone_rerun_gives_the_same(self, shared, console):
        best = shared.best
        shared.guild(f"run --proto {best.id}")
        again = shared.runs[-1]
        assert (again.flags, again.output) == (best.flags, best.output)
        assert again.values() == pytest.approx(best.values())
        assert again.tags == []


class TestTheBlock:
    @pytest.fixture(scope="class")
    def project(self, shared):
        shared.write("data.txt", "7")
        shared.write("params.json", '{"x": 0}')
        shared.write(
            "train.py",
            """
            import json, os
            x = json.load(open("params.json"))["x"]
            print("score", x * int(open("data.txt").read()), os.environ["FROM_OP"])
            """,
        )
        shared.write(
            "guild.yml",
            """
            - model: raytune-demo
              operations:
                train:
                  exec: python train.py
                  flags-dest: config:params.json
                  flags: {x: "[1:1000]"}
                  requires: [{file: data.txt}]
                  env: {FROM_OP: "x-${x}"}
                  output-scalars: {score: 'score (\\value)'}
                  ray-tune: {maximize: score, max-trials: 5, max_concurrent: 2}
            """,
        )
        return shared

    @pytest.fixture(scope="class")
    def search(self, project):
        """Its console, its trials and its winner, whatever other tests run later."""
        console = project.guild("run train -m 3 -Fo max-concurrent=1 --random-seed 0")
        return console, project.trials, project.best

    def test_it_makes_a_search_and_the_command_line_wins(self, search):
        console, trials, best = search
        assert "3 trials, 1 at a time" in console
        assert "x: integers from 1 to 1000" in console
        for trial in trials:
            x = trial.flags["x"]
            assert trial.output == f"score {7 * x} x-{x}\n"
            assert trial.values("score") == [7 * x]
        assert best.flags["x"] == max(trial.flags["x"] for trial in trials)

    def test_the_seed_repeats_the_trials(self, project, search):
        project.guild("run train -m 3 --random-seed 0 --save-trials saved.json")
        saved = json.loads((project.dir / "saved.json").read_text())
        assert saved == [trial.flags for trial in search[1]]
        printed = project.guild("run train --random-seed 0 --print-trials").splitlines()
        assert len(printed) == 1 + 5
        assert [int(line.split()[1]) for line in printed[1:4]] == [row["x"] for row in saved]

    def test_with_nothing_to_search_it_is_a_lone_run(self, project):
        before = len(project.runs)
        assert project.guild("run train x=2").endswith("score 14 x-2\n")
        assert len(project.runs) == before + 1

    def test_staged_trials_can_be_started(self, project):
        project.guild("run train x=[1,2] --stage-trials")
        assert [trial.status for trial in project.trials] == ["staged", "staged"]
        assert project.guild(f"run --start {project.by('x')[2].id}").endswith("score 14 x-2\n")

    def test_a_batch_file_from_a_spreadsheet(self, project):
        (project.dir / "rows.csv").write_bytes(b"\xef\xbb\xbfX;\r\n5;\r\n;\r\n6;\r\n")
        assert project.guild("run train @rows.csv --print-trials").split()[2:] == list("1526")

    def test_a_model_with_a_like_name_does_not_shadow_ours(self, project):
        assert "LightningDataModule" in project.guild("run raytune:train --help-op")
        assert "raytune:train" in project.guild("operations")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("op x=[1,2] -Fo schedular=asha", "unknown option 'schedular'. Did you mean 'scheduler'?"),
        ("op x=loguniform[0:1]", "the bounds must be above 0, but the low one is 0"),
        ("op x=uniform[5:1]", "the low bound 5 must be below the high bound 1"),
        ("op x=[1,2] -Fo cpus-per-trial=4 -Fo num-cpus=2", "needs 4 CPUs (cpus-per-trial=4), but"),
        ("op x=[1,2] -Fo gpus-per-trial=1 --no-gpus", "needs 1 GPU (gpus-per-trial=1), but"),
        ("op x=range[1:1000] fold=range[1:1000] steps=range[1:1000]", "1,000,000,000 trials"),
        ("op x=[1,2] -Fo searcher=absent:make", "needs the module 'absent'"),
        ("raytune:train model=absent:Net", "needs the module 'absent'"),
        ("raytune:train data-dir=nowhere", "nowhere, which does not exist"),
        ("unquoted", 'Put it in quotes: x: "[1:10]"'),
        ("missing", "runs 'absent.py', which is neither in its source nor installed"),
    ],
)
def test_bad_input_is_refused(project, arguments, message):
    project.define("curve.py", {"x": 0, "fold": 0, "steps": 1}, raytune={})
    with (project.dir / "guild.yml").open("a") as file:
        file.write("unquoted:\n  exec: python curve.py\n  raytune: {}\n  flags:\n    x: [1:10]\n")
        file.write("missing: {exec: python absent.py, raytune: {}, flags: {x: [1, 2]}}\n")
    assert message in project.refused(f"run {arguments}")
    assert project.trials == []


def test_fail_on_trial_error_ends_the_search(project):
    project.define("curve.py", {"x": [1, 2, 3], "fail_at": 1}, raytune={"max-concurrent": 1})
    assert "--fail-on-trial-error was given" in project.refused("run op --fail-on-trial-error")
    assert [trial.status for trial in project.trials] == ["error"]


def test_loading_the_plugin_imports_neither_ray_nor_torch():
    program = (
        "import sys, guild.commands.run_impl, guild.plugin, guild_raytune\n"
        "guild.plugin.for_name('raytune'), guild_raytune.report({'a': 1})\n"
        "print({'ray', 'torch'} & set(sys.modules), end=' ')\n"
        "print('guild_raytune.compat.guild.hooks' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-Ic", program], text=True) == "set() True\n"


def test_the_controller_imports_neither_ray_nor_guild_nor_torch():
    program = (
        "import sys, guild_raytune.search.controller\n"
        "print({'ray', 'guild', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-Ic", program], text=True) == "set()\n"


@pytest.mark.parametrize("command", ["op x=[1,2]", "tuner"])
def test_a_ray_that_lacks_an_internal_gets_one_line(project, command):
    project.define("curve.py", {"x": 0}, raytune={})
    with (project.dir / "guild.yml").open("a") as file:
        file.write("tuner: {exec: python tuner.py, plugins: [raytune]}\n")
    project.write("tuner.py", "import ray\nray.init()")
    project.write(
        "../site/sitecustomize.py",
        """
        from guild_raytune.compat.patching import after_import
        after_import("ray._private.node", lambda node: delattr(node.Node, "start_api_server"))
        """,
    )
    output = project.refused(f"run {command}", {"PYTHONPATH": str(project.dir.parent / "site")})
    assert re.search(
        r"^guild: Ray .*start_api_server.* Ray 2.58 to 2.61 are supported", output, re.M
    )
