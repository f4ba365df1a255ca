"""Optuna writes the files, and its own reading of them is the reference."""

import json
import math
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from guild_raytune.core.errors import UsageError
from guild_raytune.core.states import State
from guild_raytune.store.search import SearchRecord
from guild_raytune.tuner import studies
from guild_raytune.tuner.studies import database

pytestmark = pytest.mark.filterwarnings("ignore")

SPACE = {
    "kind": CategoricalDistribution([None, True, "no", "1e-3", 2.5]),
    "n": IntDistribution(1, 9),
    "lr": FloatDistribution(1e-4, 1, log=True),
}


def storage(path):
    if path.suffix == ".log":
        return JournalStorage(JournalFileBackend(str(path)))
    return optuna.storages.RDBStorage(f"sqlite:///{path}")


def create(path, name="study", **options):
    sampler = optuna.samplers.RandomSampler(0)
    return optuna.create_study(storage=storage(path), study_name=name, sampler=sampler, **options)


def run(study, value, reported=(), state=None):
    trial = study.ask(SPACE)
    for step, each in dict(reported).items():
        trial.report(each, step)
    study.tell(trial, value, state)


def imported(path):
    assert studies.import_file(path)
    return SearchRecord.all()[-1]


def curve(trial, name="value"):
    return [(each.at, each.value) for each in trial.journal if each.name == name]


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture
def log(tmp_path, home):
    return tmp_path / "study.log"


@pytest.fixture(scope="module")
def small_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("optuna") / "study.db"
    run(create(path), 1)
    return path


@pytest.fixture
def db(tmp_path, small_database):
    (folder := tmp_path / "a b?c#d%20").mkdir()
    return shutil.copy(small_database, folder / "study.db")


@pytest.mark.parametrize(("suffix", "seed"), [(".db", 0), *((".log", n) for n in range(12))])
def test_any_study_reads_and_ranks_as_in_optuna(log, suffix, seed):
    draw, path = random.Random(seed), log.with_suffix(suffix)
    gone = create(path, "gone")
    run(gone, 0)
    optuna.delete_study(study_name="gone", storage=storage(path))
    directions = draw.choices(["minimize", "maximize"], k=1 + seed % 3 // 2)
    study, is_single = create(path, directions=directions), len(directions) == 1
    for number in range(10):
        trial = study.ask(dict(draw.sample(sorted(SPACE.items()), draw.randint(1, 3))))
        for step in draw.sample(range(9), draw.randint(0, 3) if is_single else 0):
            trial.report(draw.choice([0, 1, 2, -9, 9, math.nan, math.inf, -math.inf]), step)
        trial.set_user_attr("size", number)
        if seed % 2:
            study._storage.set_trial_system_attr(
                trial._trial_id, "constraints", [draw.randint(-2, 1) if number else 0]
            )
        state = draw.choice(["COMPLETE"] * 4 + ["PRUNED", "FAIL", ""]) if number else "COMPLETE"
        if state:
            values = [draw.randint(0, 2) for _ in directions] if state == "COMPLETE" else None
            study.tell(trial, values, TrialState[state])
    study.add_trial(study.trials[0])
    study.enqueue_trial({"n": 3})

    (found,), search = studies.read(path), imported(path)
    for ours, record, theirs in zip(found.trials, search.trials, study.trials, strict=True):
        assert (ours.number, ours.state) == (theirs.number, theirs.state.name)
        assert repr(sorted(ours.params.items())) == repr(sorted(theirs.params.items()))
        assert repr(sorted(ours.intermediate.items())) == repr(
            sorted(theirs.intermediate_values.items())
        )
        assert record.flags == (theirs.params or {"n": 3})
        assert record.data.metrics.get("size") == theirs.user_attrs.get("size")
        if theirs.datetime_complete:
            times = theirs.datetime_start.timestamp(), theirs.datetime_complete.timestamp()
            assert (record.data.attempts[0]["started"], record.data.attempts[0]["ended"]) == times
    if is_single:
        assert (search.best.position, search.best.value) == (
            study.best_trial.number,
            study.best_value,
        )
    else:
        assert {each.position for each in search.front} == {t.number for t in study.best_trials}


def test_a_value_that_is_not_the_last_report_closes_the_curve(log):
    study = create(log)
    run(study, 2, {0: 2, 10: 5})
    run(study, 3, {0: 4, 10: 3})
    run(study, None, {0: 1}, TrialState.PRUNED)
    search = imported(log)
    assert list(map(curve, search.trials)) == [
        [(0, 2), (10, 5), (11, 2)],
        [(0, 4), (10, 3)],
        [(0, 1)],
    ]
    assert [(each.position, each.value) for each in search.scores()] == [(0, 2), (1, 3), (2, 1)]


def test_reports_of_another_metric_are_kept_apart_and_no_pruned_trial_wins(log):
    study = create(log, direction="maximize")
    study.set_metric_names(["-nll"])
    run(study, None, {0: 70}, TrialState.PRUNED)
    assert not imported(log).best
    run(study, 0.9, {0: 50, 1: 40})
    pruned, completed = (search := imported(log)).trials
    assert (curve(pruned, "minus_nll"), curve(completed, "minus_nll")) == ([], [(0, 0.9)])
    assert curve(completed, "intermediate_value") == [(0, 50), (1, 40)]
    assert search.goals.objective.maximize and search.best.value == 0.9


def test_a_second_import_follows_the_study_and_not_its_file(log, tmp_path, capsys):
    study = create(log)
    study.enqueue_trial({"n": 3})
    assert [trial.state for trial in imported(log).trials] == [State.WAITING]
    run(study, 5)
    running = study.ask({"n": SPACE["n"]})
    assert [trial.state for trial in imported(log).trials] == [State.COMPLETED, State.INTERRUPTED]
    older = shutil.copy(log, tmp_path / "older.log")
    running.suggest_float("late", 0, 1)
    study.tell(running, 1)
    run(study, 3)
    capsys.readouterr()
    copy = tmp_path / "copy.db"
    optuna.copy_study(from_study_name="study", from_storage=storage(log), to_storage=storage(copy))
    for path in (log, copy, older):
        studies.import_file(path)
    output = capsys.readouterr().out
    assert "1 new and 1 updated" in output and "with 0 new and 0 updated" in output
    assert "has a later state" in output
    (search,) = SearchRecord.all()
    (best,) = search.best.trials
    assert (best.flags, best.data.changes, len(best.data.attempts)) == (running.params, (), 1)
    assert [each for each in search.trials if "best" in each.run.get("tags")] == [best]


def test_studies_of_one_name_stay_apart_even_if_they_began_as_one(log, tmp_path):
    run(study := create(log), 5)
    fork = shutil.copy(log, tmp_path / "fork.log")
    run(study, 1)
    run(optuna.load_study(study_name="study", storage=storage(fork)), 2)
    run(create(other := tmp_path / "other.log"), 5)
    for path in (log, fork, other) * 2:
        studies.import_file(path)
    assert [search.best.value for search in SearchRecord.all()] == [1, 2, 5]


def test_what_optuna_rejects_on_replay_is_ignored(log):
    run(study := create(log), 1)
    trial, backend = study.ask(), study._storage
    for rejected in (
        lambda: backend.create_new_study([optuna.study.StudyDirection.MAXIMIZE], "study"),
        lambda: backend.create_new_trial(7),
        lambda: backend.set_trial_state_values(0, TrialState.COMPLETE, [-5]),
        lambda: backend.set_trial_user_attr(9, "a", 1),
        lambda: trial.suggest_categorical("kind", ["other"]),
        lambda: trial.suggest_float("lr", 0, 1),
    ):
        with pytest.raises((KeyError, ValueError, RuntimeError, optuna.exceptions.OptunaError)):
            rejected()
    run(create(log, "next"), 2)
    first, second = studies.read(log)
    assert (first.maximizes, first.trials[0].values, first.trials[1].params) == ([False], [1], {})
    assert second.trials[0].values == [2]


def test_only_the_last_line_of_a_journal_may_be_torn(log, capsys):
    run(create(log), 1)
    whole = log.read_text()
    log.write_text(whole[:-20])
    assert studies.read(log)[0].trials[0].state == "RUNNING"
    assert "is torn" in capsys.readouterr().out
    log.write_text(f"{whole[:-20]}\n{whole}")
    with pytest.raises(UsageError, match=f"line {whole.count(chr(10))} of"):
        studies.read(log)


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_journal_is_imported_or_refused(log, seed):
    run(create(log), 1, {0: 1})
    draw, lines = random.Random(seed), log.read_text().splitlines()
    for _ in range(20):
        entries = list(map(json.loads, lines))
        entry = draw.choice(entries)
        entry[draw.choice(sorted(entry))] = draw.choice([None, 99, "x", [], {}])
        log.write_text("".join(json.dumps(each) + "\n" for each in entries))
        with suppress(UsageError):
            studies.import_file(log)
    assert all(len(search.trials) == 1 for search in SearchRecord.all())


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("moment", ["in use", "killed", "closed"])
def test_a_database_gives_what_was_committed_and_stays_as_it_is(db, tmp_path, mode, moment):
    with closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {mode}")
        writer.execute("UPDATE trial_values SET value = 2")
        writer.execute("BEGIN")
        writer.execute("UPDATE trial_values SET value = 3")
        if moment == "killed":  # with so much written that some has reached the file
            writer.execute("PRAGMA cache_size = 1")
            writer.execute("CREATE TABLE filler AS SELECT zeroblob(1000000)")
            db = shutil.copytree(db.parent, tmp_path / "left") / db.name
        if moment != "in use":
            writer.close()
        before = files(db.parent)
        assert studies.read(db)[0].trials[0].values == [2]
        after = files(db.parent)
    if moment == "in use":  # readers in one process share the writer's index
        before["study.db-shm"] = after["study.db-shm"] = None
    assert after == before


def test_a_database_that_stays_locked_is_refused(db, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_SECONDS", 0)
    with closing(sqlite3.connect(db)) as writer, pytest.raises(UsageError, match="Try again"):
        writer.execute("BEGIN EXCLUSIVE")
        studies.read(db)


def test_the_tables_of_optuna_before_2_4(db):
    with closing(sqlite3.connect(db)) as old:
        old.executescript(
            """DROP TABLE study_directions; DROP TABLE trial_intermediate_values;
            DROP TABLE trial_values; CREATE TABLE trial_values (trial_id, step, value);
            INSERT INTO trial_values VALUES (1, 0, NULL), (1, 4, 0.25);
            ALTER TABLE studies ADD direction DEFAULT 'MAXIMIZE';
            ALTER TABLE trials ADD value DEFAULT 0.5;"""
        )
    (study,) = studies.read(db)
    assert (study.maximizes, study.trials[0].values) == ([True], [0.5])
    assert repr(study.trials[0].intermediate) == "{0: nan, 4: 0.25}"


def test_other_files_are_refused(db, tmp_path):
    (text := tmp_path / "trials.csv").write_text("number,value\n0,1\n")
    with closing(sqlite3.connect(other := tmp_path / "mlflow.db")) as connection:
        connection.execute("CREATE TABLE runs (id)")
    db.write_bytes(db.read_bytes()[:6000])
    create(empty := tmp_path / "empty.log")
    causes = {text: "neither", other: "not Optuna's", db: "cannot read", empty: "has a trial"}
    for path, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            studies.import_file(path)
