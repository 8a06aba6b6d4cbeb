"""The training and validation trials as the network takes them. Test trials never enter."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.network import shrink
from respona.images.prediction import batches
from respona.images.scan import Scan
from respona.images.split import Split
from respona.status import OK

USUAL_PIXELS, MAX_PIXELS = 2600, 256 * 256  # after shrinking
FEWEST_RESPONSES = 8
SCALE_FLOOR = 0.01  # of the neurons' mean standard deviation
NEGATIVE_ROUNDING = 1e-3  # of a neuron's standard deviation: deconvolved responses dip this far below zero


@dataclass(frozen=True)
class TrainingData:
    """Images are shrunk and standardised, and responses divided by `response_scale`."""

    images: Tensor
    responses: Tensor  # zero where not `known`
    known: Tensor
    validation_images: Tensor
    validation_responses: np.ndarray  # NaN where unknown
    cortex: Tensor | None  # centred and within [-1, 1]; None unless it tells neurons apart
    image_shape: tuple[int, int, int]
    shrink: int
    pixel_mean: Tensor
    pixel_sd: Tensor
    response_scale: Tensor  # zero for a neuron that is not fitted
    response_offset: Tensor
    statuses: list[str]

    @classmethod
    def prepare(cls, scan: Scan, split: Split, factor: int | None) -> "TrainingData":
        channels, height, width = scan.images.shape[1:]
        factor = _shrink_factor(height, width, factor)
        images, validation_images = (
            torch.cat([shrink(batch, factor) for batch in batches(scan.images, trials)])
            for trials in (split.train, split.validation)
        )
        sd, mean = torch.std_mean(images, dim=(0, 2, 3), keepdim=True)
        sd = torch.where(sd > 0, sd, sd.max() if sd.any() else 1)  # a monitor's unused colour is constant

        responses = np.ma.masked_invalid(scan.responses[split.train])
        enough, varies = (responses.count(axis=0) >= FEWEST_RESPONSES, np.ma.ptp(responses, axis=0).filled(0) > 0)
        fitted = enough & varies
        if not fitted.any():
            raise UserError("No neuron's responses vary over the training trials. Are they withheld, or all missing?")
        spread = responses.std(axis=0, dtype=float).filled(0)
        _check_not_negative(responses.min(axis=0).filled(0), spread, fitted)
        scale = np.maximum(spread, SCALE_FLOOR * spread[fitted].mean()).astype(np.float32)
        return cls(
            images=images.sub_(mean).div_(sd),
            responses=torch.from_numpy(responses.filled(0).clip(min=0) / scale * fitted),
            known=torch.from_numpy(~np.ma.getmaskarray(responses) & fitted),
            validation_images=validation_images.sub_(mean).div_(sd),
            validation_responses=np.where(fitted, scan.responses[split.validation], np.nan),
            cortex=_centred_cortex(scan.cortex),
            image_shape=(channels, height, width),
            shrink=factor,
            pixel_mean=mean[0],
            pixel_sd=sd[0],
            response_scale=torch.from_numpy(scale * fitted),
            response_offset=torch.from_numpy(np.where(fitted, 0, responses.mean(axis=0).filled(np.nan))).float(),
            statuses=np.select([fitted, enough], [OK, "constant responses"], "too few responses").tolist(),
        )

    @property
    def mean_responses(self) -> Tensor:
        return self.responses.sum(0) / self.known.sum(0).clamp(min=1)


def _centred_cortex(positions: np.ndarray | None) -> Tensor | None:
    if positions is None or (positions == positions[0]).all():
        return None
    cortex = torch.from_numpy(positions)
    centred = cortex - cortex.mean(0)
    return centred / centred.abs().max()


def _shrink_factor(height: int, width: int, chosen: int | None) -> int:
    factor = chosen or min(max(1, round((height * width / USUAL_PIXELS) ** 0.5)), height, width)
    if factor > min(height, width) or height * width > MAX_PIXELS * factor**2:
        raise UserError(
            f"Images of {height} x {width} pixels, shrunk by {factor}, must keep at least one row and column, "
            f"and at most {MAX_PIXELS:,} pixels. Change shrink."
        )
    return factor


def _check_not_negative(lowest: np.ndarray, spread: np.ndarray, fitted: np.ndarray) -> None:
    if len(negative := np.flatnonzero(fitted & (lowest < -NEGATIVE_ROUNDING * spread))):
        raise UserError(
            f"{len(negative):,} neurons have negative responses, such as {lowest[negative[0]]:.3g} in neuron "
            f"{negative[0]}. The Poisson loss needs counts or deconvolved activity, without baseline subtraction."
        )
