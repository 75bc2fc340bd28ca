"""The installed commands. Each imports what it needs only when it runs."""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence

import spanlab
from spanlab.cli.console import configure_console
from spanlab.errors import InputError
from spanlab.io.terminal import escape_line
from spanlab.runtime.signals import treat_sigterm_as_interrupt

GC_THRESHOLD = 100_000  # allocations. At the default, collection takes a tenth of the time to read a large file.
COMMANDS = {
    "train": "train a model",
    "evaluate": "score a checkpoint or a predictions file",
    "predict": "answer a question, or a file of them",
    "demo": "serve a page for asking models questions",
    "calibrate": "fit a model's temperature and no-answer threshold",
    "bundle": "save a reader and a facts model as one checkpoint",
    "export": "write a reader for transformers or ONNX Runtime",
    "check": "describe data files, their problems and their overlap",
    "prepare": "fill the cache for a train command",
    "compare": "test whether two runs differ significantly",
    "report": "write an HTML page about runs",
    "summary": "rebuild a sweep's tables from its job directories",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("spanlab", description=spanlab.__doc__)
    parser.add_argument("--version", action="version", version=spanlab.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(arguments[:1]).command

    configure_console()
    gc.set_threshold(GC_THRESHOLD)
    try:
        with treat_sigterm_as_interrupt():
            importlib.import_module(f"spanlab.cli.{command}").main(arguments[1:])
    except (InputError, OSError) as error:
        print(f"error: {escape_line(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return 130
    return 0


def train() -> int:
    return main(["train", *sys.argv[1:]])


def evaluate() -> int:
    return main(["evaluate", *sys.argv[1:]])
