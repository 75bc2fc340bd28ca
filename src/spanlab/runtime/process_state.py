"""Undoing the process-wide changes that other libraries make when spanlab imports or calls them."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """Restore the warning filters, and the root logger's level and handlers."""
    root_logger = logging.getLogger()
    level, handlers = root_logger.level, list(root_logger.handlers)
    try:
        with warnings.catch_warnings():
            yield
    finally:
        root_logger.setLevel(level)
        root_logger.handlers[:] = handlers
