"""Reading, checking and splitting a scan."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from respona import UserError
from respona.images.data.scan import Scan
from respona.images.data.split import split_trials
from respona.images.readers import read_scan, read_stimuli

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 5, 6)).astype(np.uint8)
SHOWN = IMAGES[np.arange(60) % 30]
RESPONSES = np.arange(180.0).reshape(60, 3)


@pytest.fixture
def folder(tmp_path):
    files = {f"data/images/{trial}": image[None] for trial, image in enumerate(SHOWN)}
    files |= {f"data/responses/{trial}": row for trial, row in enumerate(RESPONSES)}
    files |= {
        "meta/trials/tiers": np.array([b"Train"] * 60),
        "meta/trials/frame_image_id": np.arange(60) % 30,
        "meta/trials/frame_image_class": np.array([b"leaves"] * 31 + [b"noise"] * 29),
        "meta/neurons/unit_ids": np.array([7, 8, 9]),
        "meta/neurons/cell_motor_coordinates": np.arange(9).reshape(3, 3),
    }
    for name, array in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / name, array)
    return tmp_path


def test_a_scan_folder_is_read_in_trial_order(folder):
    scan = read_scan(folder)
    np.testing.assert_array_equal(scan.images[:, 0], SHOWN)
    np.testing.assert_array_equal(scan.responses, RESPONSES)
    assert (set(scan.tiers), scan.neuron_ids, scan.cortex.tolist()) == (
        {"train"},
        ["7", "8", "9"],
        [[0, 1], [3, 4], [6, 7]],
    )
    assert list(scan.image_of_trial) == [*range(30), 0, *range(30, 59)]


def test_a_damaged_folder_is_refused(folder):
    np.save(folder / "data/responses/4.npy", np.zeros(2))
    with pytest.raises(UserError, match=r"4\.npy has shape"):
        read_scan(folder)
    (folder / "data/images/10.npy").unlink()
    with pytest.raises(UserError, match=r"lacks 10\.npy"):
        read_scan(folder)


def test_colour_may_come_last(tmp_path):
    np.save(tmp_path / "images.npy", np.stack([IMAGES, IMAGES // 2, IMAGES // 3], axis=-1))
    np.testing.assert_array_equal(read_stimuli(tmp_path / "images.npy").images[:, 1], IMAGES // 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"responses": None}, "no array 'responses'"),
        ({"responses": RESPONSES[1:]}, "60 images but 59 rows"),
        ({"responses": RESPONSES.T}, "Transpose"),
        ({"responses": RESPONSES + np.inf}, "infinite"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"images": IMAGES[:, 0]}, "shape"),
        ({"tiers": ["train"] * 59}, "60 trials"),
        ({"tiers": np.array(["train"] * 60, object)}, "Python objects"),
        ({"cortex": np.zeros((2, 2))}, "3 neurons"),
    ],
)
def test_faults_in_an_npz_are_named(tmp_path, change, cause):
    arrays = {"images": IMAGES, "responses": RESPONSES} | change
    np.savez(tmp_path / "scan.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(UserError, match=f"scan.npz: .*{cause}"):
        read_scan(tmp_path / "scan.npz")


@given(st.integers(0, 3000))
def test_a_file_cut_short_is_refused(tmp_path, length):
    np.savez(path := tmp_path / "scan.npz", images=IMAGES, responses=RESPONSES)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UserError, match="Cannot be read"):
        read_scan(path)


@given(st.integers(0, 2**16), st.sampled_from([None, ("train", "test"), ("train", "val", "test", "final_test")]))
def test_no_image_is_in_two_tiers(seed, names):
    rng = np.random.default_rng(seed)
    shown = rng.permutation(np.r_[np.arange(200), rng.integers(0, 200, 40)])
    tiers = None if names is None else rng.choice(names, len(shown))
    scan = Scan.from_arrays(shown[:, None, None], np.ones(len(shown)), tiers=tiers)
    split = split_trials(scan, seed)
    parts = [split.train, split.validation, split.test]
    assert all(map(len, parts))
    assert sum(len(set(shown[part])) for part in parts) == len(set(shown[np.concatenate(parts)]))
    left_out = [trial for entry in split.dropped for trial in entry["which"]]
    assert sorted([*np.concatenate(parts), *left_out]) == list(range(len(shown)))


def test_without_tiers_the_repeated_images_are_the_test():
    shown = np.r_[np.arange(100), np.arange(12).repeat(4)]
    split = split_trials(Scan.from_arrays(shown[:, None, None], np.ones(len(shown))), 0)
    assert set(shown[split.test]) == set(range(12))


def test_arrays_that_are_not_used_are_noted(tmp_path):
    np.savez(tmp_path / "scan.npz", Images=IMAGES, responses=RESPONSES, tier=["train"] * 60)
    assert read_scan(tmp_path / "scan.npz").unused == ("tier",)


def test_masked_responses_are_missing():
    responses = Scan.from_arrays(IMAGES, np.ma.masked_greater(RESPONSES, 100)).responses
    np.testing.assert_array_equal(responses, np.where(RESPONSES > 100, np.nan, RESPONSES))


def test_ids_join_noisy_repeats_but_not_different_pictures():
    shown = np.r_[np.arange(60), np.arange(5)]
    noisy = IMAGES[shown] + np.random.default_rng(0).normal(size=(65, 5, 6))
    tiers = np.repeat(["train", "validation", "test"], [50, 10, 5])
    scan = Scan.from_arrays(noisy, np.zeros(65), image_ids=np.where(shown < 20, shown, np.nan), tiers=tiers)
    np.testing.assert_array_equal(scan.image_of_trial, shown)
    np.testing.assert_array_equal(split_trials(scan, 0).train, np.arange(5, 50))


def test_withheld_trials_are_told_from_silent_ones():
    rng, shown = np.random.default_rng(0), np.arange(200)
    tiers = np.repeat(["train", "validation", "test"], [100, 20, 80])
    for neurons, withheld in ((200, 30), (2, 0)):
        responses = rng.poisson(0.7, (200, neurons)) * (shown < 200 - withheld)[:, None]
        assert (~responses[120:].any(axis=1)).sum() >= 10
        split = split_trials(Scan.from_arrays(shown[:, None, None], responses, tiers=tiers), 0)
        assert list(split.test) == list(range(120, 200 - withheld))
