"""A simulated search that also writes real Guild runs, and restarts from them."""

from dataclasses import replace
from types import SimpleNamespace

from simulation import Search

from guild_raytune.compat.guild.operation import set_tune_flags
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import checkpoints
from guild_raytune.core.events import Checkpointed
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.runner.job import Job
from guild_raytune.store.recorder import Recorder
from guild_raytune.store.search import SearchRecord
from guild_raytune.tuner.recorder import new_search


class Command:
    """It runs nothing, so a run needs only its flags."""

    operation = SimpleNamespace(has_dependencies=False)
    fill = set_flags = staticmethod(set_tune_flags)

    def job(self, trial, run, checkpoint, allocation, chosen):
        return Job(run.dir, [], {}, allocation, TrialContext(checkpoint=checkpoint))

    def given_files(self, run):
        return []


class StoredSearch(Search):
    """The runs that `Search` keeps in memory say what the store must hold."""

    search_run = None

    def run(self, *listeners, **settings):
        super().run(lambda notification: self.recorder(notification), *listeners, **settings)
        self.recorder.close()
        self.record.abandon()
        self.record.finish(self.controller.limit)
        return self

    def open_store(self):
        if not self.search_run:
            self.search_run = new_search("train", "command").run
            self.search_run.proto.create()
            self.search_run.proto.reveal(self.search_run.opref)
        record = self.record = SearchRecord.open(self.search_run)
        record.plan, record.data.members = self.plan, len(self.plan.members)
        record.reopen(False)
        record.rank_anew()
        self.recorder = Recorder(self.plan, record, Command(), self.commands)
        return [trial.as_earlier() for trial in record.trials]

    def prepare(self, trial, allocation):
        job = self.recorder.prepare(trial, allocation).result()
        if trial.saved:
            assert (job.run_dir / job.context.checkpoint).read_text() == str(trial.saved_steps)

    def deliver(self, trial_id, events):
        return [_saved(trial_id, e) if isinstance(e, Checkpointed) else e for e in events]

    def check_store(self):
        record = SearchRecord.open(self.search_run)
        assert {trial.run.id for trial in record.trials} == set(self.runs)
        for trial in record.trials:
            expected = self.runs[trial.run.id]
            assert [each.value for each in trial.journal.objective()] == expected.values()
            assert (trial.flags, trial.data.progress) == (expected.flags, expected.data.progress)
            assert trial.state == expected.data.state or not expected.data.state.final
            assert trial.run.status not in ("running", "pending")
        tagged = {trial.run.id for trial in record.trials if "best" in trial.run.get("tags")}
        assert tagged == {run.data.id for score in self.scores[:1] for run in score.trials}


def _saved(trial_id, event):
    folder = Run.with_id(trial_id).dir
    (checkpoints.staging(folder) / "state").write_text(str(event.step))
    return replace(event, path=checkpoints.commit(folder, event.step, "state"))
