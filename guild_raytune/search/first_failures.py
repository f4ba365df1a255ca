"""Tells a mistake, at which every trial would fail, from values that happen to fail."""

import re
from collections.abc import Collection

from guild_raytune.core.events import Ended
from guild_raytune.plan.plan import Plan
from guild_raytune.search import failures
from guild_raytune.search.coverage import Coverage
from guild_raytune.search.trial_state import TrialData

_LEAST = 2  # one failure may be chance
# No size or rate causes these. A name or a switch may, since it chooses the code that runs.
_OF_THE_SETUP = re.compile(
    r"\b(Import|ModuleNotFound|Syntax|Indentation|Name|FileNotFound|NotADirectory|IsADirectory"
    r"|Permission|Connection\w*|URL|HTTP|(Config)?Attribute|ConfigKey|InterpolationKey)Error\b"
    r"|MissingConfigException|MissingMandatoryValue|No such file or directory|command not found"
    r"|No module named|arguments are required|Missing (option|argument)|KeyError: '"
    r"|JSONDecodeError|UnicodeDecodeError|ParserError|ScannerError|EmptyDataError|BadZipFile"
    r"|not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA is not available"
    r"|(unexpected keyword|required (positional|keyword-only)) argument"
)


class FirstFailures:
    """Follows a search for as long as its trials all fail alike, and before any step."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._is_over = plan, plan.options.max_failures_in_a_row is not None
        self.trials: list[TrialData] = []
        self._suspects: set[str] = set()  # the flags whose values may be the cause
        self._awaited: set[str] = set()  # the trials that ran beside the first

    def dismiss(self) -> None:
        self._is_over = True

    def note_ended(self, trial: TrialData) -> None:
        self._awaited.discard(trial.id)

    def add(self, trial: TrialData, ended: Ended, running: Collection[str]) -> None:
        """For a trial that has failed."""
        first = self.trials[0] if self.trials else trial
        self._is_over |= bool(ended.fault or trial.cut_by or trial.steps)
        self._is_over |= failures.kind(trial) != failures.kind(first)
        if self._is_over:
            return
        if not self.trials:
            self._awaited, self._coverage = set(running), Coverage(self._plan)
        self.trials.append(trial)
        cause = failures.describe(trial)
        for name in set(self._plan.searched).intersection(trial.flags):
            value = re.escape(str(trial.flags[name]))
            is_named = re.search(rf"(?<![\d.])(?<!Errno ){value}(?!\.?\d)", cause)
            is_unused = name in ended.flag_use and not ended.flag_use[name].is_used
            is_harmless = _OF_THE_SETUP.search(cause) and self._coverage.is_number(name)
            is_in_all = is_named and (trial is first or name in self._suspects)
            if is_in_all or not (is_unused or is_harmless):
                self._suspects.add(name)

    @property
    def _blames_no_value(self) -> bool:
        if self._is_over or not self.trials:
            return False
        tried, coverage = [trial.flags for trial in self.trials], self._coverage
        reals = set(filter(coverage.is_real, self._suspects))
        has_ends = all(coverage.has_both_ends(tried, name) for name in reals)
        return has_ends and coverage.has_all(tried, self._suspects - reals)

    @property
    def is_deciding(self) -> bool:
        """Whether the trials that still run will settle it, so that no other need start."""
        return bool(self._awaited) and self._blames_no_value

    @property
    def is_mistake(self) -> bool:
        is_enough = _LEAST <= len(self.trials) < self._plan.trials
        return is_enough and not self._awaited and self._blames_no_value
