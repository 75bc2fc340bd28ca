"""Rank, world size and collectives for data-parallel training. Without torchrun, rank is 0 and world_size is 1."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import Any

from spanlab.errors import require

PROCESS_GROUP_TIMEOUT = timedelta(hours=4)  # covers the main process's downloads and featurization


def is_under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1
    cpu_group: Any = None  # for Python objects, so that exchanging them never synchronizes a GPU

    @classmethod
    def initialize(cls, device: str) -> DistributedContext:
        """Uses the caller's process group if there is one."""
        if not is_under_torchrun():
            return cls()

        import torch
        from torch import distributed

        from spanlab.runtime.device import Runtime

        device_type = Runtime.select(device).device.type
        require(device_type != "mps", "torch cannot synchronize gradients on MPS: under torchrun, pass device=cpu")
        if not distributed.is_initialized():
            if device_type == "cuda":
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
            store, rank, world_size = next(distributed.rendezvous("env://"))
            # torchrun's store keeps the addresses from before a restart. Several nodes have no shared restart count.
            if os.environ.get("LOCAL_WORLD_SIZE") == str(world_size):
                store = distributed.PrefixStore(f"restart {os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
            backend = "nccl" if device_type == "cuda" else "gloo"
            distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
            atexit.register(distributed.destroy_process_group)
        cpu_group = distributed.new_group(backend="gloo", timeout=PROCESS_GROUP_TIMEOUT)
        return cls(distributed.get_rank(), distributed.get_world_size(), cpu_group)

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files and prints."""
        return self.rank == 0

    def all_gather[Item](self, value: Item) -> list[Item]:
        """Each process's value, in order of rank. Every process must call it."""
        if self.world_size == 1:
            return [value]

        from torch import distributed

        values = [value] * self.world_size
        distributed.all_gather_object(values, value, self.cpu_group)
        return values

    def barrier(self) -> None:
        self.all_gather(None)

    def map_shards[Item, Output](
        self, function: Callable[[Sequence[Item]], list[Output]], items: Sequence[Item]
    ) -> list[Output]:
        """`function(items)`, with each process computing a contiguous part. Every process must call it."""
        shard = items[len(items) * self.rank // self.world_size : len(items) * (self.rank + 1) // self.world_size]
        return list(chain.from_iterable(self.all_gather(function(shard) if shard else [])))

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """The other processes run the block after the main one, which has then filled the cache."""
        if not self.is_main_process:
            self.barrier()
        yield
        if self.is_main_process:
            self.barrier()
