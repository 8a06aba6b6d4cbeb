"""The estimator among scikit-learn, pandas and PyTorch, as their users expect it."""

import ctypes

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import respona
from respona.images import ImageModel
from respona.images.data.scan import Scan
from tests.images.helpers import quick_fit

QUICK = {"epochs": 3, "ensemble": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def bright():
    """Two neurons that like brightness."""
    rng = np.random.default_rng(0)
    brightness = rng.random((150, 1))
    return brightness[..., None] + rng.normal(0, 0.01, (150, 6, 7)), rng.poisson(1 + [50, 30] * brightness)


def test_cross_validation(bright):
    assert is_regressor(ImageModel())
    assert cross_val_score(ImageModel(**QUICK), *bright, cv=2, error_score="raise").min() > 0.8
    assert cross_val_predict(ImageModel(**QUICK), *bright, cv=2).shape == (150, 2)


def test_a_grid_search_over_a_pipeline(bright):
    images, responses = bright
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, 6, 7)), ImageModel(**QUICK))
    with pytest.raises(NotFittedError):
        check_is_fitted(pipeline)
    search = GridSearchCV(pipeline, {"imagemodel__epochs": np.array([1, 8])}, scoring="r2", cv=2, error_score="raise")
    search.fit(images.reshape(150, -1), responses)
    check_is_fitted(search.best_estimator_)
    assert len(search.best_estimator_[-1].history_) == search.best_params_["imagemodel__epochs"]
    assert search.best_score_ > 0.3 and np.ptp(search.cv_results_["mean_test_score"]) > 0


def test_nullable_pandas_columns_are_numbers_with_gaps(small):
    responses = small["responses"].copy()
    responses[::5, 1] = np.nan
    table = pd.DataFrame(responses).convert_dtypes().astype({2: "Float32"})
    scan = Scan.from_arrays(
        small["images"],
        table,
        behavior=table[1],
        tiers=pd.Series(small["tiers"], dtype="string"),
        cortex=pd.DataFrame(small["cortex"]).convert_dtypes(),
        match_ids=pd.array(["a", None, "b", None, "c", "d"], "string"),
    )
    np.testing.assert_array_equal(scan.responses, responses)
    np.testing.assert_array_equal(scan.behavior[:, 0], responses[:, 1])
    np.testing.assert_array_equal(scan.tiers, small["tiers"])
    assert list(scan.match_ids == "") == [False, True, False, True, False, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_tensors_with_gradients_are_taken(small, dtype):
    tensors = {name: torch.tensor(small[name]).to(dtype).requires_grad_() for name in ("images", "responses")}
    model, plain = quick_fit(small | tensors), quick_fit(small)
    for images in (tensors["images"][:3], list(tensors["images"][:3])):
        np.testing.assert_array_equal(model.predict(images), plain.predict(small["images"][:3]))


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")])
def test_the_callers_mode_changes_nothing(small, image_run, scan, mode):
    def work():
        fits = [quick_fit(small, precision="bfloat16"), quick_fit(small, core=image_run[0], fine_tune=True)]
        loaded = respona.load(image_run[0])
        meis = respona.images.mei(loaded, top=1, starts=1).meis
        return loaded.module(), [*(fit.predict(small["images"][:3]) for fit in fits), meis]

    with mode():
        network, inside = work()
    np.testing.assert_equal(inside, work()[1])
    image = torch.tensor(scan.arrays["images"][:1]).float().requires_grad_()
    assert torch.autograd.grad(network(image).sum(), image)[0].any()


def test_a_library_call_leaves_the_allocator_alone(small, image_run, monkeypatch):
    load = ctypes.CDLL

    def any_but_the_c_library(name, *arguments, **options):
        return load(name, *arguments, **options) if name else pytest.fail("the C library was opened")

    monkeypatch.setattr(ctypes, "CDLL", any_but_the_c_library)
    quick_fit(small)
    respona.images.mei(image_run[1], top=1, starts=1)
