"""CUDA graphs: on a GPU, and on the CPU against a stand-in that records and replays PyTorch's operators."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import respona
from respona.images.fused import bridge
from respona.images.training import member

# These would wait for a GPU, or copy to it from the host. Neither can be recorded.
WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "unique", "equal", "lift_fresh")


class StandIn(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.has_run = [], True

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        assert not any(name in str(operator) for name in WAITING), operator
        if "aten.index" in str(operator):
            assert all(getattr(own, "dtype", None) != torch.bool for own in tree_leaves(arguments[1:])), operator
        output = operator(*arguments, **keywords or {})
        if operator.namespace == "aten" and not operator.is_view and torch.Tag.inplace_view not in operator.tags:
            frozen = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (arguments, keywords, output))
            self.calls.append((operator, *frozen))
        return output

    @torch.no_grad()
    def replay(self):
        """A real graph does nothing while it records, and this one has just run."""
        for operator, arguments, keywords, output in () if self.has_run else self.calls:
            for old, new in zip(tree_leaves(output), tree_leaves(operator(*arguments, **keywords or {})), strict=True):
                if old is not None:
                    old.data.copy_(new)
        self.has_run = False
        StandIn.replays += 1


@contextmanager
def standing_in():
    with (
        mock.patch.multiple(
            torch.cuda,
            **dict.fromkeys(("Stream", "stream", "current_stream", "device", "graph_pool_handle"), mock.MagicMock()),
            CUDAGraph=StandIn,
            graph=lambda graph, pool, stream: graph,
        ),
        mock.patch.object(member, "has_graphs", lambda device: True),
    ):
        yield


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mouse") / "mouse"
    respona.images.simulate(12, 110, (17, 19), 1, scans=2, behavior=True, out=folder)
    return sorted(folder.glob("*.npz"))


def trained(scans, out, **settings):
    result = respona.images.fit(scans, out=out, report=False, epochs=4, ensemble=1, precision="float32", **settings)
    return result.history["loss"], result.scans[0].test_predictions


SETTINGS = [{}, {"recipe": "lurz"}, {"recipe": "sensorium", "readout": "factorized"}, {"readout": "factorized"}]


@pytest.mark.parametrize("settings", [*SETTINGS, {"core": True}, {"core": True, "fine_tune": True}], ids=str)
def test_replayed_steps_never_wait_and_train_as_plain_ones_do(scans, image_run, tmp_path, monkeypatch, settings):
    monkeypatch.setattr(bridge, "LANES", 1001)  # nothing is fused, as on a GPU
    settings, before = settings | {"core": str(image_run[0])} if "core" in settings else settings, StandIn.replays
    plain = trained(scans, tmp_path / "plain", device="cpu", **settings)
    with standing_in():
        replayed = trained(scans, tmp_path / "replayed", device="cpu", **settings)
    assert StandIn.replays > before + 4
    np.testing.assert_allclose(replayed[0], plain[0], rtol=1e-4)
    np.testing.assert_allclose(replayed[1], plain[1], rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_graphs_on_a_gpu_train_as_plain_steps_do(scans, gpu, tmp_path, monkeypatch, settings):
    replayed = trained(scans, tmp_path / "replayed", device=gpu, **settings)
    monkeypatch.setattr(member, "has_graphs", lambda device: False)
    np.testing.assert_allclose(replayed[0], trained(scans, tmp_path / "plain", device=gpu, **settings)[0], rtol=0.05)
