"""Out-of-fold fact scores, so that a second stage trains on the kind of selection that it will read.

A facts model nearly memorizes its training questions. So each question is scored by a model that has not seen it.
"""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spanlab.checkpoints.model import Model
from spanlab.config.parsing import parse_config
from spanlab.config.schema import TrainConfig, TrainerConfig
from spanlab.data.example import Example
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.features.cache import Arrays, load_or_build_arrays
from spanlab.features.sentences import SentenceTable
from spanlab.features.word_inputs import WordInputs
from spanlab.inference.predictor import Predictor
from spanlab.io.hashing import hash_source_code
from spanlab.models.configs import FIRST_STAGE_CONFIG, FOLD_COUNT
from spanlab.progress import create_progress_bar
from spanlab.registry.builtin import BUILT_IN_SPECS
from spanlab.runtime.device import Runtime
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.rng import seed_generator
from spanlab.tasks.task import FactScores, TrainingDataset
from spanlab.tasks.word_facts import WordFactTask
from spanlab.training.data_loader import TrainDataLoader
from spanlab.training.train_step import TrainStep

log = logging.getLogger(__name__)

SPEC = BUILT_IN_SPECS["facts"]
MAX_EPOCH_COUNT = 4  # on data too small for the recipe's `least_steps`


class FirstStageResult(NamedTuple):
    scores: FactScores
    weights: dict[str, Tensor]  # the state dict of a `FirstStage`


def build_first_stage(
    config: TrainConfig, words: WordInputs, split: DatasetSplit, saved_model: Model | None
) -> FirstStageResult:
    """Fits the vocabulary of `words`. The first stage of a `saved_model` is kept, and scores every question."""
    task = WordFactTask(FIRST_STAGE_CONFIG, words)
    dataset, examples = task.build_training_dataset(split), task.read_training_examples(split).examples
    runtime = Runtime.select(config.device, config.precision)
    if trained_network := saved_model and getattr(saved_model.network, "first_stage", None):
        predictor = Predictor(Model(SPEC, FIRST_STAGE_CONFIG, task, trained_network), runtime)
        scores, weights = predictor.compute_scores(examples), trained_network.state_dict()
    else:
        key = ("first stage", split.key, words.key, config.seed, SPEC.recipe, hash_source_code("models", "training"))
        arrays = load_or_build_arrays(key, lambda: _train_folds(task, dataset, examples, runtime, config.seed))
        scores = np.split(arrays.pop("scores"), SentenceTable.from_examples(examples).sentence_bounds[1:-1])
        weights = {name: torch.from_numpy(value) for name, value in arrays.items()}
    return FirstStageResult({example.id: values for example, values in zip(examples, scores, strict=True)}, weights)


def _train_folds(
    task: WordFactTask, dataset: TrainingDataset, examples: Sequence[Example], runtime: Runtime, seed: int
) -> Arrays:
    distinct_hashes, ranks = np.unique(dataset.question_hashes, return_inverse=True)
    require(
        len(distinct_hashes) >= FOLD_COUNT,
        f"the first stage needs {FOLD_COUNT} training questions with supporting facts, not {len(distinct_hashes)}",
    )
    log.info("Training the first stage: %d facts models, each without one fold of the questions.", FOLD_COUNT)
    arrays: Arrays = {}
    scores: dict[int, list[float]] = {}
    for fold in range(FOLD_COUNT):
        is_held_out = ranks % FOLD_COUNT == fold
        for device in {torch.device("cpu"), runtime.device}:
            seed_generator(device, seed + fold)
        model = Model.build(SPEC, FIRST_STAGE_CONFIG, task)
        model.network = _fit_network(model, dataset.select_rows(np.flatnonzero(~is_held_out)), runtime, seed + fold)
        indices = np.flatnonzero(is_held_out).tolist()
        held_out_scores = Predictor(model, runtime).compute_scores([examples[index] for index in indices])
        scores.update(zip(indices, held_out_scores, strict=True))
        arrays |= {f"folds.{fold}.{name}": value.cpu().numpy() for name, value in model.network.state_dict().items()}
    return arrays | {"scores": np.array(list(chain.from_iterable(scores[index] for index in range(len(examples)))))}


def _fit_network(model: Model, dataset: TrainingDataset, runtime: Runtime, seed: int) -> nn.Module:
    """The facts model's recipe, without validation."""
    loader = TrainDataLoader(dataset, parse_config(TrainerConfig, dict(SPEC.recipe)), seed, DistributedContext())
    step_count = min(loader.total_steps, MAX_EPOCH_COUNT * loader.steps_per_epoch)
    loader = replace(loader, config=replace(loader.config, steps=step_count))
    train_step = TrainStep(model, loader, runtime)
    with runtime.activate(), torch.enable_grad(), closing(loader.iterate_batches(0, runtime.device)) as batches:
        for step in create_progress_bar("first stage", "step", range(step_count)):
            train_step(next(batches), step)
    return train_step.ema_network
