"""One scan as the network takes it. Once this is made, the scan itself can leave memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.errors import UserError, listed
from respona.images.data.scan import Scan
from respona.images.data.split import Split, check_enough
from respona.images.models.network import Scales
from respona.images.models.prediction import batches
from respona.images.models.readouts import shrink
from respona.images.settings import ImageSettings
from respona.images.training.disk_cache import Rows, Shelf
from respona.status import OK, dropped_by_status, record_dropped

USUAL_PIXELS, MAX_PIXELS = 2600, 256 * 256  # after shrinking
FEWEST_RESPONSES = 8
SCALE_FLOOR = 0.01  # of the neurons' mean standard deviation
NEGATIVE_ROUNDING = 1e-3  # of a neuron's standard deviation: deconvolved responses dip this far below zero
FLOOR_SHARE, FLOOR_REACH = 0.1, 0.5  # of the responses, and in standard deviations, at most
TRIALS_AT_ONCE = 256


@dataclass(frozen=True)
class TrainingData:
    """A row for each training trial, then each validation trial, then each test trial. All are standardised."""

    name: str
    images: Rows
    states: Tensor  # behaviour, then the pupil's position
    responses: Rows  # NaN where unknown; test trials have no row here
    train: Tensor  # indices of rows
    validation: Tensor
    test: Tensor
    trials: np.ndarray  # each row's in the scan
    known_by: np.ndarray  # (2, rows) each image's fingerprint as given, and as resized

    scales: Scales
    image_shape: tuple[int, int, int]
    shrink: int
    behavior: int
    rectified: bool
    averaged: bool  # whether a training or validation row is the mean of an image's repeats
    mean_responses: Tensor
    cortex: Tensor | None  # centred and within [-1, 1]; None unless it tells neurons apart
    match_ids: np.ndarray | None
    neuron_ids: list[str] | None
    statuses: list[str]

    test_responses: np.ndarray  # in the user's units, for the scores alone
    test_images: np.ndarray
    dropped: list[dict[str, Any]]

    @classmethod
    def prepare(
        cls, scan: Scan, split: Split, settings: ImageSettings, shelf: Shelf, pixels: int = USUAL_PIXELS
    ) -> "TrainingData":
        channels, height, width = scan.images.shape[1:]
        factor = _shrink_factor(height, width, settings.shrink, pixels)
        behavior, pupil, unused = _states(scan, split.train, settings.behavior == "on")
        if averaged := not behavior.size + pupil.size and len(split.train) >= 2 * len(
            set(scan.image_of_trial[split.train])
        ):
            scan, split = _with_repeats_averaged(scan, split)
        trials = np.concatenate(split.parts)
        states = torch.from_numpy(np.hstack([behavior, pupil])[trials])
        scales = Scales(channels, states.shape[1], scan.responses.shape[1]).float()
        _scale_pixels(scales, scan.images, split.train, factor)
        _scale_states(scales, states[: len(split.train)].numpy())
        statuses, rectified, zeros, means = _scale_responses(scales, scan.responses[split.train], settings.loss)

        def standardised(some: Tensor) -> Tensor:
            scale = scales.response_scale.where(scales.response_scale > 0, torch.nan)
            responses = (torch.from_numpy(scan.responses[some.numpy()]) - zeros) / scale
            return responses.clamp(min=0) if rectified else responses

        train, validation, test = torch.arange(len(trials)).split([len(part) for part in split.parts])
        seen = torch.from_numpy(trials[: len(train) + len(validation)])
        answered = torch.from_numpy(~np.isnan(scan.responses).all(axis=1)[split.train])
        dropped = split.dropped + record_dropped("trials", {"no response is given": split.train[~answered.numpy()]})
        dropped += dropped_by_status("neurons", range(len(statuses)), statuses)
        return cls(
            name=scan.name,
            images=shelf.keep((scales.pixels(batch, factor) for batch in batches(scan.images, trials)), len(trials)),
            states=scales.states(states).to(shelf.device),
            responses=shelf.keep(map(standardised, seen.split(TRIALS_AT_ONCE)), len(seen)),
            train=train[answered],
            validation=validation,
            test=test,
            trials=trials,
            known_by=scan.known_by[:, trials],
            scales=scales,
            image_shape=(channels, height, width),
            shrink=factor,
            behavior=behavior.shape[1],
            rectified=rectified,
            averaged=averaged,
            mean_responses=means,
            cortex=_centred_cortex(scan.cortex),
            match_ids=scan.match_ids,
            neuron_ids=scan.neuron_ids,
            statuses=statuses,
            test_responses=scan.responses[split.test],
            test_images=scan.image_of_trial[split.test],
            dropped=dropped + record_dropped("arrays", {f"not used: {listed(unused)}": unused}),
        )

    @property
    def fingerprints(self) -> np.ndarray:
        return self.known_by[1]

    @property
    def shown(self) -> Tensor:
        """The rows that are not for testing, whether or not they have responses."""
        return torch.arange(len(self.trials) - len(self.test))

    @property
    def has_pupil(self) -> bool:
        return self.states.shape[1] > self.behavior

    def without(self, fingerprints: np.ndarray) -> "TrainingData":
        """Less the images that another scan tests, since the two may hold the same cells."""
        tested = np.isin(self.fingerprints, fingerprints)
        tested[self.test.numpy()] = False
        train, validation = (rows[~tested[rows.numpy()]] for rows in (self.train, self.validation))
        check_enough(self.fingerprints, train.numpy(), validation.numpy(), "Give all scans the same test images")
        dropped = record_dropped("trials", {"another scan tests the image": self.trials[tested]})
        return replace(self, train=train, validation=validation, dropped=self.dropped + dropped)


def _with_repeats_averaged(scan: Scan, split: Split) -> tuple[Scan, Split]:
    """Each image's first trial stands for all, which teaches as much in a fraction of the time."""
    responses, firsts = scan.responses.copy(), []
    for trials in (split.train, split.validation):
        images = scan.image_of_trial[trials]
        firsts.append(trials[np.sort(np.unique(images, return_index=True)[1])])
        responses[firsts[-1]] = pd.DataFrame(scan.responses[trials]).groupby(images, sort=False).mean()
    return replace(scan, responses=responses), replace(split, train=firsts[0], validation=firsts[1])


def spread(rows: Tensor, most: int) -> Tensor:
    """Evenly over the rows, since kinds of image may come in blocks."""
    return rows[torch.linspace(0, len(rows) - 1, min(most, len(rows))).long()]


def _states(scan: Scan, train: np.ndarray, wanted: bool) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Behaviour and pupil, each without columns if it is absent or constant, as withheld behaviour is."""
    parts, unused = [], list(scan.unused)
    for name, values in (("behavior", scan.behavior), ("pupil_center", scan.pupil_center)):
        if values is not None and not (wanted and np.ma.ptp(np.ma.masked_invalid(values[train]), 0).filled(0).any()):
            unused.append(name)
        parts.append(np.empty((len(scan.images), 0), np.float32) if values is None or name in unused else values)
    return parts[0], parts[1], unused


def _scale_pixels(scales: Scales, images: np.ndarray, train: np.ndarray, factor: int) -> None:
    mean, sd = _moments(images, train, factor)
    varies = sd > 1e-9 * sd.max()  # a monitor's unused colour does not
    scales.pixel_mean[:, 0, 0], scales.pixel_sd[:, 0, 0] = mean, torch.where(varies, sd, sd.max() if sd.any() else 1)
    scales.contrast[:, 0, 0] = varies * (sd if factor == 1 else _moments(images, train, 1)[1])
    scales.pixel_range[:] = torch.tensor([float(images.min()), float(images.max())])


def _moments(images: np.ndarray, train: np.ndarray, factor: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation."""
    moments = [(torch.var_mean(shrink(b, factor).double(), (0, 2, 3)), len(b)) for b in batches(images, train)]
    shares = torch.tensor([count / len(train) for _, count in moments], dtype=torch.float64)
    variances, means = (torch.stack([own[at] for own, _ in moments]).nan_to_num() for at in (0, 1))
    return shares @ means, (shares @ (variances + (means - shares @ means) ** 2)).sqrt()


def _scale_states(scales: Scales, states: np.ndarray) -> None:
    for at, column in enumerate(states.T):
        if len(known := column[~np.isnan(column)].astype(float)):
            scales.state_mean[at], scales.state_median[at] = known.mean(), np.median(known)
        scales.state_sd[at] = known.std() if len(known) and np.ptp(known) else torch.inf


def _scale_responses(scales: Scales, values: np.ndarray, loss: str) -> tuple[list[str], bool, Tensor, Tensor]:
    """Returns the statuses, whether the loss is Poisson, each neuron's zero, and the standardised means."""
    responses = np.ma.masked_invalid(values, copy=False)
    lowest, mean = responses.min(axis=0).filled(0), responses.mean(axis=0, dtype=float).filled(np.nan)
    enough = responses.count(axis=0) >= FEWEST_RESPONSES
    if not (fitted := enough & (responses.max(axis=0).filled(0) > lowest)).any():
        raise UserError("No neuron's responses vary over the training trials. Are they withheld, or all missing?")
    parts = np.array_split(responses, -(-responses.shape[1] // TRIALS_AT_ONCE), axis=1)
    sd = np.concatenate([np.ma.std(part, axis=0, dtype=float).filled(0) for part in parts])
    negative = np.flatnonzero(fitted & (lowest < -NEGATIVE_ROUNDING * sd))
    if len(negative) and loss == "poisson":
        raise UserError(
            f"{len(negative):,} neurons have negative responses, such as {lowest[negative[0]]:.3g} in neuron "
            f"{negative[0]}. The Poisson loss needs counts or deconvolved activity. Use --loss gaussian."
        )
    rectified, scale = loss != "gaussian" and not len(negative), np.maximum(sd, SCALE_FLOOR * sd[fitted].mean())
    zeros, above = np.where(fitted & rectified, 0, mean), np.where(fitted & rectified, mean, 0)
    for neuron in np.flatnonzero(fitted & rectified & (lowest > 0)):
        # Responses that never reach zero, such as amplitudes, have a floor, about which their noise is least.
        own = responses[:, neuron].compressed()
        zeros[neuron] = min(np.quantile(own, FLOOR_SHARE), lowest[neuron] + FLOOR_REACH * sd[neuron])
        above[neuron] = (own - zeros[neuron]).clip(min=0).mean()
    scales.response_scale[:], scales.response_offset[:] = (
        torch.from_numpy(scale * fitted),
        torch.from_numpy(mean - above),
    )
    statuses = np.select([fitted, enough], [OK, "constant responses"], "too few responses").tolist()
    return statuses, rectified, torch.from_numpy(zeros).float(), torch.from_numpy(above / scale).float()


def _centred_cortex(positions: np.ndarray | None) -> Tensor | None:
    if positions is None or (positions == positions[0]).all():
        return None
    cortex = torch.from_numpy(positions)
    centred = cortex - cortex.mean(0)
    return centred / centred.abs().max()


def _shrink_factor(height: int, width: int, chosen: int | None, pixels: int) -> int:
    factor = chosen or min(max(1, round((height * width / pixels) ** 0.5)), height, width)
    if factor > min(height, width) or height * width > MAX_PIXELS * factor**2:
        raise UserError(
            f"Images of {height} x {width} pixels, shrunk by {factor}, must keep at least one row and column, "
            f"and at most {MAX_PIXELS:,} pixels. Change shrink."
        )
    return factor
