"""Fitted networks with their scores, and what they can be asked."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import torch

from respona.errors import UserError, listed
from respona.images.data.scan import Scan, Size, Stimuli
from respona.images.data.split import trials_to_score
from respona.images.metrics import Comparison, Intervals, Scores, population_intervals, population_scores
from respona.images.models.network import Network
from respona.images.models.prediction import (
    check_fits,
    check_scales,
    check_shapes,
    missing_states,
    predict_trials,
    states_of,
)
from respona.images.settings import ImageSettings
from respona.page.panels import draw
from respona.status import OK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Shown = TypeVar("Shown", bound=Stimuli)


@dataclass(frozen=True, repr=False)
class ScanResult:
    name: str
    network: Network
    neuron_ids: list[str] | None
    statuses: list[str]
    trials: dict[str, int]  # in each tier
    dropped: list[dict[str, Any]]

    seen_fingerprints: np.ndarray  # of the images that the fit, or its core, trained or validated on
    validation_correlations: np.ndarray  # (neurons,)
    validation_images: np.ndarray  # (neurons,) how many different ones each has a response to
    test_responses: np.ndarray  # (test trials, neurons)
    test_predictions: np.ndarray
    test_images: np.ndarray  # (test trials,) a number that repeats of an image share
    example_images: np.ndarray
    cortex: np.ndarray  # (neurons, 2) scaled to within -1 and 1, or no rows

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
        return pd.DataFrame(identity).join(self.test.neurons).assign(status=self.statuses)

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
        ends, states = list[float](), []
        for part in map(self.sized, parts):
            check_shapes(self.network, part)
            rows = slice(*np.searchsorted(trials, (start, start + len(part.images))))
            predictions[rows] = predict_trials(self.network, part, trials[rows] - start)
            ends, start = [*ends, float(part.images.min()), float(part.images.max())], start + len(part.images)
            states.append(states_of(self.network, part))
        check_scales(self.network, min(ends), max(ends), torch.cat(states))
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
        if missing := missing_states(self.network, [name for name, own in vars(scan).items() if own is not None]):
            raise UserError(f"The model takes {' and '.join(missing)}, and would score too low without. Add that.")
        if not len(trials := trials_to_score(scan, self.seen_fingerprints)):
            raise UserError(
                "There is nothing to score: no test trial has both an image that the fit did not see and responses "
                "that are not withheld. Give a scan with such trials."
            )
        return Comparison(self.predict(scan, trials), scan.responses[trials], scan.image_of_trial[trials], self.fitted)


@dataclass(frozen=True, repr=False)
class ImageResult:
    family: ClassVar[str] = "images"
    settings: ImageSettings | None  # None if the networks were imported
    scans: list[ScanResult]
    history: pd.DataFrame
    training: dict[str, Any]  # the device and precision, the last validation correlation, and any layers tried
    notes: list[str]

    def __repr__(self) -> str:
        return f"<ImageResult: {self.summary}>"

    def scan(self, name: str | None = None) -> ScanResult:
        names = [scan.name for scan in self.scans]
        if name is None and len(names) > 1:
            raise UserError(f"The run has the scans {listed(names)}. Name one with --scan.")
        if name is not None and name not in names:
            raise UserError(f"The run has no scan {name!r}. Choose from {listed(names)}.")
        return self.scans[0 if name is None else names.index(name)]

    def module(self, scan: str | None = None) -> Network:
        """A `torch.nn.Module` from images to responses, differentiable in the images. Its weights are frozen."""
        return self.scan(scan).network

    @cached_property
    def scores(self) -> Scores:
        return population_scores([scan.test for scan in self.scans])

    @cached_property
    def intervals(self) -> Intervals:
        """95%, for each of `scores`."""
        return population_intervals([scan.test for scan in self.scans])

    @property
    def neurons(self) -> pd.DataFrame:
        return pd.concat([scan.neurons for scan in self.scans], ignore_index=True)

    @property
    def dropped(self) -> list[dict[str, Any]]:
        several = len(self.scans) > 1
        return [entry | ({"scan": scan.name} if several else {}) for scan in self.scans for entry in scan.dropped]

    @property
    def summary(self) -> str:
        statuses = [status for scan in self.scans for status in scan.statuses]
        of_scans = f" of {len(self.scans)} scans" * (len(self.scans) > 1)
        if self.settings is None:
            return " ".join([f"Imported {len(statuses):,} neurons{of_scans}.", *self.notes])
        train, test = (sum(scan.trials[tier] for scan in self.scans) for tier in ("train", "test"))
        members = len(self.scans[0].network.members)
        text = (
            f"Fitted {statuses.count(OK):,} of {len(statuses):,} neurons{of_scans} to {train:,} trials "
            f"in {len(self.history)} epochs{f', as an ensemble of {members}' * (members > 1)}."
        )
        if self.scores["correlation"] is None:
            return " ".join([text, "There are no test responses to score.", *self.notes])
        text += f" On {test:,} test trials the mean correlation is {self._with_interval('correlation')}"
        if self.scores["fraction_oracle"] is not None:
            text += f", and the fraction of the oracle {self._with_interval('fraction_oracle')}"
        return " ".join([f"{text}.", *self.notes])

    def _with_interval(self, name: str) -> str:
        interval = self.intervals[name]
        return f"{self.scores[name]:.3f}" + (" (95%: {:.3f} to {:.3f})".format(*interval) if interval else "")

    def predict(
        self, images: Any, *, behavior: Any = None, pupil_center: Any = None, scan: str | None = None
    ) -> np.ndarray:
        """(trials, neurons), in the fitted responses' units. Behaviour and pupil are by default at their medians."""
        return self.scan(scan).predict(Stimuli.of(images, behavior, pupil_center))

    def evaluate(self, data: Scan, scan: str | None = None) -> Scores:
        return population_scores([self.scan(scan).compare(data)])

    def plot(self, scan: str | None = None) -> "Figure":
        """The training curves, and each neuron's score and position."""
        from respona.images.plots import panels

        chosen, curves = self.scan(scan), panels.training(self)
        scores = [panels.scores(chosen.neurons)] if curves else []
        return draw([*curves, *scores, panels.positions(chosen, chosen.neurons)], columns=2)

    def plot_neuron(self, neuron: int, scan: str | None = None) -> "Figure":
        """Its mean response to each test image against the model's."""
        from respona.images.plots import panels

        if neuron not in range(count := len(self.scan(scan).statuses)):
            raise UserError(f"There is no neuron {neuron!r}. They count from 0 to {count - 1}.")
        return draw(list(panels.predictions(self.scan(scan), np.array([neuron]))))

    def figures(self) -> dict[str, "Figure"]:
        """Those of the report, by their titles."""
        from respona.images.plots.report import sections

        found: dict[str, Figure] = {section.title: section.figure() for section in sections(self)}
        if len(scored := self.neurons.dropna(subset="correlation").nlargest(1, "correlation")):
            found["Best neuron"] = self.plot_neuron(scored["neuron"].iloc[0], scored["scan"].iloc[0])
        return found
