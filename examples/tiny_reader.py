"""A model of your own, outside the package: one BiLSTM stack over BiDAF's attention.

train plugins=examples/tiny_reader.py model=tiny_reader model.layers=2
"""

from dataclasses import dataclass

from torch import nn

import spanlab
from spanlab.features.word_inputs import WordBatch, WordInputs
from spanlab.models.configs import WordSpanConfig
from spanlab.models.embedding import Embedding
from spanlab.models.layers import BiAttention, BiRNN, Pointer, SpanLogits


@dataclass
class TinyReaderConfig(WordSpanConfig):
    name: str = "tiny_reader"
    layers: int = 1


class TinyReader(nn.Module):
    def __init__(self, config: TinyReaderConfig, inputs: WordInputs) -> None:
        super().__init__()
        h = config.hidden
        self.embedding = Embedding(config, inputs)
        self.attention = BiAttention(h)
        self.modelling = BiRNN(4 * h, h, config.layers, config.dropout)
        self.start, self.end = Pointer(2 * h), Pointer(2 * h)

    def forward(self, batch: WordBatch) -> SpanLogits:
        mask = batch.passage.mask
        p, q = self.embedding(batch.words, batch.passage, batch.question)
        m = self.modelling(self.attention(p, q, mask, batch.question.mask), mask)
        return SpanLogits(self.start(mask, m), self.end(mask, m))


spanlab.register(TinyReaderConfig, TinyReader)
