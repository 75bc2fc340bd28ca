"""Deferring Ctrl-C, SIGTERM and a cluster's pre-emption signal until the run has saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

PREEMPTION_SIGNAL_NAME = f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"
SIGNAL_NAMES = {"SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", PREEMPTION_SIGNAL_NAME}
DEFERRED_SIGNALS = [number for number in signal.Signals if number.name in SIGNAL_NAMES]


class TrainingInterrupted(KeyboardInterrupt):
    """Training stopped on a signal. The message says what was saved."""


@contextmanager
def treat_sigterm_as_interrupt() -> Iterator[None]:
    """Within the block SIGTERM raises KeyboardInterrupt, unless it has a handler already."""
    can_install = _is_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if can_install:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if can_install:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


class DeferredSignals:
    """Within the block, signals are appended to `pending` until `dispatch` is called."""

    def __init__(self) -> None:
        self.pending: list[int] = []
        self.saved_message: str | None = None  # set while nothing is unsaved
        handlers = {number: signal.getsignal(number) for number in DEFERRED_SIGNALS if _is_main_thread()}
        # None stands for a handler that was installed from C, which Python could not restore.
        self.previous_handlers: dict[int, Any] = {
            number: handler for number, handler in handlers.items() if handler is not None
        }

    def __enter__(self) -> DeferredSignals:
        for number in self.previous_handlers:
            signal.signal(number, self._defer)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous_handlers.items():
            signal.signal(number, handler)

    def dispatch(self, signal_numbers: list[int], message: str) -> None:
        """Call each signal's own handler, or else interrupt. submitit's requeue on SIGUSR2 and ignore SIGTERM."""
        self.pending.clear()
        for number in signal_numbers:
            handler = self.previous_handlers.get(number)
            if not callable(handler) or handler is signal.default_int_handler:
                raise TrainingInterrupted(message)
            handler(number, None)

    @contextmanager
    def dispatch_immediately(self, message: str) -> Iterator[None]:
        """For long work that a resumed run repeats. torchrun kills a process 30 seconds after SIGTERM."""
        self.saved_message = message
        try:
            self.dispatch(list(self.pending), message)
            yield
        finally:
            self.saved_message = None

    def _defer(self, number: int, _: object) -> None:
        if self.saved_message:
            self.dispatch([number], self.saved_message)
            return
        if number == signal.SIGINT and number in self.pending:
            raise KeyboardInterrupt  # a second Ctrl-C is not deferred
        self.pending.append(number)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
