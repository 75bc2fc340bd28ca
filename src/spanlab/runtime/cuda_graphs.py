"""CUDA graphs. Launching a small model's kernels one by one takes longer than running them. A replay is one launch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from spanlab.runtime.device import Runtime

MAX_GRAPH_COUNT = 400  # each keeps a batch on the device. Further shapes run eagerly.

Shapes = tuple[torch.Size, ...]


def is_replayable(network: nn.Module) -> bool:
    """Whether its class declares that any two batches of one shape run the same kernels. It is not inherited."""
    return "replayable" in vars(type(network)) and bool(network.replayable)


class CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_output: Tensor


class CudaGraphRunner:
    """Runs `function` on batches from the host. Each shape runs eagerly once, and is then captured and replayed.

    The graphs share a memory pool, so `function` may keep state only in tensors that its first call allocated.
    """

    def __init__(self, function: Callable[[Any], Tensor], runtime: Runtime) -> None:
        self.function, self.runtime = function, runtime
        self.stream, self.memory_pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.seen_shapes: set[Shapes] = set()
        self.graphs: dict[Shapes, CapturedGraph] = {}

    def __call__(self, batch: Any) -> Tensor:
        tensors = tree_leaves(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes in self.graphs:
            for static_input, tensor in zip(self.graphs[shapes].static_inputs, tensors, strict=True):
                static_input.copy_(tensor, non_blocking=True)
        elif shapes in self.seen_shapes and len(self.graphs) < MAX_GRAPH_COUNT:
            self.graphs[shapes] = self._capture_graph(self.runtime.move_to_device(batch))
        else:
            self.seen_shapes.add(shapes)
            return self.function(self.runtime.move_to_device(batch))
        self.graphs[shapes].graph.replay()
        return self.graphs[shapes].static_output.clone()

    def _capture_graph(self, batch: Any) -> CapturedGraph:
        # Not `torch.cuda.graph`, which empties the allocator's caches each time.
        graph = torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream())  # starting a capture resets the RNG state of replays
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.memory_pool, capture_error_mode="thread_local")  # another thread pins batches
            try:
                output = self.function(batch)
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)
        return CapturedGraph(graph, tree_leaves(batch), output)
