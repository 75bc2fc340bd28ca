"""Unoptimized forms of the shared layers: the reference in the parity tests, and the benchmark's baseline.

Each class has the weights of the layer it replaces, and only its `forward` differs.
"""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from spanlab.features.fact_inputs import FactBatch
from spanlab.features.word_inputs import Text, Words
from spanlab.models import embedding, facts, layers, qanet, residual_layers
from spanlab.models.residual_layers import Layout, build_positional_encoding


def compute_masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, -1e30).softmax(dim)


class Dropout(layers.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.rate, self.training)


class BiRNN(nn.Module):
    def __init__(self, optimized: layers.BiRNN) -> None:
        super().__init__()
        first = optimized.forwards[0]
        self.rnn = type(first)(
            first.input_size, first.hidden_size, len(optimized.forwards), batch_first=True, bidirectional=True
        )
        self.rnn.load_state_dict(
            {
                name.replace("l0", f"l{depth}") + suffix: value
                for suffix, stack in (("", optimized.forwards), ("_reverse", optimized.backwards))
                for depth, layer in enumerate(stack)
                for name, value in layer.state_dict().items()
            }
        )
        self.dropout = optimized.dropout

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, mask.sum(1).clamp(min=1).cpu(), batch_first=True, enforce_sorted=False)
        return self.dropout(pad_packed_sequence(self.rnn(packed)[0], batch_first=True, total_length=x.size(1))[0])


class BiAttention(layers.BiAttention):
    def forward(self, p: Tensor, q: Tensor, p_mask: Tensor, q_mask: Tensor) -> Tensor:
        s = (p @ self.w_p)[:, :, None] + (q @ self.w_q)[:, None, :] + (p * self.w_pq) @ q.mT
        s1, s2 = compute_masked_softmax(s, q_mask[:, None, :], 2), compute_masked_softmax(s, p_mask[:, :, None], 1)
        a, b = s1 @ q, (s1 @ s2.mT) @ p
        return torch.cat([p, a, p * a, p * b], dim=2)


class SelfAttention(residual_layers.SelfAttention):
    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        mask = layout.keep[..., 0] > 0
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, dim=2))
        weights = compute_masked_softmax(q @ k.mT / math.sqrt(q.size(3)), mask[:, None, None, :], 3)
        return self.output((weights @ v).transpose(1, 2).flatten(2))


class SeparableConv(residual_layers.SeparableConv):
    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        kernel = self.depthwise.weight.squeeze(3)
        x = F.conv1d((x * layout.keep).mT.contiguous(), kernel, padding="same", groups=x.size(2))
        return F.conv1d(x, self.pointwise.weight[..., None], self.pointwise.bias).relu().mT


class Pointer(layers.Pointer):
    def forward(self, mask: Tensor, *features: Tensor) -> Tensor:
        return (torch.cat(features, dim=2) @ self.weight).masked_fill(~mask, layers.MASKED)


class CharCNN(embedding.CharCNN):
    def forward(self, chars: Tensor) -> Tensor:
        kernel = self.filters.weight.unflatten(1, (embedding.CHAR_KERNEL, -1)).mT
        return F.conv1d(self.table(chars).mT, kernel, self.filters.bias).relu().max(2).values


class CharPool(embedding.CharPool):
    def forward(self, chars: Tensor) -> Tensor:
        return self.table(chars).masked_fill((chars == 0)[..., None], -torch.inf).max(1).values


class Embedding(embedding.Embedding):
    """Embeds every token, rather than each distinct word."""

    def forward(self, words: Words, *texts: Text) -> list[Tensor]:
        tokens = torch.cat([text.words.flatten() for text in texts])
        token_indices = torch.arange(len(tokens), device=tokens.device).split([text.words.numel() for text in texts])
        expanded_texts = [
            text._replace(words=indices.view_as(text.words)) for text, indices in zip(texts, token_indices, strict=True)
        ]
        return super().forward(Words(words.vectors[tokens], words.chars[tokens]), *expanded_texts)


class Encoder(qanet.Encoder):
    def _sample_scales(self, x: Tensor) -> list[None]:
        return [None] * len(self.sublayers)


class QANet(qanet.QANet):
    def _encode_together(self, p: Tensor, q: Tensor, mask: Tensor, question_mask: Tensor) -> tuple[Tensor, ...]:
        """In two passes."""
        p, q = (
            self.embedding_encoder(
                qanet.EMBEDDING_SCALE * x, Layout.from_masks([x_mask], x.dtype), build_positional_encoding(x)
            )
            for x, x_mask in ((p, mask), (q, question_mask))
        )
        return p, q, build_positional_encoding(p)


class Facts(facts.Facts):
    def _pool_sentences(self, p: Tensor, q: Tensor, batch: FactBatch) -> Tensor:
        """On padded pieces."""
        g = self.attention(p, q[batch.piece_question], batch.pieces.mask, batch.question.mask[batch.piece_question])
        tokens = self.projection(g).relu().flatten(0, 1)
        index, pooled = (
            batch.slots.view(-1, 1).expand_as(tokens),
            tokens.new_zeros(batch.sentence_mask.numel() + 1, tokens.size(1)),
        )
        return pooled.scatter_reduce(0, index, tokens, "amax")[:-1]


REFERENCE_CLASSES = {
    reference_class.__base__: reference_class
    for reference_class in (
        Dropout,
        BiAttention,
        SelfAttention,
        SeparableConv,
        Pointer,
        CharCNN,
        CharPool,
        Embedding,
        Encoder,
        QANet,
        Facts,
    )
}


def convert_to_reference(network: nn.Module) -> nn.Module:
    """A copy with the same weights, made of the reference layers."""
    container = nn.ModuleList([copy.deepcopy(network)])
    for parent in list(container.modules()):
        for name, child in parent.named_children():
            if isinstance(child, layers.BiRNN):
                setattr(parent, name, BiRNN(child).train(child.training))
            child.__class__ = REFERENCE_CLASSES.get(type(child), type(child))
    return container[0]
