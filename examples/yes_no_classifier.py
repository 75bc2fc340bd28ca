"""A new kind of model: a bag-of-words classifier for yes/no questions, with its own featurizer and task.

train plugins=examples/yes_no_classifier.py model=yes_no
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import spanlab
from spanlab.data.example import Example, is_yes_or_no, normalize_yes_no
from spanlab.data.passages import build_passage
from spanlab.data.splits import DatasetSplit
from spanlab.errors import require
from spanlab.models.configs import ModelConfig
from spanlab.registry.spec import FeaturizerSpec, TaskSpec
from spanlab.tasks.leakage import hash_questions
from spanlab.tasks.task import BatchRunner, InferenceDataset, Task, TrainingDataset

BUCKET_COUNT = 4096


@dataclass
class YesNoConfig(ModelConfig):
    name: str = "yes_no"
    hidden: int = 32


class HashingFeaturizer:
    key = f"crc32 {BUCKET_COUNT}"

    def hash_vocabulary(self) -> str:
        return self.key

    def save(self, directory: Path) -> None:
        """It has no state."""

    def build_dataset(self, examples: Sequence[Example]) -> InferenceDataset:
        """A batch is [B, T] word ids, with 0 for padding."""
        texts = [f"{example.question} {build_passage(example).context}".lower().split() for example in examples]
        ids = [torch.tensor([1 + zlib.crc32(word.encode()) % BUCKET_COUNT for word in text] or [0]) for text in texts]

        def collate(row_indices: np.ndarray) -> Tensor:
            return nn.utils.rnn.pad_sequence([ids[index] for index in row_indices], batch_first=True)

        return InferenceDataset(np.array([len(row) for row in ids]), collate)


class YesNoClassifier(nn.Module):
    def __init__(self, config: YesNoConfig, featurizer: HashingFeaturizer) -> None:
        super().__init__()
        self.embedding = nn.EmbeddingBag(1 + BUCKET_COUNT, config.hidden, padding_idx=0)
        self.output = nn.Linear(config.hidden, 1)

    def forward(self, ids: Tensor) -> Tensor:
        """[B, T] -> [B]: the log-odds of "yes"."""
        return self.output(self.embedding(ids)).squeeze(1)


class YesNoTask(Task[YesNoConfig, HashingFeaturizer]):
    def build_training_dataset(self, split: DatasetSplit) -> TrainingDataset:
        dataset, examples, is_yes = split.read(), [], []
        for example in dataset.examples:
            if example.answers and is_yes_or_no(example.answers[0]):
                examples.append(example)
                is_yes.append(normalize_yes_no(example.answers[0]) == "yes")
            else:
                dataset.warnings.setdefault("left out of training: the answer is not yes or no", []).append(example.id)
        require(examples, f"{split} has no yes/no question")
        rows, labels = self.featurizer.build_dataset(examples), torch.tensor(is_yes).float()
        return TrainingDataset(
            lengths=rows.lengths,
            collate=lambda row_indices, crop: (rows.collate(row_indices), labels[row_indices]),
            question_count=len(examples),
            warnings=dataset.warnings,
            question_hashes=hash_questions(examples),
        )

    def compute_loss(self, output: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(output, labels, reduction="sum")

    def compute_scores(
        self, examples: Sequence[Example], run_batches: BatchRunner, use_cache: bool, n_best: int
    ) -> list[float]:
        probabilities = np.empty(len(examples))
        for row_indices, logits in run_batches(self.featurizer.build_dataset(examples)):
            probabilities[row_indices] = logits.float().sigmoid().tolist()
        return probabilities.tolist()

    def decode_answers(
        self, examples: Sequence[Example], scores: Sequence[float], thresholds: spanlab.Thresholds
    ) -> list[spanlab.Answer]:
        return [spanlab.Answer("yes" if score > 0.5 else "no", probability=max(score, 1 - score)) for score in scores]


spanlab.register(
    spanlab.ModelSpec(
        config_class=YesNoConfig,
        build_network=YesNoClassifier,
        featurizer=FeaturizerSpec(create=lambda *_: HashingFeaturizer(), load=lambda _: HashingFeaturizer()),
        task=TaskSpec(create=YesNoTask, default_data="hotpot_sample"),
        recipe={"lr": 0.03, "least_steps": 50},
    )
)
