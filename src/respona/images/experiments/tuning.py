"""The classical experiment on model neurons: map the receptive field, and show gratings.

Every neuron sees the same full-field gratings, of all orientations and frequencies. Each then sees its own best one at
other phases, sizes and contrasts. Responses keep a first axis for the ensemble's members.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from respona.images.experiments import choice, fields, indices
from respona.images.experiments.canvas import Canvas, disc
from respona.images.experiments.gratings import ORIENTATIONS, Gratings
from respona.images.experiments.probe import Probe
from respona.images.experiments.tuning_record import TuningRecord
from respona.images.models.prediction import running_networks
from respona.images.results.scan import ScanRecord
from respona.images.settings import TuneSettings
from respona.settings import Progress, no_progress
from respona.status import OK

AVERAGED_PHASES = torch.arange(
    0, 360, 72.0
)  # an odd number averages a rectified wave far better than the next even one
PHASES = torch.arange(0, 360, 45.0)
CONTRASTS = 2.0 ** torch.arange(-5, 1)
SIZES, FIELD_IMAGES = 10, 6
MOSTLY_SHOWN = 0.75  # of a disc; with less on the trained part of the screen, its size means little
UNEXCITED = "no grating excites it"
_OF_GRATINGS = "^(orientation|frequency|phase|f1_f0|suppression|best_size|c50|beyond)"  # columns
Columns = dict[str, Tensor]


@dataclass(frozen=True)
class _Curve:
    values: Tensor  # (points,)
    responses: Tensor  # (members, neurons, points)
    beyond: Tensor  # (neurons, points): whether the stimulus is beyond those of training


@running_networks()
def measure_tuning(scan: ScanRecord, settings: TuneSettings, progress: Progress = no_progress) -> TuningRecord:
    canvas, statuses = Canvas.of(scan), choice.statuses_of([scan])
    probe, neurons = Probe([scan.network], canvas), choice.choose([scan], statuses, settings)
    choice.check_size(len(neurons) * math.prod(canvas.shape[1:]))
    gratings, statuses = Gratings(canvas, scan.network.architecture.shrink), statuses[neurons]
    contrast, rows = settings.contrast or gratings.usual_contrast, np.flatnonzero(statuses == OK)
    table = pd.DataFrame({"neuron": neurons, "neuron_id": np.array(scan.names, object)[neurons]})
    maps, curves, columns = np.zeros((len(neurons), *canvas.shape[1:]), np.float32), [], []
    if len(rows):
        wanted = torch.from_numpy(neurons[rows]).to(canvas.device)
        sweeps = _sweep(probe, gratings, contrast, wanted, progress)
        progress("Neurons", 0, len(rows))
        for some in torch.arange(len(rows)).split(probe.batch_size):
            own_maps, own_curves, indices = _measure(probe, gratings, contrast, wanted[some], sweeps[:, some])
            maps[rows[some.numpy()]] = own_maps.cpu()
            columns.append(indices)
            curves.append(own_curves)
            progress("Neurons", int(some[-1]) + 1, len(rows))
    table = table.join(pd.concat(columns).set_axis(rows) if columns else pd.DataFrame(columns=["x_pixels", "y_pixels"]))
    if len(rows):
        statuses[rows[~(table["peak_response"] > table["blank_response"]).to_numpy()[rows]]] = UNEXCITED
        statuses[rows[~maps[rows].any(axis=(1, 2))]] = choice.FLAT
        table.loc[statuses == UNEXCITED, table.filter(regex=_OF_GRATINGS).columns] = np.nan
        table.loc[statuses == choice.FLAT, table.columns[2:]] = np.nan
    table = fields.in_all_units(table, canvas.shape[1:], settings.degrees)
    return TuningRecord(
        settings=settings,
        table=table.assign(correlation=scan.held_out_correlations[neurons], status=statuses),
        curves=pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=["neuron", "curve"]),
        fields=maps,
        contrast=contrast,
        members=len(probe.members),
        knows_training=gratings.trained_contrasts is not None,
    )


def _sweep(probe: Probe, gratings: Gratings, contrast: float, neurons: Tensor, progress: Progress) -> Tensor:
    """(members, neurons, orientations, frequencies) responses to full-field gratings, averaged over their phases."""
    frequency, phase = torch.cartesian_prod(gratings.frequencies, AVERAGED_PHASES).T
    ones, corner, of_orientations = torch.ones_like(phase), torch.zeros(len(phase), 2), []
    for done, orientation in enumerate(ORIENTATIONS.tolist(), start=1):
        shown = gratings(orientation * ones, frequency, phase, contrast * ones, corner)
        responses = torch.stack([member.population(shown)[:, neurons].T for member in probe.members])
        of_orientations.append(responses.unflatten(2, (-1, len(AVERAGED_PHASES))).mean(3).cpu())
        progress("Orientations", done, len(ORIENTATIONS))
    return torch.stack(of_orientations, dim=2)


def _measure(
    probe: Probe, gratings: Gratings, contrast: float, neurons: Tensor, sweeps: Tensor
) -> tuple[Tensor, pd.DataFrame, pd.DataFrame]:
    """For a batch of neurons: their fields, their rows of curves.csv, and those of tuning.csv."""
    of_members = torch.stack([fields.gradient_energy(member, neurons, FIELD_IMAGES) for member in probe.members])
    maps, own_maps = fields.peaking_at_one(of_members.mean(0)), fields.peaking_at_one(of_members)
    blank = _responses(probe, torch.zeros(len(neurons), *probe.canvas.shape, device=neurons.device), neurons)
    curves, beyond = _curves(probe, gratings, contrast, neurons, sweeps, fields.centres(maps))
    above = {name: (curve.values, curve.responses - blank[..., None]) for name, curve in curves.items()}
    columns = _indices(maps.cpu(), {name: (values, responses.mean(0)) for name, (values, responses) in above.items()})
    if len(probe.members) > 1:
        columns |= _spreads(_indices(own_maps.cpu(), above), columns)
    highest = torch.cat([curve.responses.mean(0) for curve in curves.values()], dim=1).amax(1)
    columns |= {"blank_response": blank.mean(0), "peak_response": highest}
    table = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
    flags = pd.DataFrame({name: tensor.numpy() for name, tensor in beyond.items()})
    table["beyond_training"] = [" ".join(flags.columns[row]) for row in flags.to_numpy()]
    long = pd.concat([_as_rows(name, curve, neurons.cpu()) for name, curve in curves.items()])
    return maps, long.sort_index(kind="stable"), table


def _responses(probe: Probe, contrasts: Tensor, neurons: Tensor) -> Tensor:
    return torch.stack([member(contrasts, neurons) for member in probe.members]).cpu()


def _curves(
    probe: Probe, gratings: Gratings, contrast: float, neurons: Tensor, sweeps: Tensor, centres: Tensor
) -> tuple[dict[str, _Curve], Columns]:
    """Each curve is taken at the best point of those before. Adds, by curve, whose best point is beyond training."""
    canvas, frequencies, rows = probe.canvas, gratings.frequencies, torch.arange(len(neurons))
    at_orientation, at_frequency = torch.unravel_index(sweeps.mean(0).flatten(1).argmax(1), sweeps.shape[2:])
    by_orientation, by_frequency = sweeps.mT[:, rows, at_frequency], sweeps[:, rows, at_orientation]
    orientation = indices.preferred_orientation(ORIENTATIONS, by_orientation.mean(0))
    frequency, ones = indices.peak(frequencies, by_frequency.mean(0)), torch.ones(len(neurons))
    sizes = torch.from_numpy(np.geomspace(3 * gratings.shrink, math.hypot(*canvas.shape[1:]) + 4, SIZES)).float()
    discs = torch.stack([disc(centres, size, canvas.shape[1:]) for size in sizes.tolist()])

    def respond(phase: Tensor, own_contrast: float, window: Tensor | float) -> Tensor:
        return _responses(
            probe, gratings(orientation, frequency, phase, own_contrast * ones, centres) * window, neurons
        )

    by_phase = torch.stack([respond(phase * ones, contrast, 1) for phase in PHASES], dim=2)
    phase = PHASES[by_phase.mean(0).argmax(1)]
    by_size = torch.stack([respond(phase, contrast, window) for window in discs], dim=2)
    at_size = by_size.mean(0).argmax(1)
    by_contrast = torch.stack([respond(phase, level, discs[at_size, rows]) for level in CONTRASTS.tolist()], dim=2)

    trained = (
        torch.full(sweeps.shape[2:], torch.inf) if gratings.trained_contrasts is None else gratings.trained_contrasts
    )
    strongest = trained[at_orientation, at_frequency, None]
    whole_discs = disc(torch.tensor([[50.0, 50.0]]), 100, (101, 101)).sum() * (sizes / 100) ** 2
    cut_off = (discs * canvas.varied).sum((2, 3, 4)).T.cpu() < MOSTLY_SHOWN * whole_discs
    curves = {
        "orientation": _Curve(ORIENTATIONS, by_orientation, contrast > trained.T[at_frequency]),
        "frequency": _Curve(frequencies, by_frequency, contrast > trained[at_orientation]),
        "phase": _Curve(PHASES, by_phase, (contrast > strongest).expand(-1, len(PHASES))),
        "size": _Curve(sizes, by_size, cut_off),
        "contrast": _Curve(CONTRASTS, by_contrast, strongest < CONTRASTS),
    }
    saturated = by_size.mean(0) - by_size.mean(0).amin(1, keepdim=True)
    saturated = (saturated >= indices.SATURATED * saturated.amax(1, keepdim=True)).byte().argmax(1)
    return curves, {
        "contrast": contrast > strongest[:, 0],
        "frequency": (at_frequency == 0) | (at_frequency == len(frequencies) - 1),
        "size": cut_off[rows, saturated],
    }


def _indices(maps: Tensor, curves: dict[str, tuple[Tensor, Tensor]]) -> Columns:
    x, y = fields.centres(maps).unbind(-1)
    orientations, by_orientation = curves["orientation"]
    f1_f0 = 2 * indices.first_harmonic(*curves["phase"])
    return {
        "x_pixels": x,
        "y_pixels": y,
        "diameter": fields.diameters(fields.areas(maps)),
        "orientation": indices.preferred_orientation(orientations, by_orientation),
        "orientation_selectivity": indices.first_harmonic(2 * orientations, by_orientation),
        "frequency": indices.peak(*curves["frequency"]),
        "phase_invariance": indices.phase_invariance(f1_f0),
        "suppression": indices.suppression(curves["size"][1]),
        "f1_f0": f1_f0,
        "best_size": indices.first_reaching(*curves["size"], indices.SATURATED),
        "c50": indices.first_reaching(*curves["contrast"], 0.5),
    }


def _spreads(of_members: Columns, of_mean: Columns) -> Columns:
    """Standard deviations over the members. Orientations are taken the short way round."""
    turned = (of_members["orientation"] - of_mean["orientation"] + 90) % 180 - 90
    return {f"{name}_sd": values.std(0) for name, values in (of_members | {"orientation": turned}).items()}


def _as_rows(name: str, curve: _Curve, neurons: Tensor) -> pd.DataFrame:
    """Indexed by the neuron's place in the batch."""
    responses, points = curve.responses.flatten(1).numpy(), len(curve.values)
    low, high = (responses.min(axis=0), responses.max(axis=0)) if len(responses) > 1 else (np.nan, np.nan)
    return pd.DataFrame(
        {
            "neuron": neurons.numpy().repeat(points),
            "curve": name,
            "value": np.tile(curve.values.numpy(), len(neurons)),
            "response": responses.mean(axis=0),
            "low": low,
            "high": high,
            "beyond_training": curve.beyond.flatten().numpy(),
        },
        index=np.arange(len(neurons)).repeat(points),
    )
