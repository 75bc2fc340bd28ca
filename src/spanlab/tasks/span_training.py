"""The training dataset and the loss of a span model."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spanlab.data.example import DataWarnings, Example
from spanlab.data.passages import build_passage, list_gold_indices, sample_training_passage, select_likely_sentences
from spanlab.data.splits import DatasetSplit
from spanlab.features.cache import Arrays, decode_json_array, encode_json_array, load_or_build_arrays
from spanlab.features.corpus import AnswerType, Corpus, build_corpus_arrays
from spanlab.features.featurizer import SpanFeaturizer
from spanlab.features.tokens import Tokenizer
from spanlab.models.layers import SpanLogits
from spanlab.tasks.crops import Cropper
from spanlab.tasks.date_comparisons import should_compare_dates
from spanlab.tasks.leakage import hash_questions
from spanlab.tasks.span_labels import IGNORE_INDEX, SpanLabels, label_windows
from spanlab.tasks.span_windows import WindowedCorpus
from spanlab.tasks.task import Crop, FactScores
from spanlab.tasks.yes_no_matches import fit_comparison_weights

MIN_DISTRACTOR_PROBABILITY = 0.05
MAX_PASSAGE_SENTENCES = 7


class TrainingCorpus(NamedTuple):
    corpus: Corpus
    warnings: DataWarnings
    question_hashes: np.ndarray
    comparison_weights: list[float]
    compares_dates: bool


def load_training_corpus(split: DatasetSplit, tokenizer: Tokenizer, fact_scores: FactScores) -> TrainingCorpus:
    """On a cache hit the files are not parsed. `fact_scores` select the distractors of multi-hop questions."""

    def build_arrays() -> Arrays:
        dataset = split.read()
        passages = [_build_training_passage(example, fact_scores) for example in dataset.examples]
        metadata = encode_json_array(
            [dataset.warnings, fit_comparison_weights(passages), should_compare_dates(passages)]
        )
        return build_corpus_arrays(passages, tokenizer) | {
            "metadata": metadata,
            "hashes": hash_questions(dataset.examples),
        }

    scores_key = [hashlib.sha256(np.asarray(values)).hexdigest() for values in fact_scores.values()]
    arrays = load_or_build_arrays(("answers", split.key, tokenizer.key, scores_key), build_arrays)
    (warnings, *comparison_values), question_hashes = decode_json_array(arrays.pop("metadata")), arrays.pop("hashes")
    return TrainingCorpus(Corpus.from_arrays(arrays), warnings, question_hashes, *comparison_values)


def _build_training_passage(example: Example, fact_scores: FactScores) -> Example:
    if example.id not in fact_scores:
        return sample_training_passage(example)
    predicted = select_likely_sentences(
        example, fact_scores[example.id], MIN_DISTRACTOR_PROBABILITY, MAX_PASSAGE_SENTENCES
    )
    return build_passage(example, {*predicted, *list_gold_indices(example)})


class SpanCollator:
    """Builds batches of labelled windows. `row_indices` index the windows that `label_windows` selected."""

    def __init__(
        self, windowed: WindowedCorpus, featurizer: SpanFeaturizer, yes_no: bool, no_answer_weight: float
    ) -> None:
        corpus = windowed.corpus
        labels, selected = label_windows(corpus, windowed.windows, yes_no)
        self.windows, self.labels, self.lengths = (
            windowed.windows[selected],
            labels[selected],
            windowed.lengths[selected],
        )
        self.is_unanswerable = corpus.answer_types[self.windows.example_index] == AnswerType.NO_ANSWER
        self.weights = np.where(self.is_unanswerable, no_answer_weight, 1)
        self.collate_windows, self.cropper = featurizer.build_collator(corpus.tokens), Cropper(corpus.tokens)
        self.special_token_count = int(featurizer.count_non_context_tokens(np.zeros(1, int))[0])

    def __call__(self, row_indices: np.ndarray, crop: Crop | None) -> tuple[Any, SpanLabels]:
        windows, labels = self.windows[row_indices], self.labels[row_indices]
        if crop:
            max_context_tokens = max(crop.token_count - self.special_token_count, 1)
            windows, labels = self.cropper(windows, labels, max_context_tokens, crop.seed)
        start, end, kind = torch.from_numpy(labels).unbind(1)
        weight = torch.from_numpy(self.weights[row_indices]).float()
        return self.collate_windows(windows), SpanLabels(start, end, kind, weight)


def compute_span_loss(logits: SpanLogits, labels: SpanLabels) -> Tensor:
    """−log p(start) − log p(end), and − log p(kind) for a model with an answer-type head, summed over the rows."""
    pairs = [(logits.start, labels.start), (logits.end, labels.end)]
    if logits.kind is not None:
        pairs.append((logits.kind, labels.kind))
    terms = [F.cross_entropy(values, target, ignore_index=IGNORE_INDEX, reduction="none") for values, target in pairs]
    return (torch.stack(terms) * labels.weight).sum()
