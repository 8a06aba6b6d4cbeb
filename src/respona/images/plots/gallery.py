"""Most exciting inputs as a figure and as a page."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from respona.errors import UserError
from respona.images.experiments.judging import FRAGILE
from respona.images.experiments.mei_record import MeiRecord
from respona.images.experiments.pngs import as_bytes
from respona.io import storage
from respona.page.html import Page
from respona.page.panels import Picture
from respona.page.references import cited_in
from respona.page.sections import Section
from respona.status import OK

GALLERY_VALUES = 2_000_000
_CAPTIONS = {
    "mei": "Most exciting",
    "lei": "Least exciting",
    "gabor": "Best Gabor",
    "patch": "Natural patch",
    "mask": "Mask",
}


def gallery(result: MeiRecord) -> str:
    pictures, detailed = pictures_of(result), len(result.arrays) > 1
    caption = "Linear in the pixel values." + f" These are the first {len(pictures):,}." * (
        len(pictures) < len(result.found)
    )
    return Page(
        title="Most exciting inputs",
        summary=[result.summary],
        lead=[Section("Gallery", caption, pictures=pictures)],
        sections=[],
        table_title="Neurons",
        table=result.table,
        details=(neuron_section(result, row) for row in range(len(result.table) * detailed)),
        detail_panels=False,
        no_detail="The page has no room for this neuron. Its images are in the folder png.",
        methods=(text := methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump(),
    ).render()


def methods(result: MeiRecord) -> str:
    settings = result.settings
    judge = "another fit" if result.judge == "run" else "a member of the ensemble, before that took part in the ascent"
    sentences = {
        f"Each neuron's most exciting input (Walker and others, 2019) was found with Respona {version('respona')}, by "
        f"gradient ascent on the mean prediction of {result.members} model{'s' * (result.members > 1)} at an L2 norm "
        f"of {result.norm:.3g} in standardised pixels.": True,
        "Gradients were divided by the square of spatial frequency, and weighted by the covariance of the training "
        "images' colours. Each step added a training image at half its contrast.": result.method == "robust",
        f"They were blurred by {settings.blur:g} pixels at first.": settings.blur,
        f"Each step moved the image by up to {result.jitter:.2g} pixels.": result.jitter,
        f"Images were held within a soft aperture of {settings.aperture or 0:g} pixels.": settings.aperture,
        f"Each was ranked among training images by {judge}.": result.judge,
        "Diverse inputs (Ding and others, 2023) each keep 85% of its effect.": settings.diverse,
        "Any behaviour and pupil position were held at their medians.": True,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)


def pictures_of(result: MeiRecord) -> list[Picture]:
    return list(_by_neuron(result).values())


def stored_meis(run: Path, given: str | Path | None) -> dict[tuple[str, int], Picture]:
    """For the run's report, by scan and neuron: from the given folder, or from those inside the run made from it."""
    pictures, model = dict[tuple[str, int], Picture](), storage.file_hash(run / storage.MODEL)
    for folder in [Path(given)] if given else sorted(file.parent for file in run.glob("*/meis.npy")):
        manifest = storage.read_manifest(folder)
        if manifest.get("family") != MeiRecord.family or model not in [
            entry["sha256"] for entry in manifest["inputs"]["runs"]
        ]:
            if given:
                raise UserError(f"{folder} holds no most exciting inputs of {run}. Give the --out of its `images mei`.")
            continue
        found = _by_neuron(MeiRecord.read(folder, manifest))
        pictures |= {(manifest["scan"], neuron): picture for neuron, picture in found.items()}
    return pictures


def _by_neuron(result: MeiRecord) -> dict[int, Picture]:
    """As many as a page has room for."""
    rows = result.table.iloc[result.found[: max(1, GALLERY_VALUES // result.meis[0].size)]]
    return {
        row.neuron: Picture.of(
            viewable(as_bytes(result.meis[row.Index], result.monitor)),
            f"Neuron {row.neuron}" + ", fragile" * (row.status == FRAGILE),
        )
        for row in rows.itertuples()
    }


def viewable(picture: np.ndarray) -> np.ndarray:
    """Colour last, or the channels side by side."""
    return picture.transpose(1, 2, 0) if len(picture) == 3 else np.hstack(list(picture))


def neuron_section(result: MeiRecord, row: int) -> Section:
    """All the images of the table's row."""
    neuron = result.table.iloc[row].to_dict()
    if neuron["status"] not in (OK, FRAGILE):
        return Section(f"Neuron {neuron['neuron']}", f"It has no image: {neuron['status']}.")
    rates = {name.removesuffix("_activation"): value for name, value in neuron.items() if name.endswith("activation")}
    rates |= {"mei": neuron["activation"], "natural-1": rates.get("natural")}
    pictures = [
        Picture.of(
            viewable(pixels),
            _CAPTIONS.get(name, name.replace("-", " ").capitalize())
            + (f": {rates[name]:.3g}" if name in rates else ""),
        )
        for name, pixels in result.pictures(row).items()
    ]
    return Section(f"Neuron {neuron['neuron']}", "With the model's response to each.", pictures=pictures)
