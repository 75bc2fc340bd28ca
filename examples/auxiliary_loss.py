"""QANet with an auxiliary loss: a second head learns whether each window contains an answer.

train plugins=examples/auxiliary_loss.py model=qanet_answerable model.answerable_weight=0.5
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import spanlab
from spanlab.features.word_inputs import WordBatch, WordInputs
from spanlab.models.configs import QANetConfig
from spanlab.models.layers import SpanLogits
from spanlab.models.qanet import QANet
from spanlab.tasks.span_labels import SpanLabels


@dataclass
class AnswerableConfig(QANetConfig):
    name: str = "qanet_answerable"
    answerable_weight: float = 1.0


class AnswerableQANet(QANet):
    def __init__(self, config: AnswerableConfig, inputs: WordInputs) -> None:
        super().__init__(config, inputs)
        self.answerable_weight = config.answerable_weight
        self.answerable_head = nn.Linear(2, 1)

    def compute_auxiliary_loss(self, batch: WordBatch, output: SpanLogits, labels: SpanLabels) -> Tensor:
        """Added to the span loss, and like it summed over the rows."""
        null_log_probabilities = [logits.log_softmax(1)[:, :1] for logits in (output.start, output.end)]
        logits = self.answerable_head(torch.cat(null_log_probabilities, dim=1)).squeeze(1)
        is_answerable = (labels.start > 0).float()
        return self.answerable_weight * F.binary_cross_entropy_with_logits(logits, is_answerable, reduction="sum")


spanlab.register(AnswerableConfig, AnswerableQANet)
