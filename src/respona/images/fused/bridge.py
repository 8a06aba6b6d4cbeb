"""When the fast operators are used, and the way from tensors to their compiled kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from respona.compute.vectors import LANES
from respona.images.fused.threads import run_together

_FAST = ContextVar("fast operators", default=False)


@contextmanager
def fast_operators(enabled: bool = True) -> Iterator[None]:
    """Within this, and in this thread, networks use channels-last maps, `grid_sample` and the compiled kernels.

    Those have first derivatives only. Elsewhere, as in users' hands, networks use plain operators, which have
    derivatives of any order and work under `torch.func`.
    """
    token = _FAST.set(enabled)
    try:
        yield
    finally:
        _FAST.reset(token)


def is_fast(maps: Tensor) -> bool:
    """Never on MPS, where batch norm and pooling of channels-last maps crash or give wrong gradients in torch 2.13."""
    return _FAST.get() and not maps.is_mps


def is_fusable(maps: Tensor) -> bool:
    """Whether the kernels take these (batch, channels, height, width) maps."""
    suits = maps.is_cpu and maps.dtype in (torch.float32, torch.bfloat16) and maps.shape[1] % LANES == 0
    return suits and is_fast(maps)


def laid_out(images: Tensor) -> Tensor:
    """In the memory order that a core's maps should have. `contiguous` would not make grey images channels-last."""
    return images.clone(memory_format=torch.channels_last) if is_fast(images) else images.contiguous()


def memory(tensor: Tensor) -> np.ndarray:
    """The tensor as a C-ordered array, shared where it is contiguous. NumPy has no bfloat16, so that is int16."""
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def pixels(maps: Tensor) -> np.ndarray:
    """Maps as (batch, height, width, channels), shared where they are channels-last."""
    return memory(maps.permute(0, 2, 3, 1))


def empty_maps(like: Tensor) -> Tensor:
    return torch.empty_like(like, memory_format=torch.channels_last)


def over_batch(kernel: Callable[..., Any], batched: list[np.ndarray], *shared: Any) -> list[Any]:
    """`kernel(*parts of batched, *shared)` for one part of the batch on each of PyTorch's threads."""
    size = len(batched[0])
    step = max(1, -(-size // torch.get_num_threads()))
    parts = ([array[at : at + step] for array in batched] for at in range(0, max(size, 1), step))
    return run_together([partial(kernel, *part, *shared) for part in parts])
