"""A run's run.json: the code, data and hardware that produced it."""

import platform
from pathlib import Path
from typing import Any, NotRequired, Required, TypedDict

from spanlab.data.example import DataWarnings
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.io.hashing import hash_source_code, hash_values
from spanlab.io.hub import HubCommits
from spanlab.io.typed_json import read_typed_json
from spanlab.registry.plugins import LOADED_PLUGINS
from spanlab.runs.layout import METRICS_FILENAME, RUN_METADATA_FILENAME
from spanlab.version import __version__

RUN_FORMAT = 4


class SplitMetadata(TypedDict):
    name: NotRequired[str]  # absent in run format 1
    files: list[str]
    sha256: list[str]
    key: str  # also covers the selection of questions


class CodeMetadata(TypedDict):
    version: str
    digest: str
    python: str


class FormatMetadata(TypedDict):
    """What every format has, including later ones."""

    format: int


class CheckpointMetadata(TypedDict):
    settings: dict[str, Any] | None  # those it was trained with, if they are known
    weights: str  # a hash, or a hub name


class RunMetadata(TypedDict, total=False):
    format: Required[int]
    code: Required[CodeMetadata]
    data: Required[dict[str, SplitMetadata]]  # for "train" and "dev"
    hub_commits: HubCommits
    hardware: list[dict[str, Any]]  # one entry for each segment of a resumed run
    notes: dict[str, DataWarnings]  # for "train" and "dev"
    seconds: float
    # From `evaluate`:
    checkpoints: dict[str, CheckpointMetadata]  # for "checkpoint" and "facts"
    thresholds: dict[str, Any]
    # From `train`:
    seed: int
    launch: str  # identifies the command within its Slurm job or torchrun session
    vectors: str | None  # a hash, or a name
    init: str  # a hash of the initial weights, if `init` was set
    vocabulary: str
    vector_coverage: float  # the share of training tokens that have a pretrained vector
    parameters: int
    questions: int
    steps: int
    best_step: int
    skipped_steps: int
    examples_per_second: float


def build_run_metadata(hub_commits: HubCommits, **splits: DatasetSplit) -> RunMetadata:
    return {
        "format": RUN_FORMAT,
        "code": {"version": __version__, "digest": hash_runnable_code(), "python": platform.python_version()},
        "data": {name: _describe_split(split) for name, split in splits.items()},
        "hub_commits": hub_commits,
    }


def read_run_metadata(directory: Path) -> RunMetadata:
    path = directory / RUN_METADATA_FILENAME
    run_format = read_typed_json(path, FormatMetadata)["format"]
    require(
        run_format <= RUN_FORMAT,
        f"{directory} is in run format {run_format}; expected at most {RUN_FORMAT}: upgrade spanlab",
    )
    metadata = read_typed_json(path, RunMetadata)
    expected_keys = {"data.dev"}
    if "seed" in metadata or "train" in metadata["data"]:
        expected_keys |= {"data.train", "seed", "hardware"}
    if (directory / METRICS_FILENAME).exists():
        expected_keys.add("seconds")
    missing_keys = expected_keys - metadata.keys() - {f"data.{name}" for name in metadata["data"]}
    require(not missing_keys, f"{path} was edited: it lacks {', '.join(sorted(missing_keys))}")
    return metadata


def get_dev_name(metadata: RunMetadata) -> str:
    dev = metadata["data"]["dev"]
    return dev.get("name") or ", ".join(dev["files"])


def hash_runnable_code() -> str:
    """A hash of spanlab's source and that of the loaded plug-ins."""
    return hash_values(hash_source_code(), sorted(plugin.source_hash for plugin in LOADED_PLUGINS.values()))


def _describe_split(split: DatasetSplit) -> SplitMetadata:
    return {"name": str(split), "files": [path.name for path in split.paths], "sha256": split.hashes, "key": split.key}
