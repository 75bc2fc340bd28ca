"""`spanlab check`"""

import argparse
from collections.abc import Sequence
from itertools import combinations

from spanlab.cli.arguments import add_columns_argument, parse_columns
from spanlab.cli.console import print_text
from spanlab.data.columns import ColumnConfig
from spanlab.data.files import require_mapped_columns
from spanlab.data.validation import FileReport, describe_overlap
from spanlab.errors import InputError, require
from spanlab.io.paths import resolve_existing_file


def main(arguments: Sequence[str]) -> None:
    summary = "Reports each data file's layout, counts, lengths and problems, and the overlap between the files."
    parser = argparse.ArgumentParser("spanlab check", description=summary)
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_columns_argument(parser)
    options = parser.parse_args(arguments)
    columns = ColumnConfig.from_mapping(parse_columns(options.columns))
    reports, failures = [], []
    for name in options.files:
        try:
            report = FileReport.from_path(resolve_existing_file(name, "check"), columns)
        except InputError as error:
            failures.append(str(error))
            continue
        print_text(report, end="\n\n")
        reports.append(report)
        if errors := report.parse_errors:
            suffix = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
            failures.append(f"{report.path}, {errors[0]}{suffix}")
    for pair in combinations(reports, 2):
        print_text(describe_overlap(*pair), end="\n\n")
    require(not failures, "; ".join(failures))
    require_mapped_columns([report.path for report in reports], columns)
