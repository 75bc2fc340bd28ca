"""QANet (Yu et al., 2018), in the form of Martinis's paper: convolutions and self-attention, no recurrence.

Shapes: B rows, P passage tokens, Q question tokens, H hidden size.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanlab.features.word_inputs import WordBatch, WordInputs
from spanlab.models.configs import QANetConfig
from spanlab.models.embedding import Embedding
from spanlab.models.layers import BiAttention, Pointer, SpanLogits, sample_dropout_mask
from spanlab.models.residual_layers import (
    FeedForward,
    Layout,
    Residual,
    SelfAttention,
    SeparableConv,
    build_positional_encoding,
)

EMBEDDING_KERNEL, MODEL_KERNEL = 7, 5
EMBEDDING_SCALE = 4  # the highway outputs are initially much smaller than the positional encoding


class Encoder(nn.Module):
    """Blocks of: positions, convolutions, self-attention, feed-forward. Then one layer norm."""

    def __init__(self, config: QANetConfig, blocks: int, convolutions: int, kernel: int, heads: int) -> None:
        super().__init__()
        h = config.hidden
        self.block_size = convolutions + 2
        sublayers: list[nn.Module] = []
        for _ in range(blocks):
            sublayers += [
                *(SeparableConv(h, kernel) for _ in range(convolutions)),
                SelfAttention(h, heads),
                FeedForward(h),
            ]
        self.sublayers = nn.ModuleList(Residual(f, h, config.dropout) for f in sublayers)
        self.norm = nn.LayerNorm(h)
        self.dropout, self.stochastic_depth = config.dropout, config.stochastic_depth

    def forward(self, x: Tensor, layout: Layout, positions: Tensor) -> Tensor:
        for index, (sublayer, scale) in enumerate(zip(self.sublayers, self._sample_scales(x), strict=True)):
            x = sublayer(x + positions if index % self.block_size == 0 else x, layout, scale)
        return self.norm(x)

    def _sample_scales(self, x: Tensor) -> Sequence[Tensor | None]:
        """Each sublayer's dropout mask, from one call. With stochastic depth, a row may skip a whole sublayer."""
        count = len(self.sublayers)
        if not self.training or not (self.dropout or self.stochastic_depth):
            return [None] * count
        scales = sample_dropout_mask(x, (count, x.size(0), 1, x.size(2)), self.dropout)
        if self.stochastic_depth:
            survival = 1 - self.stochastic_depth * torch.arange(1, count + 1, device=x.device) / count
            is_kept = torch.rand(count, x.size(0), device=x.device) < survival[:, None]
            scales *= (is_kept / survival[:, None].clamp(min=1e-9))[..., None, None]
        return scales.unbind()


class QANet(nn.Module):
    replayable = True  # as a CUDA graph: `forward` branches on no value, and draws random numbers only through torch

    def __init__(self, config: QANetConfig, inputs: WordInputs) -> None:
        super().__init__()
        h = config.hidden
        self.embedding = Embedding(config, inputs)
        self.embedding_encoder = Encoder(
            config, blocks=1, convolutions=4, kernel=EMBEDDING_KERNEL, heads=config.embedding_heads
        )
        self.attention = BiAttention(h)
        self.projection = nn.Linear(4 * h, h)
        self.model_encoder = Encoder(config, config.blocks, convolutions=2, kernel=MODEL_KERNEL, heads=config.heads)
        self.start = Pointer(h, h)
        self.end = Pointer(h, h)

    def forward(self, batch: WordBatch) -> SpanLogits:
        mask, question_mask = batch.passage.mask, batch.question.mask
        p, q = self.embedding(batch.words, batch.passage, batch.question)  # [B, P, H], [B, Q, H]
        p, q, positions = self._encode_together(p, q, mask, question_mask)
        g = self.attention(p, q, mask, question_mask)  # [B, P, 4H]
        x = self.projection(g)  # [B, P, H]
        layout = Layout.from_masks([mask], x.dtype)
        m0 = self.model_encoder(x, layout, positions)
        m1 = self.model_encoder(m0, layout, positions)
        m2 = self.model_encoder(m1, layout, positions)
        return SpanLogits(self.start(mask, m0, m1), self.end(mask, m0, m2))

    def _encode_together(self, p: Tensor, q: Tensor, mask: Tensor, question_mask: Tensor) -> tuple[Tensor, ...]:
        """The encoded passage and question, and the passage's positional encoding.

        One pass reads both. Padding in front of the question keeps the convolutions from crossing between them.
        """
        gap, positions = EMBEDDING_KERNEL // 2, build_positional_encoding(p if p.size(1) > q.size(1) else q)
        joined = EMBEDDING_SCALE * torch.cat([p, F.pad(q, (0, 0, gap, 0))], 1)
        layout = Layout.from_masks([mask, F.pad(question_mask, (gap, 0))], joined.dtype)
        joined_positions = torch.cat([positions[: p.size(1)], positions[:gap], positions[: q.size(1)]])
        encoded = self.embedding_encoder(joined, layout, joined_positions)
        p, _, q = encoded.split([p.size(1), gap, q.size(1)], 1)
        return p, q, positions[: p.size(1)]
