"""From a scan to what training takes. Once that is made, the scan itself can leave memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.errors import UserError, listed
from respona.images.data import screening
from respona.images.data.scan import Scan
from respona.images.data.split import LEFT_OUT, Split
from respona.images.models.architecture import MAX_PIXELS
from respona.images.models.core import CoreShape
from respona.images.models.prediction import batches
from respona.images.models.scales import Scales
from respona.images.settings import ImageSettings
from respona.images.training.data import TrainingData
from respona.images.training.disk_cache import TrialStore
from respona.images.training.scaling import scale_pixels, scale_responses, scale_states
from respona.status import dropped_by_status, record_dropped

TRIALS_AT_ONCE = 256


def prepare(scan: Scan, split: Split, settings: ImageSettings, core: CoreShape, store: TrialStore) -> TrainingData:
    channels, height, width = scan.images.shape[1:]
    factor = _shrink_factor(height, width, settings.shrink, core)
    behavior, pupil, unused = usable_states(
        len(scan.images), scan.behavior, scan.pupil_center, split.train, settings.behavior == "on"
    )
    unused = [*scan.unused, *unused]
    responses, rectified, screened_out = screened(scan.responses, split, settings.loss)
    tiers = split.tiers(len(responses))
    tiers[split.train[np.isnan(responses).all(axis=1)[split.train]]] = LEFT_OUT
    repeats = len(split.train) / len(np.unique(scan.image_of_trial[split.train]))
    if averaged := repeats >= 2 and not behavior.size + pupil.size:
        responses, split = _with_repeats_averaged(responses, scan.image_of_trial, split)
    trials = np.concatenate(split.parts)
    states = torch.from_numpy(np.hstack([behavior, pupil])[trials])
    scales = Scales(channels, states.shape[1], responses.shape[1])
    scale_pixels(scales, scan.images, split.train, factor)
    scale_states(scales, states[: len(split.train)].numpy())
    scaling = scale_responses(scales, responses[split.train], rectified)

    train, validation, test = torch.arange(len(trials)).split([len(part) for part in split.parts])
    seen = trials[: len(train) + len(validation)]
    seen_in_parts = np.array_split(seen, -(-len(seen) // TRIALS_AT_ONCE))
    answered = ~np.isnan(responses).all(axis=1)[split.train]
    dropped = split.dropped + screened_out + record_dropped("trials", {"no response is given": split.train[~answered]})
    dropped += dropped_by_status("neurons", range(len(scaling.statuses)), scaling.statuses)
    return TrainingData(
        name=scan.name,
        images=store.keep((scales.pixels(batch, factor) for batch in batches(scan.images, trials)), len(trials)),
        states=scales.states(states).to(store.device),
        responses=store.keep((scaling.standardised(responses[some]) for some in seen_in_parts), len(seen)),
        train=train[torch.from_numpy(answered)],
        validation=validation,
        test=test,
        trials=trials,
        known_by=scan.known_by[:, trials],
        scales=scales,
        image_shape=(channels, height, width),
        shrink=factor,
        resized=settings.resize is not None,
        behavior=behavior.shape[1],
        rectified=rectified,
        averaged=averaged,
        mean_responses=scaling.means,
        cortex=_centred_cortex(scan.cortex),
        match_ids=scan.match_ids,
        neuron_ids=scan.neuron_ids,
        statuses=scaling.statuses,
        test_responses=scan.responses[split.test],
        test_images=scan.image_of_trial[split.test],
        dropped=dropped + record_dropped("arrays", {f"not used: {listed(unused)}": unused}),
        trial_tiers=tiers,
        trial_fingerprints=scan.fingerprints,
        image_ids=scan.image_ids,
    )


def screened(responses: np.ndarray, split: Split, loss: str) -> tuple[np.ndarray, bool, list[dict[str, Any]]]:
    """The responses without stray values, whether they take the Poisson loss, and the record of what was left out."""
    seen, dropped = np.r_[split.train, split.validation], []
    values = responses[seen]

    def leave_out(stray: np.ndarray, reason: str) -> None:
        values[stray] = np.nan
        for entry in record_dropped("responses", {reason: np.sort(seen[stray.any(axis=1)])}):
            dropped.append(entry | {"count": int(stray.sum())})

    leave_out(screening.absurd_responses(values), "far larger than any other")
    rectified = loss != "gaussian" and not screening.are_signed(values[: len(split.train)])
    if loss == "poisson" and not rectified:
        raise UserError(
            f"There are many negative responses, down to {np.nanmin(values):.3g}. The Poisson loss needs counts or "
            "deconvolved activity. Use --loss gaussian."
        )
    if rectified:
        leave_out(screening.negative_responses(values), "negative where the rest are not, so taken as missing")
    if dropped:
        responses = responses.copy()
        responses[seen] = values
    return responses, rectified, dropped


def _with_repeats_averaged(responses: np.ndarray, images: np.ndarray, split: Split) -> tuple[np.ndarray, Split]:
    """Each image's first trial stands for all, which teaches as much in a fraction of the time."""
    means, firsts = responses.copy(), []
    for trials in (split.train, split.validation):
        firsts.append(trials[np.sort(np.unique(images[trials], return_index=True)[1])])
        means[firsts[-1]] = pd.DataFrame(responses[trials]).groupby(images[trials], sort=False).mean()
    return means, replace(split, train=firsts[0], validation=firsts[1])


def usable_states(
    trials: int, behavior: np.ndarray | None, pupil_center: np.ndarray | None, train: np.ndarray, wanted: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Behaviour and pupil, each without columns if it is absent or constant, as withheld behaviour is."""
    parts, unused = [], []
    for name, values in (("behavior", behavior), ("pupil_center", pupil_center)):
        if values is not None and not (wanted and np.ma.ptp(np.ma.masked_invalid(values[train]), 0).filled(0).any()):
            unused.append(name)
        parts.append(np.empty((trials, 0), np.float32) if values is None or name in unused else values)
    return parts[0], parts[1], unused


def _centred_cortex(positions: np.ndarray | None) -> Tensor | None:
    if positions is None or (positions == positions[0]).all():
        return None
    cortex = torch.from_numpy(positions)
    centred = cortex - cortex.mean(0)
    return centred / centred.abs().max()


def _shrink_factor(height: int, width: int, chosen: int | None, core: CoreShape) -> int:
    factor = chosen or min(max(1, round((height * width / core.usual_pixels) ** 0.5)), height, width)
    if factor > min(height, width) or height * width > MAX_PIXELS * factor**2:
        raise UserError(
            f"Images of {height} x {width} pixels, shrunk by {factor}, must keep at least one row and column, "
            f"and at most {MAX_PIXELS:,} pixels. Change shrink."
        )
    if -(-min(height, width) // factor) < core.smallest_side:
        raise UserError(
            f"This core needs images of more than {core.smallest_side - 1} pixels a side, and gets "
            f"{-(-height // factor)} x {-(-width // factor)}. Use the default recipe and core, or a smaller shrink."
        )
    return factor
