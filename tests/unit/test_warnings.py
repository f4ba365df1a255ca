import pytest
from records import add_trial, new_search

from guild_raytune.core import privacy
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console import missing_objective, missing_path
from guild_raytune.reporting.report import writer
from guild_raytune.search.identical import IdenticalResults


@pytest.mark.parametrize(
    ("trials", "is_warned"),
    [
        ([(1, [2, 1]), (2, [2, 1]), (3, [2, 1])], True),
        ([(1, [2, 1]), (2, [2, 1]), (3, [3, 2])], False),
        ([(1, [2, 1]), (1, [2, 1]), (3, [2, 1])], False),
        ([(1, []), (2, []), (3, [])], False),
        ([(4, [1, 0]), (1, [2, 2]), (2, [2, 2]), (3, [2, 2])], False),
    ],
)
def test_three_identical_results_from_different_flags(home, trials, is_warned):
    search, identical = new_search(), IdenticalResults()
    for x, values in trials:
        identical.add(add_trial(search, {"x": x, "y": 0}, values).data)
    assert ("differ in x gave identical results" in (identical.warning or "")) == is_warned
    if is_warned:
        assert "the flags may not arrive" in writer.write(search, home / "out", 0).read_text()


def test_a_flag_that_changes_nothing_is_noticed_beside_one_that_does(home):
    search, identical = new_search(), IdenticalResults()
    for x, y in [(1, 9), (1, 5), (2, 5), (3, 5)]:
        identical.add(add_trial(search, {"x": x, "y": y}, [y]).data)
    assert "differ in x gave identical results" in identical.warning


@pytest.mark.parametrize(
    "line",
    [
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/rows.csv'",
        "FileNotFoundError: [Errno 2] No such file or directory: '{run}/data/rows.csv'",
        "cat: ./data/rows.csv: No such file or directory",
        "FileNotFoundError: data/rows.csv not found.",
        "cannot open file 'data': No such file or directory",
    ],
)
def test_a_path_that_only_the_project_has(tmp_path, line):
    project, run = tmp_path / "project", tmp_path / "run"
    (project / "data").mkdir(parents=True)
    (project / "data/rows.csv").touch()
    assert missing_path.explain([line.format(run=run)], project, run).endswith("-Fo link=data")
    assert missing_path.explain([line.format(run=run)], tmp_path / "empty", run) is None


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("MAX_TOKENS", "1000000000000", False),
        ("TOKENIZER", "bert-base-uncased", False),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("PAD_TOKEN", "<|endoftext|>", False),
        ("MAX_TOKEN_LENGTH", "512", False),
        ("HF_TOKEN", "hf_0123456789", True),
        ("GITHUBTOKEN", "abc", True),
        ("API_TOKENS", "abc,def", True),
        ("TOKENIZER_API_KEY", "abc", True),
        ("DB_PASSWORD", "1234", True),
    ],
)
def test_which_variables_are_secrets(name, value, is_secret):
    assert privacy.is_secret(name, value) == is_secret


def test_a_missing_objective_offers_printed_metrics_but_no_echo_of_a_flag(home):
    trial = add_trial(new_search("score"), {"loss": "mse", "rate": 0.5}, [])
    trial.run.path("output").write_text("with rate=0.5\nVal: loss 0.25\n")
    assert "The scalars seen were: val/loss. " in missing_objective.explain([trial], "loss")


def test_a_missing_objective_says_that_a_progress_bar_is_not_read(home):
    trial = add_trial(new_search("score"), {"rate": 0.5}, [])
    trial.run.path("output").write_text("Epoch 1: 11it [00:00, 548.73it/s, val_acc=89.29]\n")
    assert "A progress bar is not read" in missing_objective.explain([trial], "val_acc")


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0.000"), (0.01234, "0.0123"), (1875.25, "1875.2"), (-1881, "-1881"), (1e20, "1e+20")],
)
def test_close_results_do_not_look_alike(value, shown):
    assert formatting.number(value) == shown
