"""The settings that determine a result, for telling seeds of one configuration from different configurations."""

from pathlib import Path
from typing import Any

from spanlab.checkpoints.layout import WEIGHTS_FILENAME, find_model_directory, read_model_card
from spanlab.config.keys import CONTENT_CHECKED_KEYS, EXECUTION_KEYS, flatten_settings
from spanlab.io.hashing import hash_file
from spanlab.runs.config_file import read_config
from spanlab.runs.layout import RUN_CONFIG_FILENAME, RUN_METADATA_FILENAME
from spanlab.runs.metadata import CheckpointMetadata, read_run_metadata

IGNORED_KEYS = {"out", "resume", "seed", "plugins", "batch_tokens", "data.max_holdout_share"}


def find_training_run(checkpoint: str) -> Path | None:
    """The directory of the run that saved `checkpoint`, if the model is still inside it."""
    directory = find_model_directory(checkpoint)
    if (
        directory
        and (directory.parent / RUN_CONFIG_FILENAME).exists()
        and (directory.parent / RUN_METADATA_FILENAME).exists()
    ):
        return directory.parent
    return None


def read_result_settings(directory: Path) -> dict[str, Any]:
    """A run's settings under dotted keys, without the seed. Data and vectors are named by content, not by path."""
    metadata = read_run_metadata(directory)
    settings = flatten_settings(read_config(directory)) if (directory / RUN_CONFIG_FILENAME).exists() else {}
    for key in IGNORED_KEYS | EXECUTION_KEYS | CONTENT_CHECKED_KEYS:
        settings.pop(key, None)
    for split, data in metadata["data"].items():
        settings[f"data.{split}"] = f"content {data['key'][:8]}"
    return settings | {"vectors": metadata.get("vectors"), "init": metadata.get("init")}


def describe_checkpoint(checkpoint: str) -> CheckpointMetadata:
    """What `evaluate` records about a model: how it was trained, as far as that is known, and a hash of its weights."""
    directory = find_model_directory(checkpoint)
    if directory is None:
        weights = Path(checkpoint, WEIGHTS_FILENAME).expanduser()
        if weights.is_file():  # a transformers directory, which does not say how it was trained
            return {"settings": None, "weights": hash_file(weights)}
        return {"settings": {"model.name": checkpoint}, "weights": checkpoint}
    if run_directory := find_training_run(checkpoint):
        settings = read_result_settings(run_directory)
    else:
        settings = flatten_settings({"model": read_model_card(directory)["model"]})
    return {"settings": settings, "weights": hash_file(directory / WEIGHTS_FILENAME)}
