"""The rows of each training step, and the prefetching of their batches."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from spanlab.config.schema import TrainerConfig
from spanlab.features.batches import batch_by_length
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.threads import map_in_threads
from spanlab.tasks.task import Crop, TrainingDataset

PREFETCH_BATCH_COUNT = 4

MicroBatches = list[tuple[Any, Any]]  # the inputs and labels of each of this process's forward passes


class Batch(NamedTuple):
    micro_batches: MicroBatches
    row_count: int  # over all processes
    max_micro_batch_tokens: int
    has_local_rows: bool  # if false, this process runs a dummy row, to take part in the gradient all-reduce


@dataclass
class TrainDataLoader:
    """The order of rows depends only on the seed and the step, not on the world size or the micro-batch size."""

    dataset: TrainingDataset
    config: TrainerConfig
    seed: int
    distributed: DistributedContext
    crop_end_step: int | None = None  # set if cropping has ended before `crop_share`

    @cached_property
    def steps_per_epoch(self) -> int:
        return len(self._shuffle_epoch(0))

    @cached_property
    def total_steps(self) -> int:
        return self.config.compute_total_steps(self.steps_per_epoch)

    def is_cropped(self, step: int) -> bool:
        """Whether the zero-based `step` trains on cropped passages. The last step never does."""
        if self.crop_end_step is not None and step >= self.crop_end_step:
            return False
        return bool(self.config.crop) and step < min(self.config.crop_share * self.total_steps, self.total_steps - 1)

    def iterate_row_indices(self, first_step: int) -> Iterator[np.ndarray]:
        for epoch in range(first_step // self.steps_per_epoch, math.ceil(self.total_steps / self.steps_per_epoch)):
            epoch_start = epoch * self.steps_per_epoch
            yield from self._shuffle_epoch(epoch)[max(first_step - epoch_start, 0) : self.total_steps - epoch_start]

    def iterate_batches(self, first_step: int, device: torch.device) -> Generator[Batch]:
        """A thread prefetches the batches. For CUDA it also pads and pins them."""
        cuda_index = torch.cuda.current_device() if device.type == "cuda" else None

        def build_batch(item: tuple[int, np.ndarray]) -> Batch:
            batch = self._build_batch(*item)
            if cuda_index is None:
                return batch
            with torch.cuda.device(cuda_index):
                return batch._replace(micro_batches=[_pad_and_pin(*pair) for pair in batch.micro_batches])

        steps = enumerate(self.iterate_row_indices(first_step), first_step)
        return map_in_threads(build_batch, steps, worker_count=1, buffer_size=PREFETCH_BATCH_COUNT)

    def _shuffle_epoch(self, epoch: int) -> list[np.ndarray]:
        generator = np.random.default_rng([self.seed, epoch])
        return batch_by_length(self.dataset.lengths, self.config.batch_tokens, self.config.batch_size, generator)

    def _build_batch(self, step: int, row_indices: np.ndarray) -> Batch:
        lengths, local_rows = self.dataset.lengths, row_indices[self.distributed.rank :: self.distributed.world_size]
        has_local_rows = len(local_rows) > 0
        if not has_local_rows:
            local_rows = row_indices[:1]
        groups = [local_rows[indices] for indices in batch_by_length(lengths[local_rows], self.config.micro_tokens)]
        crop = Crop(self.config.crop, self.seed + step) if self.config.crop and self.is_cropped(step) else None
        max_tokens = max(int(lengths[group].sum()) for group in groups)
        return Batch(
            [self.dataset.collate(group, crop) for group in groups], len(row_indices), max_tokens, has_local_rows
        )


def _pad_and_pin(inputs: Any, labels: Any) -> tuple[Any, Any]:
    if hasattr(inputs, "pad_to_bucket"):  # optional for a plug-in's batch class
        inputs = inputs.pad_to_bucket()
    return tree_map_only(Tensor, lambda tensor: tensor.contiguous().pin_memory(), (inputs, labels))
