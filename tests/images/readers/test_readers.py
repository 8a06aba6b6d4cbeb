"""Scans from zips, HDF5, pictures and two-photon output."""

import shutil
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pynwb import ophys

import respona
from respona import UserError
from respona.images.readers import parts, read_scan
from respona.images.readers.pictures import as_trials, picture_names, shown_images
from tests.spikes import rigs

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 5, 6)).astype(np.uint8)
RESPONSES = np.random.default_rng(1).poisson(np.array([1, 9, 4.0])[:, None, None], (3, 12, 4)).astype(float)


def write_pictures(folder, images):
    folder.mkdir()
    for number, image in enumerate(images, start=1):
        Image.fromarray(image).save(folder / f"Image{number}.png")
    return folder


def test_a_zipped_folder_and_hdf5_give_the_same_scan(tmp_path):
    tiers, responses = np.array([b"train", b"test"] * 6), RESPONSES[..., 0].T
    with zipfile.ZipFile(tmp_path / "scan.zip", "w") as zipped:
        files = {
            f"data/{name}/{at}": own[at]
            for name, own in (("images", IMAGES), ("responses", responses))
            for at in range(12)
        }
        for name, array in (files | {"meta/trials/tiers": tiers, "meta/neurons/unit_ids": np.arange(5, 8)}).items():
            with zipped.open(f"static1/{name}.npy", "w") as file:
                np.save(file, array)
        zipped.writestr("__MACOSX/static1/data/images/._0.npy", "litter")
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.update(
            {"images": IMAGES[:, None], "responses": responses, "tiers": tiers, "neurons/unit_ids": np.arange(5, 8)}
        )
    for scan in map(read_scan, (tmp_path / "scan.zip", tmp_path / "scan.h5")):
        np.testing.assert_array_equal(scan.images[:, 0], IMAGES)
        np.testing.assert_array_equal(scan.responses, responses)
        assert (list(scan.tiers[:2]), scan.neuron_ids) == (["train", "test"], ["5", "6", "7"])


def test_pictures_are_read_in_natural_order_beside_their_responses(tmp_path):
    responses = RESPONSES.copy()
    responses[:, 0, 1:] = np.nan
    np.save(tmp_path / "responses_a.npy", responses)
    folder = write_pictures(tmp_path / "images_a", IMAGES)
    for path in (folder, type(folder)(shutil.make_archive(folder, "zip", folder))):
        scan = read_scan(path)
        np.testing.assert_array_equal(scan.images[:, 0], IMAGES.repeat([1] + [4] * 11, axis=0))
        np.testing.assert_array_equal(scan.responses[1:5], RESPONSES[:, 1].T)
    Image.fromarray(np.zeros((9, 9, 3), np.uint8)).save(folder / "Image12.png")
    with pytest.raises(UserError, match="--resize"):
        read_scan(folder)
    assert read_scan(folder, size=(5, 6)).images.shape == (45, 3, 5, 6)


@given(st.permutations([0, 1, 2]))
def test_the_axes_of_responses_are_told_apart_or_asked_for(order):
    expected = RESPONSES.transpose(1, 2, 0).reshape(-1, 3)
    np.testing.assert_array_equal(as_trials(RESPONSES.transpose(order), 12, None)[1], expected)
    centred = (RESPONSES - RESPONSES.mean((1, 2), keepdims=True)).transpose(order)
    with pytest.raises(UserError, match="--axes"):
        as_trials(centred, 12, None)
    assert as_trials(centred, 12, ",".join(np.array(["neurons", "images", "repeats"])[order]))[1].shape == (48, 3)


def test_shown_images_are_found_by_number_or_name(tmp_path):
    np.save(tmp_path / "images.npy", IMAGES)
    folder = write_pictures(tmp_path / "pictures", IMAGES)
    for path, labels, first in [
        (tmp_path / "images.npy", ["11", "0.0", "11"], 0),
        (tmp_path / "images.npy", ["12", "1", "12"], 1),
        (folder, ["image12", r"C:\stimuli\Image1.png", "Image12.png"], 0),
    ]:
        np.testing.assert_array_equal(shown_images(path, np.array(labels), first, None)[:, 0], IMAGES[[11, 0, 11]])
    for path, label, cause in [
        (tmp_path / "images.npy", "12", "--first 1"),
        (tmp_path / "images.npy", "-1", "blank"),
        (folder, "x", "not among"),
    ]:
        with pytest.raises(UserError, match=cause):
            shown_images(path, np.array([label]), 0, None)


def test_a_run_remembers_to_resize(small, tmp_path):
    large = small["images"].repeat(2, axis=1).repeat(2, axis=2)
    np.savez(tmp_path / "scan.npz", **small | {"images": large})
    result = respona.images.fit(tmp_path / "scan.npz", out=tmp_path / "run", resize=(17, 19), epochs=1, report=False)
    assert result.module().architecture.image_shape == (1, 17, 19)
    assert respona.images.evaluate(tmp_path / "run", tmp_path / "scan.npz") == pytest.approx(result.scores)
    np.testing.assert_allclose(
        respona.images.predict(tmp_path / "run", write_pictures(tmp_path / "new", large[:3])), result.predict(large[:3])
    )


def test_repeats_of_training_images_are_averaged(small):
    twice = {name: own if name == "cortex" else np.concatenate([own, own]) for name, own in small.items()}
    twice["responses"] = np.r_[small["responses"] * 2, small["responses"] * 0]
    models = [respona.images.ImageModel(epochs=1, ensemble=1).fit(**arrays) for arrays in (small, twice)]
    np.testing.assert_allclose(*(model.predict(small["images"][:3]) for model in models), rtol=1e-5)


def write_imaging(path, activity):
    file = rigs.new_nwb()
    plane = file.create_imaging_plane(
        name="plane", optical_channel=ophys.OpticalChannel(name="green", description="", emission_lambda=500.0),
        description="", device=file.create_device(name="scope"), excitation_lambda=920.0, indicator="", location="V1",
    )  # fmt: skip
    module = file.create_processing_module("ophys", "")
    module.add(segmentation := ophys.ImageSegmentation())
    regions = segmentation.create_plane_segmentation(name="regions", description="", imaging_plane=plane)
    regions.add_column("iscell", "")
    for at, judged in enumerate((1, 0, 1)):
        regions.add_roi(pixel_mask=[(at, 10, 1.0), (at + 2, 10, 1.0)], iscell=judged)
    module.add(fluorescence := ophys.Fluorescence())
    rois = regions.create_roi_table_region("", region=[0, 1, 2])
    fluorescence.create_roi_response_series(
        name="Deconvolved", data=activity.T, rois=rois, unit="", rate=10.0, starting_time=5.0
    )
    return rigs.save_nwb(file, path)


def test_two_photon_output_becomes_a_scan(tmp_path):
    activity, onsets = np.random.default_rng(0).random((3, 125), np.float32), 5.0 + np.arange(14)
    (plane := tmp_path / "suite2p/plane0").mkdir(parents=True)
    for name, array in {"spks": activity, "iscell": [[1, 0.9], [0, 0.1], [1, 0.8]]}.items():
        np.save(plane / name, array)
    np.save(tmp_path / "frames.npy", 5 + np.arange(125) / 10)
    np.save(tmp_path / "images.npy", IMAGES)
    pd.DataFrame({"time": onsets, "image": np.arange(14) % 12}).to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "cortex.csv").write_text("roi,x,y\n2,3,10\n1,2,10\n0,1,10\n")
    common = {"events": tmp_path / "events.csv", "images": tmp_path / "images.npy"}
    suite2p = {"frame_times": tmp_path / "frames.npy", "cortex": tmp_path / "cortex.csv"}
    for source, more in ((plane.parent, suite2p), (write_imaging(tmp_path / "a.nwb", activity), {})):
        respona.images.from_imaging(source, out=tmp_path / "scan.npz", overwrite=True, **common, **more)
        scan = read_scan(tmp_path / "scan.npz")
        np.testing.assert_allclose(
            scan.responses[:12], activity[::2, :120].reshape(2, 12, 10)[..., 1:6].mean(2).T, rtol=1e-6
        )
        np.testing.assert_array_equal(scan.images[:12, 0], IMAGES)
        assert (scan.neuron_ids, scan.cortex.tolist()) == (["0", "2"], [[1, 10], [3, 10]]) and len(scan.images) < 14
        assert "from-imaging" in respona.inspect(source).command
    with pytest.raises(UserError, match="different clocks"):
        respona.images.from_imaging(plane, frame_rate=30, **common)


@given(
    st.sampled_from(["a.zip", "a.h5", "a.npz", "a.pth", "folder/1.png", "folder/data/images/0.npy"]),
    st.binary(max_size=200),
)
def test_any_bytes_give_a_scan_or_a_user_error(tmp_path_factory, name, contents):
    (path := (folder := tmp_path_factory.mktemp("any")) / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    for attempt in (read_scan, respona.inspect):
        with suppress(UserError):
            assert attempt(folder / name.split("/")[0]) is not None


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("v4/images_201017.zip", {"neurons": 88, "images": 600, "size": "112 x 112 pixels, colour"}),
        ("v4/images_210325.zip", {"neurons": 50, "images": 640, "repeats of an image": "6 to 10"}),
        ("v4/190923.npz", {"neurons": 33, "images": 1200}),
        ("lurz-checkpoints/lurz_model_core", {"core": "4 layers of 64 channels"}),
    ],
)
def test_real_files_are_read_as_their_makers_say(shared, name, facts):
    assert respona.inspect(shared / "data" / name).facts.items() >= facts.items()


def test_any_kind_of_file_is_predicted_in_parts(image_run, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_VALUES", 3 * 18 * 22)
    images = scan.arrays["images"][:11].copy()
    images[0] //= 100
    np.save(tmp_path / "rows.npy", images)
    np.save(tmp_path / "columns.npy", np.asfortranarray(images))
    np.savez_compressed(tmp_path / "packed.npz", Images=images)
    write_pictures(tmp_path / "pictures", images)
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file["images"] = images
    (tmp_path / "folder/data/images").mkdir(parents=True)
    for trial, image in enumerate(images):
        np.save(tmp_path / f"folder/data/images/{trial}.npy", image[None])
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(respona.images.predict(image_run[0], path), image_run[1].predict(images), atol=1e-4)


def test_pictures_are_ordered_by_value_in_any_case():
    names = ["a.png", "B.png", "c_0.125.png", "c_0.25.png", "c_0.5.png", "img1.png", "Img2.png", "img10.png"]
    assert picture_names(dict.fromkeys(names[::-1])) == names


def test_unit_ids_in_an_npz_name_the_neurons(small, tmp_path):
    np.savez(path := tmp_path / "scan.npz", **small, unit_ids=np.arange(6) + 11)
    assert (scan := read_scan(path)).neuron_ids == ["11", "12", "13", "14", "15", "16"] and not scan.unused
    np.savez(path, **small, unit_ids=np.arange(6) + 11, neuron_ids=np.arange(6))
    with pytest.raises(UserError, match="two arrays of neuron_ids"):
        read_scan(path)
