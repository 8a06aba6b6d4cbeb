import numpy as np
import pytest
import torch
from scipy import optimize

from benchmarks.arrays import Arrays
from respona.spikes import SpikeModel
from respona.spikes.design.timeline import Timeline
from respona.spikes.fitting.unrolled_network import AtEvents, Data, Everywhere, Network

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.mark.parametrize("kind", [AtEvents, Everywhere])
def test_the_convolutions_are_numpys_and_their_gradients_exact(kind):
    timeline = Timeline.regular(0.1, 3, np.array([[0.0, 1.0]]))
    convolution, rng = kind(timeline, torch.device("cpu")), np.random.default_rng(0)
    code, kernel, signal = (rng.normal(size=size) for size in (len(timeline.cuts), 3, len(timeline.exposure)))
    tensors = [torch.tensor(array[..., None], requires_grad=True) for array in (code, kernel[None], signal)]

    def both(code, kernels, signal):
        return convolution.decode(code, convolution.prepare(kernels)), convolution.correlate(
            signal, convolution.prepare(kernels)
        )

    for ours, theirs in zip(both(*tensors), (np.convolve(code, kernel), np.correlate(signal, kernel)), strict=True):
        np.testing.assert_allclose(ours.detach()[:, 0], theirs, atol=1e-12)
    assert torch.autograd.gradcheck(both, tensors)


def test_a_deep_encoder_reaches_the_optimum_of_the_published_objective():
    timeline, rng = Timeline.regular(0.1, 3, np.array([[0.0, 3.0]])), np.random.default_rng(1)
    kernel, counts = (
        np.array([0.8, 0.6, 0.0]),
        rng.poisson(30 * timeline.exposure * rng.choice([1, 4], len(timeline.exposure))),
    )
    convolution, entries = Everywhere(timeline, torch.device("cpu")), len(timeline.cuts)
    convolution.layers = 1500
    data = Data(
        *(torch.tensor(part[:, None], dtype=torch.float32) for part in (counts, timeline.exposure, 0 * counts + 3)), 0.0
    )
    network = Network(convolution, torch.tensor(kernel[None, :, None]).float(), torch.ones(1))
    penalty = np.sqrt(np.correlate(np.exp(3) * timeline.exposure, kernel**2))

    def objective(code):
        linear = 3 + np.convolve(code, kernel)
        return timeline.exposure @ np.exp(linear) - counts @ linear + penalty @ code

    with torch.no_grad():
        code = network(data)[0][:, 0].double().numpy()
    best = optimize.minimize(objective, np.zeros(entries), bounds=[(0, 10)] * entries)
    assert code.min() == 0 and objective(code) == pytest.approx(best.fun, abs=0.01)


@pytest.mark.parametrize("device", DEVICES)
def test_it_recovers_the_truth_in_the_default_methods_result(recording, spike_run, device):
    result = Arrays(recording.fit(method="unrolled", device=device))
    recovered = recording.recovery(result)
    assert recovered["kernel_cosine"].min() > 0.96 and recovered["amplitude_correlation"].min() > 0.2
    assert result.amplitudes["amplitude"].min() >= 0 and (result.bits_per_spike[:4] > 0).all()
    for name in ("kernels", "responses", "amplitudes"):
        assert list(getattr(result, name)) == list(getattr(spike_run[1], name))
    np.testing.assert_allclose(np.linalg.norm(result.kernel_values[..., 0], axis=-1), 1, atol=1e-6)

    model = SpikeModel(method="unrolled", device=device)
    alone = Arrays(model.fit(recording.spikes.query("unit == 2"), recording.events, recording.trials).result_)
    np.testing.assert_allclose(alone.kernel_values[0], result.kernel_values[2], atol=2e-3)
    np.testing.assert_allclose(alone.amplitude_values[0], result.amplitude_values[2], atol=2e-2)
    given = model.set_params(penalty=2.5).fit(recording.spikes.query("unit == 2"), recording.events, recording.trials)
    assert given.units_["penalty"][0] == 2.5
    assert np.abs(Arrays(given.result_).amplitude_values - alone.amplitude_values).max() > 0.05


def test_a_penalty_that_silences_the_code_gives_a_status(recording):
    assert set(recording.fit(method="unrolled", penalty=1000).units["status"]) == {"penalty leaves no amplitude"}
