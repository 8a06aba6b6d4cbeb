"""What --core names, read before any scan is."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from respona.compute.torch_state import own_random_numbers, usual_modes
from respona.errors import UserError, about, listed
from respona.images.data.split import NO_IMAGES
from respona.images.models.core import Core
from respona.images.models.trunks import LAYERS, Trunk, TrunkShape
from respona.images.models.wavelets import WaveletShape
from respona.images.pretrained import checkpoints
from respona.images.results.fit import FitRecord
from respona.images.settings import ImageSettings
from respona.io import storage

HUB = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.a1_in1k"}
MOUSE = "mouse-v1"  # the core of the Sensorium baseline (Willeke and others, 2022), under the MIT licence
WAVELETS = "wavelets"
NAMED_CORES = (MOUSE, *HUB, WAVELETS)
MOUSE_URL = (
    "https://raw.githubusercontent.com/sinzlab/sensorium/c433fed25f234724fd9adf0cef3c260a2068b1fa/"
    "notebooks/model_tutorial/model_checkpoints/pretrained/sensorium_sota_model.pth"
)
MOUSE_SHA256 = "7a87989732c34068fe10aaf1dd2c0421cb47cb1693b4f95a5e0e381632456173"
_TELLTALES = {"vgg16": "features.28.weight", "resnet18": "layer4.1.conv2.weight"}


@dataclass(frozen=True)
class Source:
    name: str
    cores: list[Core]  # one for each member of an ensemble
    whole_trunk: Trunk | None = None  # the one core, if its layer and size are yet to be chosen
    seen_fingerprints: np.ndarray = field(default_factory=NO_IMAGES.copy)
    notes: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256(repr([core.shape for core in self.cores]).encode() + self.seen_fingerprints.tobytes())
        for tensor in (tensor for core in self.cores for tensor in core.state_dict().values()):
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()


@usual_modes()
@own_random_numbers()
def read_source(settings: ImageSettings) -> Source | None:
    if settings.core is None:
        return None
    with about(settings.core):
        path = Path(settings.core)
        if (name := settings.core.lower()) in HUB:
            return _trunk(name, name, checkpoints.read_weights(_download(name)), settings)
        if name == WAVELETS:
            _refuse_idle(settings, "a fixed bank of filters", "layer", "size", "linear", "fine_tune")
            return Source(WAVELETS, [WaveletShape().build()])
        if name == MOUSE:
            _refuse_idle(settings, MOUSE, "layer", "size", "linear")
            core = checkpoints.read_core(checkpoints.read_weights(_download_mouse()), linear=False).core
            return Source(MOUSE, [core], notes=(f"{MOUSE} is the Sensorium baseline's (Willeke and others, 2022).",))
        if not path.exists():
            raise UserError(f"There is no such run or checkpoint. Give its path, or one of {listed(NAMED_CORES)}.")
        if path.is_dir():
            return _own_run(path, settings)
        weights = checkpoints.read_weights(path)
        if kind := trunk_kind(weights):
            return _trunk(path.name, kind, weights, settings)
        _refuse_idle(settings, "a checkpoint", "layer", "size")
        core = checkpoints.read_core(weights, settings.linear).core
        return Source(path.name, [core], notes=(linearity_note(settings.linear),))


def trunk_kind(weights: checkpoints.Weights) -> str | None:
    return next((kind for kind, telltale in _TELLTALES.items() if telltale in weights), None)


def linearity_note(linear: bool) -> str:
    if linear:
        return "The checkpoint's core is taken as linear, as asked."
    return "The checkpoint's core is assumed to have ELUs, which its file cannot say. If it is linear, give --linear."


def _refuse_idle(settings: ImageSettings, what: str, *names: str) -> None:
    if idle := settings.changed(*names):
        raise UserError(f"This is {what}, which has no use for {idle[0]}. Leave that out.")


def _own_run(path: Path, settings: ImageSettings) -> Source:
    if (stored := storage.read_run(path)).manifest.get("family") != "images":
        raise UserError("This is not an image run. Give the --out folder of `respona images fit`.")
    _refuse_idle(settings, "a run", "layer", "size", "linear")
    result = FitRecord.from_stored(stored)
    cores = result.scans[0].network.distinct_cores
    if isinstance(cores[0].shape, WaveletShape):
        _refuse_idle(settings, "a run on a fixed bank of filters", "fine_tune")
    seen = np.unique(np.concatenate([scan.seen_fingerprints for scan in result.scans]))
    return Source(path.resolve().name, cores, seen_fingerprints=seen)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with suppress(FileNotFoundError):
        return Path(hf_hub_download(HUB[name], "model.safetensors", local_files_only=True))
    try:
        return Path(hf_hub_download(HUB[name], "model.safetensors"))
    except Exception as error:  # a proxy's refusal is an error of whichever HTTP library the hub's client uses
        raise UserError(
            f"The weights could not be fetched from the Hugging Face hub ({type(error).__name__}). Check the "
            f"connection and any proxy, or copy model.safetensors of {HUB[name]} here and give that file as --core."
        ) from None


def _download_mouse() -> Path:
    """Once. A copy that does not have the hash is fetched again."""
    import pooch

    store = pooch.create(
        pooch.os_cache("respona"),
        "",
        env="RESPONA_CACHE",
        registry={(file := f"{MOUSE}.pth"): MOUSE_SHA256},
        urls={file: MOUSE_URL},
    )
    try:
        return Path(store.fetch(file))
    except ValueError:
        cause = "What arrived does not have the published file's SHA-256, and was discarded"
    except OSError as error:
        cause = f"The weights could not be fetched into {store.abspath} ({type(error).__name__})"
    raise UserError(f"{cause}. Check the connection and any proxy, or copy {MOUSE_URL} here and give it as --core.")


def _trunk(name: str, kind: str, weights: checkpoints.Weights, settings: ImageSettings) -> Source:
    _refuse_idle(settings, kind, "linear")
    if settings.layer not in (None, *LAYERS[kind]):
        raise UserError(f"There is no layer {settings.layer!r}. Choose from {listed(LAYERS[kind], 20)}.")
    trunk = Trunk(TrunkShape.model_validate({"kind": kind, "layer": list(LAYERS[kind])[-1], "size": 1}))
    with checkpoints.of_kind(kind):
        if deeper := [key for key in weights if key.startswith(("features.30", "layer1.2", "layer1.0.conv3"))]:
            raise KeyError(f"{deeper[0]} belongs to a larger network")
        trunk.published.load_state_dict({key: weights[key] for key in trunk.published.state_dict() if key in weights})
    return Source(name, [trunk.eval().requires_grad_(False)], whole_trunk=trunk)
