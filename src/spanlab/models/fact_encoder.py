"""The pretrained supporting-fact scorer. An encoder reads the question and the candidate sentences under their titles.

A sentence's logit is its first stage's, plus a linear function of the mean of its tokens' final states. That function
starts at zero, and a sentence that is not a candidate keeps the first stage's logit.

Shapes: B questions, S sentences, R windows, P passage tokens.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from spanlab.features.fact_inputs import FactBatch
from spanlab.features.sentence_inputs import FactEncoderInputs, SentenceBatch
from spanlab.features.word_inputs import WordInputs
from spanlab.models.configs import FIRST_STAGE_CONFIG, FOLD_COUNT, FactEncoderConfig
from spanlab.models.encoder import HEAD_GAIN, PretrainedEncoder
from spanlab.models.facts import Facts
from spanlab.models.layers import SpanLogits, convert_mask_to_bias

INITIAL_FIRST_STAGE_SCALE = 0.8  # below 1, since the encoder sees much of the same evidence


class FactEncoderLogits(NamedTuple):
    facts: Tensor  # [B, S]
    answers: SpanLogits  # [R, 1 + P]


class FirstStage(nn.Module):
    """The mean logits of FOLD_COUNT facts models, each trained without one fold of the training questions."""

    def __init__(self, inputs: WordInputs) -> None:
        super().__init__()
        self.folds = nn.ModuleList(Facts(FIRST_STAGE_CONFIG, inputs) for _ in range(FOLD_COUNT))

    def forward(self, batch: FactBatch) -> Tensor:
        return torch.stack([network(batch) for network in self.folds]).mean(0)


class FactEncoder(PretrainedEncoder):
    def __init__(self, config: FactEncoderConfig, inputs: FactEncoderInputs) -> None:
        super().__init__(config, inputs.subwords)
        self.classifier = self.build_zero_head(1)
        self.first_stage = FirstStage(inputs.words).requires_grad_(False) if inputs.words else None
        self.first_stage_scale = nn.Parameter(torch.zeros(()))

    @property
    def replayable(self) -> bool:
        return self.has_standard_attention

    def forward(self, batch: SentenceBatch | FactBatch) -> FactEncoderLogits | Tensor:
        """A `FactBatch` is the first stage's."""
        if isinstance(batch, FactBatch):
            assert self.first_stage is not None
            return self.first_stage(batch)
        start, end, states = self.encode_windows(batch.windows)
        token_logits = HEAD_GAIN * self.classifier(states).squeeze(2).float().gather(1, batch.windows.pointable)
        slots, slot_count = batch.slots.flatten(), batch.sentence_mask.numel()
        terms = torch.stack([token_logits, torch.ones_like(token_logits)], 2).flatten(0, 1)
        sums, token_counts = terms.new_zeros(slot_count + 1, 2).index_add(0, slots, terms)[:slot_count].unbind(1)
        logits = (sums / token_counts.clamp(min=1)).view_as(batch.sentence_mask)
        scale = INITIAL_FIRST_STAGE_SCALE + HEAD_GAIN * self.first_stage_scale
        logits = logits + scale * batch.first_stage_logits + convert_mask_to_bias(batch.sentence_mask, torch.float32)
        return FactEncoderLogits(logits, SpanLogits(start, end))
