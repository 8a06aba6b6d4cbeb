"""PyTorch's switches, set as our code needs them and then put back as the caller had them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def usual_modes() -> Iterator[None]:
    """Gradients on, float32 by default, and neither inference mode nor autocast, whatever the caller is inside."""
    callers = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(callers)


@contextmanager
def own_random_numbers() -> Iterator[None]:
    """The caller's random numbers go on as if nothing had been drawn."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count() * torch.cuda.is_initialized())):
        yield


@contextmanager
def whole_float32() -> Iterator[None]:
    """CUDA would otherwise round the inputs of convolutions to ten bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual


@contextmanager
def torch_threads(count: int | None = None) -> Iterator[None]:
    """By default no more than the process may use. PyTorch counts the machine's cores, whatever the cgroup's quota."""
    usual = torch.get_num_threads()
    if changed := (count := count or min(usual, joblib.cpu_count())) != usual:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if changed:
            torch.set_num_threads(usual)


def limit_this_thread(count: int) -> None:
    """To so many of PyTorch's threads, for as long as it lives. `torch.set_num_threads` would reach all others too."""
    torch.get_num_threads()  # the first call in a thread sets the usual number
    _openmp().limit(limits=count)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
