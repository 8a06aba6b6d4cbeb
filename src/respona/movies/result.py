"""The results that users get: the plain records, with their figures."""

from typing import TYPE_CHECKING

from respona.errors import UserError
from respona.movies.meis import ClipRecord
from respona.movies.plots import clips, panels, report
from respona.movies.results.fit import FitRecord
from respona.page.sections import Section, draw

if TYPE_CHECKING:
    from respona.page.figures import JournalFigure


class MovieResult(FitRecord):
    """Fitted models with their fields and scores, as a run folder holds them."""

    def plot(self, recording: str | None = None) -> "JournalFigure":
        """The scores beside the baseline's, the mosaic of the fields, and each cluster's time course."""
        chosen = self.recording(recording)
        neurons = self.neurons[self.neurons["recording"] == chosen.name]
        return draw([panels.against_baseline(neurons), panels.mosaic(chosen, neurons), panels.cluster_courses(self)])

    def plot_neuron(self, neuron: int, recording: str | None = None) -> "JournalFigure":
        """Its field, time course and nonlinearity, and some of its test responses beside the predictions."""
        if neuron not in range(count := len((chosen := self.recording(recording)).statuses)):
            raise UserError(f"There is no neuron {neuron!r}. They count from 0 to {count - 1}.")
        title = f"Neuron {neuron}" + f" of {chosen.name}" * (len(self.recordings) > 1)
        return Section(title, panels=panels.neuron(chosen, neuron)).figure()

    def figures(self) -> dict[str, "JournalFigure"]:
        """Those of the report, by their titles."""
        found: dict[str, JournalFigure] = {section.title: section.figure() for section in report.sections(self)}
        if len(scored := self.neurons.dropna(subset="correlation").nlargest(1, "correlation")):
            best = self.plot_neuron(scored["neuron"].iloc[0], scored["recording"].iloc[0])
            found[best.title] = best
        return found


class ClipResult(ClipRecord):
    """Most exciting clips. A neuron whose status is not `ok` has a blank one, and no activation."""

    def plot(self, neuron: int | None = None) -> "JournalFigure":
        """The frames of one neuron's clip, by default the first's."""
        if not (rows := [row for row in self.found if neuron in (None, self.neurons["neuron"].iloc[row])]):
            raise UserError("There is no such clip to draw. See the status column.")
        return Section("", pictures=clips.frames(self, rows[0])).figure()


from_stored = MovieResult.from_stored  # by this name `workflows.runs` opens a run of any family
