"""BiDAF (Seo et al., 2017), in the form of Martinis's paper, with its optional self-attention.

Shapes: B rows, P passage tokens, Q question tokens, H hidden size.
"""

from torch import nn

from spanlab.features.word_inputs import WordBatch, WordInputs
from spanlab.models.configs import BiDAFConfig
from spanlab.models.embedding import Embedding
from spanlab.models.layers import BiAttention, BiRNN, Pointer, SpanLogits
from spanlab.models.residual_layers import Layout, Residual, SelfAttention


class BiDAF(nn.Module):
    replayable = True  # as a CUDA graph: `forward` branches on no value, and draws random numbers only through torch

    def __init__(self, config: BiDAFConfig, inputs: WordInputs) -> None:
        super().__init__()
        h, dropout = config.hidden, config.dropout
        self.embedding = Embedding(config, inputs)
        self.encoder = BiRNN(h, h, dropout=dropout)
        self.attention = BiAttention(2 * h)
        self.self_attention = (
            Residual(SelfAttention(8 * h, config.heads), 8 * h, dropout) if config.self_attention else None
        )
        self.modelling = BiRNN(8 * h, h, layers=2, dropout=dropout)
        self.end_modelling = BiRNN(2 * h, h, dropout=dropout)
        self.start = Pointer(8 * h, 2 * h)
        self.end = Pointer(8 * h, 2 * h)

    def forward(self, batch: WordBatch) -> SpanLogits:
        mask, question_mask = batch.passage.mask, batch.question.mask
        p, q = self.embedding(batch.words, batch.passage, batch.question)  # [B, P, H], [B, Q, H]
        p, q = self.encoder(p, mask), self.encoder(q, question_mask)  # [B, P, 2H], [B, Q, 2H]
        g = self.attention(p, q, mask, question_mask)  # [B, P, 8H]
        if self.self_attention:
            g = self.self_attention(g, Layout.from_masks([mask], g.dtype))
        m = self.modelling(g, mask)  # [B, P, 2H]
        m_end = self.end_modelling(m, mask)  # the paper's M′
        return SpanLogits(self.start(mask, g, m), self.end(mask, g, m_end))
