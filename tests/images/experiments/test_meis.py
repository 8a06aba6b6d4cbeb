import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import respona
from respona import UserError
from respona.images import mei
from respona.images.experiments.ascent import Constraint, ascend
from respona.images.experiments.choice import statuses_of
from respona.images.experiments.gabors import best_gabors
from respona.images.experiments.probe import Probe
from tests.images.helpers import PublishedModel, quick_fit


def contrasts(result, images):
    scales = result.module().scales
    return (images - scales.pixel_mean.numpy()) / scales.pixel_sd.numpy()


@pytest.fixture(scope="module")
def found(image_run, scan_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("meis") / "out"
    return out, mei(image_run[0], neurons="0-7", controls=True, images=scan_file, degrees=110, starts=3, out=out)


def test_the_saved_images_give_the_stated_responses(found, image_run, scan):
    (out, _), result = found, image_run[1]
    table = pd.read_csv(out / "meis.csv")
    pngs = np.stack([Image.open(out / f"png/mei-neuron-{neuron}.png") for neuron in range(8)])
    saved = {f"{name}_activation": np.load(out / f"{name}s.npy") for name in ("lei", "gabor")}
    saved |= {"activation": np.load(out / "meis.npy"), "png_activation": pngs}
    saved["natural_activation"] = scan.arrays["images"][table["natural_trial"]]
    for column, images in saved.items():
        np.testing.assert_allclose(result.predict(images).diagonal(), table[column], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(table["natural_activation"], result.predict(scan.arrays["images"]).max(0)[:8], rtol=1e-4)
    assert (table["lei_activation"] < table["blank_activation"]).all() and table["gabor_ratio"].between(0.6, 1).all()
    assert saved["activation"].min() >= -1e-3 and saved["activation"].max() <= 255.001


def test_simple_cells_show_their_filters_in_place(found, image_run, scan):
    result, simple = found[1], np.flatnonzero(scan.simple[:8])
    images = contrasts(image_run[1], result.meis)
    assert np.median([np.corrcoef(images[at].ravel(), scan.filters[at].ravel())[0, 1] for at in simple]) > 0.7
    degrees = scan.positions[:8] * [21, -17] / 2 * 110 / 22
    assert np.median(np.abs(result.table[["x_degrees", "y_degrees"]] - degrees)) < 5
    assert (
        np.median((scan.filters[:8] ** 2 * result.arrays["masks"]).sum((1, 2)) / (scan.filters[:8] ** 2).sum((1, 2)))
        > 0.9
    )


def test_the_norm_is_kept_and_no_neuron_depends_on_the_others(image_run):
    together, alone = (mei(image_run[1], neurons=neurons, norm=3, starts=2) for neurons in ([5, 2, 9], 2))
    np.testing.assert_allclose(
        np.linalg.norm(contrasts(image_run[1], together.meis).reshape(3, -1), axis=1), 3, rtol=1e-4
    )
    assert together.table["activation"][1] == pytest.approx(alone.table["activation"][0], rel=2e-3)


def test_top_takes_the_best_predicted_and_blur_smooths(image_run):
    sharp, blurred = (mei(image_run[1], top=3, starts=1, blur=blur) for blur in (0, 2))
    assert list(sharp.table["neuron"]) == list(image_run[1].neurons["correlation"].nlargest(3).index)
    assert np.square(np.diff(blurred.meis)).sum() < 0.97 * np.square(np.diff(sharp.meis)).sum()


@pytest.mark.parametrize("settings", [{"recipe": "sensorium"}, {"readout": "factorized", "ensemble": 2}], ids=str)
def test_the_probe_is_the_network_even_where_it_crops(settings):
    arrays = respona.images.simulate(12, 40, (38, 41), behavior=True).arrays
    colour = np.stack([arrays["images"], arrays["images"] // 2, 255 - arrays["images"]], axis=1)
    network = quick_fit(arrays | {"images": colour}, **settings).module_
    network.readouts[0].places.data.uniform_(-1.2, 1.2, generator=torch.Generator().manual_seed(0))
    probe, images = Probe([network]), torch.tensor(colour[:12]).float()
    torch.testing.assert_close(
        probe(probe.contrasts(images), torch.arange(12)).float(), network(images).diagonal(), rtol=1e-4, atol=1e-5
    )


def test_ascent_finds_the_top_eigenvector():
    torch.manual_seed(0)
    forms = (half := torch.randn(3, 30, 30)) @ half.mT

    def energy(images, neurons):
        return torch.einsum("bi,bij,bj->b", images.flatten(1), forms[neurons], images.flatten(1))

    values = ascend(energy, torch.randn(3, 1, 5, 6), torch.arange(3), Constraint(2))[1]
    torch.testing.assert_close(values, 4 * torch.linalg.eigvalsh(forms)[:, -1], rtol=2e-3, atol=0)


@given(st.integers(0, 2**16), st.floats(0.5, 6))
def test_the_constraint_holds_both_norm_and_range(seed, norm):
    images = torch.randn(2, 1, 8, 9, generator=torch.Generator().manual_seed(seed)) ** 3
    held = Constraint(norm, (torch.tensor(-1.0), torch.tensor(1.5)))(images)
    assert held.min() >= -1 and held.max() <= 1.5
    torch.testing.assert_close(held.flatten(1).norm(dim=1), torch.full((2,), norm), rtol=1e-3, atol=0)


def test_a_gabor_is_found_again():
    y, x = torch.meshgrid(torch.arange(24.0) - 9, torch.arange(30.0) - 17, indexing="ij")
    truth = Constraint(1)(((-(x**2 + y**2) / 18).exp() * (2 * torch.pi * (0.12 * x + 0.09 * y) + 1).cos())[None, None])
    with torch.no_grad():
        gabor, wave = best_gabors(
            lambda images, _: (images * truth).sum((1, 2, 3)), truth, torch.arange(1), Constraint(1)
        )
    assert (gabor * truth).sum() > 0.995
    assert (wave[0] * wave[0, 0].sign()).tolist() == pytest.approx([0.12, 0.09], abs=0.004)


def test_dead_and_unpredicted_neurons_get_a_status_and_no_image(scan, tmp_path):
    responses = scan.arrays["responses"].copy()
    responses[:, 0], responses[:, 1] = 0, np.random.default_rng(0).poisson(2, len(responses))
    result = quick_fit(scan.arrays | {"responses": responses}, epochs=6, ensemble=2).result_
    found = mei(result, neurons="0,1,2", controls=True, starts=1, out=tmp_path / "out")
    assert list(found.table["status"]) == ["constant responses", "the model does not predict it", "ok"]
    assert list(found.table["activation"].notna()) == [False, False, True] and 0.5 < found.table["agreement"][2] < 1
    assert np.ptp(found.meis[:2]) == 0 and {path.stem[-1] for path in tmp_path.glob("out/png/*")} == {"2"}


def test_an_imported_neuron_that_ignores_the_image_gets_none(tmp_path):
    model = PublishedModel()
    model(torch.randn(50, 1, 18, 22))
    model.readout["mouse-1"]["_features"].data[..., 0] = 0
    torch.save(model.state_dict(), tmp_path / "model.pth")
    result = respona.images.import_checkpoint(tmp_path / "model.pth", out=tmp_path / "run", size=(18, 22))
    assert list(mei(result, neurons="0,1", starts=1).table["status"]) == [
        "the model does not depend on the image",
        "ok",
    ]
    with pytest.raises(UserError, match="Give --neurons"):
        mei(result, top=2)


def test_several_runs_are_averaged_only_if_they_hold_the_same_neurons(image_run, scan):
    again = quick_fit(scan.arrays | {"tiers": None}, epochs=6, seed=1).result_
    found = mei(image_run[0], again, neurons=[4], starts=1)
    assert found.table["activation"][0] == pytest.approx(
        np.mean([own.predict(found.meis)[0, 4] for own in (image_run[1], again)]), rel=1e-4
    )
    others = quick_fit(scan.arrays | {"responses": scan.arrays["responses"][:, ::-1], "cortex": None}, epochs=6).result_
    fewer = replace(again, scans=[replace(again.scans[0], statuses=["ok"] * 3)])
    for other in (others, fewer):
        with pytest.raises(UserError, match="different neurons"):
            mei(image_run[0], other, neurons=[1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"neurons": "40"}, "0 to 39"),
        ({"neurons": [-1]}, "0 to 39"),
        ({}, "either"),
        ({"top": 2, "neurons": "1"}, "either"),
    ],
)
def test_a_wrong_choice_is_refused(image_run, settings, cause):
    with pytest.raises(UserError, match=cause):
        mei(image_run[0], **settings)


def test_overwrite_spares_the_run_and_added_files(found, image_run, tmp_path):
    with pytest.raises(UserError, match="the run itself"):
        mei(image_run[0], top=1, out=image_run[0], overwrite=True)
    for _ in range(2):
        mei(image_run[0], top=1, starts=1, out=tmp_path / "out", overwrite=True)
    (tmp_path / "out/png/mine.png").touch()
    with pytest.raises(UserError, match=r"mine\.png"):
        mei(image_run[0], top=1, out=tmp_path / "out", overwrite=True)
    assert json.loads((found[0] / "run.json").read_text())["black_and_white"] == [0, 255]
    assert "Most exciting inputs" in respona.report(image_run[0], meis=found[0]).read_text("utf-8")


def test_a_gpu_finds_what_the_cpu_does(image_run, gpu):
    on_cpu, on_gpu = (mei(image_run[0], top=2, controls=True, device=device).table for device in ("cpu", gpu))
    np.testing.assert_allclose(on_gpu["activation"], on_cpu["activation"], rtol=0.03)


def test_few_or_repeated_held_out_images_are_little_evidence(scan):
    arrays, rng = scan.arrays, np.random.default_rng(0)
    noise, held_out = rng.poisson(2, (3, len(arrays["tiers"]), 60)).astype(float), arrays["tiers"] != "train"
    noise[0][rng.random(noise[0].shape) < 0.85] = np.nan
    noise[1], noise[2][held_out] = noise[1][arrays["image_ids"]], np.nan
    result = quick_fit(arrays | {"responses": np.hstack(list(noise)), "cortex": None}, epochs=2).result_
    assert (statuses_of(result.scans) == "ok").sum() <= 6


def test_the_norm_is_of_the_images_as_shown_and_spares_an_unused_colour(scan):
    colour = np.stack([scan.arrays["images"], 0 * scan.arrays["images"]], axis=1)
    result = quick_fit(scan.arrays | {"images": colour}, epochs=4, shrink=2).result_
    (image,), training = mei(result, top=1, norm=5, starts=1).meis, colour[scan.arrays["tiers"] == "train", 0]
    assert np.linalg.norm((image[0] - training.mean()) / training.std()) == pytest.approx(5, rel=1e-2)
    assert not image[1].any()
