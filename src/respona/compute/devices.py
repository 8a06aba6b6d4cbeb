"""The device and precision to compute with. A GPU is used only once it has computed what the CPU does."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from respona.compute.torch_state import usual_modes
from respona.errors import UserError

CPU = torch.device("cpu")
TOLERANCE = 0.05  # of a tensor's norm, in float32
Tell = Callable[[str], object]  # takes a sentence for the user


def accelerators() -> list[str]:
    """The GPUs that PyTorch can use."""
    return [name for name in _listed() if not _fault(name)]


def choose_device(name: str, tell: Tell = lambda sentence: None) -> torch.device:
    """`auto` takes the first GPU that works, and tells why it passes over any."""
    gpus = _listed()
    present = ["cuda"] * ("cuda:0" in gpus) + gpus + ["cpu"]
    if name not in ("auto", *present):
        raise UserError(f"There is no device {name!r} here. Choose from auto, {', '.join(present)}.")
    for gpu in {"auto": gpus, "cpu": []}.get(name, [name]):
        if not (fault := _fault(gpu)):
            return torch.device(gpu)
        pass_over(gpu, fault, name, tell)
    return CPU


def pass_over(gpu: object, fault: str, asked_for: str, tell: Tell) -> None:
    """Say why a GPU is not used. If the user named it, that is an error."""
    if asked_for != "auto":
        raise UserError(f"{gpu} cannot be used: {fault}. Give --device cpu, or update PyTorch and the driver.")
    tell(f"{gpu} is not used: {fault}.")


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


def disagreement(
    trial: Callable[[], Sequence[Tensor]], on_cpu: Sequence[Tensor], tolerance: float = TOLERANCE
) -> str | None:
    """Why a trial on a GPU is not to be trusted, or None if each of its tensors is close to the CPU's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = [tensor.detach().cpu() for tensor in trial()]
    except Exception as error:  # drivers and back ends raise errors of every kind
        return f"a small trial failed with {type(error).__name__} ({' '.join(str(error).split())[:200]})"
    sizes = torch.stack([tensor.norm() for tensor in on_cpu])
    errors = torch.stack([(ours - theirs).norm() for ours, theirs in zip(found, on_cpu, strict=True)])
    worst = float((errors / (sizes + sizes.median() / 10 + 1e-20)).max())  # a tensor near zero is mostly rounding
    return None if worst <= tolerance else f"a small trial differed from the CPU's by {worst:.0%}"


def _listed() -> list[str]:
    """The GPUs that PyTorch sees, the current one first. It counts cards that its build or driver cannot serve."""
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    cards = sorted(range(torch.cuda.device_count()), key=lambda index: index != current)
    return [f"cuda:{index}" for index in cards] + ["mps"] * torch.backends.mps.is_available()


@cache
@usual_modes()
def _fault(name: str) -> str | None:
    return disagreement(lambda: _convolve(name), _convolve("cpu"))


def _convolve(device: str) -> list[Tensor]:
    images = torch.linspace(-1, 2, 256, device=device).view(4, 4, 4, 4)
    return [torch.conv2d(images, images).flatten(1) @ images[0, 0]]
