"""How terms, tests and responses are put into words, in the summary and in the report alike."""

import numpy as np

from respona.spikes.results.records import Response, UnitResult
from respona.spikes.settings import SpikeSettings

SMALLEST_P = 1e-10  # no model of a neuron is right enough to tell smaller ones apart


def p_text(p: float) -> str:
    return f"p < {SMALLEST_P:g}" if p < SMALLEST_P else f"p = {p:.2g}" if p >= 0.001 else f"p = {p:.0e}"


def gain_text(gain: float, settings: SpikeSettings) -> str:
    return f"{gain:z.1%} of the variance" if settings.noise == "gaussian" else f"{gain:z.3f} bits per spike"


def label_of(term: str, settings: SpikeSettings) -> str:
    """A bare number would pass for a count or a unit, so the event type 2 of --by odor is odor 2."""
    if term == "all":
        return "all events"
    is_number = term.lstrip("-")[:1].isdigit() and term.split(":")[0] not in settings.signal_names
    return f"{settings.by or 'type'} {term}" if is_number else term


def shortened(text: str, most: int) -> str:
    """Names often differ only at one end, so both are kept."""
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def sign_of(response: Response) -> int:
    """1 if it is mainly a rise and -1 if mainly a fall. That goes by Hz, in which a PSTH shows it."""
    features = response.features
    if np.isfinite([features.rise_hz, features.fall_hz]).any():
        return 1 if np.nansum([features.rise_hz, features.fall_hz]) > 0 else -1
    return -1 if features.peak < 0 else 1


def sign_of_term(unit: UnitResult, term: str) -> int:
    """Of its one time course; or 0 where it has none or several, as a tuning curve or a column of many labels."""
    courses = [response for name, response in unit.responses.items() if name == term or name.startswith(f"{term}=")]
    is_tuned = any(key.partition(" ")[2] == term for key in unit.curves)
    return sign_of(courses[0]) if len(courses) == 1 and not is_tuned else 0
