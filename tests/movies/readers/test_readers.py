"""Every format gives the movie that its arrays give."""

import shutil
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pynwb
import pytest
from pynwb.image import ImageSeries, IndexSeries

import respona
from respona import UserError
from respona.movies.data.movie import Movie
from respona.movies.readers import Files, read_movie
from respona.movies.settings import MovieReading
from tests.spikes import rigs

FRAMES = np.random.default_rng(0).integers(256, size=(90, 6, 8), dtype=np.uint8)
COUNTS = np.random.default_rng(1).poisson(2, (90, 2)).astype(np.float32)
TIMES = 5 + np.r_[0:40, 60:110] / 30
SPIKES = {str(unit): TIMES.repeat(COUNTS[:, unit].astype(int)) + 0.01 for unit in range(2)}
SPIKES = {unit: times + 1e-4 * (np.arange(len(times)) % 50) for unit, times in SPIKES.items()}


def read(movie, **given):
    files = {role: given.pop(role) for role in ("frame_times", "responses", "spikes", "calcium") if role in given}
    return read_movie(Files(movie, **files), MovieReading.parse(given))


def check(movie, frames=FRAMES, clips=1):
    np.testing.assert_array_equal(movie.frames[np.arange(90)].squeeze(), frames)
    np.testing.assert_array_equal(movie.frames[np.array([70, 3, 4, 4])].squeeze(), frames[[70, 3, 4, 4]])
    np.testing.assert_array_equal(movie.responses, COUNTS)
    assert movie.timeline.rate == pytest.approx(30, rel=1e-3) and movie.timeline.clip_of_frame[-1] == clips - 1


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [FRAMES, np.asfortranarray(FRAMES), FRAMES.astype(">f8")])
def test_an_npz(tmp_path, save, stored):
    save(path := tmp_path / "m.npz", notes=[1], Stimulus=stored, responses=COUNTS, frame_rate=30)
    check(movie := read(path))
    assert movie.sha256 == Movie.from_arrays(FRAMES, COUNTS, frame_rate=30).sha256
    assert movie.dropped[0]["which"] == ["notes"]


def test_an_npy_with_responses_spikes_or_traces_beside_it(tmp_path):
    np.save(frames := tmp_path / "frames.npy", FRAMES)
    np.save(counts := tmp_path / "counts.npy", COUNTS)
    check(read(frames, responses=counts, frame_rate=30))
    np.save(times := tmp_path / "times.npy", TIMES)
    rigs.write_kilosort(
        tmp_path / "sorted",
        table := pd.concat(pd.DataFrame({"unit": int(unit), "time": own}) for unit, own in SPIKES.items()),
    )
    check(read(frames, spikes=tmp_path / "sorted", frame_times=times, keep="all"), clips=2)
    table.assign(time=1000 * table["time"]).to_csv(spikes := tmp_path / "spikes.csv", index=False)
    pd.DataFrame({"Time": 1000 * TIMES}).to_csv(times := tmp_path / "times.csv", index=False)
    check(read(frames, spikes=spikes, frame_times=times, time_unit="ms"), clips=2)
    traces = pd.DataFrame({"time": (np.arange(90) + 0.5) / 30, "a": COUNTS[:, 0], "b": COUNTS[:, 1]})
    traces.to_csv(calcium := tmp_path / "traces.csv", index=False)
    movie = read(frames, calcium=calcium, frame_rate=30)
    assert movie.neuron_ids == ["a", "b"] and movie.responses == pytest.approx(COUNTS, abs=1e-4)


def write_video(path, frames):
    with av.open(str(path), "w") as container:
        codec = (stream := container.add_stream("ffv1", rate=Fraction(30))).codec_context
        codec.height, codec.width, codec.pix_fmt = *frames.shape[1:3], "gray" if frames.ndim == 3 else "bgr0"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray" if frames.ndim == 3 else "rgb24")))
        container.mux(stream.encode())


def test_inspect_offers_to_fit_an_npy_as_a_movie(tmp_path):
    np.save(path := tmp_path / "frames.npy", np.random.default_rng(0).integers(256, size=(20, 8, 8), dtype=np.uint8))
    assert "respona movies fit" in repr(respona.inspect(path))


def test_a_video_in_grey_or_colour(tmp_path):
    np.save(counts := tmp_path / "counts.npy", COUNTS)
    write_video(path := tmp_path / "grey.mkv", FRAMES)
    check(read(path, responses=counts))
    assert "--spikes SPIKES" in repr(respona.inspect(path))
    write_video(path := tmp_path / "colour.avi", colour := np.stack([FRAMES, 255 - FRAMES, FRAMES // 2], axis=3))
    check(read(path, responses=counts), colour.transpose(0, 3, 1, 2))
    (path := tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile grey.mkv\n")
    with pytest.raises(UserError, match="Cannot be read as video"):
        read(path, responses=counts)


def test_nwb_series_of_frames_indices_and_external_files(tmp_path):
    file = pynwb.NWBFile("a", "b", datetime(2020, 1, 1, tzinfo=UTC))
    file.add_stimulus(ImageSeries(name="plain", data=FRAMES, unit="n.a.", timestamps=TIMES))
    file.add_stimulus_template(templates := ImageSeries(name="templates", data=FRAMES[::-1], unit="n.a.", rate=30.0))
    # The form of the Allen Institute's files, which pynwb now only reads.
    indexed = IndexSeries.__new__(IndexSeries, in_construct_mode=True)
    indexed.__init__(
        name="indexed",
        data=np.arange(90, dtype=np.uint32)[::-1],
        indexed_timeseries=templates,
        unit="N/A",
        timestamps=TIMES,
    )
    file.add_stimulus(indexed)
    write_video(tmp_path / "shown.mkv", FRAMES)
    file.add_stimulus(
        ImageSeries(
            name="outside", external_file=["shown.mkv"], format="external", starting_frame=[0], timestamps=TIMES
        )
    )
    for times in SPIKES.values():
        file.add_unit(spike_times=np.sort(times))
    with pynwb.NWBHDF5IO(path := tmp_path / "session.nwb", "w") as output:
        output.write(file)
    for series in ("plain", "indexed", "outside"):
        check(read(path, series=series), clips=2)
    with pytest.raises(UserError, match=r"Give --series, from .*'plain'"):
        read(path)
    assert "movies fit" in repr(respona.inspect(path))


def test_the_clips_of_sensorium_2023(tmp_path):
    def save(name, array):
        (path := tmp_path / "mouse" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)

    of_frames = {"videos": FRAMES, "responses": COUNTS, "behavior": COUNTS + 1, "pupil_center": COUNTS + 2}
    for name, values in of_frames.items():
        for clip, part in enumerate(np.split(values.astype(float), [20, 55])):
            padding = np.full((40 - len(part), *part.shape[1:]), np.nan)
            save(f"data/{name}/{clip}.npy", np.moveaxis(np.concatenate([part, padding]), 0, -1))
    save("meta/trials/tiers.npy", ["oracle", "train", "live_test_main"])
    save("meta/neurons/unit_ids.npy", [7, 9])
    for path in (tmp_path / "mouse", tmp_path / shutil.make_archive(str(tmp_path / "mouse"), "zip", tmp_path, "mouse")):
        check(movie := read(path), clips=3)
        assert np.flatnonzero(movie.in_tier(("test",))).tolist() == list(range(20)) and movie.neuron_ids == ["7", "9"]
        np.testing.assert_array_equal(movie.pupil_center, COUNTS + 2)
        assert respona.inspect(path).facts["clips"] == 3
        with pytest.raises(UserError, match="respona movies fit"):
            respona.images.fit(path, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"stimulus": None, "images": FRAMES}, {}, "respona images"),
        ({"responses": None}, {}, "no responses"),
        ({"responses": COUNTS.T}, {}, r"Give \(frames, neurons\)"),
        ({"stimulus": np.zeros((90, 20, 6, 8))}, {}, "Do not stack lags"),
        ({"stimulus": np.array([None] * 90)}, {}, "type object"),
        ({"frame_rate": None}, {}, "--frame-rate"),
        ({"frame_times": TIMES}, {"frame_rate": 30}, "Leave out --frame-rate"),
        ({}, {"keep": "good"}, "--keep is for --spikes"),
        ({}, {"series": "a"}, "--series is for NWB"),
    ],
)
def test_bad_files_are_named(tmp_path, arrays, options, cause):
    arrays = {"stimulus": FRAMES, "responses": COUNTS, "frame_rate": 30} | arrays
    np.savez(path := tmp_path / "m.npz", **{name: own for name, own in arrays.items() if own is not None})
    with pytest.raises(UserError, match=cause):
        read(path, **options)


def test_a_file_that_is_cut_short_or_holds_nan_is_refused(tmp_path):
    np.save(path := tmp_path / "m.npy", FRAMES)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match="cut short"):
        read(path, frame_rate=30)
    with pytest.raises(UserError, match="Frame 41, from 0"):
        respona.movies.MovieModel().fit(np.where(np.arange(90) == 41, np.nan, 1), COUNTS, frame_rate=30)
