import numpy as np
import pandas as pd
import pytest
import torch

from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.data.recording import Recording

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
