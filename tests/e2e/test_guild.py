"""What Guild itself does with the plugin installed."""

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
