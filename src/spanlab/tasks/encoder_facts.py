"""The supporting-fact task for a pretrained encoder, which reads a first stage's best sentences, or all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spanlab.data.example import Example
from spanlab.data.passages import join_sentences, list_sentence_indices, select_likely_sentences
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.features.corpus import Corpus, build_corpus_arrays
from spanlab.features.sentence_inputs import NO_SENTENCE, FactEncoderInputs, SentenceBatch, find_token_sentences
from spanlab.features.sentences import SentenceTable
from spanlab.models.configs import FIRST_STAGE_CONFIG, FactEncoderConfig
from spanlab.models.fact_encoder import FactEncoderLogits
from spanlab.tasks.leakage import hash_questions
from spanlab.tasks.paragraph_prior import count_supporting_paragraphs
from spanlab.tasks.span_labels import SpanLabels, label_windows
from spanlab.tasks.span_training import compute_span_loss
from spanlab.tasks.span_windows import build_windows
from spanlab.tasks.supporting_facts import FactLabels, SupportingFactTask, label_sentences, require_multi_hop
from spanlab.tasks.task import BatchRunner, Crop, InferenceDataset, TrainingDataset
from spanlab.tasks.word_facts import WordFactTask

MIN_CANDIDATE_PROBABILITY = 0.005
WINDOW_OVERLAP = 64
PROBABILITY_MARGIN = 1e-5  # keeps the first stage's log-odds finite


class FactEncoderLabels(NamedTuple):
    facts: FactLabels
    answers: SpanLabels  # of each window


class CandidateCorpus:
    """Each example's candidate sentences as one passage. A row is a question, with all of its windows."""

    def __init__(
        self, examples: Sequence[Example], scores: Sequence[Sequence[float]] | None, task: EncoderFactTask
    ) -> None:
        """`scores` are the first stage's."""
        subwords, joined = task.featurizer.subwords, []
        for index, example in enumerate(examples):
            candidates = None
            if scores is not None:
                candidates = select_likely_sentences(
                    example, scores[index], MIN_CANDIDATE_PROBABILITY, task.config.candidates
                )
            joined.append(join_sentences(example, candidates))
        self.corpus = Corpus.from_arrays(build_corpus_arrays([passage for passage, _ in joined], subwords.tokenizer))
        _, self.windows, window_lengths, _ = build_windows(self.corpus, task.config, subwords, WINDOW_OVERLAP)
        self.collate_windows = subwords.build_collator(self.corpus.tokens)
        self.window_bounds = np.searchsorted(self.windows.example_index, np.arange(len(examples) + 1))
        self.lengths = np.add.reduceat(window_lengths, self.window_bounds[:-1])
        self.sentences = SentenceTable.from_examples(examples)

        self.token_sentences = []
        for index, (example, (_, spans)) in enumerate(zip(examples, joined, strict=True)):
            numbers = {key: number for number, key in enumerate(list_sentence_indices(example))}
            self.token_sentences.append(
                find_token_sentences(self.corpus, index, list(spans.values()), [numbers[key] for key in spans])
            )
        paragraphs = [paragraph for example in examples for paragraph in example.paragraphs or ()]
        self.is_sentence = np.array([bool(text.strip()) for _, texts in paragraphs for text in texts], bool)
        self.first_stage_logits = np.zeros(len(self.is_sentence), np.float32)
        if scores is not None:
            probabilities = torch.from_numpy(np.concatenate(scores))
            self.first_stage_logits = probabilities.logit(PROBABILITY_MARGIN).float().numpy()

    def list_window_indices(self, row_indices: np.ndarray) -> np.ndarray:
        return np.concatenate([np.arange(*self.window_bounds[index : index + 2]) for index in row_indices])

    def collate(self, row_indices: np.ndarray) -> SentenceBatch:
        windows = self.windows[self.list_window_indices(row_indices)]
        batch, sentence_mask = self.collate_windows(windows), self.sentences.pad_values(self.is_sentence, row_indices)
        slots = np.full(batch.pointable.shape, sentence_mask.size)
        rows = np.repeat(np.arange(len(row_indices)), np.diff(self.window_bounds)[row_indices])
        for index, (row, example_index) in enumerate(zip(rows, windows.example_index, strict=True)):
            offset = windows.start[index] - self.corpus.passages[example_index, 0]
            numbers = self.token_sentences[example_index][offset : offset + windows.length[index]]
            slots[index, 1 : 1 + len(numbers)] = np.where(
                numbers == NO_SENTENCE, sentence_mask.size, row * sentence_mask.shape[1] + numbers
            )
        arrays = slots, self.sentences.pad_values(self.first_stage_logits, row_indices), sentence_mask
        return SentenceBatch(batch, *map(torch.from_numpy, arrays))


class EncoderFactTask(SupportingFactTask[FactEncoderConfig, FactEncoderInputs]):
    def __init__(self, config: FactEncoderConfig, featurizer: FactEncoderInputs) -> None:
        super().__init__(config, featurizer)
        require(
            config.uses_first_stage == (featurizer.words is not None),
            f"model.candidates={config.candidates} would add or remove the saved model's first stage: drop it",
        )

    def build_training_dataset(self, split: DatasetSplit) -> TrainingDataset:
        dataset = self.read_training_examples(split)
        examples, scores = dataset.examples, None
        if self.config.candidates:
            scores = [self.first_stage_scores[example.id] for example in examples]
        candidates, is_fact = CandidateCorpus(examples, scores, self), label_sentences(examples)
        answer_labels, _ = label_windows(candidates.corpus, candidates.windows, yes_no=False)
        has_answer = np.array([bool(example.answers) for example in examples])[candidates.windows.example_index]
        answer_weights = (self.config.answer_weight * has_answer).astype(np.float32)
        self.set_decoding_config(count_supporting_paragraphs(examples))

        def collate(row_indices: np.ndarray, crop: Crop | None) -> tuple[SentenceBatch, FactEncoderLabels]:
            indices = candidates.list_window_indices(row_indices)
            start, end, kind = torch.from_numpy(answer_labels[indices]).unbind(1)
            answers = SpanLabels(start, end, kind, torch.from_numpy(answer_weights[indices]))
            facts = FactLabels.collate(candidates.sentences, is_fact, row_indices)
            return candidates.collate(row_indices), FactEncoderLabels(facts, answers)

        return TrainingDataset(candidates.lengths, collate, len(examples), dataset.warnings, hash_questions(examples))

    def compute_loss(self, output: FactEncoderLogits, labels: FactEncoderLabels) -> Tensor:
        """Locating the answer is an auxiliary task."""
        return super().compute_loss(output.facts, labels.facts) + compute_span_loss(output.answers, labels.answers)

    def compute_scores(
        self, examples: Sequence[Example], run_batches: BatchRunner, use_cache: bool, n_best: int
    ) -> list[list[float]]:
        require_multi_hop(examples, "the data")
        scores = None
        if self.featurizer.words:
            first_stage = WordFactTask(FIRST_STAGE_CONFIG, self.featurizer.words)
            first_stage.set_decoding_config(self.decoding_config.paragraph_counts)
            scores = first_stage.compute_scores(examples, run_batches, use_cache, n_best)
        candidates = CandidateCorpus(examples, scores, self)
        outputs = run_batches(InferenceDataset(candidates.lengths, candidates.collate))
        return self.collect_probabilities(candidates.sentences, ((rows, output.facts) for rows, output in outputs))

    def count_tokens(self, text: str) -> int:
        return len(self.featurizer.subwords.tokenizer([text]).ids)
