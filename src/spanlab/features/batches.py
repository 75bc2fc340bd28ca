"""Grouping rows of similar length under a token budget."""

import numpy as np

LENGTH_MULTIPLE = 16


def round_up(length: int, multiple: int = LENGTH_MULTIPLE) -> int:
    """Padding to a multiple limits the number of shapes, so that kernels and memory blocks are reused."""
    return -(-max(int(length), 1) // multiple) * multiple


def batch_by_length(
    lengths: np.ndarray, max_tokens: int, row_count: int | None = None, generator: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Partition the row indices, longest first, into batches of `row_count` rows or else `max_tokens` padded tokens.

    `generator` shuffles the rows of equal padded length, and then the batches. The batch count does not depend on it.
    """
    padded_lengths = -(-np.maximum(lengths, 1) // LENGTH_MULTIPLE) * LENGTH_MULTIPLE
    if generator is None:
        order = np.argsort(-lengths, kind="stable")
    else:
        order = generator.permutation(len(lengths))
        order = order[np.argsort(-padded_lengths[order], kind="stable")]
    batches, start = [], 0
    while start < len(order):
        batch_size = row_count or max(max_tokens // int(padded_lengths[order[start]]), 1)
        batches.append(order[start : start + batch_size])
        start += batch_size
    return batches if generator is None else [batches[index] for index in generator.permutation(len(batches))]
