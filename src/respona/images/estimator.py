"""The image estimator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from respona.errors import about
from respona.estimator import Estimator
from respona.images.data.scan import Scan
from respona.images.metrics.population import Intervals, Scores
from respona.images.models.network import Network
from respona.images.pretrained.transfer import read_source
from respona.images.result import ImageResult
from respona.images.settings import ImageParameters, ImageSettings
from respona.images.training.assembly import Scans
from respona.images.training.fitting import fit_scans
from respona.settings import Progress, no_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ImageModel(ImageParameters, RegressorMixin, Estimator[ImageSettings, ImageResult]):
    """A convolutional core with a readout for each neuron.

    After `fit`, `neurons_`, `history_`, `scores_` and `intervals_` are as in
    the run folder, `module_` is the network, and `result_` holds everything.
    """

    _schema = ImageSettings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        images: Any,
        responses: Any,
        *,
        behavior: Any = None,
        pupil_center: Any = None,
        progress: Progress = no_progress,
        **labels: Any,
    ) -> Self:
        """images: (trials, [channels,] height, width). responses: (trials, neurons), NaN where missing.

        The other arrays of a scan are optional:
        tiers: each trial's train, validation or test; by default the images are split.
        image_ids: which trials repeat an image; by default those with the same pixels.
        neuron_ids: names. match_ids: which neurons are one cell, or -1.
        cortex: (neurons, 2) positions in the brain, in any unit.
        behavior: (trials, variables). pupil_center: (trials, 2).
        """
        scan = Scan.from_arrays(images, responses, behavior=behavior, pupil_center=pupil_center, **labels)
        return self._fit([(None, scan)], progress)

    def fit_scans(self, scans: Mapping[str, Mapping[str, Any]], *, progress: Progress = no_progress) -> Self:
        """Several scans on one core. Each is named, and holds the arrays that `fit` takes."""

        def checked(name: str) -> tuple[str, Scan]:
            with about(name):
                return name, Scan.from_arrays(**scans[name], name=str(name))

        return self._fit(map(checked, scans), progress)

    def _fit(self, scans: Scans, progress: Progress) -> Self:
        self._result = ImageResult.of(fit_scans(scans, self.settings, read_source(self.settings), progress))
        return self

    def predict(self, images: Any, **options: Any) -> np.ndarray:
        """(trials, neurons), in the fitted responses' units. Takes `behavior`, `pupil_center` and a `scan`'s name."""
        return self.result_.predict(images, **options)

    def evaluate(self, images: Any, responses: Any, *, scan: str | None = None, **labels: Any) -> Scores:
        """The population's scores on images that the fit did not see. Takes what `fit` takes."""
        return self.result_.evaluate(Scan.from_arrays(images, responses, **labels), scan)

    def score(
        self, images: Any, responses: Any, *, behavior: Any = None, pupil_center: Any = None, **labels: Any
    ) -> float:
        """The mean correlation from `evaluate`, or NaN if no neuron has one."""
        scores = self.evaluate(images, responses, behavior=behavior, pupil_center=pupil_center, **labels)
        return np.nan if scores["correlation"] is None else scores["correlation"]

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
