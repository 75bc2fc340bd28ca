"""The sublayers of QANet's encoder blocks, which BiDAF's self-attention and the facts model use too.

Shapes: B rows, T tokens, H width. The values at real tokens are invariant to padding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spanlab.models.layers import Dropout, compute_scaled_attention, convert_mask_to_bias


class Layout(NamedTuple):
    """Texts that lie side by side in each row and do not attend to each other. It is built once for all sublayers."""

    lengths: list[int]  # of each text, with its padding
    keep: Tensor  # [B, T, 1] 1 on real tokens and 0 on padding
    biases: list[Tensor]  # for each text, [B, 1, 1, length] to add to attention scores

    @classmethod
    def from_masks(cls, masks: Sequence[Tensor], dtype: torch.dtype) -> Layout:
        keep = join_texts(masks)[..., None].to(dtype)
        biases = [convert_mask_to_bias(mask, dtype)[:, None, None] for mask in masks]
        return cls([mask.size(1) for mask in masks], keep, biases)

    def split_texts(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, 1) if len(self.lengths) > 1 else [x]


def join_texts(texts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(texts), 1) if len(texts) > 1 else texts[0]


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """[B, T, H] -> [B, T, H]"""
        outputs = []
        for qkv, bias in zip(layout.split_texts(self.qkv(x)), layout.biases, strict=True):
            q, k, v = (part.transpose(1, 2) for part in qkv.unflatten(2, (3, self.heads, -1)).unbind(2))
            outputs.append(compute_scaled_attention(q, k, v, bias).transpose(1, 2))
        return self.output(join_texts(outputs).flatten(2))


class SeparableConv(nn.Module):
    """A depthwise convolution, a pointwise one, then ReLU."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, (kernel, 1), padding=(kernel // 2, 0), groups=width, bias=False)
        self.pointwise = nn.Linear(width, width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """[B, T, H] -> [B, T, H]"""
        # As an image one pixel wide, [B, T, H] is already channels-last. oneDNN's fast gradient needs T as the height.
        image = (x * layout.keep)[:, :, None].permute(0, 3, 1, 2)
        return self.pointwise(self.depthwise(image).permute(0, 2, 3, 1).squeeze(2)).relu()


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """[B, T, H] -> [B, T, H]. It takes a layout only to be called like the other sublayers."""
        return self.output(self.inner(x).relu())


class Residual(nn.Module):
    """x + dropout(f(layernorm(x)))"""

    def __init__(self, f: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.f = f
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, layout: Layout, scale: Tensor | None = None) -> Tensor:
        """`scale` [B, 1, H] is a dropout mask that the caller has sampled."""
        residual = self.f(self.norm(x), layout)
        return x + self.dropout(residual) if scale is None else torch.addcmul(x, residual, scale)


def build_positional_encoding(x: Tensor) -> Tensor:
    """The sinusoidal encodings [T, H] for [B, T, H]."""
    _, length, width = x.shape
    frequencies = torch.logspace(0, -4 * ((width - 1) // 2 * 2) / width, (width + 1) // 2, device=x.device)
    angles = torch.arange(length, device=x.device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width].to(x.dtype)
