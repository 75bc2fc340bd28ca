"""Several span models that answer as one."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from spanlab.data.example import Example
from spanlab.errors import InputError, require
from spanlab.inference.attention import Attention
from spanlab.inference.predictor import Predictor
from spanlab.tasks.predictions import Thresholds
from spanlab.tasks.span_ensemble import MIN_MEMBER_ANSWERS, combine_decoding_configs, combine_span_scores
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.span_scores import SpanScores


class Ensemble(Predictor):
    """`model` is the first member's, with the decoding config and training questions of all."""

    def __init__(self, members: Sequence[Predictor], thresholds: Thresholds | None = None) -> None:
        models = [member.model for member in members]
        for model in models:
            is_span_model = isinstance(model.task, SpanExtractionTask)
            require(is_span_model, f"an ensemble takes span models, not a {model.config.name} model")
        self.members, self.runtime = members, members[0].runtime
        task = copy.copy(models[0].task)
        task.decoding_config = combine_decoding_configs([model.task.decoding_config for model in models])
        is_shared = all(model.thresholds == models[0].thresholds for model in models)
        self.model = replace(
            models[0],
            task=task,
            thresholds=models[0].thresholds if is_shared else Thresholds(),
            question_hashes=reduce(np.union1d, [model.question_hashes for model in models]),
        )
        self.thresholds = (thresholds or Thresholds()).with_defaults(self.model.thresholds)

    def compute_scores(
        self, examples: Sequence[Example], use_cache: bool = False, n_best: int = 1, disjoint: bool = False
    ) -> list[Any]:
        require(n_best > 0, f"n_best={n_best} must be above 0")
        count = max(n_best, MIN_MEMBER_ANSWERS)
        scores = [member.compute_scores(examples, use_cache, count, disjoint) for member in self.members]
        return self.combine_scores(scores, n_best, disjoint)

    def combine_scores(
        self, member_scores: Sequence[Sequence[SpanScores]], n_best: int = 1, disjoint: bool = False
    ) -> list[SpanScores]:
        configs = [member.model.task.decoding_config for member in self.members]
        return [combine_span_scores(scores, configs, n_best, disjoint) for scores in zip(*member_scores, strict=True)]

    def compute_attention(self, question: str, context: str) -> Attention:
        raise InputError("an ensemble has no attention of its own: call compute_attention on one of its .members")
