"""A script gets exactly the flags that its run records, and the files that it had at launch."""

import json
import random
import re
import shlex
import shutil

import pytest
from harness import LOOPBACK_ONLY, REPOSITORY, can_unshare, wait_until

PAGE = (REPOSITORY / "docs/frameworks.md").read_text()
RECIPES = re.findall(r"^guild (run.* (?:with_|run\.sh).*)", PAGE, re.M)


@pytest.mark.parametrize("command", RECIPES, ids=lambda c: re.search(r"\w+\.(py|sh)", c)[0])
def test_a_recipe(project, command):
    shutil.copytree(REPOSITORY / "examples/frameworks", project.dir, dirs_exist_ok=True)
    console = project.guild(command.replace(" -y", ""))
    assert ("Flags are " in console) == ("click" not in command)
    assert len({trial.values()[-1] for trial in project.trials}) == 4
    chosen = {name.rpartition(".")[2]: value for name, value in project.best.flags.items()}
    assert (chosen.get("lr", chosen.get("learning_rate")) > 0.1, chosen["bias"]) == (True, True)
    assert project.best.data["attempts"][0]["forked"] == ("run.sh" not in command)
    if "lightning" in command:
        assert (project.best.dir / "raytune-checkpoints/latest/lightning.ckpt").exists()
    elif "hydra" in command or "raytune:command" in command:
        project.guild(f"run --proto {project.best.id}")
        assert project.runs[-1].values() == pytest.approx(project.best.values())
        assert project.runs[-1].get("cmd") == project.best.get("cmd")


NUMBERS, TEXTS = [0.5, -2.0, 1e-07, -1e-05, 0.0], ["a b", "no", "it's", "-x", "train[:10%]", "7"]
# For each kind of option: how argparse and click declare it, and the values that it may get.
KINDS = [
    ("type=float, default=1.0", "default=1.0", NUMBERS),
    ("type=int, default=3", "default=3", [0, 1, -4]),
    ("default='plain'", "default='plain'", TEXTS),
    ("type=str", "type=str", TEXTS),
    ("action='store_true'", "is_flag=True", [True, False]),
    ("action='store_false'", "is_flag=True, flag_value=False, default=True", [True, False]),
    ("action=argparse.BooleanOptionalAction, default=True", "/default=True", [True, False]),
    ("action=argparse.BooleanOptionalAction, default=False", "/default=False", [True, False]),
    ("type=bool, default=True", "type=bool, default=True", [True, False]),
    ("type=int, nargs='+', default=[8]", "type=int, multiple=True", [[1], [64, 32]]),
]


def generated_script(library, kinds):
    lines = ["from dump import dump", f"import {library}"]
    if library == "argparse":
        lines += ["p = argparse.ArgumentParser()"]
        lines += [f"p.add_argument('--{name}', {kind[0]})" for name, kind in kinds.items()]
        return "\n".join([*lines, "dump(vars(p.parse_known_args()[0]))"])
    lines += ["@click.command()"]
    for name, (_, settings, _) in kinds.items():
        second = f"/--not-{name}" if settings[0] == "/" else ""
        lines += [f"@click.option('--{name}{second}', {settings.lstrip('/')})"]
    return "\n".join([*lines, "def main(**got): dump(got)", "if __name__ == '__main__': main()"])


def as_received(value):
    """Guild holds a list for `nargs` as text."""
    is_list = isinstance(value, str) and re.fullmatch(r"1|8|64 32", value)
    return [int(part) for part in value.split()] if is_list else value


@pytest.mark.parametrize("library", ["argparse", "click"])
@pytest.mark.parametrize("has_dashes", [False, True])
def test_a_generated_parser_gets_what_the_run_records(project, library, has_dashes):
    """Values that look like options are the ones that Guild's own way cannot pass."""
    rng = random.Random(f"{library}{has_dashes}")
    kinds = {f"o{n}": kind for n, kind in enumerate(rng.sample(KINDS, len(KINDS)))}
    allowed = {
        n: [v for v in k[2] if has_dashes or v not in ("-x", -1e-05)] for n, k in kinds.items()
    }
    wanted = [{name: rng.choice(found) for name, found in allowed.items()} for _ in range(10)]
    wanted = [{n: v for n, v in row.items() if rng.random() < 0.8} for row in wanted]
    rows = [{n: [v] if isinstance(v, list) else v for n, v in row.items()} for row in wanted]
    project.add("dump.py").write("train.py", generated_script(library, kinds))
    project.write("rows.json", json.dumps(rows))
    project.guild("run train.py @rows.json -o raytune")
    for row, trial in zip(wanted, project.trials, strict=True):
        got, recorded = trial.json("got.json"), trial.flags
        assert {name: got[name] for name in row} == row
        for name, value in recorded.items():
            assert value is None or as_received(value) == got[name]
    if not has_dashes:
        last = project.trials[-1]
        project.guild(f"run --proto {last.id}")
        project.guild(f"run --proto {project.runs[-1].id}")
        assert project.runs[-1].json("got.json") == last.json("got.json")


def test_plain_variables_get_null_text_lists_and_reals(project):
    project.add("dump.py").write(
        "train.py",
        """
        from dump import dump
        hidden = 32
        drop = 0.5
        depth = 5
        split = "train"
        sizes = [8]
        dump([hidden, drop, depth, split, sizes])
        """,
    )
    flags = "drop=uniform[0:1] hidden=loguniform[16:512] depth=null split=train[:10%] sizes=[[1,2]]"
    console = project.guild(f"run train.py {flags} -m 2 -o raytune")
    assert "the default of hidden is an integer. If it must be one, use logint" in console
    for trial in project.trials:
        _, drop, *rest = trial.json("got.json")
        assert (0 < drop < 1, rest) == (True, [None, "train[:10%]", [1, 2]])
    project.guild(f"run --proto {project.trials[0].id} hidden=7")
    assert project.runs[-1].json("got.json") == [7, *project.trials[0].json("got.json")[1:]]


def test_a_flag_that_the_script_does_not_know_stops_the_search(project):
    project.write("train.py", "import fire\nfire.Fire(lambda lr=1: print('trained with', lr))")
    message = project.refused("run train.py lrr=range[1:9] -o raytune")
    assert "the script does not know the flag 'lrr'" in message
    assert "| ERROR: Could not consume arg: --lrr" in message
    assert not [t for t in project.trials if t.status != "terminated" or "trained" in t.output]


def test_a_hydra_folder_above_the_project_and_a_list_as_a_value(project):
    project.write("../conf/config.yaml", "layers: [1]\nrate: 0.5\nname: a")
    project.add("dump.py").write(
        "train.py",
        """
        import hydra, omegaconf
        from dump import dump
        @hydra.main(version_base=None, config_path="../conf", config_name="config")
        def main(config):
            dump(omegaconf.OmegaConf.to_container(config))
        main()
        """,
    )
    project.guild("run train.py layers=[[64,32]] rate=uniform[0:1] 'name=a, b' -m 1 -o raytune")
    project.guild(f"run --restart {project.search.id} -m 2")
    assert [trial.json("got.json") for trial in project.trials] == [t.flags for t in project.trials]
    assert all(0 < trial.flags["rate"] < 1 for trial in project.trials)
    first = project.trials[0]
    project.guild(f"run --proto {first.id} name=null")
    assert project.runs[-1].json("got.json") == first.flags | {"name": None}


class TestFiles:
    @pytest.fixture(scope="class")
    def console(self, shared):
        shared.add("flags.py").write(
            "train.py",
            """
            import os, yaml
            from flags import wait_for
            lr = yaml.safe_load(open("params.yml"))["lr"]
            epochs, secret = open("params.yml").read().split()[1], os.environ["HF_TOKEN"]
            print(epochs, open("notes/a.txt").read(), secret[:3])
            wait_for()
            print(open("shared/rows.txt" if lr < 4 else "runs/rows.BIN".lower()).read())
            print("loss: 1")
            """,
        )
        shared.write(
            "guild.yml",
            """
            op:
              exec: python train.py
              flags-dest: config:params.yml
              flags: {lr: 0}
              env: {HF_TOKEN: hf_AbCdEf123456, MAX_TOKENS: "123456789012"}
              sourcecode: [{exclude: {dir: runs}}]
              requires: [{file: notes/a.txt, preserve-path: yes}, {file: large.bin}]
            """,
        )
        for name in ("notes/a.txt", "shared/rows.txt", "runs/rows.bin"):
            shared.write(name, "before")
        shared.write("params.yml", "epochs: 1\nlr: 0")
        with (shared.dir / "large.bin").open("wb") as file:
            file.truncate(101 << 20)
        search = shared.start("run op lr=[1,2,3,4] -o raytune -Fo max-concurrent=1 -Fo link=shared")
        wait_until(lambda: [trial for trial in shared.trials if trial.output])
        for name in ("notes/a.txt", "shared/rows.txt"):
            shared.write(name, "after")
        shared.write("params.yml", "epochs: 9\nlr: 0")
        shared.open_gate()
        return shared.finish(search)

    def test_all_trials_see_the_files_of_the_launch_and_share_the_link(self, shared, console):
        assert {t.output for t in shared.trials[:3]} == {"1 before hf_\nafter\nloss: 1\n"}
        assert (shared.trials[0].dir / "shared").is_symlink()
        assert not (shared.search.dir / ".guild/proto/shared").exists()

    def test_the_warnings(self, console):
        assert console.count("and most of it is large.bin. Share that with -Fo link=large.bin") == 1
        assert "runs/rows.bin is in the project, but not in the trial's run" in console
        assert "Share it with -Fo link=runs/rows.bin" in console
        assert console.count("3 trials that differ in lr gave identical results") == 1

    @pytest.mark.parametrize("arguments", ["--proto {}", "--proto {} lr=2"])
    def test_a_rerun_has_the_link_and_the_secret_and_stores_none(self, shared, console, arguments):
        assert "hf_\nafter\n" in shared.guild(f"run {arguments.format(shared.by('lr')[1].id)}")
        attributes = "".join(
            p.read_text() for p in (shared.runs[-1].dir / ".guild/attrs").iterdir()
        )
        assert "hf_AbCdEf123456" not in attributes
        assert "123456789012" in attributes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cmd='sh run.sh | tee log' x=[1,2]", "needs a shell"),
        ("cmd='sh run.sh {y}' x=[1,2]", "there is no such flag"),
        ("cmd='sh run.sh' x=[1,null]", "x=null cannot be passed"),
        ("cmd='sh run.sh' pass-as=config:base.json y=[1,2]", "base.json has no key 'y'"),
        ("cmd='sh run.sh' x=[1,2] -Fo link=dat", "has no such path"),
        ("x=[1,2]", "cmd must hold a command"),
    ],
)
def test_a_bad_command_is_refused_before_any_run(project, arguments, message):
    project.write("base.json", '{"x": 1}')
    assert message in project.refused(f"run raytune:command {arguments}")
    assert project.runs == []


def test_the_command_template_runs_a_module_with_variables(project):
    project.write(
        "pkg/train.py", "import os, sys\nprint(sys.argv[1:], 'loss:', os.environ['RATE'])"
    )
    cmd = json.dumps(f"python -m pkg.train fit {shlex.quote('--name={name}')}")
    project.write(
        "guild.yml",
        f"""
        - model: mine
          extends: guild_raytune.templates/command
          params: {{cmd: {cmd}}}
          operations:
            train:
              flags: {{rate: [2, 1], name: "a; b", pass-as: env}}
        """,
    )
    project.guild("run train")
    assert project.best.output == "['fit', '--name=a; b'] loss: 1\n"
    assert project.best.data["attempts"][0]["forked"]


def test_a_switch_that_cannot_be_turned_off_is_refused(project):
    kinds = {"x": ("action='store_true', default=True", "", [])}
    project.add("dump.py").write("train.py", generated_script("argparse", kinds))
    assert "no option that turns --x off" in project.refused("run train.py x=[yes,no] -o raytune")


@pytest.mark.skipif(not can_unshare("--net"), reason="torchrun listens on every interface")
def test_torchrun_starts_a_subcommand_of_an_argparse_script(project):
    project.write(
        "train.py",
        """
        import argparse, os
        parser = argparse.ArgumentParser()
        fit = parser.add_subparsers().add_parser("fit")
        fit.add_argument("--lr", type=float, default=9.0)
        fit.add_argument("--no-shuffle", dest="shuffle", action="store_false")
        args = parser.parse_args()
        if os.environ["RANK"] == "1":
            print("loss:", args.lr + args.shuffle)
        """,
    )
    cmd = "cmd='torchrun --nproc-per-node 2 train.py fit'"
    command = f"run raytune:command {cmd} lr=0.25 no-shuffle=[no,yes]"
    assert "no-shuffle=no passes --no-shuffle" in project.guild(command, prefix=LOOPBACK_ONLY)
    assert [trial.values() for trial in project.trials] == [[0.25], [1.25]]
