"""The supporting-fact task for a word-level model, which reads every sentence."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spanlab.data.example import Example
from spanlab.data.splits import DatasetSplit
from spanlab.features.cache import Arrays, decode_json_array, encode_json_array, load_or_build_arrays
from spanlab.features.fact_inputs import FactBatch, FactCorpus, build_fact_arrays
from spanlab.features.word_inputs import WordInputs
from spanlab.models.configs import FactsConfig
from spanlab.tasks.leakage import hash_questions
from spanlab.tasks.paragraph_prior import count_supporting_paragraphs
from spanlab.tasks.supporting_facts import FactLabels, SupportingFactTask, label_sentences, require_multi_hop
from spanlab.tasks.task import BatchRunner, Crop, InferenceDataset, TrainingDataset


class WordFactTask(SupportingFactTask[FactsConfig, WordInputs]):
    min_batch_tokens = 16_384  # one multi-hop question has over a thousand, and a GRU needs many rows per step

    def build_training_dataset(self, split: DatasetSplit) -> TrainingDataset:
        """Its rows are the examples of `read_training_examples`."""
        key = ("facts", split.key, self.featurizer.tokenizer.key, self.config.max_question)
        arrays = load_or_build_arrays(key, partial(self._build_training_arrays, split))
        is_fact, question_hashes = arrays.pop("labels"), arrays.pop("hashes")
        warnings, paragraph_counts = decode_json_array(arrays.pop("metadata"))
        corpus = FactCorpus.from_arrays(arrays)
        self.featurizer.fit_vocabulary(corpus.tokens)
        self.set_decoding_config(paragraph_counts)
        dataset = self._build_inference_dataset(corpus)

        def collate(row_indices: np.ndarray, crop: Crop | None) -> tuple[FactBatch, FactLabels]:
            return dataset.collate(row_indices), FactLabels.collate(corpus.sentences, is_fact, row_indices)

        return TrainingDataset(dataset.lengths, collate, len(dataset.lengths), warnings, question_hashes)

    def compute_scores(
        self, examples: Sequence[Example], run_batches: BatchRunner, use_cache: bool, n_best: int
    ) -> list[list[float]]:
        corpus = self._featurize(examples, use_cache)
        return self.collect_probabilities(corpus.sentences, run_batches(self._build_inference_dataset(corpus)))

    def cache_features(self, examples: Sequence[Example]) -> None:
        self._featurize(examples, use_cache=True)

    def count_tokens(self, text: str) -> int:
        return len(self.featurizer.tokenizer([text]).ids)

    def _build_training_arrays(self, split: DatasetSplit) -> Arrays:
        dataset = self.read_training_examples(split)
        return build_fact_arrays(dataset.examples, self.featurizer.tokenizer) | {
            "labels": label_sentences(dataset.examples),
            "metadata": encode_json_array([dataset.warnings, count_supporting_paragraphs(dataset.examples)]),
            "hashes": hash_questions(dataset.examples),
        }

    def _featurize(self, examples: Sequence[Example], use_cache: bool) -> FactCorpus:
        require_multi_hop(examples, "the data")
        build_arrays = partial(build_fact_arrays, examples, self.featurizer.tokenizer)
        if not use_cache:
            return FactCorpus.from_arrays(build_arrays())
        texts = [(example.question, example.paragraphs) for example in examples]
        key = ("sentences", self.featurizer.tokenizer.key, texts)
        return FactCorpus.from_arrays(load_or_build_arrays(key, build_arrays))

    def _build_inference_dataset(self, corpus: FactCorpus) -> InferenceDataset:
        vectors = self.featurizer.vocabulary.look_up_words(corpus.tokens.lexicon)
        collate = partial(
            corpus.collate, vectors=vectors, window=self.config.window, max_question=self.config.max_question
        )
        return InferenceDataset(corpus.lengths, collate)
