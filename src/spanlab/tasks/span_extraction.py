"""The task of every span model: answering with a span, "yes", "no" or no answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from spanlab.data.example import DataWarnings, Example, format_warning_suffix, is_yes_or_no
from spanlab.data.label_alignment import ABSENT_ANSWER_WARNING
from spanlab.data.passages import sample_training_passage
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.features.cache import load_or_build_arrays
from spanlab.features.corpus import Corpus, build_corpus_arrays
from spanlab.features.featurizer import SpanFeaturizer
from spanlab.features.windows import Windows
from spanlab.models.configs import ReaderConfig, SpanConfig
from spanlab.models.layers import SpanLogits
from spanlab.tasks.date_comparisons import penalize_other_subjects, select_subject_by_date
from spanlab.tasks.predictions import FITTED, Answer, Thresholds
from spanlab.tasks.scoring import EvaluationResult, score_answers
from spanlab.tasks.span_calibration import count_calibration_questions, fit_decoding_config, resolve_no_answer_threshold
from spanlab.tasks.span_labels import SpanLabels, find_omitted_questions, find_overlong_answers, infer_decoding_config
from spanlab.tasks.span_ranking import SpanRanker
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.span_training import SpanCollator, compute_span_loss, load_training_corpus
from spanlab.tasks.span_windows import WindowedCorpus, build_windows
from spanlab.tasks.suites import select_suite
from spanlab.tasks.task import BatchRunner, InferenceDataset, Scorer, Task, TrainingDataset
from spanlab.tasks.yes_no_matches import adjust_yes_no_probabilities

NO_YES_NO_HEAD_WARNING = "yes/no questions, which this model cannot answer: it has no trained yes/no head"


class SpanExtractionTask(Task[SpanConfig, SpanFeaturizer]):
    @property
    def max_answer_length(self) -> int:
        return self.config.max_answer or self.decoding_config.max_answer

    @property
    def overlap(self) -> int:
        return max(self.config.overlap, self.max_answer_length) if self.config.extend_overlap else self.config.overlap

    def build_training_dataset(self, split: DatasetSplit) -> TrainingDataset:
        config, featurizer = self.config, self.featurizer
        training = load_training_corpus(split, featurizer.tokenizer, self.first_stage_scores)
        corpus, warnings = training.corpus, training.warnings
        featurizer.fit_vocabulary(corpus.tokens)
        decoding_config = infer_decoding_config(corpus, config.has_answer_type_head)
        decoding_config.comparison_weights = training.comparison_weights
        decoding_config.compares_dates = training.compares_dates
        self.decoding_config = decoding_config.inherit(self.decoding_config)
        if not (isinstance(config, ReaderConfig) and config.comparison_features):
            self.decoding_config.comparison_weights, self.decoding_config.compares_dates = [], False
        windowed = build_windows(corpus, config, featurizer, self.overlap)
        collator = SpanCollator(windowed, featurizer, self.decoding_config.yes_no, config.no_answer_weight or 1)
        warnings.pop(ABSENT_ANSWER_WARNING, None)  # these are counted among the omitted questions
        warnings |= find_omitted_questions(corpus, collator.windows, windowed.is_question_truncated)
        require(
            len(collator.windows),
            f"{split} has no labelled question that {config.name} can train on{format_warning_suffix(warnings)}",
        )
        question_count = len(np.unique(collator.windows.example_index))
        dataset = TrainingDataset(collator.lengths, collator, question_count, warnings, training.question_hashes)
        if not collator.is_unanswerable.any():
            dataset.unused_settings["model.no_answer_weight"] = "training data with unanswerable questions"
        return dataset

    def compute_loss(self, output: SpanLogits, labels: SpanLabels) -> Tensor:
        return compute_span_loss(output, labels)

    def featurize(self, examples: Sequence[Example], use_cache: bool) -> WindowedCorpus:
        build_arrays = partial(build_corpus_arrays, examples, self.featurizer.tokenizer)
        if use_cache:
            texts = [(example.question, example.context, example.boundaries) for example in examples]
            arrays = load_or_build_arrays(("inference", self.featurizer.tokenizer.key, texts), build_arrays)
        else:
            arrays = build_arrays()
        return build_windows(Corpus.from_arrays(arrays), self.config, self.featurizer, self.overlap)

    def cache_features(self, examples: Sequence[Example]) -> None:
        self.featurize([sample_training_passage(example) for example in examples], use_cache=True)

    def compute_scores(
        self,
        examples: Sequence[Example],
        run_batches: BatchRunner,
        use_cache: bool,
        n_best: int,
        disjoint: bool = False,
    ) -> list[SpanScores]:
        """With `disjoint`, none of an example's `n_best` spans overlaps another."""
        windowed = self.featurize(examples, use_cache)
        yes_no, align_to_words = self.decoding_config.yes_no, self.featurizer.splits_words
        contexts = [example.context for example in examples]
        ranker = SpanRanker(windowed.corpus, contexts, self.max_answer_length, n_best, yes_no, align_to_words, disjoint)
        subjects = list(map(select_subject_by_date, examples)) if self.decoding_config.compares_dates else []
        for windows, logits in self.run_windows(windowed, run_batches):
            if any(subjects):
                logits = penalize_other_subjects(logits, windows, windowed.corpus, subjects)
            ranker.add_batch(windows, logits)
        scores = ranker.build_scores(windowed.is_question_truncated)
        if weights := self.decoding_config.comparison_weights:
            for example, item in zip(examples, scores, strict=True):
                item.yes_no_probabilities = adjust_yes_no_probabilities(item.yes_no_probabilities, example, weights)
        return scores

    def run_windows(self, windowed: WindowedCorpus, run_batches: BatchRunner) -> Iterator[tuple[Windows, SpanLogits]]:
        windows, collate = windowed.windows, self.featurizer.build_collator(windowed.corpus.tokens)
        dataset = InferenceDataset(windowed.lengths, lambda row_indices: collate(windows[row_indices]))
        for row_indices, logits in run_batches(dataset):
            yield windows[row_indices], logits

    def deserialize_scores(self, value: Any) -> SpanScores:
        return SpanScores(**value | {"spans": [ScoredSpan(*span) for span in value["spans"]]})

    def decode_answers(
        self, examples: Sequence[Example], scores: Sequence[SpanScores], thresholds: Thresholds
    ) -> list[Answer]:
        threshold = resolve_no_answer_threshold(thresholds, self.decoding_config)
        return [
            item.decode_answer(self._may_abstain(example), threshold, self.decoding_config.temperature)
            for example, item in zip(examples, scores, strict=True)
        ]

    def answer_from_passages(
        self, examples: Sequence[Example], passages: Sequence[Example], scorer: Scorer, thresholds: Thresholds
    ) -> list[Answer]:
        """`passages` are the single-passage forms of `examples`. One that was joined becomes `Answer.passage`."""
        answers = self.decode_answers(examples, scorer(passages), thresholds)
        return [
            answer if passage is example else replace(answer, passage=passage.context)
            for example, passage, answer in zip(examples, passages, answers, strict=True)
        ]

    def evaluate(self, examples: Sequence[Example], scorer: Scorer, thresholds: Thresholds) -> EvaluationResult:
        """A multi-hop question is read as in training: its gold facts, with distractors."""
        passages = [sample_training_passage(example) for example in examples]
        answers = self.answer_from_passages(examples, passages, scorer, thresholds)
        result = self.score_answers(examples, answers, thresholds)
        if answers[0].passage is not None:
            result.diagnostics["gold_facts"] = True
        return result

    def score_answers(
        self, examples: Sequence[Example], answers: Sequence[Answer], thresholds: Thresholds
    ) -> EvaluationResult:
        result = score_answers(examples, answers)
        yes_no_ids = [example.id for example in examples if _needs_yes_no_head(example)]
        if yes_no_ids and not self.decoding_config.yes_no:
            result.warnings[NO_YES_NO_HEAD_WARNING] = yes_no_ids
        fitted_count = count_calibration_questions(examples, self.decoding_config)
        if fitted_count:
            result.diagnostics["temperature_fitted_on"] = fitted_count
        if thresholds.no_answer == FITTED:
            result.diagnostics["fitted_threshold"] = self.decoding_config.no_answer
            result.diagnostics["fitted_on"] = fitted_count
        return result

    def calibrate(self, examples: Sequence[Example], scorer: Scorer) -> None:
        scores = scorer([sample_training_passage(example) for example in examples])
        result = score_answers(examples, self.decode_answers(examples, scores, Thresholds()))
        self.decoding_config = fit_decoding_config(self.decoding_config, result, scores, self._may_abstain(examples[0]))

    def find_data_warnings(self, examples: Sequence[Example]) -> DataWarnings:
        ids = find_overlong_answers(examples, self.featurizer.tokenizer, self.max_answer_length)
        return {f"gold answers longer than model.max_answer={self.max_answer_length} tokens": ids} if ids else {}

    def _may_abstain(self, example: Example) -> bool:
        """Where "no answer" is never correct, only an explicit threshold abstains."""
        return self.decoding_config.abstains and select_suite(example).has_no_answer_label


def _needs_yes_no_head(example: Example) -> bool:
    return bool(example.answers) and not example.spans and all(map(is_yes_or_no, example.answers or ()))
