import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.arrays import Arrays
from respona import UserError
from respona.spikes import ReadSettings, SpikeModel, SpikeSettings
from respona.spikes.data.inputs import given_sorting
from respona.spikes.data.recording import Recording
from respona.spikes.data.request import Request
from respona.spikes.data.signals import given_signals
from tests.spikes.readers.helpers import PLAIN, assert_holds, assert_same_trials

TIMES = np.arange(1, 41) / 4  # exact in bfloat16


def parse(spikes, events=None, trials=None, phase=None, **settings):
    return Recording.from_arrays(spikes, events, trials, phase, SpikeSettings.parse(settings))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_with_gradients_are_taken_everywhere(dtype):
    times = torch.tensor(TIMES, dtype=dtype, requires_grad=True)
    for spikes in (times, [times], {"0": times}, {"unit": torch.zeros(40, dtype=int), "time": times}):
        recording = parse(spikes, {"time": times, "dose": times}, times.reshape(-1, 2), times)
        for held in (recording.spikes["0"], recording.events.times, recording.trials.ravel(), recording.cycles):
            np.testing.assert_array_equal(held, TIMES)
        assert recording.events.as_text(np.array([1]))["dose"] == ["0.5"]
    traces = parse(times.reshape(-1, 2), times, noise="gaussian", sample_rate=2).traces
    np.testing.assert_array_equal(traces["1"], TIMES[1::2])


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_columns_are_plain_numbers(backend):
    def nullable(**columns):
        return pd.DataFrame(columns).convert_dtypes(dtype_backend=backend)

    gappy = np.where(TIMES == 1, np.nan, TIMES)
    events = nullable(time=TIMES, type=["a", "b"] * 20, dose=gappy * 4)
    trials = nullable(start=[0, 5], stop=[4.5, 11])
    recording = parse(nullable(unit=[7] * 40, time=TIMES), events, trials, covariates="dose")
    assert (list(recording.spikes), recording.events.names) == (["7"], ["a", "b"])
    np.testing.assert_array_equal(np.asarray(recording.events.columns["dose"], float), gappy * 4)
    for traces in (nullable(time=TIMES, cell=gappy), dict(nullable(time=TIMES, cell=gappy).items())):
        np.testing.assert_array_equal(parse(traces, events["time"], noise="gaussian").traces["cell"], gappy)
    assert parse(TIMES, TIMES, trials.to_numpy()).trials.tolist() == [[0, 4.5], [5, 11]]
    with pytest.raises(UserError, match="nan at position 3"):
        parse(nullable(time=gappy)["time"])


def test_objects_of_other_packages(session):
    import neo
    import pynapple as nap
    import quantities as pq
    from spikeinterface.core import NumpySorting

    spikes, onsets = session
    trains = {unit: own.to_numpy() for unit, own in spikes.groupby("unit")["time"]}
    given = [
        (
            nap.TsGroup({unit: nap.Ts(own) for unit, own in trains.items()}, time_support=nap.IntervalSet(0, 61)),
            nap.Ts(onsets),
        ),
        ([neo.SpikeTrain(own * 1000, 61_000, "ms") for own in trains.values()], neo.Event(onsets * 1000 * pq.ms)),
        (
            NumpySorting.from_unit_dict({unit: (own * 1e4).round().astype(int) for unit, own in trains.items()}, 1e4),
            onsets,
        ),
    ]
    for own, events in given:
        assert_holds(Recording.from_arrays(own, events, None, None, PLAIN), session)
    result = Arrays(SpikeModel().fit(*given[0]).result_)
    back = result.to_pynapple()
    np.testing.assert_allclose(back["spikes"][2].t, trains[3])
    np.testing.assert_allclose(back["amplitudes"]["all"].values.T, result.amplitude_values[..., 0])
    np.testing.assert_allclose(back["kernels"]["all"].values.T, result.kernel_values[:, 0, :, 0])
    assert list(back["spikes"].responsive) == [True] * 3


def test_a_tsd_has_values(session):
    import pynapple as nap

    group = nap.TsGroup({unit: nap.Ts(own.to_numpy()) for unit, own in session[0].groupby("unit")["time"]})
    times = np.arange(0, 60, 0.0125)
    line = np.searchsorted(np.c_[session[1], session[1] + 0.1].ravel(), times + 1e-6) % 2
    recording = parse(group.to_tsd(), nap.Tsd(times, line), phase=nap.Tsd(times, np.sin(2 * np.pi * 2 * times)))
    assert_holds(recording, session)
    np.testing.assert_allclose(np.diff(recording.cycles)[5:-5], 0.5, atol=0.01)
    trace = np.random.default_rng(0).random(len(times))
    recording = parse(nap.Tsd(times, trace), line.astype(bool), noise="gaussian")
    np.testing.assert_allclose(recording.traces["0"], trace)
    np.testing.assert_allclose(recording.events.times, session[1])
    with pytest.raises(UserError, match="a sampled line"):
        parse(group, line)
    rate = ReadSettings.parse({"event_rate": 80})
    assert_holds(Recording.from_arrays(group, line, None, None, PLAIN, reading=rate), session)


def test_trials_in_python(aligned):
    def parse_as(spikes, **reading):
        return Recording.from_arrays(spikes, 0.0, None, None, PLAIN, reading=ReadSettings.parse(reading))

    assert_same_trials(parse_as(aligned), aligned)
    lists = [[own.to_numpy() for _, own in unit.groupby("trial")["time"]] for _, unit in aligned.groupby("unit")]
    assert_same_trials(parse_as(lists, axes="unit,trial"), aligned)
    counts = np.array([np.histogram(own, 300, (-1, 2))[0] for own in lists[0]])
    assert_same_trials(parse_as(counts, axes=["trial", "time"], trial_span=(-1, 2)), aligned.query("unit == 1"))
    with pytest.raises(UserError, match="--axes trial,time"):
        parse_as(counts)


def test_signals_within_trials_go_onto_the_trials_clock(aligned):
    request = Request.of()
    sorting, times = given_sorting(aligned, request), np.tile([-0.5, 1.5], 20)
    table = pd.DataFrame({"trial": np.arange(1, 21).repeat(2), "time": times, "speed": np.arange(40.0)})
    for given_as in (table, {"speed": ([-0.5, 1.5], [0, 1])}):
        placed = given_signals(given_as, request, sorting, None)["speed"]
        np.testing.assert_allclose(placed.times, sorting.clock.zeros.repeat(2) + times)
