"""The search benchmark's converter, on made-up sources."""

import json
import math
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

main = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/search/convert.py"))["main"]


def convert(folder, family, path, content):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_bytes(content)
    main([family, str(folder), str(folder / "out"), "--tasks", "tiny"])
    meta = json.loads((folder / "out" / family / "meta.json").read_text())
    return meta, dict(np.load(folder / "out" / family / "tiny.npz"))


def test_curves_are_padded_and_repeats_and_constant_flags_are_left_out(tmp_path):
    runs = [
        {"dataset_name": name, "hyperparams": {"bpe": bpe, "r": 0}, "perplexity_curve": curve}
        for name, bpe, curve in [
            ("tiny", 1, [3, 2, 1]),
            ("tiny", 4, [5, math.inf]),
            ("tiny", 1, [9]),
            ("other", 2, [9]),
        ]
    ]
    meta, arrays = convert(tmp_path, "nmt", "lc_datasets/nmtlc.pkl", pickle.dumps(runs))
    assert (meta["licence"], meta["direction"], meta["rank_by"]) == ("MIT", "min", "best")
    bpe = {"low": 1, "high": 4, "log": True, "integer": True, "values": [1, 4], "weight": 0.01}
    assert meta["tasks"] == {"tiny": {"bpe": bpe}}
    np.testing.assert_equal(arrays["configs"], [[1], [4]])
    np.testing.assert_equal(arrays["curves"], [[[3, 2, 1]], [[5, np.nan, np.nan]]])
    np.testing.assert_equal(arrays["lengths"], [3, 2])


def test_seeds_choices_flags_that_do_not_apply_and_weights(tmp_path):
    table = pd.DataFrame(
        {
            "run_id": run,
            "seed": seed,
            "budget": step,
            "performance": 100 * run + 10 * seed + step,
            "hp_config.learning_rate": 2.0**-run,
            "hp_config.target": run % 2 == 1,
            "hp_config.tau": run % 3 / 4 if run % 2 else None,
        }
        for run in range(30)
        for seed in (1, 0)
        for step in (1, 2, 3)
    )
    path = "results_combined/sobol/tiny.csv"
    meta, arrays = convert(tmp_path, "arlbench", path, table.to_csv(index=False).encode())
    flags = meta["tasks"]["tiny"]
    assert flags["target"]["choices"] == ["false", "true"]
    assert flags["learning_rate"]["weight"] > 0.8
    np.testing.assert_equal(arrays["configs"][:2], [[1, 0, np.nan], [0.5, 1, 0.25]])
    np.testing.assert_equal(arrays["curves"][1], [[101, 102, 103], [111, 112, 113]])


def test_a_pickle_with_more_than_plain_data_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        convert(tmp_path, "nmt", "lc_datasets/nmtlc.pkl", pickle.dumps(Path()))
    assert "expected plain data" in capsys.readouterr().err
