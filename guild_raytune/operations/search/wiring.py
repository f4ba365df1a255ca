"""Connects the controller to Ray, the store and the console, and runs it to its end."""

import signal
import threading
import time

from guild_raytune.algorithms import factory
from guild_raytune.algorithms.history import History
from guild_raytune.compat.guild.operation import make_importable
from guild_raytune.core import exit_handling, processes
from guild_raytune.core.clock import RunningClock
from guild_raytune.core.errors import RayError, UsageError
from guild_raytune.executor.cluster import Cluster
from guild_raytune.operations.search.inbox_listener import Steering
from guild_raytune.operations.search.job_listener import JobListener
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.console import introduction, missing_objective
from guild_raytune.reporting.console.printer import Console
from guild_raytune.reporting.console.progress import ProgressReporter
from guild_raytune.reporting.report import refresher
from guild_raytune.reporting.report.refresher import ReportRefresher
from guild_raytune.runner.command import TrialCommand
from guild_raytune.search import notifications as told
from guild_raytune.search import resume
from guild_raytune.search.checks import (
    MissingObjectiveError,
    RepeatedFailureError,
    UnclearObjectiveError,
)
from guild_raytune.search.commands import Abort, CommandQueue, Interrupt
from guild_raytune.search.controller import Controller
from guild_raytune.search.limits import JOB_TIME
from guild_raytune.store import earlier_runs
from guild_raytune.store.job import JobRecord
from guild_raytune.store.recorder import Recorder
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.supervision import Supervision

_SIGNAL_SECONDS = 0.5
_OUT_OF_TIME = -signal.SIGALRM.value  # Guild shows the run as terminated, and exits with 242


class SearchRun:
    def __init__(
        self,
        plan: Plan,
        search: SearchRecord,
        command: TrialCommand,
        supervision: Supervision,
        job: JobRecord | None,
    ) -> None:
        self._plan, self._search, self._command = plan, search, command
        self._supervision, self._parameters = supervision, search.run.get("run_params", {})
        is_quiet = self._parameters.get("quiet")
        self._console = Console(search, None if is_quiet else supervision.guild_pid)
        self._commands = CommandQueue()
        self._recorder = Recorder(plan, search, command, self._commands)
        self._refresher = ReportRefresher(search.run)
        self._signals: list[int] = []
        self._job_record = job
        self._job: JobListener | None = None

    def run(self, cluster: Cluster) -> int:
        """Returns the exit status."""
        for line in introduction.lines(self._plan, self._search, self._command, cluster):
            self._console.say(line)
        for path in self._command.operation.required_files(self._command.typical, only_copied=True):
            self._recorder.freeze(path)
        try:
            cluster.connect()
        except SystemExit:  # as Ray answers SIGTERM while it starts
            return -signal.SIGTERM.value
        for signum in processes.STOP_SIGNALS:
            signal.signal(signum, self._on_signal)
        threading.Thread(target=self._watch, args=[cluster], daemon=True).start()
        self._search.run.set("resources", cluster.describe())
        controller = self._controller(cluster)
        try:
            self._run_to_end(controller)
        except MissingObjectiveError as error:
            ids = {trial.id for trial in error.trials}
            trials = [trial for trial in self._search.trials if trial.run.id in ids]
            text = missing_objective.explain(trials, self._plan.objective.name) if trials else error
            raise UsageError(f"{text}\n{self._renaming}") from None
        except UnclearObjectiveError as error:
            raise UsageError(f"{error}\n{self._renaming}") from None
        except RepeatedFailureError:
            self._console.summary("Stopped after")
            raise
        except RayError:
            if not self._is_signalled():
                raise
        return self._finish(controller.limit)

    @property
    def _renaming(self) -> str:
        restart = f"guild run --restart {self._search.run.short_id}"
        return f"To keep the trials so far: {restart} --{self._plan.objective.mode}imize NAME"

    def _controller(self, cluster: Cluster) -> Controller:
        from guild_raytune.executor.ray_executor import RayExecutor  # which imports Ray

        plan, search, console = self._plan, self._search, self._console
        done, total = introduction.count_trials(plan, search)
        executor = RayExecutor(cluster, self._recorder.prepare, console.say_once)
        executor.start_actors(plan.request, plan.concurrency(total - done))
        if plan.has_custom_algorithm:
            make_importable(self._command.operation.source_dir)
        history = History(plan, {t.data.position: t.data.flags for t in search.trials})
        if plan.options.prev_trials != "batch":
            history.earlier = resume.history_of(plan, self._earlier_points())
        searcher, scheduler = factory.build(history, cluster.totals)
        progress = ProgressReporter(
            history, console, self._command.operation.project_dir, search.run.short_id
        )
        progress.recall(trial.data for trial in search.trials)
        steering = Steering(plan, search, self._commands, console)
        listeners: list[told.Listener] = [self._recorder, progress, steering, self._look_after]
        if plan.options.publish:
            listeners.append(self._refresher)
        stops = bool(self._parameters.get("fail_on_trial_error"))
        clock, job_time = RunningClock(), None
        if self._job_record:
            self._job = JobListener(self._job_record, search, clock)
            listeners.append(self._job)
            job_time = self._job.time
        controller = Controller(
            history,
            executor,
            searcher,
            scheduler,
            clock,
            listeners,
            self._commands,
            stops,
            job_time,
        )
        controller.resume(record.as_earlier() for record in search.trials)
        steering.take()
        return controller

    def _earlier_points(self) -> list[resume.EarlierPoint]:
        if named := earlier_runs.named_search(self._plan):
            points = earlier_runs.of_search(self._plan, named)
            self._console.say(introduction.earlier_search(self._plan, named, len(points)))
        else:
            points = earlier_runs.of_operation(self._plan, self._search)
            self._console.say(introduction.earlier_results(self._plan, points))
        return points

    def _on_signal(self, signum: int, _frame: object) -> None:
        self._signals.append(signum)
        self._supervision.announce_end()
        self._commands.put(Interrupt())

    def _is_signalled(self) -> bool:
        """A signal to every process may reach Ray first. Then it is no fault that Ray is gone."""
        time.sleep(0 if self._signals else _SIGNAL_SECONDS)
        return bool(self._signals)

    def _watch(self, cluster: Cluster) -> None:
        """A call to a Ray that has died may never return, so another thread ends the search."""
        try:
            while True:
                cluster.check()
                time.sleep(0.5)
        except RayError as error:
            self._commands.put(Abort(error))
            time.sleep(2 * _SIGNAL_SECONDS)
            if not self._signals:
                exit_handling.fail(error)

    def _look_after(self, notification: told.Notification) -> None:
        if isinstance(notification, told.Tick):
            self._supervision.look_after()

    def _run_to_end(self, controller: Controller) -> None:
        try:
            controller.run()
        finally:
            self._console.clear()
            self._refresher.close()
            try:
                self._recorder.close()
            finally:
                self._search.abandon()

    def _finish(self, limit: str | None) -> int:
        search, console = self._search, self._console
        limit = None if self._signals else limit
        search.finish(limit)
        console.summary("Stopped after" if self._signals or limit == JOB_TIME else "Done in")
        if self._signals:
            return -self._signals[0]
        if self._job and limit == JOB_TIME:
            self._job.note_out_of_time()
            return _OUT_OF_TIME
        if page := refresher.write(search, lambda text: console.say(f"  {text}")):
            console.say(f"  report:   {page}")
        if self._job:
            self._job.note_end()
        return exit_status(self._plan, search)


def exit_status(plan: Plan, search: SearchRecord) -> int:
    """Of a search that has run to its end."""
    if not (search.best if plan.needs_objective else search.has_completed_trial):
        is_infeasible = bool(search.scores())
        raise UsageError(
            f"no trial {'meets the requirements' if is_infeasible else 'gave a result'}"
        )
    return 0
