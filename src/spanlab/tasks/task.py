"""The interface between a task and the trainer and predictor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from spanlab.data.example import DataWarnings, Example
from spanlab.data.splits import DatasetSplit
from spanlab.features.featurizer import Featurizer
from spanlab.models.configs import ModelConfig
from spanlab.tasks.predictions import Answer, Thresholds
from spanlab.tasks.scoring import EvaluationResult, score_answers


@dataclass
class InferenceDataset:
    """Rows of network input. A question may have several rows, such as one for each window."""

    lengths: np.ndarray  # [rows] token counts
    collate: Callable[[np.ndarray], Any]  # from row indices to a batch


class Crop(NamedTuple):
    """A request for at most `token_count` tokens of each passage, as set by `trainer.crop`."""

    token_count: int
    seed: int


@dataclass
class TrainingDataset:
    lengths: np.ndarray  # [rows] token counts
    collate: Callable[[np.ndarray, Crop | None], tuple[Any, Any]]  # from row indices to a batch and its labels
    question_count: int
    warnings: DataWarnings
    question_hashes: np.ndarray  # of the training questions, from `hash_questions`
    # Each key that has no effect on this data, and what it requires.
    unused_settings: dict[str, str] = field(default_factory=dict)

    def select_rows(self, row_indices: np.ndarray) -> TrainingDataset:
        def collate(indices: np.ndarray, crop: Crop | None) -> tuple[Any, Any]:
            return self.collate(row_indices[indices], crop)

        return replace(self, lengths=self.lengths[row_indices], collate=collate)


@dataclass
class DecodingConfig:
    """Decoding parameters that are derived from data. model.json stores the fields by name, under "traits"."""

    abstains: bool = False
    yes_no: bool = False
    max_answer: int = 30
    comparison_weights: list[float] = field(default_factory=list)  # of `compute_comparison_features`
    compares_dates: bool = False
    fact_logit_offset: float = 0.0  # subtracted from each sentence's logit
    paragraph_counts: list[int] = field(default_factory=list)  # training questions with 1, 2, ... supporting paragraphs
    # Fitted on the dev questions after training:
    temperature: float = 1.0
    no_answer: float | None = None
    fitted_on: list[str] = field(default_factory=list)  # hashes of those questions

    def inherit(self, initial: DecodingConfig) -> DecodingConfig:
        """The union of these capabilities and those of the `initial` model, without the fitted values."""
        return DecodingConfig(
            abstains=self.abstains or initial.abstains,
            yes_no=self.yes_no or initial.yes_no,
            max_answer=max(self.max_answer, initial.max_answer),
            comparison_weights=self.comparison_weights or initial.comparison_weights,
            compares_dates=self.compares_dates or initial.compares_dates,
        )


FactScores = Mapping[str, Sequence[float]]  # by example id, the probability of each sentence
BatchRunner = Callable[[InferenceDataset], Iterator[tuple[np.ndarray, Any]]]  # each batch's row indices and output
Scorer = Callable[[Sequence[Example]], list[Any]]  # `Task.compute_scores`, bound to a network


class Task[Config: ModelConfig, TaskFeaturizer: Featurizer](ABC):
    """The labels, loss and decoding of one kind of model."""

    selection_metric: ClassVar[str] = "f1"  # the dev metric that selects the best model
    min_batch_tokens: ClassVar[int] = 0  # a lower bound on the default `batch_tokens` in inference

    def __init__(self, config: Config, featurizer: TaskFeaturizer) -> None:
        self.config, self.featurizer = config, featurizer
        self.decoding_config = DecodingConfig()
        self.first_stage_scores: FactScores = {}  # of the training questions, set if `config.uses_first_stage`

    @abstractmethod
    def build_training_dataset(self, split: DatasetSplit) -> TrainingDataset:
        """Featurize `split`. This runs before the network is built, and may fit the vocabulary and decoding config."""

    @abstractmethod
    def compute_loss(self, output: Any, labels: Any) -> Tensor:
        """The loss of a batch, summed over its rows."""

    @abstractmethod
    def compute_scores(
        self, examples: Sequence[Example], run_batches: BatchRunner, use_cache: bool, n_best: int
    ) -> list[Any]:
        """One item for each example, before any threshold. `use_cache` allows caching the features on disk."""

    @abstractmethod
    def decode_answers(
        self, examples: Sequence[Example], scores: Sequence[Any], thresholds: Thresholds
    ) -> list[Answer]:
        """Apply `thresholds` to the output of `compute_scores`."""

    def evaluate(self, examples: Sequence[Example], scorer: Scorer, thresholds: Thresholds) -> EvaluationResult:
        return score_answers(examples, self.decode_answers(examples, scorer(examples), thresholds))

    def calibrate(self, examples: Sequence[Example], scorer: Scorer) -> None:  # noqa: B027
        """Fit `decoding_config` on the dev examples, after training. By default nothing is fitted."""

    def cache_features(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Cache the features that `evaluate` needs for `examples`. By default nothing is cached."""

    def deserialize_scores(self, value: Any) -> Any:
        """One example's scores, from their JSON form in the output cache."""
        return value

    def find_data_warnings(self, examples: Sequence[Example]) -> DataWarnings:
        """The examples that this model cannot answer correctly, by cause."""
        return {}
