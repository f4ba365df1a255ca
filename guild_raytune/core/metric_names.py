"""What a metric's name says: its words, the data that it is measured on, and its direction."""

import functools
import re

TRAIN, VALIDATION, TEST = "train", "val", "test"

_SYNONYMS = dict.fromkeys(["training", "trn"], TRAIN) | {"testing": TEST, "evaluation": "eval"}
_SYNONYMS |= dict.fromkeys(["valid", "validation", "validate"], VALIDATION)
_SPLITS = {TRAIN: TRAIN, VALIDATION: VALIDATION, "eval": VALIDATION, "dev": VALIDATION, TEST: TEST}
SPLIT_WORDS = (*_SPLITS, *_SYNONYMS)

_HIGHER = set(
    "acc accuracy auc auroc auprc f1 precision recall map miou iou dice bleu rouge psnr ssim r2 "
    "ndcg mrr mcc reward return".split()
)
_LOWER = set(
    "loss logloss error err mse rmse mae mape rmsle nll perplexity ppl wer cer fid".split()
)
_NEUTRAL = re.compile(r"\d+|top\d*|mean|avg|macro|micro|weighted|epoch|step|score|best|final")


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`val_loss`, `Valid Loss` and `validation/loss` have the same."""
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower())
    return tuple(_SYNONYMS.get(word, word) for word in found)


def same(name: str, other: str) -> bool:
    """A name of one word must be exact, since `Loss` and `loss` often are two series."""
    return name == other or (len(words(name)) > 1 and _split_first(name) == _split_first(other))


@functools.lru_cache(maxsize=4096)
def _split_first(name: str) -> tuple[str, ...]:
    """So that `Loss/val` is `val_loss`."""
    return tuple(sorted(words(name), key=lambda word: word not in _SPLITS))


def split_of(text: str) -> str | None:
    """The last that it names."""
    return next((_SPLITS[word] for word in reversed(words(text)) if word in _SPLITS), None)


def is_validation_of(name: str, bare: str) -> bool:
    """As `val_loss` is of `loss`."""
    if split_of(bare) or split_of(name) != VALIDATION:
        return False
    return tuple(word for word in words(name) if word not in _SPLITS) == words(bare)


def is_higher_better(name: str) -> bool | None:
    """By its last telling word. None if that does not say, as for `accuracy_drop` or `neg_loss`."""
    telling = [w for w in words(name) if w not in _SPLITS and not _NEUTRAL.fullmatch(w)]
    if not telling or {"neg", "negative", "minus", "inv", "inverse"} & set(telling):
        return None
    forms = {telling[-1], telling[-1].rstrip("0123456789")}  # as in `mAP50`
    if forms & _HIGHER:
        return True
    return False if forms & _LOWER else None
