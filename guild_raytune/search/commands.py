"""Makes the runs and the jobs of command trials from the user's operation."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from guild_raytune.errors import UsageError
from guild_raytune.events import Allocation, Flags, Source
from guild_raytune.guildapi.operation import Operation, add_output_scalars
from guild_raytune.guildapi.runs import Run
from guild_raytune.record.search import SearchRecord
from guild_raytune.record.trial import TrialData, TrialRecord
from guild_raytune.resources import environment
from guild_raytune.search.plan import Plan
from guild_raytune.trial.client import MAX_STEPS, Briefing, Holds
from guild_raytune.trial.entry import OP_MAIN, Entry
from guild_raytune.trial.job import Job
from guild_raytune.trial.sources.printed import objective_pattern
from guild_raytune.trial.survey import Survey, survey

_PACKAGE = Path(__file__).parent.parent


class Commands:
    def __init__(self, plan: Plan, search: SearchRecord, env: Mapping[str, str]) -> None:
        self._plan, self._search, self._env = plan, search, env
        self.operation = Operation(search.run.proto)
        self.holds = Holds()
        self._opref = search.run.proto.opref
        self._typical = plan.space.constants | plan.space.sample(plan.seed, 0) | plan.members[0]
        self._args, self._added = self.operation.command(self._typical, search.run.proto)
        self.entry = Entry.parse(self._args)
        self.survey = self._survey()
        self.source = Source.REPORT if self.survey.reports else None  # of the objective

    def _survey(self) -> Survey:
        root = self.operation.source_dir
        if not self.entry:
            return Survey()
        if not self.entry.main.startswith("guild_raytune."):
            main = self.entry.source(root)
            return survey(root, [main] if main else [])
        # `raytune:train`, whose flags name the user's code.
        named = [self._typical.get(name) for name in ("model", "data", "trainable")]
        modules = [Entry(str(name).partition(":")[0], None, ()) for name in named if name]
        ours = [] if named[2] else ["lightning/workers.py"]
        ours += [] if named[2] or all(named[:2]) else ["lightning/digits.py"]
        mains = [main for module in modules if (main := module.source(root))]
        users, own = survey(root, mains), survey(root, [_PACKAGE / name for name in ours])
        trainer = "native.trainable" if named[2] else "lightning.trainer"
        modules_of_ours = ("guildapi.operation", "operations.edge", trainer)
        preload = own.preload + users.preload + tuple(f"guild_raytune.{m}" for m in modules_of_ours)
        return Survey(preload, users.obstacle, bool(named[2]), own.libraries + users.libraries)

    def check(self) -> None:
        """Refuses a command that no trial could start."""
        if self.operation.has_dependencies or self._plan.options.address:
            return  # it may come from there
        program, entry, root = self._args[0], self.entry, self.operation.source_dir
        path = (dict(self._env) | self._added).get("PATH")
        if not shutil.which(root / program if "/" in program else program, path=path):
            raise UsageError(f"the operation runs '{program}', but there is no such program")
        if entry and not entry.source(root) and not entry.source(self.operation.proto.dir):
            top = entry.main.partition(".")[0]
            findable = entry.script is None and ("/" in top or find_spec(top))
            on_path = entry.module == OP_MAIN and self._env.get("PYTHONPATH")
            if not (findable or on_path or Path(entry.main).is_absolute()):
                raise UsageError(
                    f"the operation runs '{entry.main}', which is neither in its source nor "
                    "installed. Check 'main' and 'sourcecode' in guild.yml; Guild copies no file "
                    "over 1 MB, and at most 100."
                )

    @property
    def cold_because(self) -> str | None:
        """Why trials cannot be forks of a warm process, where the user may wonder."""
        options = self._plan.options
        if options.gpus_per_trial or "GPU" in (options.resize_by or {}):
            return "forking with GPUs is not known to be safe"
        if options.openmp_binding == "keep" and environment.bindings(self._env):
            return "OpenMP binds at import"
        if options.pin_cpus:
            return "libraries count their cores at import"
        return self.survey.obstacle

    @property
    def preload(self) -> tuple[str, ...] | None:
        debugs = {"PROFILE", "PDB_BREAKS", "BREAK_ON_ERROR"} & {*self._env, *self._added}
        cold = not self.entry or self._plan.options.preload == "no" or self.cold_because or debugs
        return None if cold else self.survey.preload

    def create(self, position: int, member: int, flags: Flags) -> TrialRecord:
        run, plan = Run.new(), self._plan
        data = TrialData(self._search.run.id, position, flags, str(plan.objective), member)
        return self._search.add(
            run,
            data,
            self._opref,
            plan.searched,
            lambda: self.operation.copy_into(run, flags, self._kept_env(flags)),
        )

    def _kept_env(self, flags: Flags) -> dict[str, str]:
        """For a lone re-run: thread counts can change a result, and a trainable may never end."""
        steps = self._plan.options.max_steps
        limit = {MAX_STEPS: str(steps)} if steps and flags.get("trainable") else {}
        lone = dict(self._env) | self._added
        return environment.thread_counts(lone, self._plan.request.threads) | limit

    def typical_job(self) -> Job:
        return Job(
            self.operation.proto.dir, self._args, self._added, self._plan.request, Briefing()
        )

    def job(self, trial: TrialRecord, allocation: Allocation) -> Job:
        """Readies the run for its next attempt."""
        options, flags = self._plan.options, trial.data.flags
        trial.keep_checkpoints = options.keep_checkpoints
        self.operation.resolve_dependencies(trial.run)
        args, env = self.operation.command(flags, trial.run)
        briefing = Briefing(
            objective=trial.objective.name,
            steps=trial.data.steps,
            holds=self.holds,
            checkpoint=trial.checkpoint,
            saves_checkpoints=bool(options.keep_checkpoints),
        )
        return replace(
            Job(trial.run.dir, args, env, allocation, briefing, list(flags)),
            patterns=self.operation.output_scalars,
            expected=self.source,
            max_steps=options.max_steps,
            secrets=tuple(self._plan.secrets),
        )

    def finish(self, trial: TrialRecord) -> None:
        if trial.data.source == Source.OUTPUT.name.lower() and trial.run.exists:
            name = trial.objective.name
            add_output_scalars(trial.run, name, objective_pattern(name))
