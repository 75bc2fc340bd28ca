"""`spanlab calibrate`"""

import argparse
from collections.abc import Sequence

from spanlab.api.calibration import calibrate_model
from spanlab.cli.arguments import CHECKPOINT_HELP, add_columns_argument, add_runtime_arguments, parse_columns


def main(arguments: Sequence[str]) -> None:
    summary = "Fits a model's temperature and no-answer threshold, and saves a copy that has them."
    parser = argparse.ArgumentParser("spanlab calibrate", description=summary)
    parser.add_argument("checkpoint", help=CHECKPOINT_HELP)
    parser.add_argument("--dev", required=True, metavar="FILE", help="labelled questions")
    parser.add_argument("--out", required=True, metavar="DIRECTORY", help="a new directory")
    add_columns_argument(parser)
    add_runtime_arguments(parser)
    options = parser.parse_args(arguments)
    options.columns = parse_columns(options.columns)
    calibrate_model(**vars(options))
