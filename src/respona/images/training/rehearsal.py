"""A GPU earns a fit by taking a few of its steps, on a small made-up scan, as the CPU takes them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from respona.compute.devices import CPU, TOLERANCE, Tell, choose_device, choose_precision, disagreement, pass_over
from respona.compute.torch_state import whole_float32
from respona.images.data.scan import Scan
from respona.images.fused.bridge import fast_operators
from respona.images.pretrained.transfer import Source
from respona.images.settings import ImageSettings
from respona.images.training.assembly import assemble
from respona.images.training.disk_cache import TrialStore
from respona.images.training.member import Route
from respona.images.training.noise import FixedNoise
from respona.images.training.trunk_choice import TRIED_LAYERS
from respona.settings import no_progress

TRIALS, NEURONS, IMAGE_SIZE, TRUNK_SIZE, BATCH = 48, 12, (27, 37), 48, 16
STEPS = 3  # a CUDA graph is warmed up, recorded and replayed
PACE = 0.002  # of the learning rate. Adam's first steps follow each gradient's sign, which rounding may flip.
TOLERANCES = {"float32": TOLERANCE, "bfloat16": 0.25}


def choose_route(settings: ImageSettings, source: Source | None, gpu: str | None, tell: Tell) -> Route:
    """The first that agrees with the CPU: the GPU at its fastest, then with plain operators, then the CPU itself.

    `gpu` is the one that `--device auto` should try, if not the first.
    """
    device = choose_device(gpu if gpu and settings.device == "auto" else settings.device, tell)
    if device != CPU:
        steps = partial(_steps, settings, source)
        on_cpu = steps(Route(CPU, "float32", plain=True))
        fast = Route(device, choose_precision(settings.precision, device))
        if not (fault := disagreement(partial(steps, fast), on_cpu, TOLERANCES[fast.precision])):
            return fast
        plain = Route(device, "float32" if settings.precision == "auto" else settings.precision, plain=True)
        if not (plain_fault := disagreement(partial(steps, plain), on_cpu, TOLERANCES[plain.precision])):
            tell(f"{device} trained with plain operators, since with the fast ones {fault}.")
            return plain
        pass_over(device, plain_fault, settings.device, tell)
    return Route(CPU, choose_precision(settings.precision, CPU))


@whole_float32()
def _steps(settings: ImageSettings, source: Source | None, route: Route) -> list[Tensor]:
    """The mean losses, how far the parameters moved, and the running mean of each one's gradient."""
    small: dict[str, object] = {"ensemble": 1, "resize": None, "shrink": None}
    if source is not None and (trunk := source.whole_trunk) is not None:
        small |= {"layer": TRIED_LAYERS[trunk.shape.kind][1], "size": TRUNK_SIZE}
    with fast_operators(not route.plain), TrialStore(route.device) as store:
        (member,), _ = assemble(
            [(None, _made_up_scan())], settings.model_copy(update=small), source, route, store, no_progress
        )
        recipe = member.recipe
        recipe.noise = FixedNoise(route.device)
        recipe.core.train(member.learning_core)
        for tensor in (recipe.heads[0].readout.shifter or torch.nn.Identity()).parameters():
            tensor.data += 0.01  # a shift of zero samples on the maps' own cells, where the gradient jumps
        before = torch.cat([tensor.detach().flatten() for tensor in recipe.parameters()])
        rows = recipe.feeds[0].data.train[:BATCH].to(route.device)
        losses = torch.stack([torch.div(*member.update(0, rows, PACE, recipe.prior_weight(1))) for _ in range(STEPS)])
        moved = torch.cat([tensor.detach().flatten() for tensor in recipe.parameters()]) - before
        member.publish()
        recipe.polish()
    return [losses, moved.norm(), *(state["exp_avg"] for state in member.optimiser.state.values())]


def _made_up_scan() -> Scan:
    """Of neurons that like brightness, with all that a scan may have."""
    rng = np.random.default_rng(0)
    images = rng.random((TRIALS, *IMAGE_SIZE)) * rng.random((TRIALS, 1, 1))
    return Scan.from_arrays(
        images,
        rng.poisson(1 + 10 * images.mean((1, 2))[:, None], (TRIALS, NEURONS)),
        cortex=rng.random((NEURONS, 2)),
        behavior=rng.random((TRIALS, 3)),
        pupil_center=rng.random((TRIALS, 2)),
    )
