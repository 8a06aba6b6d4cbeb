"""Most exciting inputs: find each chosen neuron's, judge it, and add what was asked for beside it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.errors import UserError
from respona.images.data.scan import Stimuli
from respona.images.experiments import choice, diverse, fields, judging
from respona.images.experiments.canvas import Canvas
from respona.images.experiments.controls import Naturals, controls_of, masks_of
from respona.images.experiments.judging import Judge
from respona.images.experiments.mei_record import MeiRecord
from respona.images.experiments.pngs import as_bytes, from_bytes
from respona.images.experiments.probe import Probe
from respona.images.experiments.search import Search
from respona.images.models.input_checks import check_fits
from respona.images.models.prediction import running_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import MeiSettings
from respona.images.training.loop import Checkpoint
from respona.settings import Progress, no_progress
from respona.status import OK

NATURAL_IMAGES, CONTROL_IMAGES = 3, 7
Arrays = dict[str, np.ndarray]  # each has a row for each neuron of a batch


@dataclass
class _Steps:
    """Tells the progress in steps of single images, of which the number is known beforehand."""

    progress: Progress
    done: int = 0
    total: int = 1

    def add(self, steps: int) -> None:
        self.done += steps
        self.progress("Steps of ascent", min(self.done, self.total), self.total)


@running_networks()
def find_meis(
    scans: Sequence[ScanRecord],
    settings: MeiSettings,
    shown: Stimuli | None = None,
    judged_by: ScanRecord | None = None,
    *,
    progress: Progress = no_progress,
    checkpoints: Callable[[int], Checkpoint] | None = None,
) -> MeiRecord:
    """`scans` and `judged_by` have passed `choice.check_alike`. The best natural images are sought among `shown`.

    `checkpoints` gives the place where each batch of neurons is kept, by its first row.
    """
    canvas, statuses = Canvas.of(scans[0]), choice.statuses_of(scans)
    probe, neurons = Probe([scan.network for scan in scans], canvas), choice.choose(scans, statuses, settings)
    choice.check_size(
        len(neurons) * math.prod(canvas.shape) * (1 + CONTROL_IMAGES * settings.controls + settings.diverse)
    )
    if settings.screen and settings.zoom and (np.multiply(canvas.shape[1:], settings.zoom) > settings.screen).any():
        raise UserError(f"At --zoom {settings.zoom:g}, images of {canvas.shape[1:]} do not fit the screen. Lower it.")
    if shown is not None:
        check_fits(scans[0].network, shown := scans[0].sized(shown))
    usable, steps = np.flatnonzero(statuses == OK if (statuses == OK).any() else scans[0].fitted), _Steps(progress)
    search = Search.of(probe, settings, torch.from_numpy(usable), steps.add)
    judge = Judge.among(probe, scans[-1]) if judged_by is None else Judge(Probe([judged_by.network], canvas), judged_by)
    naturals = None
    if settings.controls and (shown is not None or len(canvas.examples)):
        images = canvas.images(canvas.examples).cpu().numpy() if shown is None else shown.images
        naturals = Naturals.among(images, probe, neurons.tolist(), progress)

    statuses, blank = statuses[neurons], canvas.background.cpu().numpy()
    found: Arrays = {"meis": np.repeat(blank[None], len(neurons), axis=0), "activation": np.full(len(neurons), np.nan)}
    wanted, each = np.flatnonzero(statuses == OK), _steps_of_a_neuron(search)
    steps.total = each * len(wanted)
    for start in range(0, len(wanted), probe.batch_size):
        rows, checkpoint = wanted[start : start + probe.batch_size], checkpoints and checkpoints(start)
        if checkpoint and (saved := checkpoint.load()):
            batch = {name.partition(" ")[2]: saved[name] for name in sorted(saved)}
        else:
            steps.done = each * start
            candidates = None if naturals is None else naturals.images[naturals.best[rows]]
            batch = _find(search, judge, torch.from_numpy(neurons[rows]).to(canvas.device), candidates)
            if checkpoint and start + len(rows) < len(wanted):
                checkpoint.save({f"{place:02} {name}": batch[name] for place, name in enumerate(batch)})  # in order
        moved = batch.pop("moved")
        statuses[rows[~moved]] = choice.FLAT
        statuses[rows[batch["activation"] < batch["blank_activation"]]] = choice.BELOW_BLANK
        for name, values in batch.items():
            if name not in found:
                found[name] = _unfilled(len(neurons), values, blank)
            found[name][rows[moved]] = values[moved]
    progress("Steps of ascent", max(steps.total, 1), max(steps.total, 1))

    arrays = {name: found.pop(name) for name in list(found) if found[name].ndim > 1}
    table = pd.DataFrame({"neuron": neurons, "neuron_id": np.array(scans[0].names, object)[neurons]} | found)
    if shown is not None and naturals is not None:
        arrays["naturals"] = naturals.images[naturals.best[:, :NATURAL_IMAGES]].astype(np.float32)
        arrays["naturals"][statuses != OK] = blank
        best = {"natural_trial": pd.array(naturals.best[:, 0], "Int64"), "natural_activation": naturals.activations}
        table = table.join(pd.DataFrame(best).where(pd.Series(statuses == OK), axis=0))
    return MeiRecord(
        settings=settings,
        table=_completed(table, statuses, scans, settings, canvas),
        arrays=arrays,
        monitor=canvas.monitor,
        background=np.median(blank, axis=(1, 2)).tolist(),
        norm=search.norm,
        members=len(probe.members),
        method=search.method,
        jitter=search.jitter,
        shift=_shift(search),
        judge=None if judge is None else "run" if judge.makers is None else "member",
    )


def _steps_of_a_neuron(search: Search) -> int:
    (exploring, finishing), settings = search.steps, search.settings
    controls = exploring + finishing * (1 + len(search.probe.members) * search.probe.has_several_cores)
    each_diverse = diverse.STEPS + diverse.REPAIRS * diverse.REPAIR_STEPS
    return exploring + finishing + controls * settings.controls + each_diverse * settings.diverse


def _shift(search: Search) -> float:
    return max(judging.SHIFT * search.field_diameter, (search.settings.jitter or 0) / 2)


def _find(search: Search, judge: Judge | None, neurons: Tensor, candidates: np.ndarray | None) -> Arrays:
    """A member can judge only what it has not shaped. It ranks the others' image, and then all finish that together."""
    search, probe, settings = search.within_apertures(neurons), search.probe, search.settings
    drafts = search.explore(judge.makers if judge and judge.makers else probe, neurons)
    meis = search.finish(probe, drafts, neurons)
    found = _described(search, meis, neurons)
    if judge:
        found |= judge(drafts if judge.makers else meis, neurons)
    if settings.controls:
        found |= controls_of(search, meis, neurons, candidates)
    if settings.diverse:
        found |= diverse.diverse_images(search, meis, neurons, settings.diverse)
    return {
        name: (probe.canvas.images(tensor) if tensor.ndim > 3 else tensor).cpu().numpy()
        for name, tensor in found.items()
    }


def _described(search: Search, meis: Tensor, neurons: Tensor) -> dict[str, Tensor]:
    probe, canvas, gamma = search.probe, search.probe.canvas, search.settings.gamma
    saved = from_bytes(as_bytes(canvas.images(meis).cpu().numpy(), canvas.monitor, gamma), canvas.monitor, gamma)
    activation, blank, masks = probe(meis, neurons), probe(meis * 0, neurons), masks_of(meis)
    x, y = fields.centres(meis.square().sum(1) * masks, faint=0).T
    return {
        "meis": meis,
        "moved": activation - blank > 1e-6 * probe.networks[0].scales.response_scale[neurons],
        "activation": activation,
        "png_activation": probe(canvas.contrasts(torch.from_numpy(saved)), neurons),
        "blank_activation": blank,
        "x_pixels": x,
        "y_pixels": y,
        "diameter": fields.diameters(masks.sum((1, 2))),
        "shift_kept": (judging.shifted_activation(probe, meis, neurons, _shift(search)) - blank) / (activation - blank),
    }


def _unfilled(count: int, like: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Rows for neurons that get nothing: blank images, empty masks, or NaN."""
    if like.ndim == 1:
        return np.full(count, np.nan)
    return np.broadcast_to(blank if like.ndim > 3 else False, (count, *like.shape[1:])).copy()


def _completed(
    table: pd.DataFrame, statuses: np.ndarray, scans: Sequence[ScanRecord], settings: MeiSettings, canvas: Canvas
) -> pd.DataFrame:
    """With the verdicts, and the places in all units."""
    largest = judging.largest_recorded(scans)[table["neuron"]]
    table = table.assign(over_recorded=table["activation"] / np.where(largest > 0, largest, np.nan))
    if "x_pixels" in table:
        table = fields.in_all_units(table, canvas.shape[1:], settings.degrees)
    if "diverse_count" in table:
        table = table.astype({"diverse_count": "Int64"})
    failed = judging.failed_checks(table)
    return table.assign(
        correlation=np.mean([scan.held_out_correlations[table["neuron"]] for scan in scans], axis=0),
        failed=[" ".join(failed.columns[row]) for row in failed.to_numpy()],
        status=np.where(failed.any(axis=1), judging.FRAGILE, statuses),
    )
