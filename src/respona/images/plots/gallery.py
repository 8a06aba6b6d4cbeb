"""Most exciting inputs as a figure and as a page."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from respona.images.experiments.mei_record import MeiResult, viewable
from respona.page.html import Page, Picture, Section
from respona.page.references import cited_in
from respona.status import OK

_CAPTIONS = {"mei": "Most exciting", "lei": "Least exciting", "gabor": "Best Gabor", "mask": "Receptive field"}


def gallery(result: MeiResult) -> str:
    table, pictures = result.table, result.gallery()
    caption = "As the PNGs show them." + f" These are the first {len(pictures):,}." * (
        len(pictures) < len(result.found)
    )
    blurred = f", with the gradient blurred by {result.settings.blur:g} pixels at first" * bool(result.settings.blur)
    methods = (
        f"Each neuron's most exciting input (Walker and others, 2019) was found with Respona {version('respona')}, by "
        f"gradient ascent on the mean prediction of {result.members} model{'s' * (result.members > 1)} at an L2 norm "
        f"of {result.norm:.3g} in standardised pixels{blurred}. Any behaviour and pupil position were held at their "
        "medians."
    )
    return Page(
        title="Most exciting inputs",
        summary=[result.summary],
        sections=[Section("Gallery", caption, pictures=pictures)],
        table_title="Neurons",
        table=table,
        details=_details(result) if result.settings.controls else (),
        detail_panels=False,
        no_detail="The page has no room for this neuron. Its images are in the folder png.",
        methods=methods,
        references=cited_in(methods),
        settings=result.settings.model_dump(),
    ).render()


def _details(result: MeiResult) -> Iterator[Section]:
    for row, own in enumerate(result.table.to_dict("records")):
        if own["status"] != OK:
            yield Section(f"Neuron {own['neuron']}", f"It has no image: {own['status']}.")
            continue
        rates = {name.removesuffix("_activation"): value for name, value in own.items()} | {"mei": own["activation"]}
        rates["natural-1"] = rates.get("natural", np.nan)
        shown = result.pictures(row)
        captions = {name: _CAPTIONS.get(name, name.replace("natural-", "Natural image ")) for name in shown}
        pictures = [
            Picture.of(viewable(pixels), captions[name] + (f": {rates[name]:.3g}" if name in rates else ""))
            for name, pixels in shown.items()
        ]
        yield Section(f"Neuron {own['neuron']}", "With the model's response to each.", pictures=pictures)
