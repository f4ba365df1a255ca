"""The command that each trial runs, made from the user's operation and the trial's flags."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from guild_raytune.client.connection import MAX_STEPS
from guild_raytune.client.entry import OP_MAIN, Entry
from guild_raytune.compat.guild.operation import Operation, add_output_scalars
from guild_raytune.compat.guild.runs import LAUNCH, Run
from guild_raytune.core import measurements
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import SourceChosen
from guild_raytune.core.rule import BEST
from guild_raytune.core.source import Project
from guild_raytune.core.trial_context import SyncSteps, TrialContext
from guild_raytune.core.values import Flags
from guild_raytune.flags.invocation import Invocation
from guild_raytune.metrics.sources import saving_code
from guild_raytune.metrics.sources.printed import objective_pattern
from guild_raytune.plan.plan import Plan
from guild_raytune.resources import environment, gpus, threads
from guild_raytune.runner import import_scan
from guild_raytune.runner.import_scan import ImportScan
from guild_raytune.runner.job import Job
from guild_raytune.runner.project_files import ProjectFiles
from guild_raytune.search.trial_state import TrialData

_CHECK_CMD = "Check cmd, and run it from your project's folder."
_CHECK_MAIN = (
    "Check 'main' and 'sourcecode' in guild.yml; Guild copies no file over 1 MB, and at most 100."
)


class TrialCommand:
    def __init__(
        self, plan: Plan, proto: Run, env: Mapping[str, str], sync_steps: SyncSteps
    ) -> None:
        self._plan, self._env, self._sync_steps = plan, env, sync_steps
        self.operation = Operation(proto)
        self._invocation = Invocation(self.operation)
        self.passing, self.outputs = self._invocation.passing, self._invocation.outputs
        self._files = ProjectFiles.load(proto.extra(LAUNCH))
        self.typical = plan.space.constants | plan.space.sample(plan.seed, 0) | plan.members[0]
        args, self._added = self._invocation.command(self.typical, proto)
        self._args = self._invocation.started(args, env)
        self.entry = Entry.parse(self._args)
        self.imports = self._scan(self.typical)
        root = self.operation.source_dir
        main = self.entry.source(root) if self.entry else None
        modules = Project(root).modules([main]) if main else ()
        self._saving_code = saving_code.find(modules)

    def _scan(self, flags: Flags) -> ImportScan:
        root = self.operation.source_dir
        if not self.entry:
            return ImportScan()
        if self.entry.main.startswith("guild_raytune."):
            return import_scan.of_trainer(root, flags)
        main = self.entry.source(root)
        return import_scan.scan(root, [main] if main else [])

    def check(self) -> None:
        """Refuses a command that no trial could start."""
        if self.operation.has_dependencies or self.passing.links or self._plan.options.address:
            return  # it may come from there
        program, entry, root = self._args[0], self.entry, self.operation.source_dir
        path = (dict(self._env) | self._added).get("PATH")
        folders = [root, Path(self._files.root or root)]  # a binary is no source, and gets a link
        places = [folder / program for folder in folders] if "/" in program else [Path(program)]
        if not any(shutil.which(place, path=path) for place in places):
            raise UsageError(f"the operation runs '{program}', but there is no such program")
        if entry and not entry.source(root) and not entry.source(self.operation.proto.dir):
            top = entry.main.partition(".")[0]
            findable = entry.script is None and ("/" in top or find_spec(top))
            on_path = entry.module == OP_MAIN and self._env.get("PYTHONPATH")
            if not (findable or on_path or Path(entry.main).is_absolute()):
                raise UsageError(
                    f"the operation runs '{entry.main}', which is neither in its source nor "
                    f"installed. {_CHECK_CMD if self.passing.is_command else _CHECK_MAIN}"
                )

    @property
    def cold_because(self) -> str | None:
        """Why trials cannot be forks of the fork server, where the user may wonder."""
        options = self._plan.options
        if options.uses_gpus and options.preload != "always":
            return "forking is untested with several real GPUs (preload=always forks anyway)"
        if options.openmp_binding == "keep" and environment.bindings(self._env):
            return "OpenMP binds at import"
        if options.pin_cpus:
            return "libraries count their cores at import"
        return self.imports.obstacle

    @property
    def preload(self) -> tuple[str, ...] | None:
        debugs = {"PROFILE", "PDB_BREAKS", "BREAK_ON_ERROR"} & {*self._env, *self._added}
        cold = not self.entry or self._plan.options.preload == "no" or self.cold_because or debugs
        return None if cold else self.imports.preload

    def fill(self, run: Run, flags: Flags) -> None:
        """Gives a new trial's run its source and its command."""
        # A lone re-run keeps these: thread counts can change a result, and a trainable may not end.
        steps = self._plan.options.max_steps
        limit = {MAX_STEPS: str(steps)} if steps and flags.get("trainable") else {}
        lone = dict(self._env) | self._added
        request = self._plan.request
        counts = threads.counts(lone, request.threads, request.workers)
        self.operation.copy_into(run, flags, counts | limit)
        self.set_flags(run, flags)

    def set_flags(self, run: Run, flags: Flags) -> None:
        flags = self._as_passed(flags, run)
        self.operation.set_flags(run, flags, self._invocation.command(flags, run)[0])

    def _as_passed(self, flags: Flags, run: Run) -> Flags:
        return self._invocation.with_own_outputs(self._files.with_absolute_paths(flags), run)

    def given_files(self, run: Run) -> list[str]:
        """The paths in a trial's run that were there before its script started."""
        return [*run.listed_files(), *self.passing.links, *self.passing.wandb_files]

    def _own_variables(self, flags: Flags) -> tuple[str, ...]:
        """The flags that `pass-as=env` sets, less those that a library may read at its import.

        CUDA reads its own variable only when it starts, which the fork server sees that it has not.
        """
        names = self._invocation.variables(flags)
        own = tuple(name for name in names if not environment.is_for_a_library(name))
        return (*own, gpus.VISIBLE) if self._plan.options.preload == "always" else own

    def keep_output_pattern(self, run: Run) -> None:
        """Lets a lone re-run read a printed objective that Guild's own patterns miss."""
        name = self._plan.objective.name
        add_output_scalars(run, name, objective_pattern(name))

    def typical_job(self) -> Job:
        folder = self.operation.proto.dir
        job = Job(folder, self._args, self._added, self._plan.request, TrialContext())
        return replace(job, own_variables=self._own_variables(self.typical))

    def job(
        self,
        trial: TrialData,
        run: Run,
        checkpoint: str | None,
        allocation: Allocation,
        chosen: SourceChosen | None,
    ) -> Job:
        """`chosen` says where other trials' objective was read."""
        options = self._plan.options
        flags = self._as_passed(trial.flags, run)
        args, env = self._invocation.command(flags, run)
        args = self._invocation.started(args, self._env)
        self._invocation.write_files(flags, run)
        context = TrialContext(
            objective=trial.objective.name,
            steps=trial.steps if checkpoint else 0,
            sync_steps=self._sync_steps,
            checkpoint=checkpoint,
            mode=trial.objective.mode,
            ranks_by_best=options.rank_by == BEST,
            has_new_flags=trial.trained_flags != trial.flags,
            saves_checkpoints=options.keep_checkpoints != 0,
            claims=str(self.operation.proto.dir.parent / "raytune" / "shared-files"),
        )
        return replace(
            Job(run.dir, args, env, allocation, context, trial.flags),
            patterns=self.operation.output_scalars,
            reports=self.imports.reports,
            saving_code=self._saving_code,
            chosen=chosen,
            further=tuple(self._plan.goals.further_names),
            needs_all_metrics=self._plan.has_custom_algorithm,
            needs_objective=self._plan.needs_objective,
            measured={n: trial.metrics[n] for n in measurements.NAMES if n in trial.metrics},
            max_steps=options.max_steps,
            wind_down=options.wind_down,
            own_variables=self._own_variables(trial.flags),
            secrets=tuple(self._plan.secrets),
            project_files=self._files,
            outputs=self._invocation.output_folders(flags, run),
        )
