"""Layers that the models share. Each optimized layer is tested against scripts/reference_layers.py.

Shapes: B rows, T tokens (P in a passage, Q in a question), H width. In every mask, true is a real token.
The values at real tokens are invariant to padding.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanlab.models.packed_gru import run_packed_gru

MASKED = -1e4  # vanishes under softmax, and two of them still fit in fp16


class SpanLogits(NamedTuple):
    """Position 0 is "no answer", and position i + 1 is the window's passage token i. Always fp32."""

    start: Tensor  # [B, P]
    end: Tensor  # [B, P]
    kind: Tensor | None = None  # [B, 4] span, yes, no, no answer


def convert_mask_to_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """0 on real tokens and MASKED on padding, to add to scores."""
    return (~mask * MASKED).to(dtype)


def gather_rows(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a backward pass that is fast and deterministic on CPU."""
    return table.index_select(0, index.flatten()).view(*index.shape, table.size(-1))


def compute_segment_max(x: Tensor, segment_ids: Tensor, count: int) -> Tensor:
    """[N, H], [N] -> [count, H]: each segment's maximum, and at least 0. Segment `count` is dropped."""
    index = segment_ids[:, None].expand_as(x)
    with torch.no_grad():
        maxima = x.new_zeros(count + 1, x.size(1)).scatter_reduce_(0, index, x, "amax")
        if not x.requires_grad:
            return maxima[:count]
        # Gathering the maxima by position has a much cheaper backward pass than the reduction.
        positions = torch.arange(len(x), dtype=torch.float32, device=x.device)[:, None]
        candidates = torch.eq(x, maxima.index_select(0, segment_ids), out=positions.new_empty(x.shape)).mul_(positions)
        winners = candidates.new_zeros(maxima.shape).scatter_reduce_(0, index, candidates, "amax")[:count].long()
    return x.gather(0, winners) * (maxima[:count] > 0)


class Dropout(nn.Module):
    """One mask per sequence and channel. Sampling one per element would cost more than the preceding layer."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        """[B, T, H] -> [B, T, H]"""
        if not self.training or not self.rate:
            return x
        return x * sample_dropout_mask(x, (x.size(0), 1, x.size(2)), self.rate)


def sample_dropout_mask(like: Tensor, shape: tuple[int, ...], rate: float) -> Tensor:
    """0 with probability `rate`, and otherwise 1 / (1 - rate)."""
    return like.new_empty(shape).bernoulli_(1 - rate).div_(1 - rate)


def can_skip_padding(x: Tensor) -> bool:
    """Whether shapes may depend on the rows' lengths. On a GPU that would synchronize, and rule out CUDA graphs."""
    return x.is_cpu and not torch.compiler.is_compiling()


class BiRNN(nn.Module):
    """A bidirectional LSTM or GRU as two unidirectional ones, the second over each row reversed within its length.

    That equals a packed sequence, and unlike one it runs in the fused kernels and needs no lengths on the host.
    """

    def __init__(self, width: int, hidden: int, layers: int = 1, dropout: float = 0.0, cell: type = nn.LSTM) -> None:
        super().__init__()
        widths = [width] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(cell(size, hidden) for size in widths)
        self.backwards = nn.ModuleList(cell(size, hidden) for size in widths)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """[B, T, width] -> [B, T, 2 hidden]"""
        if isinstance(self.forwards[0], nn.GRU) and can_skip_padding(x):
            for forward_rnn, backward_rnn in zip(self.forwards, self.backwards, strict=True):
                x = self.dropout(run_packed_gru(forward_rnn, backward_rnn, x, mask))
            return x
        batch_size, length = mask.shape
        time = torch.arange(length, device=x.device)[:, None]
        reversal_index = torch.where(mask.T, mask.sum(1) - 1 - time, time) * batch_size + torch.arange(
            batch_size, device=x.device
        )
        for forward_rnn, backward_rnn in zip(self.forwards, self.backwards, strict=True):
            x = x.transpose(0, 1).contiguous()  # the kernels require time-major input
            backward_states = _ReverseSequence.apply(
                backward_rnn(_ReverseSequence.apply(x, reversal_index))[0], reversal_index
            )
            x = self.dropout(torch.cat([forward_rnn(x)[0], backward_states], dim=2).transpose(0, 1))
        return x


class _ReverseSequence(torch.autograd.Function):
    """Reversal is its own inverse, so the backward pass is another gather rather than a slow scatter."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, x: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        return gather_rows(x.flatten(0, 1), index)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, gradient: Tensor) -> tuple[Tensor, None]:
        return gather_rows(gradient.flatten(0, 1), ctx.saved_tensors[0]), None  # type: ignore[attr-defined]


class BiAttention(nn.Module):
    """BiDAF's attention over the trilinear similarity S[i, j] = w · [p_i; q_j; p_i ∘ q_j]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w_p, self.w_q, self.w_pq = (nn.Parameter(torch.randn(width) / math.sqrt(width)) for _ in range(3))

    def forward(self, p: Tensor, q: Tensor, p_mask: Tensor, q_mask: Tensor) -> Tensor:
        """[B, P, H], [B, Q, H] -> g = [p; a; p ∘ a; p ∘ b], of shape [B, P, 4H]"""
        p = p.contiguous()
        s = self.compute_similarity(p, q)
        s1 = (s + convert_mask_to_bias(q_mask, s.dtype)[:, None]).softmax(2).to(p.dtype)
        s2 = (s.mT + convert_mask_to_bias(p_mask, s.dtype)[:, None]).softmax(2).to(p.dtype)  # transposed
        a = s1 @ q
        b = s1 @ (s2 @ p)  # not (S1 S2ᵀ) p, which is P by P
        return torch.cat([p, a, p * a, p * b], dim=2)

    def compute_similarity(self, p: Tensor, q: Tensor) -> Tensor:
        """[B, P, H], [B, Q, H] -> S, of shape [B, P, Q], in fp32"""
        # The weights are applied to the shorter sequence: S[i, j] = p_i · (w_pq ∘ q_j + w_p) + w_q · q_j.
        return (p @ (q * self.w_pq + self.w_p).mT).float() + (q * self.w_q).sum(2)[:, None]


def compute_scaled_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, dropout: float = 0.0) -> Tensor:
    """softmax(q kᵀ / √D + bias) v, for [B, heads, T, D] each, and a bias of [B, 1, 1 or T, T]."""
    if not (v.is_cpu and v.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(q, k, v, bias.to(q.dtype), dropout)
    # On a CPU in bf16 the fused kernel is several times slower than these three operations.
    shape = q.shape
    q, k, v, bias = (part.flatten(0, 1) for part in (q, k, v, bias.expand(-1, shape[1], -1, -1)))
    weights = torch.baddbmm(bias, q * shape[3] ** -0.5, k.mT).softmax(2)
    return (F.dropout(weights, dropout) @ v).view(shape)


class Pointer(nn.Module):
    """A linear map from concatenated features to one logit per token, computed without concatenating them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.weight = nn.Parameter(torch.empty(sum(widths)).uniform_(-1, 1) / math.sqrt(sum(widths)))

    def forward(self, mask: Tensor, *features: Tensor) -> Tensor:
        """[B, T], each [B, T, width] -> [B, T]"""
        logits = convert_mask_to_bias(mask, torch.float32)
        for x, weight in zip(features, self.weight.split(self.widths), strict=True):
            logits = logits + F.linear(x, weight[None]).squeeze(2)
        return logits
