"""`spanlab compare`"""

import argparse
import json
from collections.abc import Sequence

from spanlab.analysis.comparison import DEFAULT_EXAMPLE_COUNT
from spanlab.api.analysis import compare_runs
from spanlab.cli.console import print_text


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("spanlab compare", description="Gives B minus A, and tests its significance.")
    for name in "AB":
        parser.add_argument(
            name.lower(), metavar=name, help="a run, runs joined by commas, a sweep over seeds, or SWEEP:key=value"
        )
    parser.add_argument("--json", action="store_true", help="print JSON, with every fixed and broken id")
    parser.add_argument(
        "--show", type=int, default=DEFAULT_EXAMPLE_COUNT, metavar="N", help="list N fixed and N broken questions"
    )
    options = parser.parse_args(arguments)
    comparison = compare_runs(options.a, options.b)
    print_text(json.dumps(comparison.to_dict()) if options.json else comparison.format_text(options.show))
