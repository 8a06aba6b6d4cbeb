"""A fitted network with its scores, and what it can be asked."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from respona.errors import UserError
from respona.images.metrics import neuron_scores, population_scores
from respona.images.network import Network
from respona.images.prediction import check_fits, predict_trials
from respona.images.scan import Scan, check_images
from respona.images.settings import ImageSettings
from respona.images.split import is_withheld, trials_to_score
from respona.status import OK

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class ImageResult:
    family: ClassVar[str] = "images"
    settings: ImageSettings
    network: Network
    history: pd.DataFrame
    training: dict[str, Any]  # the device, precision and numbers of trials, and the final validation correlation
    dropped: list[dict[str, Any]]

    scan_name: str
    neuron_ids: list[str] | None
    statuses: list[str]

    seen_fingerprints: np.ndarray  # of the training and validation images
    test_responses: np.ndarray  # (test trials, neurons)
    test_predictions: np.ndarray
    test_images: np.ndarray  # (test trials,) a number that repeats of an image share
    example_images: np.ndarray

    def __repr__(self) -> str:
        return f"<ImageResult: {self.summary}>"

    @property
    def _fitted(self) -> np.ndarray:
        return np.array(self.statuses) == OK

    @cached_property
    def _test_scores(self) -> pd.DataFrame:
        return self._score(self.test_predictions, self.test_responses, self.test_images)

    def _score(self, predictions: np.ndarray, responses: np.ndarray, image_of_trial: np.ndarray) -> pd.DataFrame:
        """A neuron that was not fitted has no scores."""
        return neuron_scores(predictions, np.where(self._fitted, responses, np.nan), image_of_trial)

    @property
    def scores(self) -> dict[str, float | None]:
        return population_scores(self._test_scores)

    @property
    def neurons(self) -> pd.DataFrame:
        count = len(self.statuses)
        x, y = np.where(self._fitted, self.network.image_positions().detach().cpu().numpy().T, np.nan)
        names = self.neuron_ids or [str(neuron) for neuron in range(count)]
        identity = {"scan": self.scan_name, "neuron": range(count), "neuron_id": names, "x": x, "y": y}
        return pd.DataFrame(identity).join(self._test_scores).assign(status=self.statuses)

    @property
    def summary(self) -> str:
        trials, scores = self.training["trials"], self.scores
        text = (
            f"Fitted {self.statuses.count(OK):,} of {len(self.statuses):,} neurons to {trials['train']:,} trials "
            f"in {len(self.history)} epochs."
        )
        if scores["correlation"] is None:
            return f"{text} There are no test responses to score."
        text += f" On {trials['test']:,} test trials the mean correlation is {scores['correlation']:.3f}"
        fraction = scores["fraction_oracle"]
        return text + ("." if fraction is None else f", and the fraction of the oracle {fraction:.2f}.")

    def predict(self, images: Any) -> np.ndarray:
        """(trials, neurons), in the units of the responses that were fitted."""
        check_fits(self.network, images := check_images(images))
        return predict_trials(self.network, images, np.arange(len(images)))

    def evaluate(self, scan: Scan) -> dict[str, float | None]:
        """Scores on the test tier, or on all trials if there are no tiers. Images that the fit saw never count."""
        if scan.responses.shape[1] != len(self.statuses):
            raise UserError(
                f"The scan has {scan.responses.shape[1]:,} neurons and the model {len(self.statuses):,}. "
                "Give responses of the neurons that were fitted."
            )
        if scan.neuron_ids and self.neuron_ids and scan.neuron_ids != self.neuron_ids:
            raise UserError("The scan's neuron_ids differ from the model's. Give the same neurons in the same order.")
        check_fits(self.network, scan.images)
        trials = trials_to_score(scan, self.seen_fingerprints)
        if is_withheld(responses := scan.responses[trials]):
            raise UserError(
                "There is nothing to score: no test trial has both an image that the fit did not see and responses "
                "that are not withheld. Give a scan with such trials."
            )
        predictions = predict_trials(self.network, scan.images, trials)
        return population_scores(self._score(predictions, responses, scan.image_of_trial[trials]))

    def plot(self) -> "Figure":
        """The training curve and each neuron's score."""
        from respona.images.plots import plot_fit

        return plot_fit(self)
