"""Most exciting inputs as a figure and as a page."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from respona.errors import UserError
from respona.images.experiments.mei_record import FAMILY, MeiRecord, as_bytes
from respona.io import arrays, storage
from respona.page.html import Page, Picture, Section
from respona.page.references import cited_in
from respona.status import OK

GALLERY_VALUES = 2_000_000
_CAPTIONS = {"mei": "Most exciting", "lei": "Least exciting", "gabor": "Best Gabor", "mask": "Receptive field"}


def gallery(result: MeiRecord) -> str:
    table, pictures = result.table, pictures_of(result)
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


def pictures_of(result: MeiRecord) -> list[Picture]:
    return list(_by_neuron(result.meis, result.found, result.table["neuron"].tolist(), result.monitor).values())


def stored_meis(run: Path, given: str | Path | None) -> dict[tuple[str, int], Picture]:
    """For the run's report, by scan and neuron: from the given folder, or from those inside the run made from it."""
    pictures, model = dict[tuple[str, int], Picture](), storage.file_hash(run / storage.MODEL)
    for folder in [Path(given)] if given else sorted(file.parent for file in run.glob("*/meis.npy")):
        manifest = storage.read_manifest(folder)
        if manifest.get("family") != FAMILY or model not in [made["sha256"] for made in manifest["inputs"]["runs"]]:
            if given:
                raise UserError(f"{folder} holds no most exciting inputs of {run}. Give the --out of its `images mei`.")
            continue
        meis = arrays.load_array(folder / "meis.npy")
        found = _by_neuron(meis, manifest["found"], manifest["neurons"], manifest["black_and_white"])
        pictures |= {(manifest["scan"], neuron): picture for neuron, picture in found.items()}
    return pictures


def _by_neuron(meis: np.ndarray, rows: Any, neurons: list[int], monitor: tuple[float, float]) -> dict[int, Picture]:
    """As many of these rows as a page has room for."""
    return {
        neurons[row]: Picture.of(viewable(as_bytes(meis[row], monitor)), f"Neuron {neurons[row]}")
        for row in rows[: max(1, GALLERY_VALUES // meis[0].size)]
    }


def viewable(picture: np.ndarray) -> np.ndarray:
    """Colour last, or the channels side by side."""
    return picture.transpose(1, 2, 0) if len(picture) == 3 else np.hstack(list(picture))


def _details(result: MeiRecord) -> Iterator[Section]:
    for row, neuron in enumerate(result.table.to_dict("records")):
        if neuron["status"] != OK:
            yield Section(f"Neuron {neuron['neuron']}", f"It has no image: {neuron['status']}.")
            continue
        rates = {name.removesuffix("_activation"): value for name, value in neuron.items()} | {
            "mei": neuron["activation"]
        }
        rates["natural-1"] = rates.get("natural", np.nan)
        shown = result.pictures(row)
        captions = {name: _CAPTIONS.get(name, name.replace("natural-", "Natural image ")) for name in shown}
        pictures = [
            Picture.of(viewable(pixels), captions[name] + (f": {rates[name]:.3g}" if name in rates else ""))
            for name, pixels in shown.items()
        ]
        yield Section(f"Neuron {neuron['neuron']}", "With the model's response to each.", pictures=pictures)
