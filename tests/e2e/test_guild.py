"""What Guild itself does with the plugin installed."""

import pytest

TENSORFLOW = """
from types import SimpleNamespace
from tensorboard.compat.proto.tensor_pb2 import TensorProto

__version__, compat = "0", SimpleNamespace(v2=SimpleNamespace(loss=7))
keras = SimpleNamespace(callbacks=SimpleNamespace(Callback=object))
make_tensor_proto = lambda value: TensorProto()
"""
USES_TENSORFLOW = """
    from tensorboard.compat import tf, tf2
    tf.io  # torch's SummaryWriter looks there as it is imported, which settles on the stub
    from tensorboard.plugins.hparams import api  # which imports TensorFlow
    x = 1
    print("loss:", tf2.loss)
    if x == 2:
        raise ImportError("cannot import name 'runtime_version' from 'google.protobuf' (/a.py)")
"""
IMPORTS = """
    import argparse, os, pathlib
    pathlib.Path(os.environ["GATES"], "imported").touch()
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=1e-3, help="The rate")
    parser.add_argument("--kind", choices=["a", "b"], required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 4])
    parser.add_argument("--no-shuffle", dest="shuffle", action="store_false")
    args = parser.parse_args()
"""


def test_the_flags_that_are_found_without_running_a_script_are_guilds(project):
    project.write("train.py", IMPORTS)
    env, imported = {"NO_IMPORT_FLAGS_CACHE": "1"}, project.gates / "imported"
    ours = project.guild("run train.py -o raytune --help-op", env)
    assert not imported.exists()
    assert ours == project.guild("run train.py --help-op", env)
    assert imported.exists()
    assert "--lr" not in ours and "The rate" in ours


def test_summary_plugins_wait_until_the_script_imports_their_library(project):
    project.write(
        "train.py",
        """
        import sys
        assert not {"torch", "tensorboardX"} & set(sys.modules)
        import tensorboardX
        with tensorboardX.SummaryWriter("logs") as writer:
            writer.add_scalar("loss", 1, 1)
        """,
    )
    project.write("guild.yml", "op: {main: train, plugins: [memory]}")
    project.guild("run op")
    assert {"loss", "sys/mem_total"} <= set(project.runs[0].all_scalars)


class TestAScriptThatUsesTensorFlow:
    """The real one cannot be installed beside Guild's protobuf. TensorBoard is real."""

    @pytest.fixture(scope="class")
    def console(self, shared, tmp_path_factory):
        site = tmp_path_factory.mktemp("site")
        (site / "tensorflow.py").write_text(TENSORFLOW)
        shared.env["PYTHONPATH"] += f":{site}"
        shared.write("train.py", USES_TENSORFLOW)
        return shared.guild("run train.py x=[1,2] -o raytune")

    def test_tensorboard_may_use_it_in_a_trial_and_in_a_lone_run(self, shared, console):
        trial = shared.by("x")[1]
        shared.guild(f"run --proto {trial.id}")
        assert trial.values() == shared.runs[-1].values() == [7]

    def test_no_trial_is_forked_from_a_process_that_has_imported_it(self, shared, console):
        assert not any(trial.data["attempts"][0]["forked"] for trial in shared.trials)

    def test_the_remedy_for_an_old_protobuf_is_given(self, console):
        assert console.count("may need a later protobuf") == 1


def test_a_built_in_operation_is_not_sent_to_a_remote(project):
    (project.user_home / ".guild").mkdir()
    config = "remotes: {far: {type: ssh, host: 127.0.0.1}}"
    (project.user_home / ".guild/config.yml").write_text(config)
    assert "needs an operation in guild.yml" in project.refused("run raytune:train -r far")


def test_other_operations_behave_as_before(project):
    project.write("guild.yml", "op: {exec: 'echo loss: ${x}', flags: {x: 1}}")
    project.guild("run op x=[1,2]")
    assert sorted((run.values(), run.tags) for run in project.runs) == [([1], []), ([2], [])]
    assert "unsupported flag 'y'" in project.refused("run op y=1")


def test_a_script_keeps_its_log_file(project):
    script = "import logging\nlogging.basicConfig(filename='a.log', format='%(message)s')"
    project.write("train.py", f"{script}\nlogging.warning('noted')")
    project.write("guild.yml", "op: {main: train, raytune: {}}")
    assert "noted" in project.guild("run op")
    assert (project.runs[0].dir / "a.log").read_text() == "noted\n"
