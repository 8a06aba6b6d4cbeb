"""The image estimator."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch

from respona.errors import listed
from respona.hardware import choose_device, choose_precision
from respona.images.prediction import predict_trials
from respona.images.recipes.default import DefaultRecipe
from respona.images.recipes.lurz import LurzRecipe
from respona.images.result import ImageResult
from respona.images.scan import Scan
from respona.images.settings import ImageSettings
from respona.images.split import is_withheld, split_trials
from respona.images.training import Trainer
from respona.images.training_data import TrainingData
from respona.settings import Estimator, Progress, no_progress
from respona.status import dropped_by_status, record_dropped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECIPES: dict[str, type[DefaultRecipe | LurzRecipe]] = {"default": DefaultRecipe, "lurz": LurzRecipe}
EXAMPLE_IMAGES = 6


class ImageModel(Estimator[ImageSettings]):
    """A convolutional core with a readout for each neuron.

    Settings: `recipe`, `epochs`, `shrink`, `precision`, `device` and `seed`, as in `ImageSettings`. After `fit`,
    `neurons_`, `history_` and `scores_` are as in the run folder, and `result_` holds everything.
    """

    schema = ImageSettings
    result_: ImageResult

    def fit(
        self,
        images: Any,
        responses: Any,
        *,
        tiers: Any = None,
        image_ids: Any = None,
        neuron_ids: Any = None,
        cortex: Any = None,
        progress: Progress = no_progress,
    ) -> Self:
        """images: (trials, [channels,] height, width). responses: (trials, neurons), NaN where missing.

        tiers: each trial's train, validation or test; by default the images are split.
        image_ids: which trials repeat an image; by default those with the same pixels.
        cortex: (neurons, 2) positions in the brain, in any unit.
        """
        scan = Scan.from_arrays(
            images, responses, tiers=tiers, image_ids=image_ids, neuron_ids=neuron_ids, cortex=cortex
        )
        self.result_ = fit_scan(scan, self.settings, progress)
        return self

    def predict(self, images: Any) -> np.ndarray:
        """(trials, neurons), in the units of the responses that were fitted."""
        return self.result_.predict(images)

    def evaluate(self, images: Any, responses: Any, **labels: Any) -> dict[str, float | None]:
        """The population's scores on images that the fit did not see. Takes what `fit` takes."""
        return self.result_.evaluate(Scan.from_arrays(images, responses, **labels))

    def score(self, images: Any, responses: Any) -> float | None:
        """The mean correlation from `evaluate`."""
        return self.evaluate(images, responses)["correlation"]

    @property
    def neurons_(self) -> pd.DataFrame:
        return self.result_.neurons

    @property
    def history_(self) -> pd.DataFrame:
        return self.result_.history

    @property
    def scores_(self) -> dict[str, float | None]:
        return self.result_.scores

    def plot(self) -> "Figure":
        """The training curve and each neuron's score."""
        return self.result_.plot()


def fit_scan(scan: Scan, settings: ImageSettings, progress: Progress = no_progress) -> ImageResult:
    device = choose_device(settings.device)
    precision = choose_precision(settings.precision, device)
    split = split_trials(scan, settings.seed)
    data = TrainingData.prepare(scan, split, settings.shrink)
    # The caller's random numbers are left as they were.
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(settings.seed)
        recipe = RECIPES[settings.recipe](data, settings.epochs)
        history, validation = Trainer(recipe, data, device, precision).run(progress)
    network = recipe.network.eval().requires_grad_(False)

    test, dropped = (split.test, split.dropped + dropped_by_status("neurons", range(len(data.statuses)), data.statuses))
    dropped += record_dropped("arrays", {f"not used: {listed(scan.unused)}": scan.unused})
    if len(test) and is_withheld(scan.responses[test]):
        dropped += record_dropped("trials", {"test responses are withheld": test})
        test = test[:0]
    _, examples = np.unique(scan.fingerprints[split.train], return_index=True)
    return ImageResult(
        settings=settings,
        network=network,
        history=history,
        training={
            "device": str(device),
            "precision": precision,
            "trials": {"train": len(split.train), "validation": len(split.validation), "test": len(test)},
            "validation_correlation": validation,
        },
        dropped=dropped,
        scan_name=scan.name,
        neuron_ids=scan.neuron_ids,
        statuses=data.statuses,
        seen_fingerprints=np.unique(scan.fingerprints[np.r_[split.train, split.validation]]),
        test_responses=scan.responses[test],
        test_predictions=predict_trials(network, scan.images, test),
        test_images=scan.image_of_trial[test],
        example_images=data.images[examples[:EXAMPLE_IMAGES]].numpy(),
    )
