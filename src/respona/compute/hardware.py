"""The device, threads and precision to compute with."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch
from threadpoolctl import ThreadpoolController

from respona.errors import UserError


def accelerators() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())] + ["mps"] * torch.backends.mps.is_available()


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


@contextmanager
def whole_float32() -> Iterator[None]:
    """CUDA would otherwise round the inputs of convolutions to ten bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual


def choose_device(name: str) -> torch.device:
    present = ["cuda"] * bool(torch.cuda.device_count()) + accelerators() + ["cpu"]
    if name not in ("auto", *present):
        raise UserError(f"There is no device {name!r} here. Choose from auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def choose_precision(name: str, device: torch.device) -> str:
    """Emulated bfloat16 is far slower than float32, so `auto` asks for the instructions."""
    if name != "auto":
        return name
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        capabilities = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return "bfloat16" if native else "float32"
