"""One scan's fitted network, with its held-out trials."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from respona.errors import UserError
from respona.images.data.scan import Scan, Size, Stimuli
from respona.images.data.split import TIERS, trials_to_score
from respona.images.metrics.population import Comparison, population_scores
from respona.images.models.input_checks import check_fits, check_scales, check_shapes, missing_states, pixel_sample
from respona.images.models.network import Network
from respona.images.models.prediction import predict_trials, states_of
from respona.status import OK

Shown = TypeVar("Shown", bound=Stimuli)
_IN_MANIFEST = ("name", "neuron_ids", "statuses", "trials", "image_ids")
_NONE = np.empty(0, np.int8)


@dataclass(frozen=True, repr=False)
class ScanRecord:
    name: str
    network: Network
    neuron_ids: list[str] | None
    statuses: list[str]
    trials: dict[str, int]  # how many are in each tier
    dropped: list[dict[str, Any]]

    seen_fingerprints: np.ndarray  # of the images that the fit, or its core, trained or validated on
    validation_correlations: np.ndarray  # (neurons,)
    validation_images: np.ndarray  # (neurons,) how many different ones each has a response to
    test_responses: np.ndarray  # (test trials, neurons)
    test_predictions: np.ndarray  # (test trials, neurons)
    test_images: np.ndarray  # (test trials,) a number that repeats of an image share
    example_images: np.ndarray  # some training images, as the core takes them
    cortex: np.ndarray  # (neurons, 2) scaled to within -1 and 1, or no rows

    # These are empty for an imported network, and in runs from before format 4.
    pixel_variances: np.ndarray = field(default_factory=_NONE.copy)  # (height, width) of the shrunk training images
    largest_responses: np.ndarray = field(default_factory=_NONE.copy)  # (neurons,) to a training or validation image
    linear_correlations: np.ndarray = field(default_factory=_NONE.copy)  # (neurons,) the baseline's test scores
    trial_tiers: np.ndarray = field(default_factory=_NONE.copy)  # (trials,) indices in `TIERS`
    trial_images: np.ndarray = field(default_factory=_NONE.copy)  # (trials,) the same for the same pixels
    image_ids: list[str] | None = None  # each trial's, as the scan gave them

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its entry in run.json, and its arrays. The fit stores the network and what was dropped."""
        entry = {name: getattr(self, name) for name in _IN_MANIFEST} | {"scores": population_scores([self.test])}
        return entry, {field.name: getattr(self, field.name) for field in fields(self) if field.type is np.ndarray}

    @classmethod
    def from_stored(
        cls, entry: dict[str, Any], arrays: dict[str, np.ndarray], network: Network, dropped: list[dict[str, Any]]
    ) -> "ScanRecord":
        stored: dict[str, Any] = {name: entry[name] for name in _IN_MANIFEST if name in entry} | arrays
        return cls(network=network, dropped=dropped, **stored)

    @property
    def fitted(self) -> np.ndarray:
        return np.array(self.statuses) == OK

    @cached_property
    def test(self) -> Comparison:
        return Comparison(self.test_predictions, self.test_responses, self.test_images, self.fitted)

    @property
    def held_out_correlations(self) -> np.ndarray:
        """On the test trials, or on the validation trials where a neuron has no test score."""
        tested = self.test.neurons["correlation"].to_numpy()
        return np.where(np.isnan(tested), self.validation_correlations, tested)

    @property
    def names(self) -> list[str]:
        return self.neuron_ids or [str(neuron) for neuron in range(len(self.statuses))]

    @property
    def neurons(self) -> pd.DataFrame:
        x, y = np.where(self.fitted, self.network.image_positions().detach().cpu().numpy().T, np.nan)
        identity = {"scan": self.name, "neuron": range(len(x)), "neuron_id": self.names, "x": x, "y": y}
        linear = np.where(self.fitted, self.linear_correlations, np.nan) if len(self.linear_correlations) else np.nan
        return pd.DataFrame(identity).join(self.test.neurons).assign(linear_correlation=linear, status=self.statuses)

    @property
    def tiers(self) -> pd.DataFrame:
        trials = {"trial": np.arange(len(self.trial_tiers)), "image": self.trial_images, "image_id": self.image_ids}
        return pd.DataFrame({"scan": self.name} | trials | {"tier": np.array(TIERS)[self.trial_tiers]})

    @property
    def picture_size(self) -> Size | None:
        """To which files of any size are brought as they are read."""
        architecture = self.network.architecture
        return architecture.image_shape[1:] if architecture.resizes == "any" else None

    def sized(self, stimuli: Shown) -> Shown:
        """Resized as the training images were."""
        how, (_, height, width) = self.network.architecture.resizes, self.network.architecture.image_shape
        if how == "any" or (how == "as Sensorium" and stimuli.images.shape[2:] == (4 * height, 4 * width)):
            return stimuli.resized((height, width), smooth=how == "any")
        return stimuli

    def predict(self, stimuli: Stimuli, trials: np.ndarray | None = None) -> np.ndarray:
        check_fits(self.network, stimuli := self.sized(stimuli))
        return predict_trials(self.network, stimuli, np.arange(len(stimuli.images)) if trials is None else trials)

    def predict_parts(self, parts: Iterable[Stimuli], trials: np.ndarray) -> np.ndarray:
        """For these ascending trials of all the parts. One part alone may be dim, so the scale is judged at the end."""
        predictions, start = np.empty((len(trials), len(self.statuses)), np.float32), 0
        pixels, states = [], []
        for part in map(self.sized, parts):
            check_shapes(self.network, part)
            rows = slice(*np.searchsorted(trials, (start, start + len(part.images))))
            predictions[rows] = predict_trials(self.network, part, trials[rows] - start)
            pixels.append(pixel_sample(part.images))
            states.append(states_of(self.network, part))
            start += len(part.images)
        check_scales(self.network, np.concatenate(pixels), torch.cat(states))
        return predictions

    def check_neurons(self, count: int | None, ids: list[str] | None) -> None:
        if count not in (None, len(self.statuses)):
            raise UserError(
                f"The scan has {count:,} neurons and the model {len(self.statuses):,}. "
                "Give responses of the neurons that were fitted."
            )
        if ids and self.neuron_ids and ids != self.neuron_ids:
            raise UserError("The scan's neuron_ids differ from the model's. Give the same neurons in the same order.")

    def compare(self, scan: Scan) -> Comparison:
        """With the test tier, or with all trials if there are no tiers. Images that the fit saw never count."""
        scan = self.sized(scan)
        self.check_neurons(scan.responses.shape[1], scan.neuron_ids)
        if missing := missing_states(self.network, [name for name, part in vars(scan).items() if part is not None]):
            raise UserError(f"The model takes {' and '.join(missing)}, and would score too low without. Add that.")
        if not len(trials := trials_to_score(scan, self.seen_fingerprints)):
            raise UserError(
                "There is nothing to score: no test trial has both an image that the fit did not see and responses "
                "that are not withheld. Give a scan with such trials."
            )
        return Comparison(self.predict(scan, trials), scan.responses[trials], scan.image_of_trial[trials], self.fitted)
