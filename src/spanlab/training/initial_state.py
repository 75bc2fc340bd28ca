"""The model that a run starts from, and its training dataset."""

import logging
from collections.abc import Collection
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import torch

from spanlab.checkpoints.abstention import detect_abstention
from spanlab.checkpoints.loading import load_model
from spanlab.checkpoints.model import Model
from spanlab.config.schema import TrainConfig
from spanlab.data.splits import DatasetSplit
from spanlab.errors import InputError, require
from spanlab.features.featurizer import Featurizer
from spanlab.features.sentence_inputs import FactEncoderInputs
from spanlab.features.vector_files import VectorSource
from spanlab.features.vectors import Vocabulary
from spanlab.features.word_inputs import WordInputs
from spanlab.io.hub import HubCommits
from spanlab.registry.models import get_model_spec
from spanlab.tasks.task import DecodingConfig, TrainingDataset
from spanlab.training.defaults import UNINHERITED_FIELDS, find_initial_model
from spanlab.training.first_stage import build_first_stage

log = logging.getLogger(__name__)

MIN_QUESTIONS_FOR_NEW_POINTERS = 5000
NEW_POINTERS_WARNING = (
    "%s has no question-answering training, and learns little from %d questions. Start from a reader, as with "
    "model.encoder=deepset/roberta-base-squad2, or for multi-hop questions experiment=hotpot_reader."
)


class InitialState(NamedTuple):
    model: Model
    dataset: TrainingDataset
    decoding_config: DecodingConfig | None  # that of the initial weights, if they are already trained for the task


def build_initial_state(
    config: TrainConfig,
    vectors: VectorSource | None,
    split: DatasetSplit,
    hub_commits: HubCommits,
    explicit_keys: Collection[str] = (),
) -> InitialState:
    """This seeds torch's default generator."""
    spec, directory = get_model_spec(config.model.name), find_initial_model(config)
    saved_model = load_model(directory) if directory else None
    if saved_model:
        featurizer = saved_model.task.featurizer
        if config.vectors and (words := _find_word_featurizer(featurizer)):
            _require_same_vectors(words.vocabulary, vectors, config)
    else:
        featurizer = spec.featurizer.create(config.model, vectors, hub_commits)
    model_config = spec.featurizer.adapt_config(config.model, featurizer, explicit_keys)
    task = spec.task.create(model_config, featurizer)
    if saved_model:
        task.decoding_config = saved_model.task.decoding_config
    first_stage = None
    if model_config.uses_first_stage:
        # A reader needs its first stage only in training, so its featurizer has no part for words.
        words = _find_word_featurizer(featurizer) or WordInputs(vectors.open() if vectors else None)
        first_stage = build_first_stage(config, words, split, saved_model)
        task.first_stage_scores = first_stage.scores
    dataset = task.build_training_dataset(split)

    torch.default_generator.manual_seed(config.seed)
    model = Model.build(spec, model_config, task)
    if first_stage and (network := getattr(model.network, "first_stage", None)):
        network.load_state_dict(first_stage.weights)
    model.thresholds, model.question_hashes = config.thresholds, np.unique(dataset.question_hashes)
    if saved_model:
        _copy_weights(saved_model, model)
        model.question_hashes = np.union1d(model.question_hashes, saved_model.question_hashes)
        decoding_config = saved_model.task.decoding_config
    elif getattr(model.network, "is_pretrained_reader", False):
        decoding_config = DecodingConfig(abstains=detect_abstention(model))
        task.decoding_config = task.decoding_config.inherit(decoding_config)
    else:
        encoder = spec.get_pretrained_checkpoint(model_config)
        if encoder and spec.task.label_field == "answers" and dataset.question_count < MIN_QUESTIONS_FOR_NEW_POINTERS:
            log.warning(NEW_POINTERS_WARNING, encoder, dataset.question_count)
        return InitialState(model, dataset, None)
    return InitialState(model, dataset, replace(decoding_config, yes_no=task.decoding_config.yes_no))


def _find_word_featurizer(featurizer: Featurizer) -> WordInputs | None:
    if isinstance(featurizer, FactEncoderInputs):
        return featurizer.words
    return featurizer if isinstance(featurizer, WordInputs) else None


def _require_same_vectors(saved: Vocabulary, vectors: VectorSource | None, config: TrainConfig) -> None:
    is_same = saved.key == vectors.open().key if vectors else saved.table is None
    require(is_same, f"vectors={config.vectors} differs from the vectors of init={config.init}: drop vectors=")


def _copy_weights(source: Model, target: Model) -> None:
    """A plug-in that extends the source's model may add parameters, which keep their initial values."""
    weights = source.network.state_dict()
    source_shapes = {name: tuple(value.shape) for name, value in weights.items()}
    target_shapes = {name: tuple(value.shape) for name, value in target.network.state_dict().items()}
    new_names = target_shapes.keys() - source_shapes.keys() if target.spec.name != source.spec.name else set()
    if mismatched_names := {name for name, _ in source_shapes.items() ^ target_shapes.items()} - new_names:
        name, source_settings = min(mismatched_names), asdict(source.config)
        changes = [
            f"model.{key}={value} (saved: {source_settings[key]})"
            for key, value in asdict(target.config).items()
            if source_settings.get(key, value) != value and key not in UNINHERITED_FIELDS
        ]
        raise InputError(
            f"the initial model's weights do not fit {', '.join(changes) or f'model={target.spec.name}'}: "
            f"{name} has shape {source_shapes.get(name)}; expected {target_shapes.get(name)}"
        )
    if new_names:
        log.warning("Not in the initial model, and newly initialized: %s.", ", ".join(sorted(new_names)))
    target.network.load_state_dict(weights, strict=False)
