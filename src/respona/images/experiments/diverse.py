"""Unlike images that excite a neuron almost as its most exciting input does (Ding and others, 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.experiments.ascent import unit
from respona.images.experiments.search import Search

KEPT, AIMED_AT = 0.85, 0.9  # shares of the most exciting input's effect, which is its response less the blank's
UNLIKE = 0.7  # the cosine below which two images differ: as gratings do that are an eighth of a cycle apart
STEPS, FIRST_STEP, FIRST_NOISE = 60, 0.5, 0.4
PENALTY, SHARPNESS = 6, 3  # on a share that falls short; and of the soft maximum over an image's cosines
REPAIRS, REPAIR_STEPS, REPAIR_STEP = 3, 4, 0.25


def diverse_images(search: Search, meis: Tensor, neurons: Tensor, count: int) -> dict[str, Tensor]:
    """For each neuron, `count` contrasts that keep its effect. As many as are unlike come first."""
    rows, probe = torch.arange(len(neurons), device=neurons.device), search.probe
    parts = rows.split(max(1, probe.batch_size // count))
    images, shares = map(torch.cat, zip(*(_spread(search, meis, neurons, some, count) for some in parts), strict=True))
    cosines = _cosines(meis, images)  # (neurons, count, 1 + count)
    kept = torch.ones_like(cosines[:, 0], dtype=torch.bool)
    for image in range(1, count + 1):
        kept[:, image] = ((cosines[:, image - 1, :image] < UNLIKE) | ~kept[:, :image]).all(1)
    order = kept[:, 1:].byte().argsort(dim=1, descending=True, stable=True)
    return {
        "diverse": images.take_along_dim(order[..., None, None, None], 1),
        "diverse_count": kept[:, 1:].sum(1),
        "diverse_share": shares.amin(1),
        "diverse_likeness": cosines[..., 0].amin(1),
    }


def _cosines(meis: Tensor, images: Tensor) -> Tensor:
    """Of each of a neuron's (neurons, count, ...) images with its most exciting input, and then with each of them."""
    every = F.normalize(torch.cat([meis[:, None], images], dim=1).flatten(2), dim=2)
    return every[:, 1:] @ every.mT


def _spread(search: Search, meis: Tensor, neurons: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The images repel each other, and are pulled back while their share is too small."""
    probe, meis, each = search.probe, meis[rows], rows.repeat_interleave(count)
    search, neurons, copies = search.of_rows(each), neurons[each], meis.repeat_interleave(count, 0)
    blank, itself = probe(copies * 0, neurons), torch.eye(count + 1, device=meis.device)[1:] > 0
    effect, quick = probe(copies, neurons) - blank, probe.roughly if search.robust else probe

    def objective(images: Tensor, neurons: Tensor) -> Tensor:
        cosines = _cosines(meis, images.unflatten(0, (-1, count))).masked_fill(itself, -torch.inf)
        short = AIMED_AT - (quick(images, neurons) - blank) / effect
        return -(SHARPNESS * cosines).logsumexp(2).flatten() / SHARPNESS - PENALTY * F.softplus(short, beta=50)

    noise = probe.canvas.noise(count, search.settings.seed).repeat(len(meis), 1, 1, 1) * copies.abs().mean(1, True)
    images = search.climb(objective, copies + FIRST_NOISE * search.norm * unit(noise), neurons, STEPS, FIRST_STEP)
    for repair in range(REPAIRS + 1):
        better = copies
        if repair < REPAIRS:
            better = search.climb(
                search.objective(probe), images, neurons, REPAIR_STEPS, REPAIR_STEP * (repair + 1) / 2
            )
        images = images.where((probe(images, neurons) - blank >= KEPT * effect)[:, None, None, None], better)
    return images.unflatten(0, (-1, count)), ((probe(images, neurons) - blank) / effect).view(-1, count)
