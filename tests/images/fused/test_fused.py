"""Each fused operator against PyTorch's own, in values and gradients."""

import copy
import signal
import time

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from respona.images.fused import threads
from respona.images.fused.bridge import fast_operators
from respona.images.fused.depthwise import depthwise
from respona.images.fused.norm import norm_elu
from respona.images.fused.sampling import weighted_sample

SHAPES = st.tuples(st.integers(1, 5), st.sampled_from([16, 48]), st.integers(1, 9), st.integers(1, 13))
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 3e-2}
precisions = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


def assert_agree(fused, plain, maps, *others):
    """The plain operator works in float64, on the very same numbers."""
    inputs = [tensor.detach().requires_grad_() for tensor in (maps, *others)]
    doubles = [tensor.detach().double().requires_grad_() for tensor in inputs]
    with fast_operators():
        ours, theirs = fused(*inputs), plain(*doubles)
    assert type(ours.grad_fn).__name__.startswith("_"), "the fused operator did not run"
    upstream = torch.randn_like(ours)
    results = (ours, *torch.autograd.grad(ours, inputs, upstream))
    for found, wanted in zip(results, (theirs, *torch.autograd.grad(theirs, doubles, upstream.double())), strict=True):
        tolerance = TOLERANCES[maps.dtype] * max(1, wanted.abs().max().item())
        torch.testing.assert_close(found.double(), wanted, atol=tolerance, rtol=0)


def random_maps(shape, dtype):
    torch.manual_seed(sum(shape))
    return torch.randn(shape).to(dtype, memory_format=[torch.channels_last, torch.contiguous_format][shape[0] % 2])


@precisions
@given(SHAPES, st.integers(1, 30))
def test_readout_agrees_with_grid_sample(dtype, shape, neurons):
    def plain(maps, positions, weights):
        sampled = F.grid_sample(maps, positions.clamp(-1, 1)[:, :, None], align_corners=True)[..., 0]
        return (sampled * weights.T).sum(1)

    maps = random_maps(shape, dtype)
    assert_agree(weighted_sample, plain, maps, torch.randn(shape[0], neurons, 2), torch.randn(neurons, shape[1]))


@fast_operators()
def test_readout_stays_in_bounds_at_wild_positions():
    maps = torch.arange(6.0).view(1, 1, 2, 3).repeat(1, 16, 1, 1)
    positions = torch.tensor([[[1, 1], [-1, -1], [torch.inf, -1e30], [torch.nan, 0]]])
    assert weighted_sample(maps, positions, torch.ones(4, 16) / 16)[0, :3].tolist() == [5, 0, 2]


@precisions
@given(SHAPES, st.sampled_from([1, 3, 7, 13]))
def test_depthwise_agrees_with_conv2d(dtype, shape, size):
    def plain(maps, filters):
        return F.conv2d(maps, filters, padding=size // 2, groups=shape[1])

    assert_agree(depthwise, plain, random_maps(shape, dtype), torch.randn(shape[1], 1, size, size))


@precisions
@given(SHAPES.filter(lambda shape: shape[0] * shape[2] * shape[3] > 8), st.booleans())
def test_norm_agrees_with_batch_norm_and_elu(dtype, shape, training):
    maps, norm = (3 * random_maps(shape, dtype) + 5, torch.nn.BatchNorm2d(shape[1], momentum=0.3).train(training))
    norm.running_mean.normal_(5)
    twin = copy.deepcopy(norm).double()
    del norm.weight, norm.bias

    def fused(maps, weight, bias):
        norm.weight, norm.bias = weight, bias
        return norm_elu(maps, norm)

    def plain(maps, weight, bias):
        return F.elu(F.batch_norm(maps, twin.running_mean, twin.running_var, weight, bias, training, 0.3))

    assert_agree(fused, plain, maps, torch.randn(shape[1]), torch.randn(shape[1]))
    torch.testing.assert_close(norm.running_mean, twin.running_mean.float())
    torch.testing.assert_close(norm.running_var, twin.running_var.float(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("openmp", [threads._OPENMP, None], ids=["this system", "thread pool"])
def test_jobs_come_back_in_order_and_errors_come_through(monkeypatch, openmp):
    monkeypatch.setattr(threads, "_OPENMP", openmp)
    assert threads.run_together([lambda n=n: n for n in range(7)]) == list(range(7))
    with pytest.raises(ZeroDivisionError):
        threads.run_together([lambda: 1, lambda: 1 / 0])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_gets_through_at_any_moment():
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for moment in range(200):
            with pytest.raises(KeyboardInterrupt):
                deadline = time.monotonic() + 5
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + moment * 1e-5)
                while time.monotonic() < deadline:
                    threads.run_together([int, int])
    finally:
        signal.signal(signal.SIGALRM, earlier)
