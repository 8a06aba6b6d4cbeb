"""The image estimator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from respona.errors import about
from respona.estimator import Estimator
from respona.images.data.scan import Scan
from respona.images.metrics import Intervals, Scores
from respona.images.models.network import Network
from respona.images.pretrained.transfer import read_source
from respona.images.result import ImageResult
from respona.images.settings import ImageParameters, ImageSettings
from respona.images.training.fitting import fit_scans
from respona.settings import Progress, no_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ImageModel(ImageParameters, Estimator[ImageSettings, ImageResult]):
    """A convolutional core with a readout for each neuron.

    After `fit`, `neurons_`, `history_`, `scores_` and `intervals_` are as in
    the run folder, `module_` is the network, and `result_` holds everything.
    """

    _schema = ImageSettings

    def fit(self, images: Any, responses: Any, *, progress: Progress = no_progress, **labels: Any) -> Self:
        """images: (trials, [channels,] height, width). responses: (trials, neurons), NaN where missing.

        The other arrays of a scan are optional:
        tiers: each trial's train, validation or test; by default the images are split.
        image_ids: which trials repeat an image; by default those with the same pixels.
        neuron_ids: names. match_ids: which neurons are one cell, or -1.
        cortex: (neurons, 2) positions in the brain, in any unit.
        behavior: (trials, variables). pupil_center: (trials, 2).
        """
        scans = [(None, Scan.from_arrays(images, responses, **labels))]
        self._result = fit_scans(scans, self.settings, read_source(self.settings), progress)
        return self

    def fit_scans(self, scans: Mapping[str, Mapping[str, Any]], *, progress: Progress = no_progress) -> Self:
        """Several scans on one core. Each is named, and holds the arrays that `fit` takes."""

        def checked(name: str) -> tuple[str, Scan]:
            with about(name):
                return name, Scan.from_arrays(**scans[name], name=str(name))

        self._result = fit_scans(map(checked, scans), self.settings, read_source(self.settings), progress)
        return self

    def predict(self, images: Any, **options: Any) -> np.ndarray:
        """(trials, neurons), in the fitted responses' units. Takes `behavior`, `pupil_center` and a `scan`'s name."""
        return self.result_.predict(images, **options)

    def evaluate(self, images: Any, responses: Any, *, scan: str | None = None, **labels: Any) -> Scores:
        """The population's scores on images that the fit did not see. Takes what `fit` takes."""
        return self.result_.evaluate(Scan.from_arrays(images, responses, **labels), scan)

    def score(self, images: Any, responses: Any, **labels: Any) -> float | None:
        """The mean correlation from `evaluate`."""
        return self.evaluate(images, responses, **labels)["correlation"]

    @property
    def module_(self) -> Network:
        return self.result_.module()

    @property
    def neurons_(self) -> pd.DataFrame:
        return self.result_.neurons

    @property
    def history_(self) -> pd.DataFrame:
        return self.result_.history

    @property
    def scores_(self) -> Scores:
        return self.result_.scores

    @property
    def intervals_(self) -> Intervals:
        return self.result_.intervals

    def plot(self, scan: str | None = None) -> "Figure":
        """The training curve and each neuron's score."""
        return self.result_.plot(scan)
