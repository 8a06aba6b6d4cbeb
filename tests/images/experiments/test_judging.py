import copy

import numpy as np
import pytest

from respona import UserError
from respona.images import mei
from tests.images.helpers import quick_fit


@pytest.fixture(scope="module")
def other(scan):
    return quick_fit(scan.arrays, epochs=5, seed=1).result_


def test_a_judge_ranks_the_saved_image_among_natural_ones(image_run, other, scan):
    strong, faint = (mei(image_run[1], top=3, judge=other, norm=norm) for norm in (None, 0.5))
    neurons, natural = strong.table["neuron"], other.predict(scan.arrays["images"])
    for found in (strong, faint):
        responses = other.predict(found.meis)[np.arange(3), neurons]
        np.testing.assert_allclose(found.table["judge_activation"], responses, rtol=1e-4)
        np.testing.assert_allclose(
            found.table["judge_percentile"], 100 * (natural[:, neurons] < responses).mean(0), atol=15
        )
    assert set(strong.table["status"]) == {"ok"} and "None is fragile" in strong.summary
    assert set(faint.table["status"]) == {"fragile"} and set(faint.table["failed"]) == {"judge"}
    assert "3 are fragile" in faint.summary and len(faint.found) == 3
    largest = scan.arrays["responses"][scan.arrays["tiers"] != "test"].max(axis=0)[neurons]
    np.testing.assert_allclose(strong.table["over_recorded"], strong.table["activation"] / largest, rtol=0.03)


def test_no_model_judges_its_own_images(image_run):
    with pytest.raises(UserError, match="praise its own"):
        mei(image_run[0], top=1, judge=image_run[1])
    twice = mei(image_run[0], image_run[1], top=1)
    assert "judge_percentile" not in twice.table and "No independent model" in twice.summary


def test_a_held_out_member_ranks_what_the_others_made(image_run, other):
    """One member has the neuron's weights reversed. Had it helped, it would like the image."""
    contrary = copy.deepcopy(other)
    contrary.module().readouts[0].weights[4] *= -1
    agreed, opposed = (mei(image_run[1], own, neurons=[4]).table for own in (other, contrary))
    assert agreed["judge_percentile"][0] > 90 and opposed["judge_percentile"][0] < 10


def test_absurd_claims_and_images_that_the_eyes_would_spoil_are_fragile(image_run):
    assert set(mei(image_run[1], top=2, method="plain", starts=1, norm=100).table["failed"]) == {"recorded"}
    shaken = mei(image_run[1], top=2, jitter=4)  # these cells' stripes are 7 pixels apart
    shifts = [np.roll(shaken.meis, shift, axis) for shift in (2, -2) for axis in (2, 3)]
    moved = np.mean([image_run[1].predict(images)[[0, 1], shaken.table["neuron"]] for images in shifts], axis=0)
    table = shaken.table
    kept = (moved - table["blank_activation"]) / (table["activation"] - table["blank_activation"])
    np.testing.assert_allclose(table["shift_kept"], kept, atol=0.03)
    assert list(table["failed"] == "shift") == list(kept < 0.8) and kept.min() < 0.8
