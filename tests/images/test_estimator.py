import copy
import threading

import numpy as np
import pytest
import torch
from torch import nn

from respona import UserError
from respona.compute.torch_state import torch_threads
from respona.images import ImageModel, simulate
from respona.images.data.scan import Scan
from respona.images.fused.bridge import fast_operators
from respona.images.metrics.sums import correlation
from respona.images.training.member import Member
from respona.images.training.published import LurzRecipe, SensoriumRecipe
from tests.images.helpers import quick_fit


def test_the_default_recipe_finds_rates_and_positions(scan, image_run):
    result, test = image_run[1], scan.arrays["tiers"] == "test"
    predictions = result.predict(scan.arrays["images"][test])
    assert correlation(predictions, scan.rates[test]).mean() > 0.75
    assert predictions.mean() == pytest.approx(scan.rates[test].mean(), rel=0.1)
    assert np.median(np.abs(result.neurons[["x", "y"]] - scan.positions)) < 0.08


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe": "lurz", "epochs": 25},
        {"recipe": "sensorium", "epochs": 25},
        {"recipe": "sensorium", "epochs": 25, "readout": "factorized"},
        {"epochs": 12, "readout": "factorized"},
        {"epochs": 12, "cortex_map": "off"},
        {"epochs": 12, "cortex_map": "mlp"},
        {"epochs": 12, "cortex_map": "affine"},
    ],
    ids=str,
)
def test_every_recipe_and_readout_learns(scan, settings):
    assert quick_fit(scan.arrays, **settings).scores_["correlation"] > 0.2


@pytest.mark.parametrize("recipe", ["default", "lurz"])
def test_bfloat16_trains_like_float32(small, recipe):
    half, full = (
        quick_fit(small, recipe=recipe, precision=name).history_["loss"][0] for name in ("bfloat16", "float32")
    )
    assert half != full and half == pytest.approx(full, rel=0.03)


@pytest.mark.parametrize(("recipe", "first", "later"), [(LurzRecipe, 15, 13), (SensoriumRecipe, 9, 7)])
def test_the_published_cores_are_as_published(recipe, first, later):
    core, images = recipe.core_shape.build(), torch.randn(3, 1, 36, 64)
    published = [nn.Conv2d(1, 64, first, bias=False), nn.BatchNorm2d(64), nn.ELU()]
    for _ in range(3):
        published += [nn.Conv2d(64, 64, 1, bias=False), nn.Conv2d(64, 64, later, 1, later // 2, groups=64, bias=False)]
        published += [nn.Conv2d(64, 64, 1, bias=False), nn.BatchNorm2d(64), nn.ELU()]
    plain = nn.Sequential(*published)
    plain.load_state_dict(dict(zip(plain.state_dict(), core.state_dict().values(), strict=True)))
    with fast_operators():
        torch.testing.assert_close(core(images), plain(images), atol=2e-4, rtol=0)


def test_the_lurz_schedule_restores_the_best_and_ends_at_the_third_plateau():
    recipe, scores = LurzRecipe.__new__(LurzRecipe), [0.1] * 5 + [0.2] * 16
    assert [0.005 * recipe.pace(0, scores[:done]) for done in range(21)] == pytest.approx(
        [0.005] * 11 + [0.0015] * 5 + [0.00045] * 5
    )
    verdicts = {done: recipe.after_epoch(scores[:done]) for done in range(22)}
    assert {done: verdict for done, verdict in verdicts.items() if verdict != "go on"} == {
        11: "restore the best",
        16: "restore the best",
        21: "stop",
    }


def test_the_model_is_a_differentiable_module_and_pytorchs_own_operators_agree(scan, image_run):
    network, images = image_run[1].module(), torch.tensor(scan.arrays["images"][:5, None]).float().requires_grad_()
    with fast_operators():
        fused = network(images)
    plain = copy.deepcopy(network).double()(images.double()).float()
    np.testing.assert_allclose(fused.detach(), image_run[1].predict(scan.arrays["images"][:5]), rtol=1e-5)
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad(rates.sum(), images) for rates in (fused, plain)), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("settings", [{}, {"recipe": "lurz"}, {"readout": "factorized"}], ids=str)
def test_a_gpu_fit_predicts_as_its_cpu_copy_does(scan, gpu, settings):
    result, images = ImageModel(**settings, epochs=25, device=gpu).fit(**scan.arrays).result_, scan.arrays["images"][:9]
    assert result.training.device != "cpu" and result.scores["correlation"] > 0.2
    on_gpu = result.predict(images)
    result.module().cpu()
    np.testing.assert_allclose(on_gpu, result.predict(images), rtol=0.02, atol=0.02)


def test_an_ensemble_is_the_mean_of_members_that_differ(small):
    model = quick_fit(small, ensemble=3, epochs=2)
    network, images = model.module_, torch.tensor(small["images"][:4]).float()
    alone = torch.stack([type(network)(network.scales, [core], [own])(images) for core, own in network.members])
    np.testing.assert_allclose(model.predict(images), alone.mean(0), rtol=1e-5)
    assert len(alone) == 3 and alone.std(0).min() > 0 and len(model.history_) == 2


def test_responses_that_go_negative_get_a_gaussian_loss():
    mouse = simulate(neurons=40, images=500, size=(18, 22), seed=3, noise="gaussian")
    model, test = quick_fit(mouse.arrays, epochs=12), mouse.arrays["tiers"] == "test"
    predictions = model.predict(mouse.arrays["images"][test])
    assert correlation(predictions, mouse.rates[test]).mean() > 0.7 and "Gaussian" in model.result_.summary
    assert (predictions < 0).mean() > 0.3 and abs(predictions.mean() - mouse.rates[test].mean()) < 0.15


def test_behaviour_and_eye_position_are_used_and_else_held_at_their_medians():
    arrays = simulate(neurons=40, images=700, size=(18, 22), seed=3, behavior=True).arrays
    used, ignored = (quick_fit(arrays, epochs=20, behavior=choice) for choice in ("on", "off"))
    without_eye = quick_fit({name: own for name, own in arrays.items() if name != "pupil_center"}, epochs=20)
    assert used.scores_["correlation"] > without_eye.scores_["correlation"] + 0.03
    assert without_eye.scores_["correlation"] > ignored.scores_["correlation"] + 0.02
    medians = {
        name: np.median(arrays[name][arrays["tiers"] == "train"], axis=0)[None] for name in ("behavior", "pupil_center")
    }
    image = arrays["images"][:1]
    np.testing.assert_allclose(used.predict(image), used.predict(image, **medians), rtol=1e-4)
    with pytest.raises(UserError, match="would score too low"):
        used.evaluate(arrays["images"], arrays["responses"])
    with pytest.raises(UserError, match="that scale"):
        used.predict(image, behavior=medians["behavior"] + 100)


def test_test_responses_touch_only_the_scores(small):
    test, state = (small["tiers"] == "test")[:, None], torch.get_rng_state()
    usual, reversed_, withheld = (
        quick_fit(small | {"responses": np.where(test, responses, small["responses"])})
        for responses in (small["responses"], -small["responses"], 0)
    )
    for other in (reversed_, withheld):
        torch.testing.assert_close(other.module_.state_dict(), usual.module_.state_dict(), atol=0, rtol=0)
    assert reversed_.scores_["correlation"] == pytest.approx(-usual.scores_["correlation"])
    assert set(withheld.scores_.values()) == {None}
    assert withheld.result_.dropped[0]["reason"] == "test responses are withheld"
    assert withheld.plot().axes[2].texts[0].get_text() == "No test responses to score"
    assert torch.equal(state, torch.get_rng_state())
    assert quick_fit(small, seed=1).scores_ != usual.scores_


@pytest.mark.parametrize(("shape", "shrink"), [((1, 1), 1), ((1, 40), 1), ((3, 7, 5), 1), ((3, 145, 255), 4)])
def test_any_size_grey_or_colour(shape, shrink):
    rng = np.random.default_rng(0)
    brightness = rng.random(150)
    images = np.multiply.outer(brightness, np.ones(shape)) + rng.normal(0, 0.01, (150, *shape))
    model = quick_fit({"images": images, "responses": rng.poisson(1 + 50 * brightness)}, epochs=3)
    assert model.module_.architecture.shrink == shrink
    assert model.scores_["correlation"] > 0.8
    assert model.score(images, 1 + 50 * brightness) > 0.8


def test_dead_and_patchy_neurons_get_a_status(small):
    responses = small["responses"].copy()
    responses[:, 0], responses[:, 1], responses[::3, 2] = 2.5, np.nan, np.nan
    responses[small["tiers"] == "test", 0] = responses[small["tiers"] == "test", 3]
    model = quick_fit(small | {"responses": responses})
    assert model.neurons_.loc[0, "correlation":"snr"].isna().all()
    assert list(model.neurons_["status"][:3]) == ["constant responses", "too few responses", "ok"]
    assert list(model.neurons_["correlation"].notna()) == [False, False, True, True, True, True]
    np.testing.assert_array_equal(model.predict(small["images"][:1])[0, :2], [2.5, np.nan])


def test_the_units_of_pixels_and_responses_do_not_matter(small):
    rescaled = small | {"images": small["images"] / 256, "responses": small["responses"] * 1024}
    np.testing.assert_allclose(
        quick_fit(rescaled).predict(rescaled["images"]) / 1024, quick_fit(small).predict(small["images"]), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (lambda a: {"responses": a["responses"] - 1}, {"loss": "poisson"}, "negative responses"),
        (lambda a: {"responses": a["responses"] * 0}, {}, "No neuron's responses vary"),
        (lambda a: {"responses": a["responses"] * (a["tiers"] != "validation")[:, None]}, {}, "validation responses"),
        (lambda a: {"images": a["images"] * 0}, {}, "different images"),
        (lambda a: {"tiers": np.zeros(len(a["tiers"]))}, {}, "No trial has the tier 'train'"),
        (lambda a: {}, {"recipe": "lurz", "shrink": 2}, "more than 15 pixels"),
        (lambda a: {"cortex": None}, {"cortex_map": "mlp"}, "positions in the brain"),
        (lambda a: {}, {"cortex_map": "mlp", "readout": "factorized"}, "has no cortex map"),
        (lambda a: {}, {"fine_tune": True}, "needs --core"),
        (lambda a: {"behavior": np.zeros((3, 3))}, {}, "a row for each image"),
        (lambda a: {}, {"device": "cuda:99"}, "no device 'cuda:99'"),
    ],
)
def test_unfit_data_is_refused(small, change, settings, cause):
    with pytest.raises(UserError, match=cause):
        quick_fit(small | change(small), **settings)


def test_unlike_images_are_refused(scan, image_run):
    for images, cause in [(scan.arrays["images"] / 255, "that scale"), (scan.arrays["images"][:, 1:], "that shape")]:
        with pytest.raises(UserError, match=cause):
            image_run[1].predict(images)


def test_evaluate_never_scores_an_image_that_was_fitted(scan, image_run):
    images, responses, seen = scan.arrays["images"], scan.arrays["responses"], scan.arrays["tiers"] != "test"
    assert image_run[1].evaluate(Scan.from_arrays(images, responses)) == pytest.approx(image_run[1].scores)
    with pytest.raises(UserError, match="nothing to score"):
        image_run[1].evaluate(Scan.from_arrays(images[seen], responses[seen]))


def test_members_that_share_the_cores_learn_what_they_would_alone(small, monkeypatch):
    step, used = Member.step, set()

    def watched(*arguments):
        used.add((threading.get_ident(), torch.get_num_threads()))
        return step(*arguments)

    with torch_threads(1):
        alone = quick_fit(small, ensemble=2, epochs=3, device="cpu")
    monkeypatch.setattr(Member, "step", watched)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with torch_threads(2):
        together = quick_fit(small, ensemble=2, epochs=3, device="cpu")
        assert torch.get_num_threads() == 2
    assert {count for _, count in used} == {1} and threading.get_ident() not in dict(used)
    np.testing.assert_allclose(together.history_["loss"], alone.history_["loss"], rtol=1e-3)
