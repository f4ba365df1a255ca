import json
import math
import os
import shutil
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from records import add_trial, apply, end, new_search

from guild_raytune.compat.guild import scalars
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import checkpoints, eventfile
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Checkpointed, Resumed, Scalars, Started
from guild_raytune.core.scalars import Progress, Scalar
from guild_raytune.core.states import State
from guild_raytune.reporting.console import summary
from guild_raytune.search.trial import Trial
from guild_raytune.store.retention import Retention
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner import recorder

DONE, PRUNED, FAILED = State.COMPLETED, State.PRUNED, State.FAILED


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("trials", "rank_by", "winner"),
    [
        ([([2], DONE), ([1], DONE), ([1], DONE)], "last", 1),
        ([([0, 3], DONE), ([2], DONE)], "last", 1),
        ([([0, 3], DONE), ([2], DONE)], "best", 0),
        ([([1], PRUNED), ([9], DONE)], "last", 1),
        ([([2], PRUNED), ([1], PRUNED), ([0], FAILED)], "last", 1),
        ([([0, math.nan], DONE), ([-math.inf], DONE), ([], DONE), ([5], PRUNED)], "best", 3),
        ([([math.nan, -math.inf, 2], DONE), ([1], DONE)], "best", 1),
        ([([0], State.TERMINATED), ([0], State.INTERRUPTED)], "last", None),
    ],
)
def test_the_best_trial(home, sign, trials, rank_by, winner):
    search = new_search("loss" if sign > 0 else "-loss", rank_by=rank_by)
    made = [add_trial(search, {}, [sign * v for v in values], state) for values, state in trials]
    tagged = [index for index, trial in enumerate(made) if "best" in trial.run.get("tags")]
    assert tagged == ([] if winner is None else [winner])
    reopened = SearchRecord.open(search.run).best
    assert (reopened and reopened.position) == winner


def test_a_configuration_with_a_failed_member_cannot_win(home):
    search = new_search(members=2)
    for position, state, value in [(0, DONE, 0), (0, FAILED, 0), (1, DONE, 2), (1, DONE, 4)]:
        add_trial(search, {}, [value], state, position)
    assert (search.best.position, search.best.value) == (1, 3)


def test_members_keep_their_order_whichever_was_recorded_first(home):
    search = new_search(members=3)
    for member in (1, 0, 2):
        add_trial(search, {}, [1], DONE, 0, member=member)
    assert [trial.data.member for trial in SearchRecord.open(search.run).best.trials] == [0, 1, 2]


@pytest.mark.parametrize(
    ("states", "status"),
    [([], 0), ([FAILED, PRUNED], 0), ([FAILED], 1), ([DONE, State.INTERRUPTED], -15)],
)
def test_the_exit_status_of_a_search_that_tune_drove(home, states, status):
    search = new_search()
    for state in states:
        add_trial(search, {}, [1], state)
    assert recorder.exit_status(search) == status


def test_a_later_format_is_refused(home):
    search = new_search()
    path = search.run.ours / "search.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UsageError, match="has format 99"):
        SearchRecord.open(search.run)


def rewind(record, is_restarted=False):
    """As for a new attempt. Returns where the trial then is."""
    trial = Trial(record.data)
    if is_restarted:
        earlier = record.as_earlier()
        trial.replay(earlier.scalars, earlier.checkpoint)
    trial.begin_attempt(Allocation(), [])
    record.rewind(trial.data)
    assert trial.data.progress == Progress().after(record.journal, record.objective)
    return trial.data.progress, trial.data.metrics


def write_own(trial, folder, *points):
    path = trial.run.dir / folder / "events.out.tfevents.1.host"
    eventfile.append(path, [Scalar("own", value, time, int(value)) for value, time in points])


@pytest.mark.parametrize("is_restarted", [False, True])
def test_rewinding_drops_what_came_after_the_checkpoint_from_every_source(
    home, tmp_path, is_restarted
):
    trial = add_trial(new_search(), {}, [], None)
    apply(trial, Scalars([Scalar("loss", 1, 1010, step=1)]))
    (tmp_path / "state").write_text("whole")
    apply(trial, Checkpointed(checkpoints.store(trial.run.dir, 1, tmp_path / "state"), 1, 1010))
    apply(trial, Scalars([Scalar("loss", -9, 1020, step=2)]))
    write_own(trial, "version_0", (1, 1005), (7, 1020))
    (checkpoints.staging(trial.run.dir) / "state").write_text("ha")
    with (trial.run.ours / "scalars.jsonl").open("a") as journal:
        journal.write('["loss", 0.')
    end(trial, State.WAITING)

    trial = TrialRecord.open(trial.run) if is_restarted else trial
    assert rewind(trial, is_restarted) == (Progress(1, 1, 1, 1), {"loss": 1})
    assert (trial.run.dir / trial.checkpoint).read_text() == "whole"
    assert not (trial.run.dir / checkpoints.FOLDER / ".partial").exists()
    apply(trial, Started("node", Allocation()), 1030)
    apply(trial, Scalars([Scalar("loss", 2, 1040, step=2)]))
    write_own(trial, "version_1", (2, 1040))
    end(trial, DONE)
    assert scalars.values(trial.run, "loss") == scalars.values(trial.run, "own") == [1, 2]
    assert not [s for path in eventfile.find(trial.run.dir) for s in eventfile.Reader(path).read()]


@given(st.lists(st.sampled_from(["step", "late", "save", "rewind"]), max_size=12))
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_cutting_a_history_back_gives_what_rewriting_it_gives(home, actions):
    """A `late` scalar was written before the last checkpoint, and read after it."""
    (state := home / "state").write_text("")
    trial, saved_at = add_trial(new_search(), {}, [], None), 1000
    for now, action in enumerate([*actions, "rewind"], 1001):
        step = trial.data.steps
        if action == "step":
            apply(trial, Scalars([Scalar("loss", now % 5, now, step=step + 1)]))
        elif action == "late":
            apply(trial, Scalars([Scalar("other", now, saved_at)]))
        elif action == "save":
            apply(trial, Checkpointed(checkpoints.store(trial.run.dir, step, state), step, now))
            saved_at = now
        else:
            twin = TrialRecord.open(Run(shutil.copytree(trial.run.dir, home / uuid4().hex)))
            assert rewind(trial) == rewind(twin, is_restarted=True)
            assert list(trial.journal) == list(twin.journal)
            for name in ("loss", "other"):
                assert scalars.values(trial.run, name) == scalars.values(twin.run, name)
            apply(trial, Started("node", Allocation()), now)


def test_a_paused_trial_goes_on_without_its_history_being_written_again(home, tmp_path):
    trial = add_trial(new_search(), {}, [3, 2], None)
    (tmp_path / "state").write_text("")
    apply(trial, Checkpointed(checkpoints.store(trial.run.dir, 2, tmp_path / "state"), 2, 1010))
    files = [trial.run.ours / "scalars.jsonl", trial.run.path(eventfile.OURS)]
    for path in files:
        os.utime(path, (1, 1))
    assert rewind(trial)[0] == Progress(2, 2, 2, 2)
    assert [path.stat().st_mtime for path in files] == [1, 1]


def test_the_files_of_a_linked_run_are_never_rewritten(home, tmp_path):
    trial, other = add_trial(new_search(), {}, [], None), tmp_path / "events.out.tfevents.2.host"
    eventfile.append(other, [Scalar("own", 1, 5000, 1)])
    (trial.run.dir / other.name).symlink_to(other)
    rewind(trial)
    apply(trial, Resumed())
    assert len(list(eventfile.Reader(trial.run.dir / other.name).read())) == 1


@given(st.lists(st.tuples(st.text(min_size=1), st.floats(allow_nan=False))), st.integers(0, 400))
def test_event_files_read_back_exactly_and_a_torn_one_as_far_as_it_is_whole(
    tmp_path_factory, pairs, cut
):
    path = tmp_path_factory.mktemp("events") / "file"
    eventfile.append(path, [Scalar(name, value, 1, 1) for name, value in pairs])
    whole, reader = path.read_bytes(), eventfile.Reader(path)
    path.write_bytes(whole[:cut])
    first = list(reader.read())
    path.write_bytes(whole)
    assert [(s.name, s.value) for s in first + list(reader.read())] == pairs


@given(text=st.lists(st.sampled_from(["...", "a", " ", "\n", "---", "é", "'"])).map("".join))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_guild_reads_an_attribute_as_it_was_written(home, text):
    (run := Run.new()).create()
    for value in (text, {"flag": text}, [text]):
        run.set("label", value)
        assert run.get("label") == run.as_guild.get("label") == value


@pytest.mark.parametrize("members", [1, 2])
def test_a_restored_trial_is_not_averaged_with_its_replacement(home, members):
    search = new_search(members=members)
    for value in (1, 5):
        for member in range(members):
            add_trial(search, {"x": value}, [value], DONE, 0, member=member)
    scores = SearchRecord.open(search.run).scores()
    assert [(each.value, len(each.trials)) for each in scores] == [(1, members), (5, members)]
    assert scores[1].position == 0


def test_members_with_other_flags_are_not_averaged(home):
    search = new_search(members=2)
    for member in (0, 1):
        add_trial(search, {"x": member}, [1], DONE, 0, member=member)
    assert SearchRecord.open(search.run).scores() == []


def test_only_the_best_and_those_that_can_go_on_keep_our_checkpoints(home):
    (folder := home / "checkpoint").mkdir()
    for name in ("model", "optimizer"):
        (folder / name).touch()
    search, kept = new_search(), {}
    retention = Retention(search)
    endings = [(5, DONE), (0, PRUNED), (9, FAILED), (math.nan, DONE), (8, DONE), (3, DONE)]
    for value, state in [*endings, (7, State.INTERRUPTED), (2, DONE), (1, DONE)]:
        trial = add_trial(search, {}, [value], None)
        path = checkpoints.store(trial.run.dir, 1, folder)
        (trial.run.dir / path).with_name(checkpoints.RESUME_ONLY).write_text("checkpoint/optimizer")
        apply(trial, Checkpointed(path, 1, 1010, is_ours=value != 8))
        end(trial, state)
        search.rank(trial)
        retention.on_ranked(trial)
    for trial in SearchRecord.open(search.run).trials:
        if files := sorted({path.name for path in trial.run.dir.glob("*/*/checkpoint/*")}):
            kept[trial.data.progress.last] = files
        assert bool(trial.checkpoint) == bool(files)
    whole = ["model", "optimizer"]
    assert kept == {1: ["model"], 2: ["model"], 3: ["model"], 7: whole, 8: whole, 9: whole}


def test_the_summary_says_if_the_winner_went_on_after_its_checkpoint(home):
    (state := home / "state").write_text("")
    trial = add_trial(search := new_search(), {}, [2], None)
    apply(trial, Checkpointed(checkpoints.store(trial.run.dir, 1, state), 1, 1001))
    apply(trial, Scalars([Scalar("loss", 1, 1002, step=2)]))
    end(trial, State.COMPLETED)
    search.rank(trial)
    assert "  It gave 1 more step after its last checkpoint." in summary.lines(search)
