"""The defaults of `train` that depend on other settings. Nothing here imports torch."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from spanlab.checkpoints.layout import find_model_directory, read_model_card, resolve_checkpoint
from spanlab.config.parsing import find_changed_settings, parse_config
from spanlab.config.schema import TrainConfig, TrainerConfig
from spanlab.data.named_sets import NAMED_SETS, SAMPLES
from spanlab.data.splits import DataConfig
from spanlab.errors import require
from spanlab.features.vector_files import DEFAULT_VECTORS, resolve_vectors_path
from spanlab.models.configs import ModelConfig
from spanlab.registry.models import get_model_spec
from spanlab.registry.spec import ModelSpec
from spanlab.tasks.predictions import Thresholds

# A run that is named as a pretrained checkpoint passes on these settings.
PRETRAINED_INHERITED_FIELDS = ("window", "overlap", "extend_overlap", "max_question", "max_answer")
UNINHERITED_FIELDS = ("name", "no_answer_weight", "distractors", "frozen_layers")
# What `resolve_defaults` may fill in. An experiment that is named again on resume does not restate these.
RESOLVED_KEYS = {
    "model.no_answer_weight",
    "trainer.lr",
    "trainer.weight_decay",
    "trainer.batch_tokens",
    *(f"model.{name}" for name in PRETRAINED_INHERITED_FIELDS),
}
ADADELTA_LR_FACTOR = 125  # from the other optimizers' scale: BiDAF's 4e-3 becomes the paper's 0.5
MIN_ADADELTA_LR = 0.1  # an experiment's rate from here on is on Adadelta's scale


def resolve_defaults(config: TrainConfig, explicit_keys: Collection[str] = ()) -> TrainConfig:
    """The complete settings of a new run. `explicit_keys` are those that the user passed."""
    spec = get_model_spec(config.model.name)
    data = _resolve_data(config.data, spec, explicit_keys)
    config = resolve_paths(replace(config, data=data, vectors=_resolve_vectors(config, spec, data)))
    config.trainer = _resolve_trainer(config, spec, explicit_keys)
    named_set = NAMED_SETS.get(data.name or "")
    no_answer_weight = named_set.no_answer_weight if named_set else 1.0
    config.model.resolve_defaults(_find_explicit_fields(config.model, explicit_keys), no_answer_weight)
    if directory := find_initial_model(config):
        card = read_model_card(directory)
        names = _list_inherited_fields(config, spec, card["model"], explicit_keys)
        names -= _find_explicit_fields(config.model, explicit_keys)  # includes those that were just resolved
        config.model = replace(config.model, **{name: card["model"][name] for name in names})
        config.thresholds = config.thresholds.with_defaults(Thresholds(**card.get("thresholds", {})))
    return config


def resolve_paths(config: TrainConfig) -> TrainConfig:
    """A copy whose input paths do not depend on the working directory."""
    spec = get_model_spec(config.model.name)
    config = replace(config, model=replace(config.model), data=config.data.resolve_paths())
    config.out = str(Path(config.out).expanduser())
    if config.vectors:
        config.vectors = resolve_vectors_path(config.vectors)[0]
    if config.init:
        require(
            find_model_directory(config.init),
            f"init={config.init} is not a run or a saved model. For a transformers checkpoint, pass model.encoder=",
        )
        config.init = resolve_checkpoint(config.init)
    elif pretrained := spec.get_pretrained_checkpoint(config.model):
        config.model = spec.replace_pretrained_checkpoint(config.model, resolve_checkpoint(pretrained))
    return config


def find_initial_model(config: TrainConfig) -> Path | None:
    """The directory of the saved model that training starts from, if there is one."""
    checkpoint = config.init or get_model_spec(config.model.name).get_pretrained_checkpoint(config.model)
    return find_model_directory(checkpoint) if checkpoint else None


def _list_inherited_fields(
    config: TrainConfig, spec: ModelSpec, saved_settings: dict[str, Any], explicit_keys: Collection[str]
) -> set[str]:
    """Raises InputError if the saved model is of another kind."""
    pretrained_key, saved_name = f"model.{spec.featurizer.pretrained_field}", saved_settings.get("name", "")
    if not config.init:
        require(
            spec.task.label_field == "answers",
            f"{pretrained_key} is a run: pass it as init=, or for a reader's encoder pass the output of spanlab export",
        )
        require(
            spec.featurizer.pretrained_field in saved_settings and "max_answer" in saved_settings,
            f"{pretrained_key}={spec.get_pretrained_checkpoint(config.model)} is not a reader's run",
        )
        return saved_settings.keys() & PRETRAINED_INHERITED_FIELDS
    require(pretrained_key not in explicit_keys, f"{pretrained_key} has no effect with init=: drop one of them")
    saved_class = get_model_spec(saved_name).config_class
    require(
        saved_name == spec.name or issubclass(spec.config_class, saved_class),
        f"init={config.init} holds a {saved_name} model, not a {spec.name} model: pass model={saved_name}",
    )
    return (saved_settings.keys() & asdict(config.model).keys()) - set(UNINHERITED_FIELDS)


def _resolve_trainer(config: TrainConfig, spec: ModelSpec, explicit_keys: Collection[str]) -> TrainerConfig:
    """A value that the user passed is kept. A recipe's is converted to the optimizer, and to the bundled sample."""
    trainer, recipe = replace(config.trainer), parse_config(TrainerConfig, dict(spec.recipe))
    is_adadelta = trainer.optimizer == "adadelta"
    if "trainer.lr" not in explicit_keys:
        if is_adadelta and recipe.optimizer != "adadelta" and trainer.lr == recipe.lr:
            trainer.lr *= ADADELTA_LR_FACTOR
        elif "trainer.optimizer" in explicit_keys and is_adadelta != (trainer.lr >= MIN_ADADELTA_LR):
            trainer.lr *= ADADELTA_LR_FACTOR if is_adadelta else 1 / ADADELTA_LR_FACTOR
    if is_adadelta and "trainer.weight_decay" not in explicit_keys and trainer.weight_decay == recipe.weight_decay:
        trainer.weight_decay = 0.0  # Adadelta adds it to the gradient, where the recipe's value would dominate
    sample = SAMPLES.get(config.data.name or "")
    if sample and "trainer.batch_tokens" not in explicit_keys and trainer.batch_tokens == recipe.batch_tokens:
        trainer.batch_tokens = min(trainer.batch_tokens, sample.max_batch_tokens)
    return trainer


def _resolve_data(data: DataConfig, spec: ModelSpec, explicit_keys: Collection[str]) -> DataConfig:
    if not data.is_specified:
        return replace(data, name=spec.task.default_data)
    is_name_explicit = "data" in explicit_keys or "data.name" in explicit_keys
    if "data.train" in explicit_keys and data.train and not data.dev and not is_name_explicit:
        return replace(data, name=None)  # an experiment's dev set does not represent the user's file
    return data


def _resolve_vectors(config: TrainConfig, spec: ModelSpec, data: DataConfig) -> str | None:
    if not (spec.featurizer.uses_word_vectors or config.model.uses_first_stage):
        require(config.vectors in (None, "none"), f"model={spec.name} does not use word vectors: drop vectors=")
        return "none"
    if config.init:  # the saved model has its own
        return config.vectors
    return config.vectors or ("none" if data.name in SAMPLES else DEFAULT_VECTORS)


def _find_explicit_fields(model: ModelConfig, explicit_keys: Collection[str]) -> set[str]:
    """Those that the user passed, or that a YAML file changed."""
    return {name for name in asdict(model) if f"model.{name}" in explicit_keys} | find_changed_settings(model).keys()
