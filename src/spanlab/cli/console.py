"""The process-wide output settings of the commands."""

import io
import logging
import os
import sys

from tqdm import tqdm

from spanlab.io.terminal import escape_controls
from spanlab.progress import is_main_process


class _ConsoleHandler(logging.Handler):
    def __init__(self, uses_stderr: bool) -> None:
        super().__init__()
        self.uses_stderr = uses_stderr

    def emit(self, record: logging.LogRecord) -> None:
        file = sys.stderr if self.uses_stderr else sys.stdout
        tqdm.write(escape_controls(record.getMessage()), file)  # above any progress bar
        file.flush()


def print_text(text: object, end: str = "\n") -> None:
    """For output that may hold text from a data file."""
    print(escape_controls(str(text)), end=end)


def configure_console(logs_to_stderr: bool = False) -> None:
    """With `logs_to_stderr`, standard output has only the command's result."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # an answer may hold characters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("spanlab")
    logger.handlers, logger.propagate, logger.disabled = [_ConsoleHandler(logs_to_stderr)], False, False
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
