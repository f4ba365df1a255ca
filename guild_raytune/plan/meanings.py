"""What a numeric flag is, by the words in its name."""

import enum
import re

from guild_raytune.core.metric_names import words


class Meaning(enum.Enum):
    """In the order in which they are worth tuning. Each is a pattern for the name's last part."""

    RATE = r"(\w+ )?(lr|learning ?rate|learn rate)0?|lr \w+|learning rate \w+|eta0?|shrinkage"
    PENALTY = r"c|(svm|svc|ridge|lasso) (c|alpha)"
    TREE_SIZE = r"(num|max) leaves|max leaf nodes|(max|tree) depth"
    DECAY = r"(\w+ )?(weight ?decay|wd|wdecay|w decay)"
    DROPOUT = r"(\w+ ){0,2}(dropout|pdrop|drop ?(out|path)?)( rate| prob| p| ratio)?|p drop(out)?"
    LEAF_SIZE = r"min (child (weight|samples)|samples leaf|data in leaf)"
    WIDTH = (
        r"(n |num )?(hidden|hid)( size| dim| units| channels| features| width)?|nhid|"
        r"(n |num )?units|lora (r|rank)"
    )
    MOMENTUM = r"(sgd )?momentum"
    SHARE = r"subsample|colsample by\w+|(feature|bagging) fraction|max features"
    REGULARIZER = (
        r"(reg|l[12]|lambda|lam) (lambda|alpha|l[12]|reg|leaf reg|regularization)|l[12]|reg"
    )
    ENTROPY = r"(ent|entropy) (coef\w*|weight|beta|cost)"
    DISCOUNT = r"gamma|discount( factor)?|gae( lambda)?"


WHOLE = (Meaning.TREE_SIZE, Meaning.LEAF_SIZE, Meaning.WIDTH)

_OF_A_SCHEDULE = set(
    """min end final last warm warmup decay drop factor gamma step scheduler schedule mult
    multiplier scale ratio power cycle cycles noise find finder ema swa""".split()
)


def of(name: str) -> Meaning | None:
    last = " ".join(words(name.rpartition(".")[2]))
    meaning = next((each for each in Meaning if re.fullmatch(each.value, last)), None)
    return None if meaning == Meaning.RATE and is_of_a_schedule(name) else meaning


def is_of_boosting(name: str) -> bool:
    """Such a rate is a share of each tree, where that of plain SGD may well be 20."""
    return words(name)[-1] in ("eta", "shrinkage")


def is_of_a_schedule(name: str) -> bool:
    """As `min_lr` and `lr_decay` are. The peak of a schedule is the learning rate itself."""
    return not _OF_A_SCHEDULE.isdisjoint(words(name))
