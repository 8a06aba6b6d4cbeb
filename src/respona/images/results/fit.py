"""The networks of one fit with their scores, and what they can be asked."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.images.data.scan import Scan, Stimuli
from respona.images.metrics.population import Intervals, Scores, population_intervals, population_scores
from respona.images.metrics.sums import mean_of_defined
from respona.images.models.network import Network
from respona.images.results.migration import up_to_date
from respona.images.results.networks import load_networks, store_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import ImageSettings
from respona.io.storage import Stored, prefixed, under
from respona.status import OK

HISTORY = ["epoch", "seconds", "loss", "validation_correlation"]


@dataclass(frozen=True)
class LayerTrial:
    """How well a layer of an ImageNet network, at one size of the images, predicts in closed form."""

    layer: str
    size: int
    validation_correlation: float
    width: float  # of the median neuron's window


@dataclass(frozen=True)
class TrainingLog:
    """Empty if the networks were imported."""

    device: str | None = None
    precision: str | None = None
    validation_correlation: float | None = None  # of the final model
    layers_tried: list[LayerTrial] = field(default_factory=list)

    @classmethod
    def from_stored(cls, entry: dict[str, Any]) -> Self:
        tried = [LayerTrial(**trial) for trial in entry.get("layers_tried", [])]
        return cls(entry.get("device"), entry.get("precision"), entry.get("validation_correlation"), tried)


@dataclass(frozen=True, repr=False)
class FitRecord:
    family: ClassVar[str] = "images"
    settings: ImageSettings | None  # None if the networks were imported
    scans: list[ScanRecord]
    history: pd.DataFrame
    training: TrainingLog
    notes: list[str]

    @classmethod
    def of(cls, record: "FitRecord") -> Self:
        return cls(record.settings, record.scans, record.history, record.training, record.notes)

    def to_stored(self) -> Stored:
        of_networks, model = store_networks([scan.network for scan in self.scans])
        entries, data = [], {f"history.{name}": np.asarray(self.history[name]) for name in HISTORY}
        for index, (entry, arrays) in enumerate(scan.to_stored() for scan in self.scans):
            entries.append(entry)
            data |= prefixed(f"scans.{index}.", arrays)
        manifest = {
            "family": self.family,
            "settings": self.settings and self.settings.model_dump(),
            "seed": self.settings and self.settings.seed,
            "scores": self.scores,
            "intervals": self.intervals,
            "linear_correlation": self.linear_correlation,
            "notes": self.notes,
            "dropped": self.dropped,
            "training": asdict(self.training),
            **of_networks,
            "scans": entries,
        }
        tables = {"neurons.csv": self.neurons, "history.csv": self.history}
        return Stored(manifest, model, data, tables | ({"tiers.csv": self.tiers} if self.settings else {}))

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        stored = up_to_date(stored)
        manifest, scans = stored.manifest, []
        for index, network in enumerate(load_networks(manifest, stored.model)):
            entry, arrays = manifest["scans"][index], under(f"scans.{index}.", stored.data)
            dropped = [item for item in manifest["dropped"] if item.get("scan", entry["name"]) == entry["name"]]
            scans.append(ScanRecord.from_stored(entry, arrays, network, dropped))
        settings = manifest["settings"] and ImageSettings.parse(manifest["settings"])
        history = pd.DataFrame(under("history.", stored.data), columns=HISTORY)
        return cls(settings, scans, history, TrainingLog.from_stored(manifest["training"]), manifest["notes"])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    def scan(self, name: str | None = None) -> ScanRecord:
        names = [scan.name for scan in self.scans]
        if name is None and len(names) > 1:
            raise UserError(f"The run has the scans {listed(names)}. Name one with --scan.")
        if name is not None and name not in names:
            raise UserError(f"The run has no scan {name!r}. Choose from {listed(names)}.")
        return self.scans[0 if name is None else names.index(name)]

    def module(self, scan: str | None = None) -> Network:
        """A `torch.nn.Module` from images to responses, with derivatives of any order. Its weights are frozen."""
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
    def tiers(self) -> pd.DataFrame:
        """Which trial was in which tier."""
        return pd.concat([scan.tiers for scan in self.scans], ignore_index=True)

    @property
    def linear_correlation(self) -> float | None:
        """The mean test correlation of ridge regression on the pixels, on the same split."""
        known = [scan.linear_correlations[scan.fitted] for scan in self.scans if len(scan.linear_correlations)]
        return mean_of_defined(np.concatenate(known)) if known else None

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
        repeated = sum(scan.test.repeated_images for scan in self.scans)
        if repeated and self.scores["oracle"] is None:
            images = sum(scan.test.images for scan in self.scans)
            text += f". Scores that need repeats are withheld: only {repeated:,} of {images:,} test images have them"
        if (linear := self.linear_correlation) is not None:
            text += f". A linear model of the pixels reaches a correlation of {linear:.3f}"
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
