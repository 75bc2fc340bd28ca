"""Scoring the dev set during training, keeping the best model, and calibrating it at the end."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from spanlab.checkpoints.layout import MODEL_DIRECTORY_NAME
from spanlab.checkpoints.loading import load_model
from spanlab.checkpoints.model import Model
from spanlab.checkpoints.saving import save_model, save_model_card, update_saved_weights
from spanlab.config.schema import TrainConfig
from spanlab.data.example import Example
from spanlab.inference.predictor import Predictor
from spanlab.metrics.characters import CHARACTER_F1_KEY
from spanlab.runtime.device import Runtime
from spanlab.runtime.distributed import DistributedContext
from spanlab.tasks.leakage import count_training_questions
from spanlab.tasks.scoring import EvaluationResult
from spanlab.tasks.task import Scorer
from spanlab.training.state import TrainerState

PLATEAU_ABSTENTION_RATE = 0.8  # a model that abstains on this share of questions has not started to answer


class DevSet(NamedTuple):
    examples: Sequence[Example]
    name: str


@dataclass
class Validator:
    config: TrainConfig
    dev: DevSet
    runtime: Runtime
    distributed: DistributedContext
    state: TrainerState
    best_scorer: Scorer | None = None  # None until this process has found a best model

    def validate(self, model: Model) -> EvaluationResult:
        """Score `model`, update the early-stopping state, and save the model if it is the best so far."""
        state, scorer = self.state, self._build_scorer(model)
        result = self._evaluate(model, scorer)
        score, abstention_rate = (
            result.metrics[self.select_metric(model, result)],
            result.diagnostics.get("abstained", 0.0),
        )
        previous_best = state.best_score
        # In a tie with the initial weights, the trained ones are kept.
        if previous_best is None or score > previous_best or (score == previous_best and state.best_step == 0):
            state.best_score, state.best_step, state.best_abstention_rate = score, state.step, abstention_rate
            state.validations_since_best, self.best_scorer = 0, scorer
            if self.distributed.is_main_process:
                # A run that restarts without a resume point replaces the earlier featurizer too.
                save = save_model if previous_best is None else update_saved_weights
                save(model, self._model_directory)
        elif max(abstention_rate, state.best_abstention_rate) < PLATEAU_ABSTENTION_RATE:
            # Always abstaining scores 52 on SQuAD 2.0, and a model that starts to answer first falls below that.
            # So early stopping counts only validations at which this model and the best one both answer.
            state.validations_since_best += 1
        return result

    def select_metric(self, model: Model, result: EvaluationResult) -> str:
        """The character F1 replaces F1 where the data needs it, unless a resumed run has already selected by F1."""
        metric = model.task.selection_metric
        validations = [entry for entry in self.state.history if f"dev/{metric}" in entry]
        has_character_f1 = CHARACTER_F1_KEY in result.metrics and all(
            f"dev/{CHARACTER_F1_KEY}" in entry for entry in validations
        )
        return CHARACTER_F1_KEY if metric == "f1" and has_character_f1 else metric

    def calibrate_best_model(self, ema_model: Model) -> EvaluationResult:
        """Reload the best model, fit and save its decoding config, and return its result on the dev set."""
        self.distributed.barrier()  # the main process has saved it
        best_model = load_model(self._model_directory)
        best_model.thresholds, best_model.question_hashes = ema_model.thresholds, ema_model.question_hashes
        scorer = self.best_scorer or self._build_scorer(best_model)
        best_model.task.calibrate(self.dev.examples, scorer)
        if self.distributed.is_main_process:
            save_model_card(best_model, self._model_directory)
        return self._evaluate(best_model, scorer)

    @property
    def _model_directory(self) -> Path:
        return Path(self.config.out, MODEL_DIRECTORY_NAME)

    def _evaluate(self, model: Model, scorer: Scorer) -> EvaluationResult:
        result = model.task.evaluate(self.dev.examples, scorer, self.config.thresholds)
        if trained_on := count_training_questions(self.dev.examples, model.question_hashes):
            result.diagnostics["trained_on"] = trained_on
        return result

    def _build_scorer(self, model: Model) -> Scorer:
        """The scorer shards the dev set over the processes at its first call, and returns the same scores later."""
        scores: list[Any] = []

        def compute_scores(examples: Sequence[Example]) -> list[Any]:
            if not scores:
                predictor = Predictor(replace(model, network=copy.deepcopy(model.network)), self.runtime)
                predictor.batch_tokens = min(predictor.batch_tokens, self.config.trainer.micro_tokens)
                predictor.batch_setting_name = "trainer.micro_tokens"
                scores.extend(self.distributed.map_shards(partial(predictor.compute_scores, use_cache=True), examples))
            return scores

        return compute_scores
