"""The curve and the value of each log in tests/corpus."""

from pathlib import Path

import pytest
import yaml
from logs import rank

CORPUS = Path(__file__).parent.parent / "corpus"
ENTRIES = yaml.safe_load((CORPUS / "expected.yml").read_text())


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda e: f"{e['log'][:-4]}-{e['objective']}")
def test_a_trainers_log(entry):
    (trial,) = rank([(CORPUS / entry["log"]).read_text()], entry["objective"]).trials
    assert trial.problem == ""
    assert trial.curve == pytest.approx(entry["curve"])
    assert trial.value == pytest.approx(entry.get("read", entry["value"]), rel=1e-5)
