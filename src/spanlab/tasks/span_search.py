"""The search for the best spans in each window.

Shapes: B windows, P passage tokens, L maximum answer length, K spans kept.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spanlab.features.corpus import AnswerType, Corpus
from spanlab.features.tokens import pad_slices
from spanlab.features.windows import Windows
from spanlab.models.layers import SpanLogits


class BestSpans(NamedTuple):
    """A margin is a span's log-odds against its own window's "no answer", or -inf where there is no span."""

    margins: Tensor  # [B, K] descending
    first: Tensor  # [B, K] token within the window
    last: Tensor  # [B, K]


def find_best_spans(
    logits: SpanLogits, segments: Tensor, owned_start: Tensor, owned_end: Tensor, max_answer_length: int, count: int
) -> BestSpans:
    """Searches the band of spans up to `max_answer_length` tokens.

    `segments` [B, P] is 0 where a span may not start or end, and equal at both ends of any span.
    `owned_start` and `owned_end` [B] are those of `Windows`.
    """
    null_score = logits.start[:, 0] + logits.end[:, 0]
    if logits.kind is not None:
        null_score = null_score + logits.kind[:, AnswerType.NO_ANSWER] - logits.kind[:, AnswerType.SPAN]
    length = segments.size(1)
    max_answer_length = min(max_answer_length, length)

    def unfold_band(x: Tensor, padding_value: float) -> Tensor:
        """[B, P] -> [B, L, P]: the values at each token and the next L - 1."""
        return F.pad(x, (0, max_answer_length - 1), value=padding_value).unfold(1, length, 1)

    is_outside, starts = segments == 0, torch.arange(length, device=segments.device)
    start_scores = (logits.start[:, 1:] - null_score[:, None]).masked_fill(is_outside, -torch.inf)
    end_scores = unfold_band(logits.end[:, 1:].masked_fill(is_outside, -torch.inf), -torch.inf)
    has_unowned_spans = (owned_start > 0) | (owned_end <= 2 * (starts * ~is_outside).amax(1))
    if (has_unowned_spans | (segments > 1).any(1)).any():  # most passages are one window of one segment
        index_sum = 2 * starts + torch.arange(max_answer_length, device=segments.device)[:, None]
        is_owned = (index_sum >= owned_start[:, None, None]) & (index_sum < owned_end[:, None, None])
        end_scores = end_scores.where(is_owned & (segments[:, None] == unfold_band(segments, 0)), -torch.inf)
    # The best `count` spans start at the `count` tokens whose own best spans are the best.
    first = (start_scores + end_scores.amax(1)).topk(min(count, length), sorted=False).indices
    rows = torch.arange(len(first), device=first.device)[:, None]
    margins = (start_scores.gather(1, first)[..., None] + end_scores.mT[rows, first]).flatten(1)
    best, index = margins.topk(min(count, margins.size(1)))
    first = first.gather(1, index // max_answer_length)
    return BestSpans(best, first, first + index % max_answer_length)


class TokenSpans(NamedTuple):
    """Each field has one item per span."""

    window_index: np.ndarray
    margin: np.ndarray
    first: np.ndarray  # a position in the corpus
    last: np.ndarray


def find_window_spans(
    corpus: Corpus, windows: Windows, logits: SpanLogits, max_answer_length: int, count: int, disjoint: bool = False
) -> TokenSpans:
    """The best `count` spans of each window. With `disjoint`, each is the best that overlaps no earlier one."""
    to_tensor = partial(torch.as_tensor, device=logits.start.device)
    segments = to_tensor(pad_slices(corpus.segments, windows.start, windows.length, logits.start.size(1) - 1)[0])
    search = partial(
        find_best_spans,
        logits,
        owned_start=to_tensor(windows.owned_start),
        owned_end=to_tensor(windows.owned_end),
        max_answer_length=max_answer_length,
    )
    best = _find_disjoint_spans(search, segments, count) if disjoint else search(segments, count=count)
    margins, first, last = (part.cpu().numpy() for part in best)
    is_span, offsets = margins > -math.inf, windows.start[:, None]
    return TokenSpans(is_span.nonzero()[0], margins[is_span], (first + offsets)[is_span], (last + offsets)[is_span])


def _find_disjoint_spans(search: Callable[..., BestSpans], segments: Tensor, count: int) -> BestSpans:
    """Each span that is found leaves its segment, and splits it in two."""
    positions, segments, results = torch.arange(segments.size(1), device=segments.device), segments.long(), []
    for _ in range(min(count, segments.size(1))):
        results.append(best := search(segments, count=1))
        is_after = positions > best.last
        is_available = (segments > 0) & (is_after | (positions < best.first))
        segments = (segments + is_after) * is_available
    return BestSpans(*(torch.cat(parts, 1) for parts in zip(*results, strict=True)))
