"""The records as the tables that users read. Only `units` has rows for units that were not fitted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from respona.io.cells import MISSING
from respona.io.tables import ROWS_AT_ONCE
from respona.spikes.design.terms import Breath
from respona.spikes.fitting.history import bin_edges
from respona.spikes.results.records import Part, UnitResult
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.features import Features
from respona.status import OK

_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d+)?"
Rows = dict[str, Any]  # columns of one length. A plain value fills its column.
Table = Callable[[Sequence[Part], SpikeSettings], pd.DataFrame]


def units(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    rows = []
    for part in parts:
        for index, unit in enumerate(part.units):
            row = _unit_row(part, unit, settings) | ({"recording": part.recording} if part.recording else {})
            given = part.session | {name: values[index] for name, values in part.unit_columns.items()}
            rows.append(row | {_free_name(name, row, "unit"): value for name, value in given.items()})
    table = pd.DataFrame(rows)
    table = table.astype({name: "Int64" for name in ("cluster", "phase_cluster") if name in table})
    return _flagged(table, "responsive", untested=(table["status"] == OK) & table["p_value"].isna())


def _unit_row(part: Part, unit: UnitResult, settings: SpikeSettings) -> Rows:
    of_spikes, goodness, phase = settings.noise != "gaussian", unit.goodness, unit.phase
    row = {
        "unit": unit.name,
        "status": unit.status,
        "spikes" if of_spikes else "samples": unit.count,
        "baseline_hz": unit.baseline if of_spikes else np.nan,
        "bits_per_spike": unit.gain if of_spikes else np.nan,
        "p_value": unit.p_value,
        "responsive": unit.responsive,
        "ks_p": goodness.p_value if goodness else np.nan,
        "cluster": unit.cluster,
        "preferred_phase": phase.preferred if phase and phase.tuned else np.nan,
    }
    if not of_spikes:
        row |= {"baseline": unit.baseline, "variance_explained": unit.gain}
    for breath in (term for term in part.terms if isinstance(term, Breath) and part.fitted):
        values = unit.coefficients.get(breath.key, np.full(breath.size, np.nan))
        cosine, sine = 2 * values @ breath.harmonics[:, :2] / breath.size
        row |= {
            "phase_p": phase.p_value if phase else np.nan,
            "phase_cluster": phase.cluster if phase else None,
            "breathing_depth": np.hypot(cosine, sine),
            "breathing_phase": np.arctan2(sine, cosine) % (2 * np.pi),
        }
    if settings.method == "unrolled":
        row["penalty"] = unit.penalty
    if settings.factors:
        row["shared_variance"] = unit.shared_variance
    spans = part.recorded.blocks if unit.present is None else part.recorded.blocks[unit.present]
    return row | {
        "ks_distance": goodness.distance if goodness else np.nan,
        "psth_explained": unit.psth_explained,
        "observed_start": spans[0, 0] if unit.count else np.nan,
        "observed_stop": spans[-1, 1] if unit.count else np.nan,
    }


def kernels(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for name, response in unit.responses.items():
            shape = np.where(np.isnan(response.change[:, :1]), np.nan, response.shape)
            lags = part.lagged[response.term].lags
            yield (
                {"kernel": name, "lag": lags}
                | _intervals("value", shape)
                | _intervals("change", response.change, "change_")
            )

    return _stacked(parts, rows, "kernel lag value low high change change_low change_high")


def responses(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    """A kernel's sizes and times are given only where it is not zero."""

    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for name, response in unit.responses.items():
            verdicts = {
                "kernel": name,
                "p_value": response.p_value,
                "responsive": response.responsive,
                "distinct": response.distinct,
            }
            features = vars(response.features if response.responsive else Features())
            yield verdicts | features | {"amplitudes": response.amplitudes or None, "reach": response.reach}

    table = _stacked(parts, rows, f"kernel p_value responsive distinct {' '.join(asdict(Features()))} amplitudes reach")
    return _flagged(table, "responsive", "distinct", untested=table["p_value"].isna())


def amplitudes(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    return pd.concat(amplitudes_in_pieces(parts, settings), ignore_index=True)


def amplitudes_in_pieces(parts: Sequence[Part], settings: SpikeSettings) -> Iterator[pd.DataFrame]:
    """The whole table takes several times the memory of the result. All pieces have the same columns."""
    is_informed = any(
        single.informed is not None for part in parts for unit in part.fitted for single in unit.singles.values()
    )
    names = ["kernel", "event", "time", "amplitude", "low", "high", "p_response", "added_spikes"]
    names += ["informed_amplitude"] * is_informed
    keys = dict.fromkeys(name for part in parts for name in part.recorded.inputs.events.columns)
    columns = {_free_name(name, ["unit", "recording", *names], "event"): name for name in keys}

    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        if not unit.singles:
            return
        singles, events = list(unit.singles.values()), part.recorded.inputs.events
        counts = [len(single.p_response) for single in singles]

        def joined(field: str) -> np.ndarray:
            each = (getattr(single, field) for single in singles)
            return np.concatenate(
                [
                    np.full(n, np.nan, np.float32) if values is None else values
                    for values, n in zip(each, counts, strict=True)
                ]
            )

        table = {
            "kernel": np.array(list(unit.singles), object).repeat(counts),
            "time": np.concatenate([part.onsets(single) for single in singles]),
        }
        table |= _intervals("amplitude", joined("amplitudes")) | {"p_response": joined("p_response")}
        table |= {"added_spikes": joined("added_spikes"), "informed_amplitude": joined("informed")}
        order = np.arange(sum(counts))
        if not part.events_were_found:
            indices = np.concatenate([part.recorded.seen[single.event_type] for single in singles])
            table |= {"event": events.rows[indices]}
            table |= {name: values[indices] for name, values in theirs.items()}
            order = np.argsort(table["event"], kind="stable")
        order = order[np.isfinite(table["amplitude"][order])]
        yield {name: values[order] for name, values in table.items()}

    for part in parts:
        given = part.recorded.inputs.events.columns
        theirs = {name: _typed(given[key]) for name, key in columns.items() if key in given}
        size = sum(len(single.p_response) for unit in part.fitted for single in unit.singles.values())
        for chosen in np.array_split(np.arange(len(part.fitted)), size // ROWS_AT_ONCE + 1):
            yield _stacked([part], rows, [*names, *columns], chosen)


def contributions(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    gain = "bits" if settings.noise != "gaussian" else "variance_explained"

    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for name, contribution in unit.contributions.items():
            yield {
                "term": name,
                gain: contribution.gain,
                "p_value": contribution.p_value,
                "encodes": contribution.encodes,
            }

    return _stacked(parts, rows, list(dict.fromkeys(["term", "bits", "p_value", "encodes", gain])))


def tuning(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for term in (term for term in part.terms if term.key in unit.curves):
            rates = unit.curves[term.key]
            columns = term.labels() | _intervals("rate", rates)
            yield {"term": term.name} | {name: values[np.isfinite(rates[:, 0])] for name, values in columns.items()}

    return _stacked(parts, rows, "term x y rate low high")


def contrasts(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    firsts = {contrast_name(*pair): pair[0] for pair in settings.compared}

    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for name, contrast in unit.contrasts.items():
            labels = {"contrast": name, "lag": part.kernels[firsts[name]].lags}
            yield (
                labels
                | _intervals("difference", contrast.difference)
                | {"p_value": contrast.p_value, "differs": contrast.differs}
            )

    return _stacked(parts, rows, "contrast lag difference low high p_value differs")


def contrast_name(first: str, second: str) -> str:
    return f"{first} - {second}"


def effects(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        for effect in unit.effects:
            rates = {} if effect.rates is None else _intervals("rate_effect", effect.rates, "rate_")
            tests = {"p_value": effect.p_value, "misfit_p": effect.misfit_p}
            yield (
                {"kernel": effect.kernel, "covariate": effect.covariate}
                | _intervals("effect", effect.values)
                | rates
                | tests
            )

    return _stacked(parts, rows, "kernel covariate effect low high p_value rate_effect rate_low rate_high misfit_p")


def history(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    edges = bin_edges(settings.history)

    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        if unit.history is not None:
            yield {"start": edges[:-1], "stop": edges[1:]} | _intervals("value", unit.history)

    return _stacked(parts, rows, "start stop value low high")


def phases(parts: Sequence[Part], settings: SpikeSettings) -> pd.DataFrame:
    def rows(part: Part, unit: UnitResult) -> Iterator[Rows]:
        if unit.phase is not None:
            yield {"phase": phase_middles(len(unit.phase.histogram)), "amplitude": unit.phase.histogram}

    return _stacked(parts, rows, "phase amplitude")


def phase_middles(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * 2 * np.pi / count


# Every run has these. It has the others if they have rows.
ALWAYS: dict[str, Table] = {"units": units, "kernels": kernels, "responses": responses, "amplitudes": amplitudes}
TABLES: dict[str, Table] = ALWAYS | {
    table.__name__: table for table in (contributions, tuning, contrasts, effects, history, phases)
}


def _intervals(name: str, values: np.ndarray, prefix: str = "") -> Rows:
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), values.T, strict=True))


def _typed(values: np.ndarray) -> np.ndarray:
    """A user's column as numbers, if that is all it holds. A name such as 007 stays text."""
    if values.dtype != object:
        return values
    texts = pd.Series(values).mask(pd.Series(values).isin(MISSING))
    return pd.to_numeric(texts).to_numpy() if texts.dropna().astype(str).str.fullmatch(_PLAIN_NUMBER).all() else values


def _free_name(name: str, taken: Iterable[str], owner: str) -> str:
    """For a column of the user's, which may have the name of one of ours."""
    return f"{owner}_{name}" if name in taken else name


def _flagged(table: pd.DataFrame, *names: str, untested: pd.Series) -> pd.DataFrame:
    """With these flags blank where there was no test."""
    if not untested.any():
        return table
    return table.assign(**{name: table[name].astype("boolean").mask(untested) for name in names})


def _stacked(
    parts: Sequence[Part],
    rows_of: Callable[[Part, UnitResult], Iterable[Rows]],
    columns: str | list[str],
    chosen: np.ndarray | None = None,
) -> pd.DataFrame:
    """The rows of all fitted units, or of the chosen among them. A column that some rows lack is blank there."""
    names = [
        "unit",
        *(columns.split() if isinstance(columns, str) else columns),
        *["recording"] * bool(parts[0].recording),
    ]
    pieces = [
        rows | {"unit": unit.name, "recording": part.recording}
        for part in parts
        for unit in (part.fitted if chosen is None else np.array(part.fitted, object)[chosen])
        for rows in rows_of(part, unit)
    ]
    counts = [next((len(column) for column in rows.values() if _is_column(column)), 1) for rows in pieces]
    table = {}
    for name in names:
        values = [rows.get(name, np.nan) for rows in pieces]
        if any(map(_is_column, values)):
            each = (
                value if _is_column(value) else np.full(count, value)
                for value, count in zip(values, counts, strict=True)
            )
            table[name] = np.concatenate(list(each))
        else:
            table[name] = pd.Series(values, dtype=None if values else float).array.repeat(counts)
    return pd.DataFrame(table, copy=False)


def _is_column(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0
