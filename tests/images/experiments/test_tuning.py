import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import respona
from respona.images import tune
from respona.images.experiments import fields, indices
from respona.images.experiments.canvas import Canvas
from respona.images.experiments.gratings import ORIENTATIONS, Gratings
from tests.images.helpers import quick_fit


@pytest.fixture(scope="module")
def tuned(image_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuning") / "out"
    return out, tune(image_run[0], degrees=110, out=out)


def test_simulated_cells_show_their_tuning(tuned, scan):
    table = pd.read_csv(tuned[0] / "tuning.csv")
    assert np.median(np.abs((table["orientation"] - scan.orientations + 90) % 180 - 90)) < 5
    assert roc_auc_score(~scan.simple, table["phase_invariance"]) > 0.95
    assert np.median(np.hypot(*((table[["x", "y"]] - scan.positions) * [10.5, 8.5]).to_numpy().T)) < 1
    assert np.median(table["frequency"] / scan.frequencies) == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(table["cycles_per_degree"], table["frequency"] / 5, rtol=1e-5)
    np.testing.assert_allclose(table["y_degrees"], -table["y"] * 8.5 * 5, atol=1e-3)
    assert table["suppression"].median() < 0.15 < 0.4 < table["orientation_selectivity"].median()


def test_a_curve_is_the_models_response_to_gratings_drawn_by_hand(tuned, image_run):
    """At 45 degrees the stripes rise to the right, so that they are constant along row + column."""
    result, (rows, columns) = tuned[1], np.indices((18, 22))
    neuron = (result.table["orientation"] - 45).abs().idxmin()
    curves = result.curves.query(f"neuron == {neuron}").set_index(["curve", "value"])["response"]
    frequency, phases = curves["frequency"].idxmax(), np.arange(5)[:, None, None] / 5
    waves = np.cos(2 * np.pi * (frequency * (rows + columns) / 2**0.5 + phases))
    images = float(image_run[1].module().scales.pixel_mean) + 127.5 * result.contrast * waves
    assert curves["orientation", 45] == pytest.approx(image_run[1].predict(images)[:, neuron].mean(), rel=1e-3)
    assert curves["orientation", 45] > 2 * curves["orientation", 135]


def test_gratings_beyond_the_training_images_are_marked(tuned, image_run):
    curves = tuned[1].curves
    assert list(curves.query("curve == 'contrast'").groupby("value")["beyond_training"].mean())[::5] == [0, 1]
    strong = tune(image_run[1], top=2, contrast=1)
    assert strong.table["beyond_training"].str.contains("contrast").all() and "stronger than" in strong.summary


def test_the_training_images_contrast_is_measured_at_each_orientation(small):
    columns, phases = np.arange(19), np.random.default_rng(0).random((60, 1, 1))
    vertical = 128 + 51 * np.cos(2 * np.pi * (0.18 * columns + phases)) * np.ones((17, 1))
    result = quick_fit({"images": vertical, "responses": small["responses"][:60]}).result_
    gratings = Gratings(Canvas.of(result.scans[0]), 1)
    trained = gratings.trained_contrasts[:, (gratings.frequencies - 0.18).abs().argmin()]
    assert trained[ORIENTATIONS == 90] == pytest.approx(0.4, abs=0.04) and trained[0] < 0.05


def test_an_ensemble_has_a_spread_and_a_dead_neuron_a_status(scan, tmp_path):
    responses = scan.arrays["responses"][:, :8] * (np.arange(8) > 0)
    result = quick_fit(scan.arrays | {"responses": responses, "cortex": None}, epochs=4, ensemble=2).result_
    tuned = tune(result, neurons="0,2", out=tmp_path / "out")
    assert list(tuned.table["status"]) == ["constant responses", "ok"] and not tuned.fields[0].any()
    assert 0 < tuned.table["orientation_sd"][1] < 20 and np.isnan(tuned.table["orientation"][0])
    assert (tuned.curves["low"] < tuned.curves["response"]).all() and set(tuned.curves["neuron"]) == {2}
    assert "0 of 1" in tune(result, neurons=[0], out=tmp_path / "none").summary
    assert tuned.summary in respona.report(tmp_path / "out", figures=tmp_path / "figures").read_text("utf-8")
    assert len(list((tmp_path / "figures").glob("*.pdf"))) == 3


def test_the_indices_of_known_curves():
    angles, values = torch.arange(0, 360, 5.0), 2.0 ** torch.arange(6)
    rectified = angles.deg2rad().cos()
    assert 2 * indices.first_harmonic(angles, rectified) == pytest.approx(np.pi / 2, rel=1e-3)
    assert indices.phase_invariance(2 * indices.first_harmonic(angles, 1 + 0 * rectified)) == pytest.approx(1)
    lobes = (4 * (2 * (ORIENTATIONS - 176).deg2rad()).cos()).exp() + 0.7 * (
        4 * (2 * (ORIENTATIONS - 90).deg2rad()).cos()
    ).exp()
    assert indices.preferred_orientation(ORIENTATIONS, lobes) == pytest.approx(176, abs=1.5)
    assert indices.peak(values, -(values / 5).log().square()) == pytest.approx(5)
    sizes = torch.tensor([1, 3, 10, 8, 6, 4.0])
    assert indices.first_reaching(values, sizes, 0.65) == pytest.approx(3) and indices.suppression(sizes) == 0.6
    rows, columns = torch.meshgrid(torch.arange(40.0), torch.arange(50.0), indexing="ij")
    field = (-((columns - 30.5) ** 2 + (rows - 18) ** 2) / (2 * 3**2)).exp()
    assert fields.centres(field).tolist() == pytest.approx([30.5, 18], abs=1e-3)
    assert fields.diameters(fields.areas(field)) == pytest.approx(12, rel=1e-3)
