"""Whether a published reader was trained to abstain, which its files do not record.

A SQuAD 1.1 reader also prefers "no answer" on a window that is unrelated to the question. Only a reader trained on
unanswerable questions abstains when the passage offers a plausible wrong answer, as each probe here does.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from spanlab.checkpoints.model import Model
from spanlab.data.example import Example
from spanlab.tasks.task import InferenceDataset

MIN_ABSTENTIONS = 3
UNANSWERABLE_PROBES = (
    ("When was the library built?", "The bridge was built in 1874."),
    ("Who wrote the second novel?", "Anna Reed painted the first portrait."),
    ("How many goats does the farm keep?", "The farm keeps 40 horses."),
    ("Where did the king die?", "The queen was born in Madrid."),
    ("What is the smallest city in Peru?", "Lima is the largest city in Peru."),
    ("Which team lost the 1990 final?", "Italy won the 1982 final."),
    ("Who sold the factory in 1950?", "Paul Meyer opened the hotel in 1921."),
    ("How long is the northern tunnel?", "The southern canal is 12 miles long."),
)


def detect_abstention(model: Model) -> bool:
    """Runs the network on the CPU in fp32, so that the result depends on the weights alone."""

    def run_batches(dataset: InferenceDataset) -> Iterator[tuple[np.ndarray, Any]]:
        row_indices = np.arange(len(dataset.lengths))
        with torch.no_grad():
            logits = model.network.eval()(dataset.collate(row_indices))
        yield row_indices, logits

    examples = [Example("", question, context) for question, context in UNANSWERABLE_PROBES]
    scores = model.task.compute_scores(examples, run_batches, use_cache=False, n_best=1)
    return sum(item.no_answer_score > 0 for item in scores) >= MIN_ABSTENTIONS
