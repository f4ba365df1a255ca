"""The rules for a search in a SLURM job, with SLURM's variables and answers made up."""

import os
import subprocess
import time
from types import SimpleNamespace

import pytest
from records import new_search
from simulation import Clock, Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.launch import requeue
from guild_raytune.operations.search.job_listener import JobListener
from guild_raytune.resources import slurm
from guild_raytune.search import notifications as told
from guild_raytune.search.limits import JobTime
from guild_raytune.store import lock
from guild_raytune.store.job import JobRecord
from guild_raytune.store.search import find_run
from guild_raytune.store.search_output import SearchOutput

DAY = 24 * 3600


@pytest.fixture
def scontrol(monkeypatch):
    answer = SimpleNamespace(stdout="")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)
    return answer


@pytest.fixture
def enter(home, scontrol, monkeypatch):
    """Puts this process into a job."""

    def enter(restarts=0, job_id="7", cluster="a", started=None):
        monkeypatch.setenv("SLURM_JOB_ID", job_id)
        monkeypatch.setenv("SLURM_CLUSTER_NAME", cluster)
        monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts or ""))
        monkeypatch.setenv("SLURM_JOB_START_TIME", str(started or 100 + restarts))
        return slurm.current_job()

    return enter


def guild_run(command):
    """The search that it begins, or goes on with."""
    taken, attributes = [], {}
    launch = SimpleNamespace(
        restarted=None,
        starts_trials=True,
        as_typed=lambda without: [command],
        become_restart=lambda run, keep: taken.append(run),
        set_attribute=attributes.__setitem__,
    )
    run = taken[0] if requeue.take_up_earlier(launch) else new_search().run
    run.set("initialized", run.get("initialized") if taken else time.time_ns())
    run.set("started", time.time_ns() // 1000)
    for name, value in attributes.items():
        run.set(name, value)
    JobRecord(run, slurm.current_job())
    return run.id


def age(run, seconds):
    os.utime(run.ours / "job.json", (0, time.time() - seconds))


class TestWhichSearchGoesOn:
    def test_each_command_gets_its_own_in_order(self, enter):
        enter()
        begun = [guild_run(command) for command in "aab"]
        enter(1)
        assert [guild_run(command) for command in "baa"] == [begun[2], *begun[:2]]
        begun.append(guild_run("a"))
        enter(3)
        assert [guild_run(command) for command in "aaba"] == begun
        assert len(set(begun)) == 4

    @pytest.mark.parametrize("other", [{"job_id": "8"}, {"cluster": "b"}])
    def test_another_job_gets_its_own(self, enter, other):
        enter()
        first = guild_run("a")
        enter(1, **other)
        assert guild_run("a") != first

    def test_a_job_that_got_an_old_id_takes_none_of_the_old_searches(self, enter):
        enter()
        old = [guild_run(command) for command in "ab"]
        enter(started=500)
        new = guild_run("a")
        enter(1)
        assert guild_run("a") == new
        assert not {new, guild_run("b")} & set(old)

    def test_an_id_is_forgotten_after_a_month(self, enter):
        enter()
        old = guild_run("a")
        age(find_run(old), 31 * DAY)
        enter(1)
        assert guild_run("a") != old

    def test_a_changed_command_is_told_of_the_search_that_it_leaves(self, enter, capsys):
        enter()
        first = guild_run("a")
        enter(1)
        assert guild_run("b") != first
        assert f"guild run --restart {first[:8]}" in capsys.readouterr().err

    def test_the_latest_search_is_that_of_this_job(self, enter):
        enter()
        own = guild_run("a")
        enter(job_id="8")
        other = guild_run("a")
        enter()
        assert find_run(None).id == own
        enter(job_id="9")
        assert find_run(None).id == other


class TestWhatSlurmSays:
    def test_its_own_line_counts_and_not_an_inherited_variable(self, enter, scontrol):
        scontrol.stdout = "JobId=71 ArrayJobId=7 Restarts=5\nJobId=7 ArrayJobId=7 Restarts=0\n"
        assert enter(3).restarts == 0

    def test_scrontab_starts_anew_each_time(self, enter, scontrol):
        scontrol.stdout = "JobId=7 Restarts=4 CronJob=Yes"
        assert enter(4).restarts == 0

    @pytest.mark.parametrize(
        ("variable", "answer", "left"),
        [
            (1100, "", 100),
            (1100, "JobId=7 EndTime=1500", 500),
            (1100, "JobId=7 EndTime=Unknown", float("inf")),
            (900, "", float("inf")),
            ("", "", float("inf")),
        ],
    )
    def test_the_time_limit(self, enter, scontrol, monkeypatch, variable, answer, left):
        monkeypatch.setattr(slurm, "time", SimpleNamespace(time=lambda: 1000))
        monkeypatch.setattr(slurm.TimeLimit, "_keep_asking", lambda _: None)
        monkeypatch.setenv("SLURM_JOB_END_TIME", str(variable))
        scontrol.stdout, clock = answer, Clock()
        limit = slurm.TimeLimit(enter(), clock.monotonic)
        clock.now, clock.suspended = 10, 3600
        assert limit.seconds_left() == left - 10


class TestWhatASearchRemembers:
    @pytest.fixture(autouse=True)
    def no_limit(self, monkeypatch):
        monkeypatch.setattr(slurm.TimeLimit, "_keep_asking", lambda _: None)

    def run_for(self, seconds, search, job):
        clock = Clock()
        listener = JobListener(JobRecord(search.run, job), search, clock)
        clock.now += seconds
        listener(told.Tick([], None))
        return listener

    def test_each_start_in_the_script_keeps_its_time_and_its_end(self, enter):
        search = new_search()
        self.run_for(30, search, enter()).note_end()
        assert self.run_for(20, search, enter()).time.spent == 0  # as by --restart
        for restarts, spent in (1, 20), (2, 25):
            assert JobRecord(search.run, enter(restarts)).start.has_ended
            assert self.run_for(5, search, enter(restarts)).time.spent == spent
        assert vars(JobRecord(search.run, enter(job_id="8")).start) == {
            "seconds": 0,
            "has_ended": False,
            "progress": None,
        }

    def test_a_job_that_gets_nowhere_is_not_requeued_for_ever(self, enter):
        search = new_search()
        self.run_for(5, search, enter()).note_out_of_time()
        with pytest.raises(UsageError, match="longer --time"):
            self.run_for(5, search, enter(1)).note_out_of_time()


def in_job(search, seconds, spent=0):
    """The search keeps ten of these seconds for its own end."""
    end = search.clock.now + seconds
    return search.run(job_time=JobTime(spent, lambda: end - search.clock.now))


class TestTheTimeLimit:
    def test_no_trial_starts_that_can_neither_finish_nor_save(self):
        search = in_job(Search({"x": [1, 2, 3, 4]}, Script(10), max_concurrent=1), 38)
        assert search.states() == {1: "completed", 2: "completed"}
        assert search.controller.limit == "job-time"
        assert len(in_job(search, 15).trials) == 2
        assert len(in_job(search, 31).trials) == 4
        assert search.controller.limit is None

    def test_a_trial_that_can_save_starts_and_is_stopped_in_time(self):
        search = in_job(Search({"x": [1, 2, 3]}, Script(10, save_every=3), max_concurrent=1), 27)
        assert search.states() == {1: "completed", 2: "interrupted"}
        assert (search.by("x")[2].data.saved_steps, search.controller.limit) == (6, "job-time")
        assert len(in_job(search, 12).by("x")[2].data.attempts) == 1
        assert set(in_job(search, 99).states().values()) == {"completed"}

    def test_a_limit_that_is_extended_lets_trials_start_again(self):
        search = Search({"x": 0, "steps": [10, 30, 11]})
        search.run(
            job_time=JobTime(0, lambda: 25 - search.clock.now + 99 * (search.clock.now > 12))
        )
        assert search.by("steps")[11].data.attempts[0]["started"] == 13
        assert search.controller.limit is None

    def test_the_time_budget_goes_on_and_ends_the_search_before_its_job_does(self):
        search = Search({"x": [1, 2, 3]}, Script(10), max_concurrent=1, time_budget=100)
        in_job(search, 27, spent=85)
        assert search.states() == {1: "completed", 2: "interrupted"}
        assert search.controller.limit == "time-budget"


class TestTheLock:
    @pytest.fixture
    def run(self, enter, monkeypatch):
        monkeypatch.setattr(lock, "_NOTICE_SECONDS", 0)
        return new_search().run

    def test_a_holder_that_is_ending_is_waited_for(self, run, monkeypatch):
        held = lock.acquire(run, None)
        with pytest.raises(UsageError, match="still running"):
            lock.acquire(run, None)
        lock.announce_end(held)
        monkeypatch.setattr(time, "sleep", lambda _: os.close(held))
        lock.acquire(run, None)
        with pytest.raises(UsageError, match="still running"):
            lock.acquire(run, None)

    def test_that_of_a_dead_node_is_taken_once_its_record_is_old(self, run, enter, monkeypatch):
        lock.acquire(run, job := enter())
        JobRecord(run, job)
        waits = []
        monkeypatch.setattr(time, "sleep", lambda _: waits.append(age(run, 20 * (len(waits) + 1))))
        lock.acquire(run, enter(1))
        assert len(waits) == 3

    def test_that_of_a_restart_by_hand_is_left_alone(self, run, enter):
        JobRecord(run, enter())
        age(run, DAY)
        lock.acquire(run, None)
        with pytest.raises(UsageError, match="still running"):
            lock.acquire(run, enter(1))

    def test_the_holder_leaves_the_output_to_the_restart_that_waits(self, run):
        run.path("output").write_text("first\n")
        earlier = SearchOutput(run)
        run.set("started", 5)
        with run.path("output").open("w") as guilds:
            earlier.update()
            earlier.close()
            later = SearchOutput(run)
            guilds.write("2\n")
        later.update()
        assert run.path("output").read_text() == "first\n2\n"
