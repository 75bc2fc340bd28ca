"""Arguments that several commands take."""

import argparse

from spanlab.errors import require
from spanlab.tasks.predictions import FACT_THRESHOLD_NAMES, Thresholds

CHECKPOINT_HELP = "a run, a saved model, or a published reader's hub name"


def add_columns_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns", metavar="FIELD=NAME,...", help="your own names, as in question=query,context=review"
    )


def parse_columns(text: str | None) -> dict[str, str]:
    names = {}
    for item in text.split(",") if text else ():
        field, _, name = map(str.strip, item.partition("="))
        require(name, f"--columns has {item!r}; expected FIELD=NAME, as in question=query,context=review")
        names[field] = name
    return names


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    add_plugins_argument(parser)


def add_plugins_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugins", nargs="+", default=[], metavar="FILE", help="files that register your own models")


def add_fact_threshold_arguments(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--score", type=float, help="report sentences above this probability")
    parser.add_argument("--read", type=float, help="read sentences above this probability")
    parser.add_argument("--paragraphs", type=int, metavar="N", help="report facts from the best N paragraphs only")
    parser.add_argument(
        "--fill", action=argparse.BooleanOptionalAction, help="fill the reader's window with the next-best sentences"
    )
    parser.add_argument(
        "--min-paragraphs", type=int, metavar="N", help="report a fact from each of the best N paragraphs"
    )
    parser.add_argument("--cite-answer", action=argparse.BooleanOptionalAction, help="report the answer's sentence too")


def parse_fact_thresholds(options: argparse.Namespace) -> Thresholds:
    return Thresholds(**{name: getattr(options, name) for name in FACT_THRESHOLD_NAMES})
