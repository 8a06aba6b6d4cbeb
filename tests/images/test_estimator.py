import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from respona import UserError
from respona.images import ImageModel, simulate
from respona.images.metrics import correlation
from respona.images.recipes.lurz import LurzRecipe
from respona.images.scan import Scan
from respona.images.split import split_trials
from respona.images.training_data import TrainingData


@pytest.fixture(scope="module")
def small():
    return simulate(neurons=6, images=64, size=(17, 19), seed=1).arrays


def quick_fit(arrays, **settings):
    return ImageModel(**{"epochs": 1, "device": "cpu"} | settings).fit(**arrays)


def lurz_recipe(arrays):
    scan = Scan.from_arrays(**arrays)
    return LurzRecipe(TrainingData.prepare(scan, split_trials(scan, 0), None), None)


def test_the_default_recipe_finds_rates_and_positions(scan, image_run):
    result, test = image_run[1], scan.arrays["tiers"] == "test"
    predictions = result.predict(scan.arrays["images"][test])
    assert correlation(predictions, scan.rates[test]).mean() > 0.75
    assert predictions.mean() == pytest.approx(scan.rates[test].mean(), rel=0.1)
    assert np.median(np.abs(result.neurons[["x", "y"]] - scan.positions)) < 0.08


def test_the_lurz_recipe_learns(scan):
    assert quick_fit(scan.arrays, recipe="lurz", epochs=25).scores_["correlation"] > 0.2


@pytest.mark.parametrize("recipe", ["default", "lurz"])
def test_bfloat16_trains_like_float32(small, recipe):
    half, full = (
        quick_fit(small, recipe=recipe, precision=name).history_["loss"][0] for name in ("bfloat16", "float32")
    )
    assert half != full and half == pytest.approx(full, rel=0.03)


def test_the_lurz_core_is_the_published_one(small):
    core, images = lurz_recipe(small).network.core, torch.randn(3, 1, 36, 64)
    published = [nn.Conv2d(1, 64, 15, bias=False), nn.BatchNorm2d(64), nn.ELU()]
    for _ in range(3):
        published += [nn.Conv2d(64, 64, 1, bias=False), nn.Conv2d(64, 64, 13, padding=6, groups=64, bias=False)]
        published += [nn.Conv2d(64, 64, 1, bias=False), nn.BatchNorm2d(64), nn.ELU()]
    plain = nn.Sequential(*published)
    plain.load_state_dict(dict(zip(plain.state_dict(), core.state_dict().values(), strict=True)))
    torch.testing.assert_close(core(images), plain(images), atol=2e-4, rtol=0)


def test_the_lurz_schedule_restores_the_best_and_ends_at_the_third_plateau(small):
    recipe = lurz_recipe(small)
    recipe.optimiser, best, rates = recipe.make_optimiser(), copy.deepcopy(recipe.state_dict()), []
    for improved in [False] * 4 + [True] + [False] * 30:
        rates.append(recipe.optimiser.param_groups[0]["lr"])
        recipe.network.readout.bias.data += 1
        if not recipe.after_epoch(improved, best):
            break
    assert rates == pytest.approx([0.005] * 10 + [0.0015] * 5 + [0.00045] * 5)
    assert torch.equal(recipe.network.readout.bias, best["network.readout.bias"])


def test_pytorchs_own_operators_give_the_same_model(scan, image_run):
    """As on a GPU. Nothing is fused in float64."""
    network, images = (image_run[1].network, torch.tensor(scan.arrays["images"][:5, None]).float().requires_grad_())
    fused, plain = network(images), copy.deepcopy(network).double()(images.double()).float()
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad(rates.sum(), images) for rates in (fused, plain)), atol=1e-4, rtol=1e-3
    )


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("recipe", ["default", "lurz"])
def test_a_gpu_fit_predicts_as_its_cpu_copy_does(scan, recipe):
    result, images = (ImageModel(recipe=recipe, epochs=25).fit(**scan.arrays).result_, scan.arrays["images"][:9])
    assert result.training["device"] != "cpu" and result.scores["correlation"] > 0.2
    on_cpu = replace(result, network=copy.deepcopy(result.network).cpu())
    np.testing.assert_allclose(result.predict(images), on_cpu.predict(images), rtol=0.02, atol=0.02)


def test_test_responses_touch_only_the_scores(small):
    test, state = (small["tiers"] == "test")[:, None], torch.get_rng_state()
    usual, reversed_, withheld = (
        quick_fit(small | {"responses": np.where(test, responses, small["responses"])})
        for responses in (small["responses"], -small["responses"], 0)
    )
    for other in (reversed_, withheld):
        torch.testing.assert_close(
            other.result_.network.state_dict(), usual.result_.network.state_dict(), atol=0, rtol=0
        )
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
    assert model.result_.network.architecture.shrink == shrink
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
        (lambda a: {"responses": a["responses"] - 1}, {}, "negative responses"),
        (lambda a: {"responses": a["responses"] * 0}, {}, "No neuron's responses vary"),
        (lambda a: {"responses": a["responses"] * (a["tiers"] != "validation")[:, None]}, {}, "validation responses"),
        (lambda a: {"images": a["images"] * 0}, {}, "different images"),
        (lambda a: {"tiers": np.zeros(len(a["tiers"]))}, {}, "No trial has the tier 'train'"),
        (lambda a: {}, {"recipe": "lurz", "shrink": 2}, "more than 15 pixels"),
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
