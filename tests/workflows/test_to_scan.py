import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import respona
from respona import UserError
from respona.spikes.results.trial_responses import tiers_in_time


def test_amplitudes_become_responses_that_rise_with_the_firing(tmp_path):
    rng, times = np.random.default_rng(0), 1 + 0.25 * np.arange(600)
    drive, shown = rng.random(600), rng.permutation(600)
    late = rng.uniform(0, 152, 20_000)
    event = ((late - 1.05) // 0.25).astype(int).clip(0, 599)
    inside, chance = ((late - 1.05) % 0.25 < 0.1) * drive[shown][event], rng.random(len(late))
    spikes = {"up": late[chance < 0.1 + 0.9 * inside], "down": late[chance > inside], "quiet": late[:3]}
    pd.concat([pd.DataFrame({"unit": unit, "time": own}) for unit, own in spikes.items()]).to_csv(
        tmp_path / "spikes.csv", index=False
    )
    events = pd.DataFrame({"time": times, "Picture": pd.array(shown).copy()})
    events.loc[7, "Picture"] = pd.NA
    events[::-1].to_csv(tmp_path / "events.csv", index=False)
    np.save(tmp_path / "images.npy", drive[:, None, None] * np.ones((1, 2, 2)))
    respona.spikes.fit(
        tmp_path / "spikes.csv", events=tmp_path / "events.csv", window=(0, 0.2), out=tmp_path / "run", report=False
    )
    made = respona.spikes.to_scan(
        tmp_path / "run", images=tmp_path / "images.npy", column="picture", out=tmp_path / "scan.npz"
    )
    with np.load(tmp_path / "scan.npz") as scan:
        np.testing.assert_array_equal(scan["images"][:, 0, 0, 0], np.delete(drive[shown], 7))
        by_unit = pd.DataFrame(scan["responses"], columns=scan["neuron_ids"])
        with_brightness = by_unit[["up", "down"]].corrwith(pd.Series(scan["images"][:, 0, 0, 0]))
        assert with_brightness["up"] > 0.5 and with_brightness["down"] < -0.5
    assert by_unit["quiet"].isna().all() and by_unit.min().min() >= 0 and "suppress 'down'" in made.summary
    assert (
        respona.images.fit(tmp_path / "scan.npz", out=tmp_path / "model", epochs=3, report=False).scores["correlation"]
        > 0.4
    )
    with pytest.raises(UserError, match="Choose --column from 'picture'"):
        respona.spikes.to_scan(tmp_path / "run", images=tmp_path / "images.npy")


@given(st.integers(0, 2**16), st.sampled_from([1, 5]), st.floats(0.1, 0.6))
def test_no_two_tiers_share_an_image_or_a_window(seed, repeats, window):
    rng = np.random.default_rng(seed)
    times, labels = np.cumsum(rng.uniform(0.05, 0.15, 2000)), rng.permutation(2000) // repeats
    table = pd.DataFrame({"time": times, "label": labels, "tier": tiers_in_time(times, labels, window, seed)})
    used = table[table["tier"] != "unused"]
    assert used.groupby("label")["tier"].nunique().max() == 1 and used["tier"].nunique() == 3
    assert used["time"].diff()[used["tier"] != used["tier"].shift()].min() >= window - 1e-5
    assert (used["tier"] == "train").mean() > 0.7 and len(used) > (1900 if repeats == 1 else 1200)
