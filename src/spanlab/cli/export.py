"""`spanlab export`"""

import argparse
from collections.abc import Sequence

from spanlab.api.exporting import EXPORT_FORMATS, export_model
from spanlab.cli.arguments import CHECKPOINT_HELP
from spanlab.cli.console import print_text


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("spanlab export", description="Writes a reader for transformers or ONNX Runtime.")
    parser.add_argument("checkpoint", help=CHECKPOINT_HELP)
    parser.add_argument("--out", required=True, metavar="DIRECTORY", help="a new directory")
    parser.add_argument("--format", choices=EXPORT_FORMATS, default=EXPORT_FORMATS[0])
    directory = export_model(**vars(parser.parse_args(arguments)))
    print_text(f"Wrote {directory}. It has no yes/no head, temperature or threshold: its README.md has the details.")
