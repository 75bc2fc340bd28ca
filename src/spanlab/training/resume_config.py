"""The config of `train resume=DIRECTORY`: the run's own, updated by the settings that the user passed again."""

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spanlab.checkpoints.layout import resolve_checkpoint
from spanlab.config.composition import RunRequest
from spanlab.config.keys import CONTENT_CHECKED_KEYS, EXECUTION_KEYS, flatten_settings, set_nested_value
from spanlab.config.parsing import parse_config
from spanlab.config.schema import TrainConfig
from spanlab.errors import require
from spanlab.registry.models import get_model_spec
from spanlab.runs.config_file import read_config
from spanlab.training.defaults import RESOLVED_KEYS


def build_resume_config(request: RunRequest) -> TrainConfig:
    """Plug-ins run only if they are passed again, since the directory may be untrusted."""
    settings, explicit_keys = request.settings, request.explicit_keys
    directory = Path(settings["resume"]).expanduser()
    require(
        "out" not in explicit_keys or Path(settings["out"]).expanduser().absolute() == directory.absolute(),
        "a resumed run stays in its directory: drop out=",
    )
    replaced = {"out": str(directory), "resume": None, "plugins": settings["plugins"]}
    saved: dict[str, Any] = read_config(directory) | replaced
    require("trainer" in saved, f"{directory} was written by evaluate, so there is nothing to resume")
    original = parse_config(TrainConfig, saved)
    original_values = flatten_settings(asdict(original))
    pretrained_field = get_model_spec(original.model.name).featurizer.pretrained_field
    for key, value in flatten_settings(settings).items():
        if key not in replaced and _is_restated(key, explicit_keys, original):
            if key == f"model.{pretrained_field}":
                value = resolve_checkpoint(value)
            require(
                key in EXECUTION_KEYS | CONTENT_CHECKED_KEYS or original_values.get(key) == value,
                f"cannot resume {directory} with {key}={value}: it started with {key}={original_values.get(key)}",
            )
            set_nested_value(saved, key, value)
    return parse_config(TrainConfig, saved)


def _is_restated(key: str, explicit_keys: Collection[str], original: TrainConfig) -> bool:
    """`model=NAME` restates only the name, while an experiment restates the whole recipe."""
    group, _, name = key.rpartition(".")
    recipe_groups = ("trainer",) if original.init else ("model", "trainer")  # `init` supplies the model's settings
    is_in_recipe = "experiment" in explicit_keys and group in recipe_groups and key not in RESOLVED_KEYS
    return key in explicit_keys or is_in_recipe or (name == "name" and group in explicit_keys)
