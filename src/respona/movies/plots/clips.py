"""Most exciting clips as frames, animations and a page. Each is stretched to its own largest contrast."""

import base64
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from respona.movies.meis import ClipRecord
from respona.page.html import Page
from respona.page.panels import Picture
from respona.page.sections import Section

VISIBLE = 0.08  # of a clip's largest contrast; frames and margins with less are not drawn
MOST_FRAMES, MOST_ANIMATIONS, MARGIN = 24, 100, 3
SLOWER, PAUSE_MILLISECONDS = 4, 600
SHOWN_SIDE = 160  # pixels, at least


def visible_part(record: ClipRecord, row: int) -> np.ndarray:
    """(frames, height, width, 3) bytes: the last frames, around the neuron's field."""
    contrast = record.clips[row] - record.background
    contrast /= max(np.abs(contrast).max(), 1e-30)
    frames, _, rows, columns = np.nonzero(np.abs(contrast) >= VISIBLE)
    top, left = (max(0, indices.min() - MARGIN) for indices in (rows, columns))
    part = contrast[frames.min() :, :, top : rows.max() + 1 + MARGIN, left : columns.max() + 1 + MARGIN]
    colours = (
        part.repeat(3, 1)
        if part.shape[1] == 1
        else np.pad(part[:, :3], ((0, 0), (0, max(0, 3 - part.shape[1])), (0, 0), (0, 0)))
    )
    pixels = (127.5 * (1 + colours)).round().astype(np.uint8).transpose(0, 2, 3, 1)
    return pixels.repeat(max(1, pixels.shape[2] // 3), 1) if pixels.shape[1] == 1 else pixels  # bars get a height


def frames(record: ClipRecord, row: int) -> list[Picture]:
    """Each with its time before the response."""
    pixels = visible_part(record, row)
    lags = np.arange(len(pixels))[:: -(-len(pixels) // MOST_FRAMES)][::-1]
    return [Picture.of(pixels[-1 - lag], f"{-lag / record.frame_rate:.3f} s") for lag in lags]


def animation(record: ClipRecord, row: int) -> bytes:
    """A GIF, slowed down."""
    pixels = visible_part(record, row)
    zoom = -(-SHOWN_SIDE // max(pixels.shape[1:3]))
    first, *rest = (Image.fromarray(frame.repeat(zoom, 0).repeat(zoom, 1)) for frame in pixels)
    durations = [max(20, round(1000 * SLOWER / record.frame_rate))] * len(rest) + [PAUSE_MILLISECONDS]
    first.save(
        file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations if rest else 0, loop=0
    )
    return file.getvalue()


def page(record: ClipRecord) -> str:
    def animated(row: int) -> Picture:
        source = "data:image/gif;base64," + base64.b64encode(animation(record, row)).decode()
        return Picture(f"Neuron {record.neurons['neuron'].iloc[row]}", source)

    def details() -> Iterator[Section]:
        for row, (neuron, status) in enumerate(zip(record.neurons["neuron"], record.neurons["status"], strict=True)):
            found = row in record.found
            caption = "Its frames, by their time before the response." if found else f"It has no clip: {status}."
            yield Section(f"Neuron {neuron}", caption, pictures=frames(record, row) if found else [])

    caption = f"Around each neuron's field, {SLOWER} times slower, and stretched to the clip's own largest contrast."
    return Page(
        title="Most exciting clips",
        summary=[record.summary],
        sections=[],
        lead=[Section("Animations", caption, pictures=[animated(row) for row in record.found[:MOST_ANIMATIONS]])],
        table_title="Neurons",
        table=record.neurons,
        details=details(),
        detail_panels=False,
        no_detail="The page has no room for this neuron. Its frames are in the folder png.",
        settings=record.settings.model_dump(),
    ).render()


def strip(record: ClipRecord, row: int) -> Image.Image:
    """The frames side by side, the earliest on the left."""
    apart = [np.pad(frame.pixels, ((0, 0), (0, 1), (0, 0)), constant_values=255) for frame in frames(record, row)]
    zoom = -(-SHOWN_SIDE // 2 // max(apart[0].shape[:2]))
    return Image.fromarray(np.hstack(apart)[:, :-1].repeat(zoom, 0).repeat(zoom, 1))
