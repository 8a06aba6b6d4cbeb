"""Training steps as CUDA graphs. A step launches hundreds of small kernels, and a graph launches them as one."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class Replayed:
    """`step(scan, rows, *numbers)`, which must never wait for the device, nor depend on anything else that changes.

    For each scan and number of rows, the first call runs as it is, the second is recorded, and the rest replay that.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.inputs: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}
        self.graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, scan: int, rows: Tensor, *numbers: float) -> Tensor:
        if new := (kind := (scan, len(rows))) not in self.inputs:
            self.inputs[kind] = torch.empty_like(rows), torch.empty(len(numbers), device=self.device)
        fixed_rows, fixed_numbers = self.inputs[kind]
        fixed_rows.copy_(rows)
        for place, number in zip(fixed_numbers, numbers, strict=True):
            place.fill_(number)  # a copy from the host would wait
        with torch.cuda.device(self.device):
            if new:
                return self._warm_up(scan, fixed_rows, *fixed_numbers)
            if kind not in self.graphs:
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), self.pool, self.stream):
                    self.graphs[kind] = graph, self.step(scan, fixed_rows, *fixed_numbers)
            graph, output = self.graphs[kind]
            graph.replay()
            return output.clone()  # the graphs share their memory

    def _warm_up(self, scan: int, *inputs: Tensor) -> Tensor:
        """On the stream that will record, so that the libraries and the optimiser set themselves up there."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            output = self.step(scan, *inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output
