"""Cores from runs, checkpoints and ImageNet networks, and checkpoints as runs."""

import os
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge

import respona
from respona import UserError
from respona.compute.torch_state import torch_threads
from respona.images import ImageSettings
from respona.images.models.maps import cell_positions, windows
from respona.images.models.trunks import Trunk, TrunkShape
from respona.images.pretrained import transfer
from respona.images.training import refit, ridge
from respona.io.storage import file_hash
from tests.images.helpers import PublishedModel, quick_fit, vgg16


@pytest.fixture(scope="module")
def other_mouse():
    return respona.images.simulate(neurons=30, images=48, size=(18, 22), seed=8).arrays


def test_a_frozen_core_is_unchanged_and_beats_training_anew(image_run, other_mouse):
    frozen, tuned, anew = (
        quick_fit(other_mouse, epochs=40, **settings)
        for settings in ({"core": image_run[0]}, {"core": image_run[0], "fine_tune": True}, {})
    )
    given = image_run[1].module().cores[0]
    torch.testing.assert_close(dict(frozen.module_.cores[0].named_parameters()), dict(given.named_parameters()))
    assert not torch.equal(tuned.module_.cores[0].first.weight, given.first.weight)
    assert min(frozen.scores_["correlation"], tuned.scores_["correlation"]) > anew.scores_["correlation"] + 0.03
    assert frozen.result_.settings.core == "images"


def test_images_that_trained_the_core_are_not_scored(image_run, scan):
    tiers = scan.arrays["tiers"].copy()
    tiers[moved := np.flatnonzero(tiers == "train")[:30]] = "test"
    (dropped,) = quick_fit(scan.arrays | {"tiers": tiers}, core=image_run[0]).result_.dropped
    assert (dropped["reason"], dropped["which"]) == ("the core was trained on this test image", moved.tolist())


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (120, 50)])
def test_an_import_predicts_as_the_model_did_on_its_own_scale(tmp_path, scan, linear, mean, sd):
    torch.manual_seed(0)
    model, images = PublishedModel(linear), torch.tensor(scan.arrays["images"][:, None]).float()
    model(images := mean + sd * (images - images.mean()) / images.std())
    torch.save(model.eval().state_dict(), tmp_path / "model.pth")
    respona.images.import_checkpoint(tmp_path / "model.pth", out=tmp_path / "run", linear=linear, size=(18, 22))
    result = respona.load(tmp_path / "run")
    np.testing.assert_allclose(result.predict(images[:9]), model(images[:9]).detach(), atol=1e-4)
    scales = result.module().scales
    assert (float(scales.pixel_mean), float(scales.pixel_sd)) == pytest.approx((mean, sd), rel=0.25)
    assert ("taken as linear" if linear else "assumed to have ELUs") in result.summary
    with pytest.raises(UserError, match="that scale"):
        result.predict((images - mean) / sd * (51 - sd) + 120 - mean)


@pytest.mark.parametrize("name", ["sensorium_sota_model", "sensorium_ln_model", "sensorium_p_sota_model"])
def test_imports_agree_with_the_authors_code(shared, tmp_path, name):
    checkpoint, run = shared / f"data/sensorium-checkpoints/{name}.pth", tmp_path / "run"
    respona.images.import_checkpoint(checkpoint, out=run, linear="_ln_" in name, report=False)
    reference = shared / "reference/checkpoint_predictions.npz"
    with np.load(reference) as theirs:
        np.testing.assert_allclose(respona.images.predict(run, reference, device="cpu"), theirs[name], rtol=1e-3)


def test_the_lurz_checkpoints(shared, tmp_path):
    folder = shared / "data/lurz-checkpoints"
    result = respona.images.import_checkpoint(folder / "four_matched_scans.pth.tar", out=tmp_path / "a", report=False)
    assert len(result.scans) == 4 and "raw pixels" in result.summary
    with pytest.raises(UserError, match="without a readout"):
        respona.images.import_checkpoint(folder / "lurz_model_core", out=tmp_path / "b")


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("the checkpoint was run",)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"weights": Explosive()}, "named tensors alone"),
        ({"fc.weight": torch.ones(3)}, "not those of"),
        ({"fc.weight": torch.tensor([torch.nan])}, "NaN"),
    ],
)
def test_other_files_are_refused_as_cores(tmp_path, small, contents, cause):
    torch.save(contents, tmp_path / "file.pth")
    with pytest.raises(UserError, match=cause):
        quick_fit(small, core=tmp_path / "file.pth")


def test_a_trunk_is_the_published_network_up_to_its_layer():
    published, images = vgg16(), torch.randn(2, 3, 32, 32)
    trunk = Trunk(TrunkShape(kind="vgg16", layer="conv3_2", size=32))
    trunk.published.load_state_dict(published.state_dict(), strict=False)
    torch.testing.assert_close(trunk(images), published.features[:14](images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"readout": "gaussian", "epochs": 10}, {"fine_tune": True}], ids=str)
def test_a_trunk_from_a_file_fits_and_is_stored(vgg_file, scan, scan_file, tmp_path, settings):
    chosen = {"core": vgg_file, "layer": "conv2_2", "size": 32, "epochs": 2, "device": "cpu"} | settings
    result = respona.images.fit(scan_file, out=tmp_path / "run", report=False, **chosen)
    assert result.scores["correlation"] > 0.15
    images = scan.arrays["images"][:3]
    np.testing.assert_array_equal(respona.load(tmp_path / "run").predict(images), result.predict(images))


def test_the_layer_that_validates_best_is_chosen_from_the_hubs_file(vgg_file, small, monkeypatch):
    monkeypatch.setattr(transfer, "_download", {"vgg16": vgg_file}.get)
    result = quick_fit(small, core="VGG16", size=32).result_
    tried = result.training.layers_tried
    best = max(tried, key=lambda trial: trial.validation_correlation)
    assert len({core.shape.layer for core in quick_fit(small, core="vgg16", size=32, ensemble=2).module_.cores}) == 2
    assert len(tried) > 3 and result.module().architecture.core.layer == best.layer
    with pytest.raises(UserError, match="no layer 'fc7'"):
        quick_fit(small, core="vgg16", layer="fc7")


def test_ridge_at_one_penalty_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", torch.tensor([2.0]))
    torch.manual_seed(0)
    maps, responses = torch.randn(50, 6, 1, 1), torch.randn(50, 3)
    features = maps[:, :, 0, 0]
    theirs = Ridge(2 * float(features.var(0, correction=0).sum())).fit(features.numpy(), responses.numpy())
    np.testing.assert_allclose(ridge.fit_ridge(maps, responses).weights, theirs.coef_, atol=1e-5)


def test_ridge_finds_each_neurons_window():
    torch.manual_seed(0)
    maps = torch.randn(600, 4, 8, 8)
    responses = F.avg_pool2d(maps[:, 0], 4).flatten(1) + 0.1 * torch.randn(600, 4)
    masks = ridge.fit_ridge(maps, responses).masks
    assert F.avg_pool2d(masks, 4).flatten(1).argmax(1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("settings", [{}, {"readout": "gaussian"}, {"fine_tune": True}], ids=str)
def test_transfer_runs_on_a_gpu(vgg_file, image_run, scan, gpu, settings):
    for core in ({"core": image_run[0]}, {"core": vgg_file, "size": 32}):
        assert quick_fit(scan.arrays, epochs=10, device=gpu, **core, **settings).scores_["correlation"] > 0.15


def test_a_resized_copy_of_the_cores_images_is_not_scored_either(scan, image_run):
    result = quick_fit(scan.arrays | {"tiers": None, "image_ids": None}, core=image_run[0], resize=(16, 18)).result_
    assert result.scans[0].trials["test"] == (scan.arrays["tiers"] == "test").sum()
    tiers = np.where(np.arange(len(scan.arrays["tiers"])) < 300, "test", "train")
    dropped = quick_fit(scan.arrays | {"tiers": tiers}, core=image_run[0], resize=(16, 18)).result_.dropped
    seen = np.flatnonzero(scan.arrays["tiers"][:300] != "test").tolist()
    assert [entry["which"] for entry in dropped if "core" in entry["reason"]] == [seen]


def test_a_linear_core_is_another_core(tmp_path):
    torch.save(PublishedModel().state_dict(), path := tmp_path / "model.pth")
    assert len({transfer.read_source(ImageSettings(core=path, linear=own)).sha256 for own in (False, True)}) == 2


def test_few_neurons_on_many_dead_features_still_fit(vgg_file, small):
    for neurons in (1, 6):
        arrays = small | {"responses": np.tile(small["responses"][:, :neurons], 2), "cortex": None}
        assert np.isfinite(quick_fit(arrays, core=vgg_file, layer="conv5_1", size=16).predict(small["images"])).all()


def test_large_matrices_are_inverted_once_the_threads_are_set():
    matrices = (half := torch.randn(4, 256, 600)) @ half.mT
    with torch_threads(3):
        torch.testing.assert_close(
            refit._inverse(matrices) @ matrices, torch.eye(256).expand(4, -1, -1), atol=1e-4, rtol=0
        )


def test_a_proxy_that_refuses_the_weights_gives_a_message(scan_file, tmp_path):
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_port}"
        kept = {name: value for name, value in os.environ.items() if not re.search("^HF_|_PROXY$", name.upper())}
        ours = {"HTTPS_PROXY": f"http://{address}", "HF_ENDPOINT": f"https://{address}", "HF_HOME": str(tmp_path)}
        command = [sys.executable, "-m", "respona", "images", "fit", scan_file, "--core", "vgg16", "--out", "run"]
        done = subprocess.run(command, env=kept | ours, cwd=tmp_path, capture_output=True, text=True)
        proxy.shutdown()
    assert asked and done.returncode == 2 and "any proxy" in done.stderr and "Traceback" not in done.stderr


def test_ridge_windows_lie_between_those_that_were_tried():
    torch.manual_seed(0)
    maps, x = torch.randn(800, 4, 12, 12), torch.linspace(-0.5, 0.5, 30)
    truth = windows(torch.stack([x, -x / 2], dim=1), 0.14 * 12, (12, 12))
    responses = torch.einsum("byx,nyx->bn", maps[:, 0], truth) + 0.1 * torch.randn(800, 30)
    energy = F.normalize(ridge.fit_ridge(maps, responses).masks.flatten(1).square(), p=1)
    assert ((energy @ cell_positions(12, 12))[:, 0] - x).abs().max() < 0.06  # the tried ones are 0.35 apart


@pytest.fixture
def mouse_server(tmp_path, monkeypatch):
    """Serves a small checkpoint in the published one's place. Yields that file, and the requests."""
    (published := PublishedModel())(torch.randn(20, 1, 17, 19))
    torch.save(published.state_dict(), file := tmp_path / "served.pth")
    asked = []

    class Serving(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Serving, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(transfer, "MOUSE_URL", f"http://127.0.0.1:{server.server_port}/{file.name}")
        monkeypatch.setattr(transfer, "MOUSE_SHA256", file_hash(file))
        monkeypatch.setenv("RESPONA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file, asked
        server.shutdown()


def test_the_mouse_core_is_fetched_once_and_again_if_its_copy_is_damaged(mouse_server, small, tmp_path):
    file, asked = mouse_server
    named, given = (quick_fit(small, core=core) for core in ("Mouse-V1", file))
    np.testing.assert_array_equal(named.predict(small["images"]), given.predict(small["images"]))
    whole = transfer.read_source(ImageSettings(core="mouse-v1"))
    assert len(asked) == 1 and "Sensorium" in named.result_.summary
    (tmp_path / "cache/mouse-v1.pth").write_bytes(b"cut short")
    assert transfer.read_source(ImageSettings(core="mouse-v1")).sha256 == whole.sha256 and len(asked) == 2


def test_a_mouse_core_that_is_altered_or_absent_is_refused_and_not_kept(mouse_server, tmp_path):
    mouse_server[0].write_bytes(b"a login page")
    with pytest.raises(UserError, match="SHA-256"):
        transfer.read_source(ImageSettings(core="mouse-v1"))
    mouse_server[0].unlink()
    with pytest.raises(UserError, match="could not be fetched"):
        transfer.read_source(ImageSettings(core="mouse-v1"))
    assert not list((tmp_path / "cache").iterdir())


def test_the_mouse_cores_hash_is_that_of_the_published_file(shared):
    assert file_hash(shared / "data/sensorium-checkpoints/sensorium_sota_model.pth") == transfer.MOUSE_SHA256
