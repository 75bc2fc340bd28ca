"""`spanlab bundle`"""

import argparse
from collections.abc import Sequence

from spanlab.api.bundling import bundle_pipeline
from spanlab.cli.arguments import (
    CHECKPOINT_HELP,
    add_fact_threshold_arguments,
    add_plugins_argument,
    parse_fact_thresholds,
)
from spanlab.cli.console import print_text


def main(arguments: Sequence[str]) -> None:
    summary = "Saves a reader, a facts model and their thresholds as one checkpoint."
    parser = argparse.ArgumentParser("spanlab bundle", description=summary)
    parser.add_argument("checkpoint", help=CHECKPOINT_HELP)
    parser.add_argument("--facts", required=True, metavar="RUN", help="the facts model")
    parser.add_argument("--out", required=True, metavar="DIRECTORY", help="a new directory")
    add_fact_threshold_arguments(parser)
    add_plugins_argument(parser)
    options = parser.parse_args(arguments)
    thresholds = parse_fact_thresholds(options)
    directory = bundle_pipeline(
        options.checkpoint, facts=options.facts, out=options.out, thresholds=thresholds, plugins=options.plugins
    )
    print_text(f"Wrote {directory}, which evaluate, predict, demo and spanlab.load take as a checkpoint.")
