"""Turns what an attempt prints, reports and logs into events, with its secrets masked."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from guild_raytune.core import checkpoints, metric_names, privacy
from guild_raytune.core.events import (
    Checkpointed,
    Event,
    Finishing,
    Output,
    Scalars,
    SourceChosen,
    Warned,
)
from guild_raytune.core.scalars import OUTPUT, REPORT, Scalar, Source
from guild_raytune.core.statements import Says, Statement
from guild_raytune.metrics import counters
from guild_raytune.metrics.curve import Curve, Rules
from guild_raytune.metrics.measurements import Measurements
from guild_raytune.metrics.readings import Reading, stating
from guild_raytune.metrics.sources.kept_model import KeptModel
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.metrics.sources.tensorboard import OUTSIDE, TensorBoardFiles
from guild_raytune.runner.continuation import Continuation
from guild_raytune.runner.event_buffer import EventBuffer
from guild_raytune.runner.file_upload import FileUploader
from guild_raytune.runner.job import Job

_MOST_HELD = 100_000


class Recording:
    def __init__(self, job: Job, buffer: EventBuffer) -> None:
        """Comes before the attempt's process starts."""
        self._job, self._buffer, objective = job, buffer, job.context.objective
        self.uploader = FileUploader(job.run_dir) if job.uploads else None
        self.continuation = Continuation(job, job.earlier) if job.earlier else None
        rules = Rules(objective, job.further, job.chosen, job.max_steps, job.context.steps)
        self.curve = Curve(rules, self._place)
        if job.reports:
            self.curve.expect(REPORT)
        self._judged = (objective, *job.further)
        self._printed = Printed(self._judged, job.patterns, job.flags)
        self.kept_model = KeptModel(job.saving_code, objective, job.context.mode, not job.earlier)
        self.files = TensorBoardFiles(job.run_dir, job.outputs)
        self.measurements = Measurements(objective, job.further, job.measured)
        self._secrets = privacy.secret_values(job.env, job.secrets)
        self._has_masked = self._has_told_source = self.has_missed_checkpoint = False
        # An integration's checkpoint is from within a training. What comes before is repeated.
        self._repeated: deque[Reading] | None = None
        if job.context.checkpoint and checkpoints.is_ours(job.run_dir, job.context.checkpoint):
            self._repeated = deque(maxlen=_MOST_HELD)

    def masked(self, text: str) -> str:
        return privacy.mask(text, self._secrets)

    def _place(self, first: Reading | None) -> int:
        if not self.continuation:
            return self._job.context.steps
        if not (steps := self.continuation.place(first)):
            self.measurements.earlier = {}  # it repeats all their work
        return steps

    def add_output(self, stream: int, lines: str) -> None:
        now, masked = time.time(), self.masked(lines)
        self._has_masked |= masked != lines
        self.put(Output(masked.encode(), stream, now))
        readings = self._printed.read(lines, now)
        if self._has_masked:  # they are read from the unmasked lines
            readings = (each for each in readings if not self._reveals(each))
        self.put(*self._add(readings))

    def _reveals(self, reading: Reading) -> bool:
        if reading.pair or reading.statement or reading.name in self._judged:
            return False
        return privacy.reveals(reading.name, reading.value, self._secrets)

    def read_files(self) -> None:
        """Guild reads those files itself, so unless they are remote only the judged ones matter."""
        readings = self.files.read()
        if not (self.uploader or self._job.needs_all_metrics):
            readings = (each for each in readings if self._matters(each.name))
        self.put(*self._add(readings))

    def _matters(self, tag: str) -> bool:
        if any(metric_names.same(tag, name.rpartition("#")[2]) for name in self._judged):
            return True
        return metric_names.is_validation_of(tag, self._judged[0])

    def add_statements(self, message: dict[str, Any]) -> None:
        """With `values`, there is one for each metric."""
        source, says, now = Source(*message["source"]), Says(message["says"]), time.time()
        readings = [
            stating(source, Statement(says, message["evidence"], value), now)._replace(name=name)
            for name, value in message["values"].items()
        ]
        if says == Says.RANKS:  # which a resumed attempt needs too
            self.put(*self._events(self.curve.add(readings)))
        else:
            self.put(*self._add(readings))

    def add_report(self, message: dict[str, Any]) -> None:
        source, checkpoint = Source(*message["source"]), message["checkpoint"]
        when = time.time() if checkpoint else message["time"]  # after what was printed before it
        objective, steps = self._job.context.objective, self.curve.steps
        metrics = sorted(message["metrics"].items(), key=lambda item: item[0] != objective)
        at, counted = message["at"], counters.of_logged(message["metrics"], message["counters"])
        readings = [Reading(source, name, value, when, at, counted) for name, value in metrics]
        if kept := message["kept"]:
            readings.append(stating(source, Statement(Says(kept[0]), kept[1]), when, 1))
        events = self._add(readings)
        if message["final"] and self._repeated is None:
            events.append(Finishing())
        if checkpoint and not steps.overran:
            if source == REPORT:
                events += self._events(self.curve.before_checkpoint())
            steps.begin()
            if self.uploader:
                self.put_each(self.uploader.checkpoint(checkpoint))
            events.append(Scalars(self.measurements.at(when)))
            events.append(Checkpointed(checkpoint, steps.count, when, source != REPORT))
        self.put(*events)

    def add_model(self, path: str) -> None:
        """For the model of the last step, from which no attempt can go on."""
        if self.uploader:
            self.put_each(self.uploader.checkpoint(path))
        self.put(Checkpointed(path, self.curve.steps.count, time.time(), True, is_model=True))

    def drop_repeated(self) -> None:
        """For when the training of its checkpoint goes on."""
        self.read_files()
        self._repeated = None

    def _add(self, readings: Iterable[Reading]) -> list[Event]:
        if self._repeated is not None:
            self._repeated += readings
            return []
        return list(self._events(self.curve.add(readings)))

    def close(self, has_trained: bool) -> None:
        self.read_files()
        self.put(*self._add(self._printed.close(time.time())))
        held, self._repeated = self._repeated, None
        self.has_missed_checkpoint = has_trained and held is not None
        if held and not has_trained:  # so they repeat nothing
            self.put(*self._add(held))
        now, curve = time.time(), self.curve
        self.put(*self._events(curve.close()), Scalars(self.measurements.at(now)))
        last = self.measurements.objective(now)
        if kept := self.kept_model.statement():  # which needs the steps that were held back
            last.append(stating(OUTPUT, kept, now))
        self.put(*self._events(curve.add(last) + curve.close()))
        if warning := self.kept_model.warning():
            self.put(Warned(warning))

    def _events(self, scalars: list[Scalar]) -> Iterator[Event]:
        if (chosen := self.curve.chosen) and not self._has_told_source:
            self._has_told_source = True
            if example := chosen.example:
                example = example._replace(line=self.masked(example.line))
            yield SourceChosen(chosen.source, example)
        self.kept_model.add(scalars)
        if self.uploader or self._job.outputs:
            scalars = [s if self._is_in_run(s) else s._replace(folder="") for s in scalars]
        if scalars:
            yield Scalars(self.measurements.for_steps(scalars) + list(map(self._public, scalars)))

    def _public(self, scalar: Scalar) -> Scalar:
        if not (statement := scalar.statement):
            return scalar
        evidence = privacy.mask_named(self.masked(statement.evidence))
        return scalar._replace(statement=statement._replace(evidence=evidence))

    def _is_in_run(self, scalar: Scalar) -> bool:
        """Whether Guild finds it in a TensorBoard file of the script's."""
        return not (self.uploader or scalar.folder.startswith(OUTSIDE))

    def put(self, *events: Event) -> None:
        """They reach the search together."""
        if self.continuation:
            events = tuple(e for each in events for e in (*self.continuation.before(each), each))
        if events:
            self._buffer.put(*events)

    def put_each(self, events: Iterable[Event]) -> None:
        """For those that must not all be in memory at once."""
        for event in events:
            self.put(event)
