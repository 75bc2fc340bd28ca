"""The supporting-fact classifier: a logit for each sentence of a multi-hop question.

A BiGRU reads each titled paragraph, which then attends to the question. Each sentence is pooled to one vector, and one
layer of attention runs across all of a question's sentences, so that the second hop can attend to the first.

Shapes: B questions, R paragraphs or pieces of one, T tokens, Q question tokens, S sentences, H hidden size.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from spanlab.features.batches import batch_by_length
from spanlab.features.fact_features import SENTENCE_FEATURE_COUNT, WORD_FEATURE_COUNT
from spanlab.features.fact_inputs import FactBatch
from spanlab.features.word_inputs import WordInputs
from spanlab.models.configs import FactsConfig
from spanlab.models.embedding import Embedding
from spanlab.models.layers import (
    BiAttention,
    BiRNN,
    Dropout,
    Pointer,
    can_skip_padding,
    compute_segment_max,
    gather_rows,
)
from spanlab.models.residual_layers import FeedForward, Layout, Residual, SelfAttention
from spanlab.models.stored_names import set_stored_names

STORED_NAMES = {  # in model.safetensors and resume.pt
    "feature_projection": "clues",
    "input_feed_forward": "within",
    "sentence_attention": "across",
    "output_feed_forward": "after",
    "classifier": "support",
}
GROUP_TOKEN_COUNT = 3072  # on a CPU, a group's activations then stay in the cache


class Facts(nn.Module):
    replayable = True  # as a CUDA graph: `forward` branches on no value, and draws random numbers only through torch

    def __init__(self, config: FactsConfig, inputs: WordInputs) -> None:
        super().__init__()
        h, dropout = config.hidden, config.dropout
        self.embedding = Embedding(config, inputs, WORD_FEATURE_COUNT)
        self.encoder = BiRNN(h, h, dropout=dropout, cell=nn.GRU)
        self.attention = BiAttention(2 * h)
        self.projection = nn.Linear(8 * h, 2 * h)
        self.dropout = Dropout(dropout)
        self.feature_projection = nn.Linear(SENTENCE_FEATURE_COUNT, 2 * h) if config.match_features else None
        self.input_feed_forward = Residual(FeedForward(2 * h), 2 * h, dropout)
        self.sentence_attention = Residual(SelfAttention(2 * h, config.heads), 2 * h, dropout)
        self.output_feed_forward = Residual(FeedForward(2 * h), 2 * h, dropout)
        self.classifier = Pointer(2 * h)
        set_stored_names(self, STORED_NAMES)

    def forward(self, batch: FactBatch) -> Tensor:
        """[B, S] logits"""
        mask, sentence_mask = batch.pieces.mask, batch.sentence_mask
        p, q = self.embedding(batch.words, batch.pieces, batch.question)  # [R, T, H], [B, Q, H]
        p, q = self.encoder(p, mask), self.encoder(q, batch.question.mask)
        pooled = self._pool_sentences(p, q, batch)
        s = self.dropout(pooled.unflatten(0, sentence_mask.shape))  # [B, S, 2H]
        if self.feature_projection:
            s = s + self.feature_projection(batch.sentence_features)
        layout = Layout.from_masks([sentence_mask], s.dtype)
        for layer in (self.input_feed_forward, self.sentence_attention, self.output_feed_forward):
            s = layer(s, layout)
        return self.classifier(sentence_mask, s)

    def _pool_sentences(self, p: Tensor, q: Tensor, batch: FactBatch) -> Tensor:
        """[B * S, 2H]: the maximum over each sentence's tokens, after attention, a projection and ReLU."""
        token_states, slots = [], []
        for group_p, group_mask, group_slots, questions in _group_pieces(p, batch):
            g = self.attention(group_p, q.index_select(0, questions), group_mask, batch.question.mask[questions])
            token_states.append(self.projection(g).flatten(0, 1))  # from [R, T, 8H]
            slots.append(group_slots.flatten())
        return compute_segment_max(torch.cat(token_states), torch.cat(slots), batch.sentence_mask.numel())


def _group_pieces(p: Tensor, batch: FactBatch) -> Iterator[tuple[Tensor, ...]]:
    """`p`, the mask, the slots and the question indices, for groups of pieces of similar length, trimmed to it."""
    mask, slots = batch.pieces.mask, batch.slots
    if not can_skip_padding(p):
        yield p, mask, slots, batch.piece_question
        return
    lengths = np.maximum(mask.numpy().sum(1), 1)
    groups = batch_by_length(lengths, GROUP_TOKEN_COUNT)
    indices = [torch.from_numpy(rows[:, None] * mask.size(1) + np.arange(lengths[rows].max())) for rows in groups]
    tokens = gather_rows(p.flatten(0, 1), torch.cat([index.flatten() for index in indices]))
    for rows, index, group_p in zip(groups, indices, tokens.split([index.numel() for index in indices]), strict=True):
        yield group_p.view(*index.shape, -1), mask.take(index), slots.take(index), batch.piece_question[rows]
