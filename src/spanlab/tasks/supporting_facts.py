"""The task of a facts model: classifying the sentences that support an answer."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spanlab.data.example import Dataset, Example, format_warning_suffix
from spanlab.data.passages import SentenceIndex, list_gold_indices, list_sentence_indices
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.features.featurizer import Featurizer
from spanlab.features.sentences import SentenceTable
from spanlab.metrics.calibration import bin_probabilities
from spanlab.models.configs import FactScorerConfig
from spanlab.models.layers import MASKED
from spanlab.tasks.paragraph_prior import apply_paragraph_prior
from spanlab.tasks.predictions import DEFAULT_SCORE_THRESHOLD, Answer, Sentence, Thresholds
from spanlab.tasks.scoring import TRUNCATED_QUESTION_WARNING, EvaluationResult, score_answers
from spanlab.tasks.task import DecodingConfig, Scorer, Task

NO_FACTS_WARNING = "left out of training: no supporting fact is in the paragraphs"
MIN_CALIBRATED_PROBABILITY = 0.1

SentenceProbabilities = dict[SentenceIndex, float]


class FactLabels(NamedTuple):
    is_fact: Tensor  # [B, S] 1.0 or 0.0
    paragraph_indices: Tensor  # [B, S]

    @classmethod
    def collate(cls, sentences: SentenceTable, is_fact: np.ndarray, row_indices: np.ndarray) -> FactLabels:
        return cls(
            torch.from_numpy(sentences.pad_values(is_fact, row_indices)).float(),
            torch.from_numpy(sentences.pad_values(sentences.paragraph_indices, row_indices)),
        )


class SupportingFactTask[Config: FactScorerConfig, TaskFeaturizer: Featurizer](Task[Config, TaskFeaturizer]):
    """An example's scores are its sentences' probabilities, in the order of `list_sentence_indices`."""

    selection_metric = "sp_f1"

    @abstractmethod
    def count_tokens(self, text: str) -> int: ...

    def read_training_examples(self, split: DatasetSplit) -> Dataset:
        dataset, examples = split.read(), []
        if not any(example.is_multi_hop for example in dataset.examples):
            require_multi_hop(dataset.examples, str(split))
        for example in dataset.examples:
            if list_gold_indices(example):
                examples.append(example)
            else:
                dataset.warnings.setdefault(NO_FACTS_WARNING, []).append(example.id)
        if truncated_ids := [example.id for example in examples if self._is_question_truncated(example)]:
            dataset.warnings[TRUNCATED_QUESTION_WARNING] = truncated_ids
        require(
            examples,
            f"{split} has no question with supporting facts to train on{format_warning_suffix(dataset.warnings)}",
        )
        return Dataset(examples, dataset.warnings)

    def set_decoding_config(self, paragraph_counts: list[int]) -> None:
        """Weighting the facts in the loss multiplies their odds by the weight, which the offset undoes."""
        self.decoding_config = DecodingConfig(
            fact_logit_offset=math.log(self.config.fact_weight), paragraph_counts=paragraph_counts
        )

    def compute_loss(self, output: Any, labels: Any) -> Tensor:
        """Binary cross-entropy over the sentences that have words."""
        logits = self._compute_log_odds(output, labels.paragraph_indices) + self.decoding_config.fact_logit_offset
        sentence_mask, positive_weight = output > MASKED / 2, output.new_full((), self.config.fact_weight)
        return F.binary_cross_entropy_with_logits(
            logits, labels.is_fact, sentence_mask, reduction="sum", pos_weight=positive_weight
        )

    def collect_probabilities(
        self, sentences: SentenceTable, outputs: Iterable[tuple[np.ndarray, Tensor]]
    ) -> list[list[float]]:
        """Each example's scores, from each batch's row indices and logits."""
        sentence_counts = np.diff(sentences.sentence_bounds)
        scores: dict[int, list[float]] = {}
        for row_indices, logits in outputs:
            paragraph_indices = torch.from_numpy(sentences.pad_values(sentences.paragraph_indices, row_indices))
            probabilities = self._compute_log_odds(logits.cpu(), paragraph_indices).sigmoid()
            for index, values in zip(row_indices.tolist(), probabilities.tolist(), strict=True):
                scores[index] = values[: sentence_counts[index]]
        return [scores[index] for index in range(len(sentence_counts))]

    def decode_answers(
        self, examples: Sequence[Example], scores: Sequence[list[float]], thresholds: Thresholds
    ) -> list[Answer]:
        return [
            Answer(
                "",
                facts=select_supporting_facts(example, probabilities, thresholds),
                question_cut=self._is_question_truncated(example),
            )
            for example, probabilities in zip(examples, index_probabilities(examples, scores), strict=True)
        ]

    def evaluate(self, examples: Sequence[Example], scorer: Scorer, thresholds: Thresholds) -> EvaluationResult:
        scores = scorer(examples)
        result = score_answers(examples, self.decode_answers(examples, scores, thresholds), with_answers=False)
        if (error := measure_calibration_error(examples, scores)) is not None:
            result.diagnostics["fact_calibration_error"] = error
        return result

    def _compute_log_odds(self, logits: Tensor, paragraph_indices: Tensor) -> Tensor:
        logits, counts = logits - self.decoding_config.fact_logit_offset, self.decoding_config.paragraph_counts
        if not (self.config.paragraph_prior and any(counts)):
            return logits
        return apply_paragraph_prior(logits, paragraph_indices, counts)

    def _is_question_truncated(self, example: Example) -> bool:
        max_length = self.config.max_question
        return len(example.question.encode()) > max_length and self.count_tokens(example.question) > max_length


def label_sentences(examples: Sequence[Example]) -> np.ndarray:
    """Whether each sentence is a supporting fact, in the order of a `SentenceTable`."""
    labels = []
    for example in examples:
        gold_indices = list_gold_indices(example)
        labels += [index in gold_indices for index in list_sentence_indices(example)]
    return np.array(labels, bool)


def measure_calibration_error(examples: Sequence[Example], scores: Sequence[Sequence[float]]) -> float | None:
    """The error leaves out sentences below MIN_CALIBRATED_PROBABILITY, which are most and would dilute it."""
    indices = [index for index, example in enumerate(examples) if example.facts is not None]
    probabilities = np.array([probability for index in indices for probability in scores[index]])
    is_fact, is_counted = (
        label_sentences([examples[index] for index in indices]),
        probabilities >= MIN_CALIBRATED_PROBABILITY,
    )
    if not is_counted.any():
        return None
    return bin_probabilities(probabilities[is_counted], is_fact[is_counted]).expected_calibration_error


def index_probabilities(examples: Sequence[Example], scores: Sequence[list[float]]) -> list[SentenceProbabilities]:
    """The output of `SupportingFactTask.compute_scores`, keyed by sentence index."""
    return [
        dict(zip(list_sentence_indices(example), probabilities, strict=True))
        for example, probabilities in zip(examples, scores, strict=True)
    ]


def rank_sentences(probabilities: SentenceProbabilities) -> list[SentenceIndex]:
    return sorted(probabilities, key=lambda index: -probabilities[index])


def select_supporting_facts(
    example: Example,
    probabilities: SentenceProbabilities,
    thresholds: Thresholds,
    cited_indices: Collection[SentenceIndex] = (),
) -> tuple[Sentence, ...]:
    """In document order: `cited_indices`, and the sentences that `thresholds` selects."""
    min_probability = DEFAULT_SCORE_THRESHOLD if thresholds.score is None else thresholds.score
    best_sentences: dict[int, SentenceIndex] = {}  # by paragraph, with the best paragraph first
    for index in rank_sentences(probabilities):
        best_sentences.setdefault(index[0], index)
    allowed_paragraphs = set(list(best_sentences)[: thresholds.paragraphs])
    required_indices = {*cited_indices, *list(best_sentences.values())[: thresholds.min_paragraphs or 0]}
    facts = []
    for index, probability in probabilities.items():
        (paragraph_index, sentence_index), is_required = index, index in required_indices and probability > 0
        if (probability > min_probability or is_required) and paragraph_index in allowed_paragraphs:
            title, sentences = example.get_paragraphs()[paragraph_index]
            facts.append(Sentence(title, sentence_index, sentences[sentence_index].strip(), probability))
    return tuple(facts)


def require_multi_hop(examples: Sequence[Example], data_name: str) -> None:
    require(
        all(example.is_multi_hop for example in examples),
        "supporting facts need titled paragraphs split into sentences, as in HotpotQA, "
        f"but {data_name} has plain passages",
    )
