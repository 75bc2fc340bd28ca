"""Allocator settings and out-of-memory errors."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from spanlab.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # glibc's parameters of mallopt
ONEDNN_CACHE_VARIABLE = "LRU_CACHE_CAPACITY"


@cache
def tune_allocator() -> None:
    """Make glibc keep freed memory. It has no call that reads these parameters, so they cannot be restored.

    By default it unmaps each large tensor, and the page faults on the next allocation take 40% of an LSTM's time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_ARENA_MAX, 1)  # a thread's own arena ignores both thresholds


@contextmanager
def limit_onednn_cache() -> Iterator[None]:
    """By default torch caches 1,024 oneDNN primitives with a gigabyte of buffers. oneDNN caches the kernels anyway."""
    if ONEDNN_CACHE_VARIABLE in os.environ:
        yield
        return
    os.environ[ONEDNN_CACHE_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(ONEDNN_CACHE_VARIABLE, None)


@contextmanager
def translate_oom_error(setting_name: str, token_count: int) -> Iterator[None]:
    """Turn an out-of-memory error on a batch of `token_count` into an InputError. Only CUDA has a class for it."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and not re.search("out of memory|allocate memory", str(error)):
            raise
        raise InputError(
            f"out of device memory on {token_count:,} tokens: lower {setting_name} to below that, "
            f"such as {max(token_count // 2, 1)}"
        ) from error
