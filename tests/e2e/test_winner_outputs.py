"""A dependency gets the files that the winner wrote into its own folder outside the run."""

import pytest
import yaml

TRAIN = """
    import os, pathlib
    x = os.environ["FLAG_X"]
    pathlib.Path(os.environ["FLAG_OUT_DIR"], "model.txt").write_text(f"model {x}")
    print("loss:", x)
"""
USES = {
    "folder": ({"select": "models"}, "models/model.txt"),
    "pattern": ({"select": ".*model.txt"}, "model.txt"),
    "everything": ({}, "models/model.txt"),
    "linked": ({"select": "models", "target-type": "link"}, "models/model.txt"),
}


class TestOutputThroughALink:
    @pytest.fixture(scope="class", autouse=True)
    def search(self, shared):
        operations = {"train": {"exec": "python train.py", "flags": {"x": 1, "out_dir": "out"}}}
        for name, (source, path) in USES.items():
            requires = [{"operation": "train"} | source]
            operations[name] = {"exec": f"cat {path}", "requires": requires, "sourcecode": "*.py"}
        operations["hidden"] = operations["folder"] | {"sourcecode": "*.txt"}
        shared.write("guild.yml", yaml.safe_dump(operations))
        shared.write("train.py", TRAIN)
        shared.write("models/model.txt", "an old model")
        shared.guild(
            "run train x=[2,1,3] out_dir=models -o raytune --minimize loss -Fo link=models"
        )

    @pytest.mark.parametrize("operation", USES)
    def test_a_dependency_gets_the_winners_model(self, shared, operation):
        shared.guild(f"run {operation}")
        assert shared.runs[-1].output.strip() == "model 1"

    def test_a_later_search_in_another_project_is_passed_over(self, shared):
        shared.write("other/guild.yml", "train: {exec: 'echo loss: 0', flags: {x: 1}}")
        shared.guild("-C other run train x=[1] -o raytune --minimize loss -y")
        shared.guild("run folder")
        assert shared.runs[-1].output.strip() == "model 1"

    def test_an_old_model_among_the_source_is_refused(self, shared):
        assert "models was copied as source code" in shared.refused("run hidden")
