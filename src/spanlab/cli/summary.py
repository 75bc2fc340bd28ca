"""`spanlab summary`"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from spanlab.analysis.sweeps import summarize_sweep


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "spanlab summary", description="Rebuilds a sweep's tables from its job directories."
    )
    parser.add_argument("sweep", type=Path, help="the sweep's directory")
    print(summarize_sweep(parser.parse_args(arguments).sweep.expanduser()), end="")
