"""Worker threads, for running several batches at once or building them ahead. torch releases the GIL in each operation.

A worker has one intra-op thread. If it ever had more, OpenMP would count more threads than cores, and from then on put
its threads to sleep between operations.
"""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], worker_count: int, buffer_size: int
) -> Generator[Output]:
    """Like `map`, computing up to `buffer_size` outputs ahead. The threads end when the generator is closed."""
    thread_count, barrier = torch.get_num_threads(), threading.Barrier(worker_count)

    def use_one_intra_op_thread(_: int) -> None:
        torch.get_num_threads()  # a thread's first call overwrites its count with the process's default
        torch.set_num_threads(1)
        barrier.wait()

    with ThreadPoolExecutor(worker_count, "spanlab") as pool:
        list(pool.map(use_one_intra_op_thread, range(worker_count)))
        torch.set_num_threads(thread_count)  # restores the process's default
        yield from pool.map(function, items, buffersize=buffer_size)
