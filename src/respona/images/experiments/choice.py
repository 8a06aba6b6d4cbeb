"""Which neurons to show, and whether several runs hold the same ones."""

from collections.abc import Sequence

import numpy as np
import torch

from respona.errors import UserError
from respona.images.metrics.sums import images_answered
from respona.images.models.maps import blur
from respona.images.models.prediction import running_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import ExperimentSettings
from respona.status import OK

UNPREDICTED = "the model does not predict it"
FLAT = "the model does not depend on the image"
BELOW_BLANK = "no image was found that beats the blank"
MAX_VALUES = 2**30
CHANCE = 2.33  # standard errors: one neuron in a hundred that ignores the images passes
SAME_SCALE = 0.5  # of the pixels' standard deviation
LIKENESS, COMPARED_IMAGES, COMPARED_NEURONS = 0.2, 64, 1000
_REMEDY = "Give runs of one scan, or make each one's MEIs apart."


def statuses_of(scans: Sequence[ScanRecord]) -> np.ndarray:
    """Maximising a model that has learned nothing gives an image all the same, so such neurons get none."""
    statuses = np.full(len(scans[0].statuses), OK, object)
    if evidence := [_evidence(scan) for scan in scans if scan.trials["validation"]]:
        statuses[np.mean(evidence, axis=0) < CHANCE] = UNPREDICTED
    for scan in scans:
        statuses[~scan.fitted] = np.array(scan.statuses)[~scan.fitted]
    return statuses


def _evidence(scan: ScanRecord) -> np.ndarray:
    """The correlation over all held-out images, in its standard errors under chance. Repeats are no more evidence."""
    correlations = np.stack([scan.validation_correlations, scan.test.neurons["correlation_to_average"]])
    tested = images_answered(scan.test_responses, scan.test_images)
    images = np.stack([scan.validation_images, tested]) * np.isfinite(correlations)
    return np.nansum(correlations * images, axis=0) / np.sqrt(images.sum(axis=0).clip(min=1))


def choose(scans: Sequence[ScanRecord], statuses: np.ndarray, settings: ExperimentSettings) -> np.ndarray:
    if settings.top is None:
        return np.array(settings.listed_neurons(len(statuses)))
    if not (scores := [scan.held_out_correlations for scan in scans if scan.trials["validation"]]):
        raise UserError("An imported model has no scores by which to find the --top neurons. Give --neurons.")
    ranked = np.argsort(-np.mean(scores, axis=0), kind="stable")
    return ranked[np.argsort(statuses[ranked] != OK, kind="stable")][: settings.top]


def check_size(values: int) -> None:
    if values > MAX_VALUES:
        raise UserError(f"These images come to {values:,} pixels, and the limit is {MAX_VALUES:,}. Take fewer neurons.")


def check_alike(first: ScanRecord, other: ScanRecord) -> None:
    shape, other_shape = (scan.network.architecture.image_shape for scan in (first, other))
    scales, other_scales = first.network.scales, other.network.scales
    if len(first.statuses) != len(other.statuses):
        raise UserError(
            f"The runs hold different neurons: {len(first.statuses):,} and {len(other.statuses):,}. {_REMEDY}"
        )
    if first.neuron_ids and other.neuron_ids and first.neuron_ids != other.neuron_ids:
        raise UserError(f"The runs hold different neurons, by their neuron_ids. {_REMEDY}")
    if shape != other_shape:
        raise UserError(f"The runs take images of different shapes, {shape} and {other_shape}. {_REMEDY}")
    apart = (scales.pixel_mean - other_scales.pixel_mean).abs() + (scales.pixel_sd - other_scales.pixel_sd).abs()
    if (apart > SAME_SCALE * scales.pixel_sd).any():
        raise UserError(f"The runs take pixels on different scales. {_REMEDY}")
    same = np.zeros(len(first.statuses), bool)  # whether each neuron has the very same test responses
    if len(first.test_responses) and first.test_responses.shape == other.test_responses.shape:
        same = np.isclose(first.test_responses, other.test_responses, equal_nan=True).all(axis=0)
    if not same.all() and ((same & first.fitted).mean() > 0.5 or not _respond_alike(first, other)):
        raise UserError(f"The runs seem to hold different neurons: their responses do not agree. {_REMEDY}")


@running_networks()
def _respond_alike(first: ScanRecord, other: ScanRecord) -> bool:
    """Whether a neuron resembles its namesake more than it does most others."""
    scales, shape = first.network.scales, first.network.architecture.image_shape
    noise = torch.randn(COMPARED_IMAGES, *shape, generator=torch.Generator().manual_seed(0)).to(scales.pixel_sd)
    noise = blur(noise, 1.5 * first.network.architecture.shrink)
    images = scales.pixel_mean + scales.pixel_sd * noise / noise.std()
    if not len(both := np.flatnonzero(first.fitted & other.fitted)[:COMPARED_NEURONS]):
        return False
    rates = [scan.network(images)[:, both].T for scan in (first, other)]
    likeness = torch.corrcoef(torch.cat(rates))[: len(both), len(both) :].nan_to_num().cpu()
    rivals = likeness[~torch.eye(len(both), dtype=torch.bool)].quantile(0.75) if len(both) > 1 else 0
    return bool(likeness.diag().median() > max(LIKENESS, float(rivals)))
