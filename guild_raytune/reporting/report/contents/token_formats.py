"""Finds tokens by their format, with the patterns of detect-secrets."""

import functools
import re
from collections.abc import Iterator
from typing import Any

# Its other detectors go by names, which is our own rule's job, or take any hash for a secret.
_DETECTORS = (
    "AWSKeyDetector AzureStorageKeyDetector DiscordBotTokenDetector GitHubTokenDetector "
    "GitLabTokenDetector JwtTokenDetector MailchimpDetector OpenAIDetector PypiTokenDetector "
    "SendGridDetector SlackDetector SquareOAuthDetector StripeDetector TelegramBotTokenDetector "
    "TwilioKeyDetector"
).split()
# It lacks these, which are common in machine learning.
_FURTHER = {
    "Hugging Face Token": r"hf_[A-Za-z0-9]{30,}",
    "Weights & Biases Key": r"wandb_v1_\w{30,}",
    "API Key": r"sk-(?:(?:ant|proj|svcacct|or)-[\w-]{30,}|[A-Za-z0-9]{32,})",
    "Google API Key": r"AIza[\w-]{35}",
    "GitHub Token": r"github_pat_\w{30,}",
    "ServerChan Key": r"SCT\d+T\w{20,}",
}
_WORD, _LONGEST = re.compile(r"(?:\\[nt])?([\w.+/=:-]{14,})"), 4096


def find(text: str) -> Iterator[tuple[str, str]]:
    """The kind and the value of each."""
    # Some patterns take very long on a long word, such as an encoded image.
    words = "\n".join({word[:_LONGEST] for word in _WORD.findall(text)})
    for kind, pattern in _patterns():
        yield from ((kind, match[0]) for match in pattern.finditer(words))


@functools.cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Only the patterns are used. A detector's `verify` would send the token to its service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    patterns = [
        (kind, pattern.pattern, pattern.flags)
        for kind, detector in detectors.items()
        if detector.__name__ in _DETECTORS
        for pattern in detector.denylist
    ]
    patterns += [(kind, pattern, 0) for kind, pattern in _FURTHER.items()]
    # A token starts a word. Some patterns end before their token does.
    return [(kind, re.compile(rf"(?<![^\W_])(?:{p})[\w-]*", flags)) for kind, p, flags in patterns]
