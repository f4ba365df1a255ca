"""Says how the trials were ranked, and what could make a reader choose another winner."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from guild_raytune.core.rule import BEST, CLOSING, FOLDS, KEPT, LAST, MEAN, Rule
from guild_raytune.core.scalars import OUTPUT
from guild_raytune.core.states import CutBy, State
from guild_raytune.core.text import amount, some
from guild_raytune.reporting import formatting
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.search import other_winners
from guild_raytune.search.other_winners import OtherWinner
from guild_raytune.search.ranking import Score
from guild_raytune.store.trial import TrialRecord

_RULES = {
    CLOSING: "the script's closing value",
    FOLDS: "the mean over folds",
    KEPT: "the best model that the script keeps",
    MEAN: "the mean of the last tenth of the steps",
    BEST: "the best value",
    LAST: "the last value",
}


def rule(chosen: Rule, winner: Score[TrialRecord] | None = None) -> str:
    """The evidence may hold a value, so it is the winner's where it has some."""
    own = winner.trials[0].data.values.evidence if winner and chosen.evidence else {}
    evidence = formatting.printable(own.get(chosen.name, chosen.evidence))
    return f"Trials rank by {_RULES[chosen.name]}" + (f", since {evidence}" if evidence else "")


def other_winner(other: OtherWinner, flags: Sequence[str], search_id: str) -> str:
    first, ids = other.trials[0], " ".join(trial.short_id for trial in other.trials)
    if isinstance(other.way, Rule):
        way, choice = _RULES[other.way.name], f"-Fo rank-by={other.way.name}"
    else:
        way, choice = other.way, f"--{first.objective.mode}imize {shlex.quote(other.way)}"
    shown = f"{formatting.number(other.value)}  {formatting.flags(first.flags, flags)}".rstrip()
    return formatting.printable(
        f"By {way}, {ids} wins instead, with {shown}. The script does not show which is meant. "
        f"To rank in that way, with no training: guild run --restart {search_id} {choice}"
    )


def gain(analysis: Analysis) -> str | None:
    """Of the winner on the script as it is, where some trial was that."""
    plan, best = analysis.search.plan, analysis.best
    own = (s for s in analysis.scores if plan and plan.is_baseline(s.trials[0].data.flags))
    if not best or not (baseline := next(own, None)):
        return None
    if baseline.position == best.position:
        return "That is the script as it is. No other trial has beaten its defaults."
    first, name = baseline.trials[0].run.short_id, analysis.objective.name
    if baseline.is_partial or best.is_partial:
        return f"The script as it is ({first}) was not trained to its end, so the gain is unknown."
    gap = best.value - baseline.value
    share = f" ({abs(gap / baseline.value):.1%})" if baseline.value else ""
    return formatting.printable(
        f"The script as it is ({first}) gave {name}={formatting.number(baseline.value)}, so the "
        f"winner is {abs(gap):.3g} {'higher' if gap > 0 else 'lower'}{share}."
    )


def caveats(analysis: Analysis) -> Iterator[str]:
    """For a search that has a winner."""
    search, best = analysis.search, analysis.best
    assert best
    if best.is_partial:
        yield formatting.PARTIAL_WINNER
    yield from _ties(analysis)
    whole = [[t.data for t in each.trials] for each in analysis.leaders if not each.is_partial]
    if search.plan:
        for other in other_winners.find(whole, search.rule):
            yield other_winner(other, analysis.flags, search.run.short_id)
    if not best.is_partial:
        yield from _cut_short(analysis)
        yield from _pruned_ahead(analysis)


def _ties(analysis: Analysis) -> Iterator[str]:
    best, *others = analysis.leaders
    tied = [each for each in others if replace(each, position=best.position) == best]
    if tied:
        ids = some([each.trials[0].run.short_id for each in tied], 5, " ")
        text = f"It ties with {ids}, and wins only because it came first."
        if best.trials[0].data.source == OUTPUT.name:
            text += " If the script rounds that value, have it print more digits."
        yield text


def _cut_short(analysis: Analysis) -> Iterator[str]:
    """The best of those that were ahead of the winner, at its end or at the same step."""
    best, loss = analysis.leaders[0], analysis.objective.loss
    cut = [s for s in analysis.leaders if any(t.data.cut_by == CutBy.LIMIT for t in s.trials)]
    curve = [step.value for step in best.trials[0].journal.objective()] if cut else []
    for score in cut:
        trial = score.trials[0].data
        then = curve[: trial.steps][-1]
        is_ahead_then = len(score.trials) == 1 and loss(trial.progress.last or 0) < loss(then)
        if score.loss < best.loss or is_ahead_then:
            flags = formatting.flags(trial.flags, analysis.flags)
            yield (
                f"{trial.short_id} was ahead of it when a limit cut it short at step "
                f"{trial.steps}, with {formatting.number(score.value)}  {flags}".rstrip()
            )
            return


def _pruned_ahead(analysis: Analysis) -> Iterator[str]:
    best = analysis.leaders[0]
    pruned = (s for s in analysis.leaders if s.trials[0].data.state == State.PRUNED)
    if (score := next(pruned, None)) and score.loss < best.loss:
        trial = score.trials[0].data
        if best.loss - score.loss > 3 * best.trials[0].data.values.noise + 0.02 * abs(best.value):
            text = (
                f"{trial.short_id} already had {formatting.number(score.value)} when it was pruned "
                f"at step {trial.steps}."
            )
            if analysis.search.data.kind != "import":
                text += " With -Fo scheduler=fifo, a search prunes nothing."
            yield text


def checkpoint_note(trial: TrialRecord, chosen: Rule) -> str:
    """What to know if no checkpoint has the trial's value."""
    step, last = trial.valued_step(chosen), trial.checkpoints.last
    if not last:
        return ""
    if step and not trial.checkpoints.at(step):
        return f"It has no checkpoint of step {step}, which gave that value."
    if FOLDS in chosen.names:
        return "Its checkpoint holds the model of the last fold."
    if not step and (later := trial.data.steps - last["step"]):
        return f"It gave {amount(later, 'more step')} after its last checkpoint."
    return ""
