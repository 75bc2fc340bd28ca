"""A prior on the number of paragraphs that hold a supporting fact, which in HotpotQA is always two.

A set of facts has the weight exp(the sum of their logits) · (1 + n[k]), where k is its number of paragraphs and n[k]
counts the training questions with that number. A sentence's probability is its exact marginal under these weights.

Shapes: B questions, S sentences, and S paragraph slots, since a paragraph has at least one sentence.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from spanlab.data.example import Example
from spanlab.data.passages import list_gold_indices
from spanlab.models.layers import MASKED

MAX_PARAGRAPH_COUNT = 4  # n[k] is 0 above this
MIN_LOG_WEIGHT = 1e-20  # that of a paragraph slot without sentences


def count_supporting_paragraphs(examples: Sequence[Example]) -> list[int]:
    """n[k], for k from 1 to MAX_PARAGRAPH_COUNT."""
    counts = [len({paragraph_index for paragraph_index, _ in list_gold_indices(example)}) for example in examples]
    return [counts.count(count) for count in range(1, MAX_PARAGRAPH_COUNT + 1)]


def apply_paragraph_prior(logits: Tensor, paragraph_indices: Tensor, question_counts: Sequence[int]) -> Tensor:
    """Independent log-odds [B, S] -> marginal log-odds [B, S]. `question_counts` is n[1], n[2], ..."""
    sentence_terms = F.softplus(logits)
    # The log of the total weight of a paragraph's subsets of sentences. The empty subset has a weight of 1.
    paragraph_terms = torch.zeros_like(logits).scatter_add(1, paragraph_indices, sentence_terms)
    distribution = _compute_leave_one_out_distribution(paragraph_terms.clamp(min=MIN_LOG_WEIGHT), len(question_counts))
    weight_without = 1 + sum(count * distribution[k] for k, count in enumerate(question_counts, 1))
    weight_with = 1 + sum(count * distribution[k - 1] for k, count in enumerate(question_counts, 1))
    ratio = torch.as_tensor(weight_without / weight_with).gather(1, paragraph_indices)
    # Removing a sentence changes k only if it is its paragraph's sole fact.
    other_terms = (paragraph_terms.gather(1, paragraph_indices) - sentence_terms).clamp(min=0)
    return logits - torch.log(ratio * torch.exp(-other_terms) - torch.expm1(-other_terms))


def _compute_leave_one_out_distribution(paragraph_terms: Tensor, max_count: int) -> list[Tensor]:
    """For k from 0 to `max_count`, [B, S]: the probability, without the prior, that k other paragraphs hold a fact."""
    log_odds = paragraph_terms + torch.log(-torch.expm1(-paragraph_terms))
    both_directions = torch.stack([log_odds, log_odds.flip(1)])
    # The elementary symmetric polynomials of the odds before each paragraph, and of those after it, as logarithms.
    polynomials = [torch.zeros_like(both_directions)]
    for _ in range(max_count):
        inclusive_sums = (both_directions + polynomials[-1]).logcumsumexp(2)
        polynomials.append(F.pad(inclusive_sums, (1, -1), value=MASKED))
    before, after = torch.stack(polynomials).unbind(1)
    before = before - (paragraph_terms.sum(1, keepdim=True) - paragraph_terms)
    after = after.flip(0, 2)
    return [(before[: k + 1] + after[max_count - k :]).exp().sum(0) for k in range(max_count + 1)]
