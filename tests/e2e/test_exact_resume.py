"""A trial that is interrupted or cloned at any checkpoint ends as its script does alone.

tests/scripts/resumes has a script for each library, and a driver that stands in for the search.
"""

import json
import subprocess
import sys

import pytest
from harness import PATIENCE, SCRIPTS

from guild_raytune.core import checkpoints

# Each case, with the steps at which it has a checkpoint. Those that stop early would have five.
INTERRUPTED = {
    "lightning": {
        "stops+mixed": [1, 2, 3],
        "by_hand+seeded+noisy+twice": [1, 2, 3, 4, 5, 6],
        "steps+workers": [1, 2, 3, 3],
    },
    "huggingface": {
        "stops+mixed+baseline": [3, 4, 5],
        "stops+plateau+by_hand": [2, 3, 4],
        "steps+by_hand": [1, 2, 3, 4],
        "steps+noisy+subclass": [1, 3, 4],
        "twice": [1, 2, 3, 4, 5, 6],
    },
    "keras": {
        "stops+mixed": [1, 2, 3],
        "best_file+dataset+twice": [1, 2, 3, 4, 5, 6],
        "by_hand+stream": [1, 2, 3, 4, 5],
    },
}
PLAIN = {"lightning": "plain", "huggingface": "tied", "keras": "mixed"}
UNSAVED = {"lightning": "unpicklable", "huggingface": "full", "keras": "io_error"}
INEXACT = {"lightning": "workers+noisy", "huggingface": "generator", "keras": "generator"}
PERTURBED = {
    "lightning": ["gamma", "steps+resized", "finder", "reloads"],
    "huggingface": ["resized"],
    "keras": ["freezes", "signalled"],
}


@pytest.fixture(scope="module", params=INTERRUPTED)
def library(request):
    return request.param


@pytest.fixture(scope="module")
def root(library, tmp_path_factory):
    return tmp_path_factory.mktemp(library)


@pytest.fixture(scope="module")
def found(library, root):
    cases = dict.fromkeys((*INTERRUPTED[library], INEXACT[library]), "interrupt")
    cases |= {PLAIN[library]: "look", UNSAVED[library]: "look"}
    cases |= dict.fromkeys(PERTURBED[library], "perturb")
    command = [sys.executable, SCRIPTS / "resumes/driver.py", f"on_{library}", root]
    env = {"HOME": str(root), "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    arguments = [f"{how}:{case}" for case, how in cases.items()]
    output = subprocess.check_output([*command, *arguments], env=env, timeout=PATIENCE)
    return dict(zip(cases, map(json.loads, output.splitlines()), strict=True))


def test_it_ends_as_the_script_does_alone_wherever_it_is_interrupted(library, found):
    for case, steps in INTERRUPTED[library].items():
        alone, whole, clones = (found[case][name] for name in ("alone", "whole", "clones"))
        assert alone["result"], alone["output"]
        assert [saved["step"] for saved in whole["checkpoints"]] == steps, case
        for attempt in (whole, *clones, found[case]["retried"]):
            assert (attempt["output"], attempt["warnings"]) == ("", []), case
            assert attempt["result"] == alone["result"], case
        assert [clone["curve"] for clone in clones] == [whole["curve"][n:] for n in steps], case


def test_a_checkpoint_that_cannot_be_saved_leaves_one_warning_and_no_file(library, root, found):
    alone, whole = (found[UNSAVED[library]][name] for name in ("alone", "whole"))
    assert (whole["exit"], whole["result"]) == (0, alone["result"])
    (warning,) = whole["warnings"]
    assert "a checkpoint could not be saved" in warning
    assert not list((root / UNSAVED[library] / "whole" / checkpoints.FOLDER).glob("*"))


def test_a_training_that_cannot_be_resumed_exactly_saves_only_its_last_model(library, found):
    alone, whole, (clone,) = (found[INEXACT[library]][n] for n in ("alone", "whole", "clones"))
    assert whole["result"] == alone["result"]
    assert [saved["step"] for saved in whole["checkpoints"]] == [5]
    (warning,), (reason,) = whole["warnings"], clone["refusals"]
    assert warning.endswith(reason)
    assert (clone["exit"], clone["curve"]) == (1, [])


def test_a_damaged_checkpoint_starts_the_trial_afresh_but_not_for_ever(library, found):
    case = found[PLAIN[library]]
    assert [(len(each["refusals"]), each["exit"]) for each in case["damaged"]] == [
        (1, 1),
        (1, 1),
        (0, 1),
    ]
    assert case["after_refusals"]["checkpoints"] == []
    assert case["after_refusals"]["result"] == case["alone"]["result"]


def test_a_checkpoint_with_only_the_model_starts_the_trial_afresh(library, found):
    attempt = found[PLAIN[library]]["model_only"]
    assert attempt["refusals"] == ["its checkpoint holds too little to go on exactly"]
    assert (attempt["exit"], attempt["curve"]) == (1, [])


def test_a_changed_rate_takes_effect(library, found):
    assert found[PLAIN[library]]["perturbed"]["result"]["rate"] == pytest.approx(0.004)


def test_a_clone_takes_its_new_flags_or_says_why_it_cannot_go_on(library, found):
    for case in PERTURBED[library]:
        whole, clone = found[case]["whole"], found[case]["clone"]
        steps = [saved["step"] for saved in whole["checkpoints"]]
        if case == "gamma":
            assert clone["result"]["gamma"] == [1 - 0.004]
        elif "resized" in case:
            assert clone["refusals"][0].startswith("pbt changed a flag so that an epoch has 2 ")
        elif case == "signalled":  # its handler ended the third epoch as if it were the last
            assert (steps, len(whole["curve"])) == ([1, 2], 3)
        else:
            assert (steps, len(whole["warnings"])) == ([5], 1)


def test_what_is_kept_in_the_end_is_the_model_and_loads_as_usual(library, root, found):
    case = found[PLAIN[library]]
    assert case["loaded"]["result"]["weights"] == case["alone"]["result"]["weights"]
    kept = (root / PLAIN[library] / "whole" / checkpoints.FOLDER / checkpoints.LATEST).rglob("*")
    assert not {path.name for path in kept} & {"resume", "optimizer.pt", "rng_state.pth"}


def test_the_scripts_own_checkpoint_is_not_stored_twice(library, root, found):
    case, model, own = {
        "lightning": ("stops+mixed", "lightning.ckpt", "lightning_logs/*/checkpoints/*"),
        "huggingface": ("stops+mixed+baseline", "*/model.safetensors", "out/*/*"),
        "keras": ("best_file+dataset+twice", "keras.weights.h5", "m.weights.h5"),
    }[library]
    source = root / case / "source"
    (ours,) = (source / checkpoints.folder_of(found[case]["whole"]["checkpoints"][0]["path"])).glob(
        model
    )
    assert any(ours.samefile(path) for path in source.glob(own))
