"""Flags that live in the source: entries of dicts, a notebook's variables, a loop over sys.argv."""

import json

from harness import BIN

VARIABLES = """
lr = 0.1
FEATURES = ['age', 'fare']
scores = []
params = {'num_leaves': 31, 'metric': 'no', 'tree': dict(depth=2**3, seed=len(FEATURES))}
"""
REPORT = """
from dump import dump
dump([lr, FEATURES, scores, params])
print('loss:', params['num_leaves'])
"""
CONFIGURATOR = """
import sys
from ast import literal_eval
for word in sys.argv[1:]:
    if '=' not in word:
        exec(open(word).read())
        continue
    name, text = word[2:].split('=')
    try:
        value = literal_eval(text)
    except (SyntaxError, ValueError):
        value = text
    assert word.startswith('--') and type(value) is type(globals()[name])
    globals()[name] = value
"""
CONFIGURED = """
from dump import dump
rate = 0.5
batch = 4 * 8
title = 'a'
compiles = True
exec(open('configurator.py').read())
count = 0
dump([rate, batch, title, compiles])
"""


def received(lr=0.1, leaves=31, depth=8):
    params = {"num_leaves": leaves, "metric": "no", "tree": {"depth": depth, "seed": 2}}
    return [lr, ["age", "fare"], [], params]


def notebook(*cells):
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "of-another-machine", "display_name": "other"}}
    cells = [blank | {"source": cell} for cell in cells]
    return json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4})


def test_a_notebook_is_searched_and_a_trial_runs_again(project):
    project.add("dump.py").write("my notes/dump.py", (project.dir / "dump.py").read_text())
    text = notebook("!echo hello" + VARIABLES + "n = 1", "%%time\nn = 2\nassert n == 2" + REPORT)
    path = project.write("my notes/a b.ipynb", text)
    project.guild("run 'my notes/a b.ipynb' lr=0.3 params.num_leaves=[4,8] -o raytune")
    assert [t.json("got.json") for t in project.trials] == [received(0.3, 4), received(0.3, 8)]
    assert project.best.flags == {"lr": 0.3, "params.num_leaves": 4}
    assert "loss: 4" in (project.best.dir / "a b.ipynb").read_text()
    project.guild(f"run --proto {project.best.id} params.tree.depth=5")
    assert project.runs[-1].json("got.json") == received(0.3, 4, 5)
    assert path.read_text() == text


def test_missing_jupyter_packages_are_named(project):
    project.write("a.ipynb", notebook("lr = 0.1"))
    hide = "import sys; sys.modules['nbclient'] = None; import guild.main_bootstrap as m; m.main()"
    args = [BIN / "python", "-c", hide, "run", "-y", "a.ipynb", "lr=[1,2]", "-o", "raytune"]
    assert "-m pip install nbclient\n" in project.finish(project.spawn(args), fails=True)
    assert not project.runs


def test_an_entry_of_a_dict_changes_and_nothing_else(project):
    project.add("dump.py").write("train.py", VARIABLES + REPORT)
    project.guild("run train.py params.num_leaves=[4] -o raytune --stage-trials")
    project.guild(f"run --restart {project.trials[0].id}")
    assert project.trials[0].json("got.json") == received(leaves=4)
    message = project.refused("run train.py params.leaves=[4] -o raytune --force-flags")
    assert "has no entry 'leaves'. Did you mean 'params.num_leaves'?" in message


def test_choices_that_are_no_list_and_a_dict_beside_argparse(project):
    script = """
        import argparse
        from dump import dump
        p = argparse.ArgumentParser()
        p.add_argument('--log', default='info', choices={'info': 1, 'debug': 0}.keys())
        def main(args):
            params = dict(depth=3, log=args.log)
            dump(params)
        main(p.parse_args())
        """
    project.add("dump.py").write("train.py", script)
    project.write("guild.yml", "train: {flags-import: all, raytune: {}}")
    assert "WARNING" not in project.guild("run train log=debug params.depth=5")
    assert project.runs[-1].json("got.json") == {"depth": 5, "log": "debug"}


def test_a_loop_over_the_arguments_gets_typed_values_after_its_config_file(project):
    project.add("dump.py").write("train.py", CONFIGURED)
    project.write("configurator.py", CONFIGURATOR)
    project.write("config/small.py", "rate = 0.25\nbatch = 2")
    project.guild("run raytune:command 'cmd=python train.py config/small.py' rate=1 title=7")
    assert project.runs[-1].json("got.json") == [1.0, 2, "7", True]
    project.write("guild.yml", "op: {main: train config/small.py, flags-import: all, raytune: {}}")
    project.guild("run op batch=16 compiles=no")
    project.guild(f"run --proto {project.runs[-1].id} title=b")
    assert project.runs[-1].json("got.json") == [0.25, 16, "b", False]
