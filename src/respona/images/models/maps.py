"""Operations on (batch, channels, height, width) images and feature maps."""

import torch
import torch.nn.functional as F
from torch import Tensor

from respona.images.fused.bridge import is_fast


def with_channels(images: Tensor, channels: int) -> Tensor:
    """A core that was trained on other colours sees grey."""
    return images if images.shape[1] == channels else images.mean(1, keepdim=True).expand(-1, channels, -1, -1)


def shrink(images: Tensor, factor: int) -> Tensor:
    """The mean of each square of `factor` pixels a side."""
    return images if factor == 1 else F.avg_pool2d(images, factor, ceil_mode=True)


def blur(maps: Tensor, width: float, gain: float = 1.0) -> Tensor:
    """A Gaussian average of `width` pixels over what lies inside the maps."""

    def weights(size: int) -> Tensor:
        places = torch.arange(size, device=maps.device)
        return (-(((places[:, None] - places) / width) ** 2) / 2).softmax(dim=1).to(maps.dtype)

    return _mix(maps, gain * weights(maps.shape[2]), weights(maps.shape[3]))


def resize(images: Tensor, height: int, width: int) -> Tensor:
    """As bilinear `interpolate` with antialiasing, which has no gradient on MPS."""

    def weights(new: int, old: int) -> Tensor:
        centres, pixels = (torch.arange(count, dtype=images.dtype, device=images.device) + 0.5 for count in (new, old))
        triangles = (1 - (pixels - centres[:, None] * old / new).abs() / max(1, old / new)).clamp(min=0)
        return triangles / triangles.sum(1, keepdim=True)

    with torch.autocast(images.device.type, enabled=False):
        return weights(height, images.shape[2]) @ images @ weights(width, images.shape[3]).T


def pool(maps: Tensor, height: int, width: int) -> Tensor:
    """As `adaptive_avg_pool2d`, which MPS refuses where the sizes do not divide."""

    def weights(new: int, old: int) -> Tensor:
        return F.adaptive_avg_pool1d(torch.eye(old), new).T.to(maps)

    with torch.autocast(maps.device.type, enabled=False):
        return _mix(maps, weights(height, maps.shape[2]), weights(width, maps.shape[3]))


def _mix(maps: Tensor, of_rows: Tensor, of_columns: Tensor) -> Tensor:
    """Weighted sums of the rows, and then of the columns, by (new, old) weights. Channels-last maps need no copy."""
    batch, channels, height, width = maps.shape
    down = of_rows.expand(batch, -1, -1).bmm(maps.permute(0, 2, 3, 1).reshape(batch, height, width * channels))
    across = of_columns.expand(batch * len(of_rows), -1, -1).bmm(down.view(-1, width, channels))
    mixed = across.view(batch, len(of_rows), len(of_columns), channels).permute(0, 3, 1, 2)
    return mixed if is_fast(maps) else mixed.contiguous()


def cell_positions(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """(height * width, 2) x and y, from -1 to 1."""
    rows, columns = (torch.linspace(-1, 1, side, device=device) for side in (height, width))
    return torch.cartesian_prod(rows, columns).view(-1, 2).flip(1)


def windows(centres: Tensor, width: float, size: tuple[int, int]) -> Tensor:
    """(centres, *size) Gaussian masks that sum to one. `width` is in cells."""
    distances = (cell_positions(*size) - centres[:, None]) * (torch.tensor(size[::-1]) - 1) / 2
    return (-distances.square().sum(2) / (2 * width**2)).clamp(min=-30).softmax(1).view(-1, *size)
