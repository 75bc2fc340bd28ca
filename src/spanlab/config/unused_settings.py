"""Refusing an explicit setting that the other settings leave without effect."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from spanlab.config.keys import flatten_settings
from spanlab.config.schema import RunConfig, TrainConfig, TrainerConfig
from spanlab.errors import InputError
from spanlab.registry.builtin import TASK_SPECIFIC_KEYS
from spanlab.registry.models import get_model_spec

OFF_BY_DEFAULT_KEYS = (
    "trainer.graphs",
    "thresholds.fill",
    "thresholds.cite_answer",
)  # false describes what happens anyway


def refuse_unused_settings(config: Any, explicit_keys: Collection[str], requirements: Mapping[str, str]) -> None:
    """`requirements` maps each key that has no effect to what it requires. Unsetting a key is always allowed."""
    values = flatten_settings(asdict(config))
    for key, requirement in requirements.items():
        value = values.get(key)
        if value is not None and key in explicit_keys and (value is not False or key not in OFF_BY_DEFAULT_KEYS):
            raise InputError(f"{key}={value} has no effect here: it needs {requirement}")


def require_effective_settings(config: TrainConfig, explicit_keys: Collection[str]) -> None:
    supported_keys = get_model_spec(config.model.name).task.supported_keys
    requirements = {
        **config.model.find_unused_settings(has_pretrained_vectors=config.vectors != "none"),
        **{key: requirement for key, requirement in TASK_SPECIFIC_KEYS.items() if key not in supported_keys},
        **_find_unused_trainer_settings(config.trainer),
        **find_unused_data_settings(config),
    }
    refuse_unused_settings(config, explicit_keys, requirements)
    config.model.validate_explicit_settings(explicit_keys)


def find_unused_data_settings(config: RunConfig) -> dict[str, str]:
    data, requirements = config.data, {}
    if data.dev or data.name or not data.train:
        requirements["data.max_holdout_share"] = "data.train=FILE without data.dev="
    if not data.train and not data.dev:
        requirements |= {f"data.columns.{field}": "your own data files" for field in data.columns.get_mapping()}
    return requirements


def _find_unused_trainer_settings(trainer: TrainerConfig) -> dict[str, str]:
    requirements = {}
    if trainer.steps:
        requirements["trainer.epochs"] = "trainer.steps=null"
    if trainer.steps or trainer.epochs:
        keys = ("trainer.usual_epochs", "trainer.least_steps")
        requirements |= dict.fromkeys(keys, "trainer.epochs=null and trainer.steps=null")
    if trainer.batch_size:
        requirements["trainer.batch_tokens"] = "trainer.batch_size=null"
    if not trainer.crop:
        requirements["trainer.crop_share"] = "trainer.crop"
    if trainer.patience and trainer.patience >= trainer.validations:
        requirements["trainer.patience"] = f"trainer.validations above {trainer.patience}"
    return requirements
