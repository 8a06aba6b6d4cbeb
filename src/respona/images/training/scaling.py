"""The scales of pixels, behaviour and responses, from the training trials."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.models.maps import shrink
from respona.images.models.prediction import batches
from respona.images.models.scales import Scales
from respona.status import OK

FEWEST_RESPONSES = 8
SCALE_FLOOR = 0.01  # of the neurons' mean standard deviation
FLOOR_SHARE, FLOOR_REACH = 0.1, 0.5  # of the responses, and in standard deviations, at most
NEURONS_AT_ONCE = 256


@dataclass(frozen=True)
class ResponseScaling:
    """Each array is (neurons,)."""

    rectified: bool
    statuses: list[str]
    zeros: Tensor  # the response that a network calls zero
    units: Tensor  # and how much more it calls one; NaN for a neuron that is not fitted
    means: Tensor  # in those units

    def of(self, neurons: np.ndarray) -> "ResponseScaling":
        statuses = [self.statuses[neuron] for neuron in neurons]
        return ResponseScaling(self.rectified, statuses, self.zeros[neurons], self.units[neurons], self.means[neurons])

    def standardised(self, responses: np.ndarray) -> Tensor:
        scaled = (torch.from_numpy(responses) - self.zeros) / self.units
        return scaled.clamp(min=0) if self.rectified else scaled


def scale_responses(scales: Scales, values: np.ndarray, rectified: bool) -> ResponseScaling:
    """From (trials, neurons) responses."""
    responses = np.ma.masked_invalid(values, copy=False)
    lowest, mean = responses.min(axis=0).filled(0), responses.mean(axis=0, dtype=float).filled(np.nan)
    enough = responses.count(axis=0) >= FEWEST_RESPONSES
    if not (fitted := enough & (responses.max(axis=0).filled(0) > lowest)).any():
        raise UserError("No neuron's responses vary over the training trials. Are they withheld, or all missing?")
    parts = np.array_split(responses, -(-responses.shape[1] // NEURONS_AT_ONCE), axis=1)
    sd = np.concatenate([np.ma.std(part, axis=0, dtype=float).filled(0) for part in parts])
    unit = np.maximum(sd, SCALE_FLOOR * sd[fitted].mean())
    zeros, mean_above = np.where(fitted & rectified, 0, mean), np.where(fitted & rectified, mean, 0)
    for neuron in np.flatnonzero(fitted & rectified & (lowest > 0)):
        # Responses that never reach zero, such as amplitudes, have a floor, about which their noise is least.
        known = responses[:, neuron].compressed()
        zeros[neuron] = min(np.quantile(known, FLOOR_SHARE), lowest[neuron] + FLOOR_REACH * sd[neuron])
        mean_above[neuron] = (known - zeros[neuron]).clip(min=0).mean()
    scales.response_scale[:] = torch.from_numpy(unit * fitted)
    scales.response_offset[:] = torch.from_numpy(mean - mean_above)
    statuses = np.select([fitted, enough], [OK, "constant responses"], "too few responses").tolist()
    arrays = (zeros, np.where(fitted, unit, np.nan), mean_above / unit)
    return ResponseScaling(rectified, statuses, *(torch.from_numpy(array).float() for array in arrays))


def scale_states(scales: Scales, states: np.ndarray) -> None:
    """From (trials, variables) states. A constant one is standardised to zero."""
    for at, column in enumerate(states.T):
        if len(known := column[~np.isnan(column)].astype(float)):
            scales.state_mean[at], scales.state_median[at] = known.mean(), np.median(known)
        scales.state_sd[at] = known.std() if len(known) and np.ptp(known) else torch.inf


def scale_pixels(scales: Scales, images: np.ndarray, train: np.ndarray, factor: int) -> None:
    """From the images of the trials `train`, shrunk by `factor`."""
    mean, sd = _moments(images, train, factor)
    varies = sd > 1e-9 * sd.max()  # a monitor's unused colour does not
    scales.pixel_mean[:, 0, 0], scales.pixel_sd[:, 0, 0] = mean, torch.where(varies, sd, sd.max() if sd.any() else 1)
    scales.contrast[:, 0, 0] = varies * (sd if factor == 1 else _moments(images, train, 1)[1])
    scales.pixel_range[:] = torch.tensor([float(images.min()), float(images.max())])


def _moments(images: np.ndarray, train: np.ndarray, factor: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation."""
    parts, counts = [], []
    for batch in batches(images, train):
        parts.append(torch.stack(torch.var_mean(shrink(batch, factor).double(), (0, 2, 3))))
        counts.append(len(batch))
    variances, means = torch.stack(parts, dim=1).nan_to_num()
    shares = torch.tensor(counts, dtype=torch.float64) / len(train)
    return shares @ means, (shares @ (variances + (means - shares @ means) ** 2)).sqrt()
