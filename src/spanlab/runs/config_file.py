"""Reading, writing and migrating a run's config.yaml."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from spanlab.errors import InputError, require, summarize_exception
from spanlab.io.files import write_text
from spanlab.runs.layout import INPUT_DIRECTORY_NAME, RUN_CONFIG_FILENAME
from spanlab.tasks.predictions import DEFAULT_READ_THRESHOLD, DEFAULT_SCORE_THRESHOLD


def write_config(directory: Path, config: Any) -> None:
    write_text(directory / RUN_CONFIG_FILENAME, yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True))


def read_config(directory: Path) -> dict[str, Any]:
    """As plain values: the file may be untrusted, so nothing in it is interpolated or run."""
    try:
        config = yaml.safe_load((directory / RUN_CONFIG_FILENAME).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{directory} is not a run's directory: {summarize_exception(error)}") from error
    require(isinstance(config, dict), f"{directory / RUN_CONFIG_FILENAME} holds no settings")
    if isinstance(config.get("data"), dict) and "max_holdout_share" not in config["data"]:
        config = _migrate_config_from_format_1(config)
    if "trainer" in config and isinstance(config.get("model"), dict):
        config["model"] = _migrate_model_from_format_3(config["model"])
    for name in config.get("data", {}).keys() & {"train", "dev"}:
        config["data"][name] = _relocate_input_files(config["data"][name], directory)
    return config


def _relocate_input_files(value: Any, directory: Path) -> Any:
    """Data that was passed in memory is stored in the run's directory, which may have been moved or copied."""
    if isinstance(value, list):
        return [_relocate_input_files(item, directory) for item in value]
    if isinstance(value, str) and Path(value).parent.name == INPUT_DIRECTORY_NAME:
        path = directory.absolute() / INPUT_DIRECTORY_NAME / Path(value).name
        return str(path) if path.is_file() else value
    return value


def _migrate_config_from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """Its hold-out split had no upper bound, and it stored default thresholds as if they had been given."""
    config["data"]["max_holdout_share"] = 1.0
    defaults = {"score": DEFAULT_SCORE_THRESHOLD, "read": DEFAULT_READ_THRESHOLD, "fill": False}
    thresholds = config.get("thresholds", {})
    config["thresholds"] = {name: None if value == defaults.get(name) else value for name, value in thresholds.items()}
    return config


def _migrate_model_from_format_3(model: dict[str, Any]) -> dict[str, Any]:
    """Settings that are now on by default did not exist. A plug-in's model is recognized by its inherited keys."""
    if "fact_weight" in model:
        return {"paragraph_prior": False} | model
    return {"comparison_features": False} | model if model.keys() >= {"encoder", "overlap"} else model
