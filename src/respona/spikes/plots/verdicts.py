"""What a unit's tests found, in the words that its panels carry."""

from dataclasses import dataclass

import numpy as np

from respona.errors import counted
from respona.spikes.design.terms import Filter, Modulator
from respona.spikes.results.measures import verdicts_of
from respona.spikes.results.records import Part, Response, UnitResult
from respona.spikes.results.wording import gain_text, label_of, p_text, sign_of, sign_of_term
from respona.spikes.settings import SpikeSettings

ARROWS = {1: " ↑", -1: " ↓", 0: ""}
CONFOUNDED = "Confounded: see the notes."
MOST_NAMED = 12


def failed(p: float) -> str:
    """A p under 0.05 fails where it is one of many tests."""
    return f"Fails its test ({p_text(p)}{', too weak among so many tests' * bool(p < 0.05)})."


@dataclass(frozen=True)
class Verdicts:
    settings: SpikeSettings
    part: Part
    unit: UnitResult

    @property
    def encoded(self) -> list[str]:
        """The terms that pass their test, the one that matters most on held-out time first."""
        gains = {name: np.nan_to_num(contribution.gain) for name, contribution in self.unit.contributions.items()}
        return sorted(
            (name for name, passes in verdicts_of(self.unit).items() if passes), key=lambda term: -gains.get(term, 0)
        )

    @property
    def in_short(self) -> str:
        """For the table."""
        terms = (label_of(name, self.settings) + ARROWS[sign_of_term(self.unit, name)] for name in self.encoded)
        return ", ".join(terms) or "only all terms together" * self.unit.responsive

    def passes(self, kernel: str) -> bool:
        response = self.unit.responses[kernel]
        return verdicts_of(self.unit).get(kernel, False) or response.responsive

    def of_kernel(self, kernel: str) -> str:
        response = self.unit.responses[kernel]
        if self.part.events_were_found:
            said = "The shape of a typical event."
        elif np.isnan(response.p_value):
            said = "Not tested."
        elif not self.passes(kernel):
            said = failed(response.p_value)
        else:
            said = f"{self._course(response)} ({p_text(response.p_value)})."
            if kernel in (terms := verdicts_of(self.unit)) and terms[kernel] != response.responsive:
                said += f" Borderline: it fails in {'responses' if terms[kernel] else 'contributions'}.csv."
        return said + f" {CONFOUNDED}" * (not response.distinct)

    def _course(self, response: Response) -> str:
        term, sign, features = self.part.lagged[response.term], sign_of(response), response.features
        start, more = f"from {features.latency:.2g} s", "More" if sign > 0 else "Less"
        if response.amplitudes == "signed":
            return f"Events differ in this way, most at {features.peak_lag:.2g} s"
        if isinstance(term, Filter):
            return f"{more} with higher {term.name}, most at a lag of {features.peak_lag:.2g} s"
        if isinstance(term, Modulator):
            covariate = term.covariate
            condition = (
                f"higher {covariate.column}"
                if covariate.level is None
                else f"{covariate.level} than {covariate.levels[0]}"
            )
            return f"{more} with {condition}, {start}"
        rise, fall = self._by(features.rise_hz), self._by(features.fall_hz)
        if not (rise and fall):
            return f"Rises {start}{rise}" if sign > 0 else f"Falls {start}{fall}"
        both = [f"rises from {features.rise_latency:.2g} s{rise}", f"falls from {features.fall_latency:.2g} s{fall}"]
        said = ", then ".join(both if features.rise_latency < features.fall_latency else both[::-1])
        return said[0].upper() + said[1:]

    def _by(self, change: float) -> str:
        """Empty where no change is clear."""
        unit = "" if self.settings.noise == "gaussian" else " Hz"
        return f" by {float(f'{abs(change):.2g}'):g}{unit}" if np.isfinite(change) else ""

    def of_term(self, term: str) -> str:
        if (contribution := self.unit.contributions.get(term)) is None:
            return "Not tested."
        worth = f" Worth {gain_text(contribution.gain, self.settings)}." * bool(np.isfinite(contribution.gain))
        return (
            f"Passes its test ({p_text(contribution.p_value)}).{worth}"
            if contribution.encodes
            else failed(contribution.p_value)
        )

    def of_contrast(self, name: str) -> str:
        contrast = self.unit.contrasts[name]
        return f"They differ ({p_text(contrast.p_value)})." if contrast.differs else failed(contrast.p_value)

    @property
    def of_unit(self) -> str:
        unit, of_spikes = self.unit, self.settings.noise != "gaussian"
        if self.part.events_were_found:
            count = sum((~(single.p_response < 0.5)).sum() for single in unit.singles.values())
            test = f" Against plain noise, {p_text(unit.p_value)}." * bool(np.isfinite(unit.p_value))
            return f"{counted(count, 'event')} found, from the unit's activity alone.{test}"
        said = [self._tests()]
        if unit.phase is not None and unit.phase.tuned:
            said.append(f"It prefers events at {np.degrees(unit.phase.preferred):.0f}° of the breath.")
        if np.isfinite(unit.gain):
            said.append(f"On held-out time the model gains {gain_text(unit.gain, self.settings)} over the baseline.")
        if of_spikes:
            said.append(f"It has {counted(unit.count, 'spike')}, and a baseline of {unit.baseline:.3g} Hz.")
        return " ".join(said)

    def _tests(self) -> str:
        unit, encoded, tested = self.unit, self.encoded, len(verdicts_of(self.unit))
        if np.isnan(unit.p_value):
            return "This run has no tests."
        overall = f"{'Responsive' if unit.responsive else 'Not responsive'} ({p_text(unit.p_value)}"
        overall += ", too weak among so many units" * bool(unit.p_value < 0.05 and not unit.responsive) + ")"
        if tested < 2 and bool(encoded) == unit.responsive:
            return f"{overall}."
        if not encoded and unit.responsive:
            return (
                f"{overall} when all {tested} terms are tested together, though no single one passes: the response is "
                "weak and spread over them, or they can stand in for each other."
            )
        if not encoded:
            return f"{overall}, and none of its {tested} terms passes."
        names = ", ".join(self.in_short.split(", ")[:MOST_NAMED]) + " and more" * (len(encoded) > MOST_NAMED)
        if not unit.responsive:
            return f"{overall} when all terms are tested together, though {names} passes alone. Treat it as borderline."
        return f"{overall}. It encodes {len(encoded)} of {tested} terms: {names}."
