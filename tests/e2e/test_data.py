"""A search with no options, in a project that has data and the output of a plain run."""

import pytest

TRAIN = """
    import argparse, glob, os, pathlib, shutil, sqlite3
    import h5py, pyarrow.csv
    if os.environ.get("NEVER"):
        import keras
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=int, default=0)
    parser.add_argument("--words", default="../words.txt")
    args = parser.parse_args()
    data = pathlib.Path(__file__).parent / "data"
    assert open(args.words).read() == "outside"
    assert pyarrow.csv.read_csv("./data/rows.csv").num_rows == 1
    assert len(glob.glob("data/images/*/*.jpg")) == 300
    assert not (os.path.exists("out/state.json") or os.path.exists("out/model.pt"))
    for name in ("out/state.json", "out/model.pt", "data/prepared.txt", "data/notes.txt"):
        with open(name, "a") as file:
            file.write(str(args.x))
    assert (data / "prepared.txt").read_text() == str(args.x)
    assert sum(len(names) for _, _, names in os.walk("data")) == 304
    h5py.File("data/table.h5", "w").close()
    os.remove(data / "rows.csv")
    shutil.rmtree("data/images/a")
    print("loss:", args.x)
"""
FILES = ["out/state.json", "out/model.pt", "data/notes.txt", "data/table.h5"]
FILES += [f"data/images/{'ab'[number % 2]}/{number}.jpg" for number in range(300)]


def contents(project):
    return {path: path.read_bytes() for path in project.dir.rglob("*") if path.is_file()}


class TestASearchWithTheDefaults:
    @pytest.fixture(scope="class", autouse=True)
    def console(self, shared):
        for name in FILES:
            shared.write(name, "user ")
        shared.write("data/rows.csv", "a,b\n1,2\n")
        shared.write("../words.txt", "outside")
        shared.write("train.py", TRAIN)
        shared.before = contents(shared)
        options = "-Fo num-cpus=4 -Fo num-gpus=2"
        return shared.guild(f"run train.py x=[1,2] -o raytune --minimize loss {options}")

    def test_each_trial_has_a_gpu_and_its_share_of_the_cpus(self, shared, console):
        assert "Each trial gets 2 CPUs and 1 GPU" in console
        assert [trial.get("allocation")["devices"] for trial in shared.trials] == [["0"], ["1"]]

    def test_trials_read_the_data_and_keep_what_they_write(self, shared):
        assert [trial.values() for trial in shared.trials] == [[1], [2]]
        for x, trial in shared.by("x").items():
            assert (trial.dir / "data/notes.txt").read_text() == f"user {x}"
            kept = {path.name for path in (trial.dir / "data").iterdir()}
            assert kept == {"notes.txt", "prepared.txt", "table.h5"}

    def test_so_does_a_rerun_and_the_project_stays_as_it_was(self, shared):
        assert shared.guild(f"run --proto {shared.best.id}").endswith("loss: 1\n")
        assert shared.guild(f"run --proto {shared.best.id} x=5").endswith("loss: 5\n")
        shared.guild("runs delete --permanent -y 1:2")
        assert contents(shared) == shared.before
