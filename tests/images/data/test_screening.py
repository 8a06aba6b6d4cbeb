"""Artefacts and stray values among the responses."""

import numpy as np
import pytest

import respona
from respona.images.data.scan import Scan
from respona.images.data.split import split_trials
from respona.images.readers import read_scan
from respona.images.training.preparation import screened
from tests.images.helpers import quick_fit


@pytest.fixture(scope="module")
def arrays():
    return respona.images.simulate(neurons=30, images=300, size=(16, 20), seed=2).arrays


def changed(arrays, trials, neurons, value):
    responses = arrays["responses"].copy()
    responses[trials, neurons] = value
    return arrays | {"responses": responses}


def left_out(arrays, loss="auto"):
    """The trials by what was left out of them, and whether the loss is Poisson."""
    split = split_trials(scan := Scan.from_arrays(**arrays), 0)
    _, rectified, dropped = screened(scan.responses, split, loss)
    return {entry["what"]: entry["which"] for entry in split.dropped + dropped}, rectified


def test_a_fit_with_artefacts_is_as_good_as_the_clean_one(arrays):
    trials = sorted(np.flatnonzero(arrays["tiers"] == tier)[7] for tier in ("train", "validation", "test"))
    spoiled = changed(arrays, trials, slice(None), 100)
    clean, model = quick_fit(arrays, epochs=15), quick_fit(spoiled, epochs=15)
    assert model.scores_["correlation"] > 0.97 * clean.scores_["correlation"] > 0.4
    (entry,) = model.result_.dropped
    assert "artefact" in entry["reason"] and entry["which"] == trials and not clean.result_.dropped
    assert model.evaluate(**spoiled) == pytest.approx(model.scores_)


@pytest.mark.parametrize(
    ("count", "neurons", "value"),
    [(1, slice(None), 40), (15, slice(None), 100), (2, slice(15), 100), (1, slice(None), -50)],
)
def test_artefacts_are_left_out_however_many_and_whichever_way(arrays, count, neurons, value):
    trials = np.flatnonzero(arrays["tiers"] == "train")[:count].tolist()
    assert left_out(changed(arrays, trials, neurons, value)) == ({"trials": trials}, True)


def test_an_image_that_drives_all_neurons_in_every_repeat_is_no_artefact(arrays):
    repeats = arrays["image_ids"] == arrays["image_ids"][arrays["tiers"] == "test"][0]
    assert left_out(changed(arrays, repeats, slice(None), 100)) == ({}, True)


@pytest.mark.parametrize("value", [-1, -9999, 65535])
@pytest.mark.parametrize("loss", ["auto", "poisson"])
def test_one_stray_value_is_missing_and_the_loss_stays_poisson(arrays, value, loss):
    trial = np.flatnonzero(arrays["tiers"] == "train")[3]
    assert left_out(changed(arrays, trial, 2, value), loss) == ({"responses": [trial]}, True)


def test_a_code_for_missing_responses_gives_the_fit_that_nan_does(small):
    missing = (np.random.default_rng(0).random(small["responses"].shape) < 0.04) & (small["tiers"] != "test")[:, None]
    coded, marked = (quick_fit(changed(small, *np.nonzero(missing), value)) for value in (-1, np.nan))
    assert coded.scores_ == marked.scores_ and coded.result_.dropped[0]["count"] == missing.sum()


@pytest.mark.parametrize("signed", [slice(None), slice(1)], ids=["all neurons", "one neuron"])
def test_signed_responses_are_kept_under_the_gaussian_loss(arrays, signed):
    noisy = np.random.default_rng(0).normal(arrays["responses"][:, signed], 1)
    assert left_out(changed(arrays, slice(None), signed, noisy)) == ({}, False)


def test_sparse_responses_with_long_tails_lose_nothing(arrays):
    rng, shape = np.random.default_rng(0), (len(arrays["tiers"]), 2000)
    events = rng.lognormal(0, 1, shape) * (rng.random(shape) < 0.1) * rng.lognormal(0, 1, shape[1])
    responses = (events + 0.01 * rng.random(shape)) * rng.lognormal(0, 0.3, (shape[0], 1))
    assert left_out(arrays | {"responses": responses, "cortex": None}) == ({}, True)


@pytest.mark.parametrize("name", ["190923.npz", "images_201017.zip", "images_201018.zip", "images_210325.zip"])
def test_real_v4_scans_lose_nothing(shared, name):
    split = split_trials(scan := read_scan(shared / "data/v4" / name), 0)
    assert screened(scan.responses, split, "auto")[1:] == (True, [])
    assert not [entry for entry in split.dropped if "artefact" in entry["reason"]]
