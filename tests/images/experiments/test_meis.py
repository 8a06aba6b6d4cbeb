import json
import shutil
from dataclasses import replace
from functools import partialmethod

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import respona
from respona import UserError
from respona.images import mei
from respona.images.experiments.ascent import Constraint
from respona.images.experiments.canvas import Canvas
from respona.images.experiments.choice import statuses_of
from respona.images.experiments.gabors import best_gabors
from respona.images.experiments.probe import Probe
from respona.images.experiments.search import Search
from tests.images.helpers import PublishedModel, quick_fit
from tests.page.helpers import page_data


def contrasts(result, images):
    scales = result.module().scales
    return (images - scales.pixel_mean.numpy()) / scales.pixel_sd.numpy()


@pytest.fixture(scope="module")
def found(image_run, scan_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("meis") / "out"
    return out, mei(image_run[0], neurons="0-7", controls=True, images=scan_file, degrees=110, diverse=2, out=out)


def test_the_saved_images_give_the_stated_responses(found, image_run, scan):
    (out, _), result = found, image_run[1]
    table = pd.read_csv(out / "meis.csv")
    pngs = np.stack([Image.open(out / f"png/mei-neuron-{neuron}.png") for neuron in range(8)])
    saved = {f"{name}_activation": np.load(out / f"{name}s.npy") for name in ("lei", "gabor")}
    saved["patch_activation"] = np.load(out / "patches.npy")
    saved |= {"activation": np.load(out / "meis.npy"), "png_activation": pngs}
    saved["natural_activation"] = scan.arrays["images"][table["natural_trial"]]
    for column, images in saved.items():
        np.testing.assert_allclose(result.predict(images).diagonal(), table[column], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(table["natural_activation"], result.predict(scan.arrays["images"]).max(0)[:8], rtol=1e-4)
    assert (table["lei_activation"] < table["blank_activation"]).all() and table["gabor_ratio"].between(0.6, 1.1).all()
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


def test_the_true_cells_answer_almost_as_to_their_optimum(found, scan):
    images = (found[1].meis - found[1].background[0]).reshape(8, -1)
    pairs = np.stack([scan.filters, scan.quadratures * ~scan.simple[:, None, None]], axis=1)[:8].reshape(8, 2, -1)
    energy = np.square(np.einsum("np,nfp->nf", images, pairs)).sum(1) / np.square(images).sum(1)
    assert np.median(energy / np.linalg.eigvalsh(pairs @ pairs.mT)[:, -1]) > 0.75


def test_complex_cells_have_other_phases_and_simple_cells_none(found, image_run, scan):
    (out, result), simple = found, scan.simple[:8]
    table, images = result.table, result.arrays["diverse"]
    responses = image_run[1].predict(images.reshape(16, 18, 22))[np.arange(16), np.arange(8).repeat(2)].reshape(8, 2)
    np.testing.assert_array_less(0.85 * table["activation"].to_numpy(), responses.min(axis=1))
    waves = (scan.filters + 1j * scan.quadratures)[:8]
    phases = [np.einsum("nyx,nyx->n", own[:, 0] - 128, waves) for own in (images[:, 0], result.meis)]
    turned = np.abs(np.angle(phases[0] / phases[1], deg=True))
    assert turned[simple].max() < 35 and np.median(turned[~simple]) > 60
    assert not table["diverse_count"][simple].any() and table["diverse_count"][~simple].median() >= 1
    assert len(list(out.glob("png/diverse-*"))) == table["diverse_count"].sum()


def test_x_and_y_mean_what_they_do_in_the_run(found, image_run):
    assert (found[1].table[["x", "y"]] - image_run[1].neurons[["x", "y"]][:8]).abs().median().max() < 0.12


def test_a_folder_is_reported_from_its_files_alone(found, tmp_path):
    folder = shutil.copytree(found[0], tmp_path / "meis")
    assert respona.report(folder).read_text("utf-8").count(found[1].summary) == 1
    with (folder / "meis.csv").open("a") as file:
        file.write("1")
    with pytest.raises(UserError, match="altered"):
        respona.report(folder)


def test_the_rig_gets_one_aperture_and_contrast_at_its_gamma_and_size(image_run, tmp_path):
    rig = {"aperture": 12, "centre": (9, 8), "gamma": 2, "screen": (100, 120), "zoom": 3}
    result = mei(image_run[0], neurons=[4], controls=True, out=tmp_path / "out", **rig)
    rows, columns = np.indices((18, 22))
    for name in ("meis", "leis", "gabors", "patches"):
        image = contrasts(image_run[1], result.arrays[name])[0, 0]
        assert np.abs(image[np.hypot(columns - 9, rows - 8) >= 6]).max() < 1e-5, name
        assert np.linalg.norm(image) == pytest.approx(result.norm, rel=1e-3), name
    small, large = (np.asarray(Image.open(tmp_path / f"out/{own}/mei-neuron-4.png")) for own in ("png", "screen"))
    np.testing.assert_allclose(255 * (small / 255) ** 2, result.meis[0, 0], atol=1)
    assert large.shape == (100, 120) and large[0, 0] == small[-1, -1]
    np.testing.assert_allclose(large[24:77:3, 28:93:3], small, atol=1)
    respona.report(tmp_path / "out", figures=tmp_path / "figures", format="png")
    names = {path.name.partition("-")[2] for path in (tmp_path / "figures").glob("*.png")}
    assert names == {"1-most-exciting-inputs.png", "2-neuron-4.png"}


def test_a_search_that_was_stopped_goes_on(image_run, tmp_path, monkeypatch):
    monkeypatch.setattr(Probe, "batch_size", 2)
    whole, told = mei(image_run[0], neurons="0-3", seed=1), []

    def stop(task, done, total):
        if done > 0.6 * total:
            raise KeyboardInterrupt

    for seed in (0, 1):  # what another seed left is of no use
        with pytest.raises(KeyboardInterrupt):
            mei(image_run[0], neurons="0-3", seed=seed, out=tmp_path / "out", progress=stop)
    again = mei(image_run[0], neurons="0-3", seed=1, out=tmp_path / "out", progress=lambda *own: told.append(own))
    np.testing.assert_array_equal(again.meis, whole.meis)
    pd.testing.assert_frame_equal(again.table, whole.table)
    assert told[0][1] > told[0][2] / 2 and told[-2][1] == told[0][2] and not (tmp_path / "out.partial").exists()


def test_the_norm_is_kept_and_no_neuron_depends_on_the_others(image_run):
    together, alone = (mei(image_run[1], neurons=neurons, norm=3, starts=2) for neurons in ([5, 2, 9], 2))
    np.testing.assert_allclose(
        np.linalg.norm(contrasts(image_run[1], together.meis).reshape(3, -1), axis=1), 3, rtol=1e-4
    )
    assert together.table["activation"][1] == pytest.approx(alone.table["activation"][0], rel=2e-3)


def test_top_takes_the_best_predicted_and_blur_smooths(image_run):
    sharp, blurred = (mei(image_run[1], top=3, starts=1, method="plain", blur=blur) for blur in (0, 2))
    assert list(sharp.table["neuron"]) == list(image_run[1].neurons["correlation"].nlargest(3).index)
    assert np.square(np.diff(blurred.meis)).sum() < 0.97 * np.square(np.diff(sharp.meis)).sum()


@pytest.mark.parametrize("settings", [{"recipe": "sensorium"}, {"readout": "factorized", "ensemble": 2}], ids=str)
def test_the_probe_is_the_network_even_where_it_crops(settings):
    arrays = respona.images.simulate(12, 40, (38, 41), behavior=True).arrays
    colour = np.stack([arrays["images"], arrays["images"] // 2, 255 - arrays["images"]], axis=1)
    (scan,) = quick_fit(arrays | {"images": colour}, **settings).result_.scans
    network = scan.network
    network.readouts[0].places.data.uniform_(-1.2, 1.2, generator=torch.Generator().manual_seed(0))
    probe, images = Probe([network], Canvas.of(scan)), torch.tensor(colour[:12]).float()
    torch.testing.assert_close(
        probe(probe.canvas.contrasts(images), torch.arange(12)).float(),
        network(images).diagonal(),
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_gabor_is_found_again():
    y, x = torch.meshgrid(torch.arange(24.0) - 9, torch.arange(30.0) - 17, indexing="ij")
    truth = Constraint(1)(((-(x**2 + y**2) / 18).exp() * (2 * torch.pi * (0.12 * x + 0.09 * y) + 1).cos())[None, None])

    def match(images, neurons):
        return (images * truth).sum((1, 2, 3))

    with torch.no_grad():
        gabor, wave = best_gabors(match, match, truth, torch.arange(1), Constraint(1))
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


def test_a_search_that_ends_below_the_blank_says_so(image_run, monkeypatch):
    monkeypatch.setattr(Search, "finish", partialmethod(Search.finish, sign=-1))
    assert list(mei(image_run[1], neurons="0").table["status"]) == ["no image was found that beats the blank"]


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
        ({"top": 1, "norm": 500}, "monitor can show"),
        ({"top": 1, "centre": (5, 5)}, "needs --aperture"),
        ({"top": 1, "aperture": 5, "centre": (90, 5)}, "outside"),
        ({"top": 1, "screen": (30, 30), "zoom": 2}, "do not fit"),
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
    assert page_data(respona.report(image_run[0], meis=found[0]))["sections"][-1]["title"] == "Most exciting inputs"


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
