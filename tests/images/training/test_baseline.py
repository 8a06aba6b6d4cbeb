"""The linear baseline, and the record of the split that it shares with the network."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import respona
from respona.images.metrics.sums import correlation
from tests.images.helpers import quick_fit


def test_the_baseline_is_ridge_regression_on_the_tiers_that_were_written(image_run, scan):
    tiers, neurons = (pd.read_csv(image_run[0] / f"{name}.csv") for name in ("tiers", "neurons"))
    assert list(tiers["tier"]) == list(scan.arrays["tiers"]) and list(tiers["image_id"]) == list(
        scan.arrays["image_ids"]
    )
    pixels, responses = scan.arrays["images"].reshape(len(tiers), -1) / 45, scan.arrays["responses"]
    train, test = (tiers["tier"] == name for name in ("train", "test"))
    theirs = RidgeCV(np.logspace(1, 5, 20), alpha_per_target=True).fit(pixels[train], responses[train])
    expected, ours = correlation(theirs.predict(pixels[test]), responses[test]), neurons["linear_correlation"]
    np.testing.assert_allclose(ours[scan.simple], expected[scan.simple], atol=0.04)
    assert ours[scan.simple].mean() > 0.4 and abs(ours[~scan.simple].mean()) < 0.1
    stored = json.loads((image_run[0] / "run.json").read_text())["linear_correlation"]
    assert stored == pytest.approx(ours.mean()) and f"{stored:.3f}" in respona.load(image_run[0]).summary


def test_every_repeat_has_its_tier_and_what_another_scan_tests_is_left_out(small):
    twice = {"images": np.tile(small["images"][:90], (2, 1, 1)), "responses": np.tile(small["responses"][:90], (2, 1))}
    alone = quick_fit(twice).result_.tiers
    assert (alone.groupby("image")["tier"].nunique() == 1).all() and set(alone["tier"]) == {
        "train",
        "validation",
        "test",
    }
    tested = twice["images"][(trained := alone.index[alone["tier"] == "train"])[:1]]
    other = {
        "images": np.concatenate([tested, small["images"][::-1][:120] // 2]),
        "responses": small["responses"][:121],
    }
    other["tiers"] = ["test"] + ["train"] * 120
    both = respona.images.ImageModel(epochs=1, ensemble=1).fit_scans({"first": twice, "second": other}).result_.tiers
    lost = both.query("scan == 'first' and tier == 'left out'")["trial"]
    assert list(lost) == list(alone.index[alone["image"] == alone["image"][trained[0]]])
