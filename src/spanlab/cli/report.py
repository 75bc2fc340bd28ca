"""`spanlab report`"""

import argparse
from collections.abc import Sequence

from spanlab.analysis.entities import DEFAULT_TAGGER
from spanlab.api.analysis import write_report


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("spanlab report", description="Writes one HTML page about runs or sweeps.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a directory that train or evaluate wrote")
    parser.add_argument("--out", metavar="FILE", help="default: report.html, numbered if that exists")
    parser.add_argument("--figures", metavar="DIR", help="also save each figure there, as PDF and SVG")
    parser.add_argument("--tagger", metavar="NAME", help=f"a spaCy pipeline's name or path (default: {DEFAULT_TAGGER})")
    options = parser.parse_args(arguments)
    path = write_report(*options.runs, out=options.out, figures=options.figures, tagger=options.tagger)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)")
