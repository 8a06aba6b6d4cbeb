"""The methods of a movie fit, as a paper would give them."""

from importlib.metadata import version

from respona.movies.results.fit import FitRecord
from respona.movies.results.measures import OPPONENT
from respona.movies.training.fields import CLEAR


def methods(result: FitRecord) -> str:
    """A blank line starts a paragraph."""
    paragraphs = _data(result), _models(result), _scores(result), _measures(result)
    return "\n\n".join(" ".join(sentence for sentence, holds in sentences.items() if holds) for sentences in paragraphs)


def _data(result: FitRecord) -> dict[str, object]:
    first, fitted = result.recordings[0], sum(int(recording.fitted.sum()) for recording in result.recordings)
    view, networks = first.network.view, [recording.network for recording in result.recordings]
    sizes = dict.fromkeys("{1} x {2}".format(*network.view.frame_shape) for network in networks)
    shrinks = dict.fromkeys(str(network.view.shrink) for network in networks if network.view.shrink > 1)
    channels = f" in {view.frame_shape[0]} channels" * (view.frame_shape[0] > 1)
    recordings = f" in {len(networks)} recordings" * (len(networks) > 1)
    train, validation, test = (result.frames(tier) for tier in ("train", "validation", "test"))
    gap = min(recording.gap for recording in result.recordings)
    return {
        f"The responses of {fitted:,} neurons{recordings} were predicted, frame by frame, from a movie of "
        f"{' or '.join(sizes)} pixels{channels} at {view.frame_rate:.4g} Hz, with Respona {version('respona')}.": True,
        f"Squares of {' or '.join(shrinks)} pixels a side were averaged first.": shrinks,
        f"There were {train:,} frames for training, {validation:,} for validation and {test:,} for the test.": True,
        "The test frames were of segments that were shown repeatedly.": result.scores["oracle"] is not None,
        f"Held-out frames lay at least {gap / view.frame_rate:.2g} s from any "
        "training frame of the same clip, and none of their repeats was trained on.": True,
    }


def _models(result: FitRecord) -> dict[str, object]:
    settings, networks = result.settings, [recording.network for recording in result.recordings]
    shapes, members = [network.architecture for network in networks], len(networks[0].members)
    losses = sorted({"Poisson" if shape.rectified else "Gaussian" for shape in shapes})
    seconds = max(network.linear.lags / network.view.frame_rate for network in networks)
    return {
        "The baseline was a linear-nonlinear (LN) model of each neuron: a filter of one or two space-time separable "
        f"components that reached back up to {seconds:.2g} s, and then a smooth nonlinearity. The filter's priors, "
        "smooth and local, maximised the evidence on the training frames.": True,
        f"In the subunit network, all neurons shared a core of {shapes[0].core.describe([shapes[0].core])}.": True,
        f"The core, from {settings.core}, was {'fine-tuned' if settings.fine_tune else 'frozen'}.": settings.core,
        "Each neuron pooled the subunits under its own mask, and had its own weights on the core's units.": True,
        "Behaviour added to each neuron's drive in the network, and not in the baseline.": any(
            shape.behavior for shape in shapes
        ),
        "Pupil position shifted all masks.": any(shape.shifter for shape in shapes),
        f"A {' or '.join(losses)} loss was minimised for {len(result.history)} epochs, by Adam on a one-cycle "
        "schedule, with the priors of masks and weights learned from the population.": True,
        f"The network was the mean of {members}.": members > 1,
        "Its best state on the validation frames was kept. The final subunit model was a weighted mean of the network "
        "and the neuron's LN model, whose weight was estimated on the same frames.": True,
    }


def _scores(result: FitRecord) -> dict[str, object]:
    tested, repeated = result.scores["correlation"] is not None, result.scores["oracle"] is not None
    return {
        "A neuron's score is Pearson's correlation of prediction and response over single test frames. Means are over "
        "all scored neurons, responsive or not. Their 95% intervals are Student's, and add the variance from a "
        "jackknife over blocks of time to that from a bootstrap over neurons.": tested,
        "The oracle predicts each showing from the mean of the others. r2_ER and SNR are the unbiased estimators "
        "(Pospisil and Bair, 2021).": repeated,
        "A neuron was called responsive if, after whitening, prediction and response covaried over the held-out frames "
        f"by more than {CLEAR:g} times the root mean square under circular shifts in time.": True,
    }


def _measures(result: FitRecord) -> dict[str, object]:
    neurons = result.neurons
    return {
        "Receptive fields and time courses are the main component of the LN filter.": True,
        "A neuron without a linear field has the network's mask, and the time course of local contrast.": any(
            (recording.responsive & ~recording.is_linear).any() for recording in result.recordings
        ),
        "A neuron is opponent if another channel's time course opposes the strongest one's, with at least "
        f"{OPPONENT} of its size.": any(recording.time_courses.shape[1] > 1 for recording in result.recordings),
        "A field's centre and diameter are those of the best Gaussian, at half its height.": (
            neurons["diameter"].notna().any()
        ),
        "Polarity and latency are those of the time course's first lobe to reach half the largest, and the biphasic "
        "index is the opposite lobe after it, as a share of the first. A neuron is ON-OFF if it has no linear field, "
        "or if its nonlinearity rises at both ends. The nonlinearity index is one minus the squared correlation of "
        "the two models' predictions on the validation frames, with any behaviour held still. Neurons of one "
        "polarity were clustered by average linkage, on their time courses and diameters.": neurons["responsive"].any(),
    }
