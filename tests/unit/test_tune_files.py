"""Reading the files of an experiment, as current and older releases of Ray write them."""

import json

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import guild_raytune
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended
from guild_raytune.core.objective import Objective
from guild_raytune.core.states import State
from guild_raytune.core.values import as_flags
from guild_raytune.search.outcome import decide
from guild_raytune.tuner import importer, recorder, results, stored

HEADER = "loss,done,training_iteration,timestamp,pid,config/opt/lr\n"


def result(step, loss, **more):
    return json.dumps({"loss": loss, "training_iteration": step, "timestamp": 1000 + step} | more)


def read(folder, status=None, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return stored.read(folder, status)


@given(st.lists(st.floats(allow_nan=False), max_size=5), st.integers(0, 400))
def test_a_result_file_cut_anywhere_gives_its_whole_lines(tmp_path_factory, losses, cut):
    text = "".join(result(step, loss) + "\n" for step, loss in enumerate(losses, 1))[:cut]
    trial = read(tmp_path_factory.mktemp("trial"), result_json=text)
    assert [row["loss"] for row in trial.results] == losses[: text.count("}")]


def test_progress_csv_serves_only_when_it_is_all_there_is(tmp_path):
    trial = read(tmp_path, progress_csv=HEADER + "0.5,False,1,1001,7,0.1\n0.2,Fal")
    assert (trial.config, [results.metrics(r) for r in trial.results]) == (
        {"opt.lr": 0.1},
        [{"loss": 0.5}],
    )
    assert "the last row of progress.csv" in trial.warnings[0]
    assert read(tmp_path, result_json="").results == trial.results
    assert read(tmp_path, result_json=result(1, 9)).results[0]["loss"] == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,False,1,1001,7,0.1\n", "has no header"),
        (HEADER.replace(",", ";"), "has no header as Tune writes it, with commas"),
        (HEADER + "0.5,0.9,False,1,1001,7,0.1\n", "row 2 .* does not fit"),
        (HEADER + "0.5,False,1,1001,7,0.1\nFalse,0.5,2,1002,7,0.1\n", "row 3 .* does not fit"),
    ],
)
def test_a_progress_csv_that_does_not_fit_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, progress_csv=text)


@pytest.mark.parametrize(
    "state",
    [
        {"trial_data": [[json.dumps({"relative_logdir": "t", "status": "ERROR"}), "{}"]]},
        {"checkpoints": [json.dumps({"logdir": "/old/place/t", "status": "ERROR"})]},
        {"checkpoints": [{"logdir": "/old/place/t", "status": "ERROR"}]},
    ],
)
def test_snapshots_of_several_releases(tmp_path, state):
    text = json.dumps(state | {"runner_data": {"_metric": "acc"}})
    (tmp_path / "experiment_state-2021.json").write_text(text)
    assert stored.snapshot(tmp_path / "experiment_state-2021.json") == ("acc", {"t": "ERROR"})


@pytest.mark.parametrize(
    ("files", "status", "state"),
    [
        ({"result_json": result(5, 1, done=True)}, None, State.COMPLETED),
        ({"result_json": result(2, 1, done=True)}, "TERMINATED", State.PRUNED),
        ({"result_json": result(2, 1), "error_txt": "Boom"}, None, State.FAILED),
        ({"result_json": result(5, 1), "error_txt": "Boom"}, "TERMINATED", State.COMPLETED),
        ({"result_json": result(2, 1)}, "RUNNING", State.INTERRUPTED),
        ({"params_json": "{}"}, None, State.INTERRUPTED),
    ],
)
def test_states(tmp_path, files, status, state):
    assert decide(importer.ending_of(read(tmp_path, status, **files), longest=5)).state == state


@pytest.mark.parametrize(
    ("metric", "mode", "names", "expected"),
    [
        ("gain", "max", "loss gain", "-gain"),
        ("val/acc", None, "", "-val/acc"),
        ("gain", None, "loss gain", "None"),
        (None, None, "loss val_loss acc", "val_loss"),
        (None, "max", "_metric", "-_metric"),
        (None, None, "rmse timestamp", "rmse"),
        (None, "min", "this that", "None"),
    ],
)
def test_an_objective_that_is_not_named_in_full(metric, mode, names, expected):
    assert str(results.objective(metric, mode, [dict.fromkeys(names.split(), 1)])) == expected


def test_the_objects_that_tune_wrote_as_text_become_short_flags():
    config = {
        "large": str(pandas.DataFrame(numpy.zeros((640, 12)))),
        "small": str(pandas.Series([7], name="scale")),
        "kind": str(Exception),
    }
    assert as_flags(config) == {
        "large": "DataFrame(640x12)",
        "small": "0    7 Name: scale, dtype: int64",
        "kind": "Exception",
    }


def test_repeated_steps_leave_one_value_each_also_when_imported_again(home, tmp_path):
    native = recorder.TuneRecorder(recorder.new_search("old", "import"), Objective("loss"))
    lines = [result(1, 9), result(2, 8), result(3, -1, stale=1), result(2, 7), result(3, 6)]
    (folder := tmp_path / "trial").mkdir()
    for count in (3, 5):
        trial = read(folder, result_json="\n".join(lines[:count]))
        record = importer.record(native, "origin", trial, Ended(0))
    assert [(s.name, s.at, s.value) for s in record.journal] == [
        ("loss", 1, 9),
        ("loss", 2, 7),
        ("loss", 3, 6),
    ]
    assert len(list(native.search.trials)) == 1


@pytest.mark.parametrize("has_snapshots", [False, True])
def test_two_experiments_that_share_a_folder(tmp_path, has_snapshots):
    drivers = {"aaaaa": ["t_aaaaa_00000_0", "t_aaaaa_00001_1"], "bbbbb": ["t_bbbbb_00000_0"]}
    for driver, names in drivers.items():
        for name in names:
            (tmp_path / name).mkdir()
            (tmp_path / name / "result.json").write_text(result(1, 1))
        state = {"checkpoints": [{"logdir": name, "status": "TERMINATED"} for name in names]}
        if has_snapshots:
            (tmp_path / f"experiment_state-{driver}.json").write_text(json.dumps(state))
    assert [list(each.trials) for each in stored.experiments(tmp_path)] == list(drivers.values())


def test_a_label_is_one_short_line_that_shows_the_searched_flags(home, tmp_path):
    tune = recorder.TuneRecorder(recorder.new_search("rllib", "import"), Objective("loss"))
    shared = {f"a_setting_{number}": "two\nlines" for number in range(100)}
    for lr in (1, 2):
        trial = read(
            tmp_path, result_json=result(1, 1), params_json=json.dumps(shared | {"lr": lr})
        )
        label = importer.record(tune, str(lr), trial, Ended(0)).run.get("label")
        assert (len(label), label.count("\n")) == (200, 0)
    tune.finish()
    assert [trial.run.get("label") for trial in tune.search.trials] == ["lr=1", "lr=2"]


@pytest.mark.parametrize(
    ("own", "ranking"),
    [
        ({}, ("loss", "min")),
        ({"metric": "acc"}, ("acc", None)),
        ({"metric": "acc", "mode": "max"}, ("acc", "max")),
        ({"mode": "max"}, ("loss", "max")),
    ],
)
def test_a_callback_takes_the_experiments_mode_only_with_its_metric(own, ranking):
    assert guild_raytune.GuildCallback(**own)._ranking("loss", "min") == ranking
