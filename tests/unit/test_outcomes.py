"""What each kind of ending makes of a trial, and of its search."""

import socket
from collections import Counter

import pytest
from simulation import Script, Search

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Ended
from guild_raytune.core.states import Fault, State, StopReason
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.runner.attempt import Attempt
from guild_raytune.runner.event_buffer import Wakeup
from guild_raytune.runner.job import Job
from guild_raytune.runner.last_error import LastError
from guild_raytune.search import failures
from guild_raytune.search.checks import RepeatedFailureError
from guild_raytune.search.outcome import FREE_LOSSES, Circumstances, decide

MEMORY, SHARED = Fault.OUT_OF_MEMORY, Fault.OUT_OF_SHARED_MEMORY
TRACEBACK = "Traceback (most recent call last):\n  File 'x', line 1\n    code()\n"
CUDA = TRACEBACK + "torch.OutOfMemoryError: CUDA out of memory.\n"


@pytest.mark.parametrize(
    ("ended", "known", "state"),
    [
        (Ended(0), {}, State.COMPLETED),
        (Ended(-9, StopReason.PRUNE), {}, State.PRUNED),
        (Ended(-15, StopReason.MAX_STEPS), {}, State.COMPLETED),
        (Ended(0, fault=Fault.SIGNALLED), {"retries": 3}, State.TERMINATED),
        (Ended(1), {"is_interrupted": True}, State.INTERRUPTED),
        (Ended(-11), {}, State.FAILED),
        (Ended(1), {"retries": 2, "failures": 1}, State.WAITING),
        (Ended(1), {"retries": 2, "failures": 2}, State.FAILED),
        (Ended(1), {"retries": -1}, State.FAILED),
        (Ended(1, fault=Fault.LOST), {}, State.WAITING),
        (Ended(1, fault=Fault.LOST), {"losses": FREE_LOSSES}, State.FAILED),
        (Ended(1, fault=Fault.LOST), {"losses": 99, "retries": -1}, State.WAITING),
        (Ended(1, fault=MEMORY), {"retries": -1, "was_alone": False}, State.WAITING),
        (Ended(1, fault=MEMORY), {"was_alone": False}, State.FAILED),
        (Ended(1, fault=MEMORY), {"retries": 5}, State.FAILED),
    ],
)
def test_what_an_ending_makes_of_a_trial(ended, known, state):
    assert decide(ended, Circumstances(**known)).state == state


def of_rank(rank, text):
    return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("code", "output", "expected"),
    [
        (1, CUDA, MEMORY),
        (1, TRACEBACK + "MemoryError", MEMORY),
        (1, "RuntimeError: DefaultCPUAllocator: can't allocate memory", MEMORY),
        (-9, of_rank(1, CUDA) + "Child process with PID 7 terminated with code 1.", MEMORY),
        (1, CUDA + TRACEBACK + "errors.ChildFailedError:\n" + "rank: 1\n" * 40, MEMORY),
        (1, TRACEBACK + "RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED", MEMORY),
        (1, TRACEBACK + "UnknownError: 2 root error(s)\n  (0) RESOURCE_EXHAUSTED: OOM", MEMORY),
        (1, TRACEBACK + "Error: Task was killed due to the node running low on memory.", MEMORY),
        (1, TRACEBACK + "RuntimeError: Bus error. workers are out of shared memory.", SHARED),
        (-9, "", None),
        (1, "caught: out of memory\n" + TRACEBACK + "KeyError: 1", None),
        (1, CUDA + TRACEBACK + "KeyError: 1", None),
        (1, TRACEBACK + "    log('out of memory')\nNameError: log", None),
        (0, "out of memory", None),
    ],
)
def test_running_out_of_memory(code, output, expected):
    assert LastError(code, output).memory_fault(kernel_killed=False) == expected


def test_a_kill_by_the_kernel():
    assert LastError(-9, "").memory_fault(kernel_killed=True) == MEMORY
    assert LastError(1, TRACEBACK + "KeyError: 1").memory_fault(kernel_killed=True) is None


@pytest.mark.parametrize("ended", [Ended(0, fault=Fault.SIGNALLED), Ended(-9)])
def test_a_trial_that_was_signalled_cannot_win_and_goes_on_at_a_restart(ended):
    def fault(trial, step):
        return ended if (trial.flags["x"], step, trial.attempts) == (1, 3, ()) else None

    search = Search({"x": [1, 2]}, Script(4, save_every=1, fault=fault)).run()
    assert search.best.flags["x"] == 2
    assert search.run().best.flags["x"] == 1
    assert [attempt["step"] for attempt in search.best.data.attempts] == [0, 2]


class TestFailuresInARow:
    def search(self, flags=None, **options):
        self.is_broken = True

        def fault(trial, _step):
            cause = f"FileNotFoundError: part-{trial.position}.csv"
            return Ended(1, cause=cause) if self.is_broken and trial.position > 1 else None

        flags = flags or {"x": "uniform[0.0:1.0]"}
        return Search(flags, Script(fault=fault), count=30, max_concurrent=1, **options)

    def test_ten_alike_stop_the_search_and_can_be_run_again(self):
        search = self.search()
        with pytest.raises(RepeatedFailureError, match="10 trials in a row failed alike: FileNot"):
            search.run()
        assert [
            *Counter(failures.kind(r.data) for r in search.trials if r.state == "failed").values()
        ] == [10]
        self.is_broken, search.options["retry-failed"] = False, True
        assert [run.state for run in search.run().trials] == ["completed"] * 30

    def test_a_restart_alone_leaves_them_failed(self):
        search = self.search(max_failures_in_a_row=3)
        with pytest.raises(RepeatedFailureError):
            search.run()
        self.is_broken = False
        assert list(search.run().states().values()).count("failed") == 3

    def test_a_grid_has_no_limit(self):
        assert len(self.search({"x": list(range(30))}).run().trials) == 30


class TestLimits:
    ENDLESS = Script(10**9, metrics=lambda flags, step: {"reward": flags["x"] * step})

    @pytest.mark.parametrize(
        ("limit", "state"), [("trial_timeout", "terminated"), ("time_budget", "interrupted")]
    )
    def test_a_script_that_never_ends_can_be_tuned(self, limit, state):
        search = Search({"x": [1, 2]}, self.ENDLESS, "-reward", **{limit: 5}).run()
        assert search.states() == {1: state, 2: state}
        assert search.best.flags["x"] == 2

    def test_a_completed_trial_beats_one_that_was_cut(self):
        search = Search({"x": 0, "steps": [2, 99]}, trial_timeout=9).run()
        assert search.best.flags["steps"] == 2

    def test_time_spent_suspended_does_not_count(self):
        search = Search({"x": 0}, Script(5), trial_timeout=8, time_budget=8)

        def suspend(_notification):
            search.clock.suspended = 3600 * (search.clock.now >= 2)

        assert search.run(suspend).states() == {0: "completed"}

    def test_a_trial_is_not_pruned_at_the_step_where_others_completed(self):
        script = Script(3, saving_seconds=2)
        options = {"scheduler": "asha", "grace_period": 3, "max_concurrent": 1}
        search = Search({"x": [1, 2, 3, 4]}, script, **options).run()
        assert set(search.states().values()) == {"completed"}


def test_polls_that_nothing_reads_do_not_hang_an_attempt(tmp_path):
    """While it sends files back, its thread does not read the socket by which a poll wakes it."""
    job = Job(tmp_path, ["true"], {}, Allocation(), TrialContext(), forkserver=f"{tmp_path}/none")
    attempt = Attempt(job, wakeup := Wakeup())
    wakeup.wait(60)
    for reason in [StopReason.PRUNE, None] * 1000:
        attempt.acknowledge(reason)
    assert isinstance(attempt.take()[-1], Ended)


def test_a_fork_that_crashes_shows_what_it_printed(tmp_path):
    (tmp_path / ".guild/raytune").mkdir(parents=True)
    (tmp_path / "server.log").write_text("OMP: Error #13\n")
    job = Job(tmp_path, ["true"], {}, Allocation(), TrialContext(), forkserver=f"{tmp_path}/server")
    with socket.create_server(job.forkserver, family=socket.AF_UNIX) as server:
        server.settimeout(60)
        attempt, events = Attempt(job, wakeup := Wakeup()), []
        with server.accept()[0] as connection, connection.makefile("rb") as request:
            request.readline()
    while not (events and isinstance(events[-1], Ended)):
        wakeup.wait(60)
        events += attempt.take()
    assert (events[0].data, events[-1].fault) == (b"OMP: Error #13\n", Fault.LOST)
