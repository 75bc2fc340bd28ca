"""A pipeline in one directory: a saved reader, a saved facts model with the thresholds, and a marker file."""

from pathlib import Path
from typing import TypedDict

from spanlab.errors import require
from spanlab.io.paths import PathLike
from spanlab.io.typed_json import read_typed_json

BUNDLE_FORMAT = 1
BUNDLE_FILENAME = "pipeline.json"
READER_DIRECTORY_NAME, FACTS_DIRECTORY_NAME = "reader", "facts"


class BundleFile(TypedDict):
    format: int


def is_bundle(checkpoint: PathLike) -> bool:
    return Path(checkpoint, BUNDLE_FILENAME).expanduser().is_file()


def expand_bundle[Facts](checkpoint: PathLike, facts: Facts) -> tuple[PathLike, Facts | str]:
    """The reader and the facts model that the arguments name. An explicit `facts` replaces a bundle's own."""
    if not is_bundle(checkpoint):
        return checkpoint, facts
    directory = Path(checkpoint).expanduser().absolute()
    bundle_format = read_typed_json(directory / BUNDLE_FILENAME, BundleFile)["format"]
    require(
        bundle_format <= BUNDLE_FORMAT,
        f"{directory} is in bundle format {bundle_format}; expected at most {BUNDLE_FORMAT}: upgrade spanlab",
    )
    return str(directory / READER_DIRECTORY_NAME), facts or str(directory / FACTS_DIRECTORY_NAME)
