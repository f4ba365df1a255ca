"""What a script says of its training, beside the numbers. A trial's value follows from these."""

import enum
from typing import NamedTuple


class Says(str, enum.Enum):
    # What comes after it belongs to another training.
    FOLD = "fold"  # with its number
    NEW_MODEL = "new model"  # a framework begins to train one from the start
    SAME_MODEL = "same model"  # a framework trains one further
    RESTART = "restart"  # the script's own count has begun again
    STAGE = "stage"  # the script says that it trains its model further
    REFIT = "refit"  # it trains on all its data, so no later value is a validation's
    BATCHES = "batches"  # the steps so far were training batches

    # Which of its models the script keeps.
    KEPT = "kept"  # that of the last step, in place of any earlier one
    KEPT_EARLIER = "kept earlier"  # that of an epoch, and once stored that of so many steps back
    HOLDS = "holds"  # its file has the weights of so many steps back
    KEPT_BY = "kept by"  # that with which another metric had this value, its best
    KEEPS_BEST = "keeps best"  # that with the best value of the objective
    STOPS_EARLY = "stops early"  # which suggests that
    SAVED = "saved"  # that of the last step, whether or not the script will use it
    RESTORED = "restored"  # it has loaded the one that it saved last
    KEEPS_LAST = "keeps last"

    # The value of the training that has just ended.
    FINAL = "final"  # a last line of the objective's own series
    CLOSING = "closing"
    BEST = "best"  # a closing line that calls it the best
    AVERAGE = "average"  # over all folds
    RETURNED = "returned"  # by its main function, which does not say what the number is
    TESTED = "tested"  # on other data than its validation's, so it is no value to rank by
    DIVERGED = "diverged"

    RANKS = "ranks"  # so many processes train together, and each of them may print


BOUNDARIES = (Says.FOLD, Says.NEW_MODEL, Says.SAME_MODEL, Says.RESTART)
CLOSINGS = (Says.FINAL, Says.CLOSING, Says.BEST, Says.AVERAGE)
# In place of an evaluation's id, for saved weights that have changed since the last one.
TRAINED_FURTHER = "trained further"


class Statement(NamedTuple):
    says: Says
    evidence: str = ""  # the line, or the setting, in words
    value: float | None = None
    rounding: float = 0  # by which a printed value may be off


def quoted(line: str) -> str:
    """A printed line as evidence."""
    return f"it prints '{' '.join(line.split())[:120]}'"
