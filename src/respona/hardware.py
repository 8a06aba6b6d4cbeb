"""The device and the precision to compute with."""

import ctypes
import platform

import torch

from respona.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def choose_device(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(gpus) + gpus + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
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


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, so each step would fault its maps in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
