import numpy as np
import pytest

from respona.spikes.design.timeline import Timeline
from respona.spikes.loops import rescaling
from respona.spikes.loops.grid import GRID
from respona.spikes.model.amplitudes import AmplitudePrior, without_tail
from respona.spikes.model.observations import boosts


@pytest.mark.parametrize("seed", range(4))
def test_the_filter_gives_the_exact_predictive_intervals_where_events_do_not_overlap(seed):
    """The spikes due between two moments are minus the log of the chance of silence, given all that came before."""
    rng, onsets, kernel, rate = np.random.default_rng(seed), np.arange(0.5, 9), np.array([0.9, 0.4, -0.3]), 12.0
    timeline = Timeline.build(onsets, np.zeros(9, int), np.arange(4) * 0.1, np.array([[0.0, 10]]))
    prior = without_tail(AmplitudePrior.first(timeline.kernel_of).by_event, 9)
    spikes = np.sort(np.r_[rng.uniform(0, 10, 120), onsets + 0.05]).round(3) + 0.0005

    def log_marginal(until, seen):
        """Of these spikes and no others before this moment."""
        total = len(seen) * np.log(rate) - rate * until
        for onset, own in zip(onsets, prior, strict=True):
            edges = onset + np.arange(4) * 0.1
            changes, seconds = GRID[:, None] * kernel, np.diff(edges.clip(max=until))
            total += np.log(own @ np.exp(changes @ np.histogram(seen, edges)[0] - rate * np.expm1(changes) @ seconds))
        return total

    exact = [
        log_marginal(np.r_[0, spikes][count], spikes[:count]) - log_marginal(spikes[count], spikes[:count])
        for count in range(len(spikes))
    ]
    found, _ = rescaling.predicted_intervals(
        timeline.clock, timeline.cuts, timeline.kernel_of, timeline.block_cuts, spikes,
        np.full(len(timeline.exposure), rate), boosts(kernel[None]),
        np.vstack([prior, rescaling.NORMAL], dtype=np.float32), 0.0, 0.0, 0.0,
    )  # fmt: skip
    np.testing.assert_allclose(found, exact, rtol=2e-3, atol=1e-4)
