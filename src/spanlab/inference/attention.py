"""The passage-to-question attention of a word-level span model, with its tokens.

Shapes: B windows, P passage tokens, Q question tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from spanlab.checkpoints.model import Model
from spanlab.data.example import Example
from spanlab.errors import InputError, require
from spanlab.features.batches import batch_by_length
from spanlab.features.word_inputs import WordInputs
from spanlab.models.layers import BiAttention
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.task import InferenceDataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_TOKENS = 500


@dataclass(frozen=True, eq=False)
class Attention:
    """The model also attends to a null word before the question. `weights` is normalized without it."""

    weights: np.ndarray  # [P, Q]; each row sums to 1
    null_weights: np.ndarray  # [P] the share of each passage token's attention that is on the null word
    passage_tokens: list[str]
    question_tokens: list[str]
    passage_offsets: np.ndarray  # [P, 2] each token's start and end in the passage

    def plot_heatmap(self, start: int = 0, end: int | None = None) -> Figure:
        """A matplotlib figure with a row for each of `passage_tokens[start:end]`."""
        from spanlab.inference.heatmap import plot_heatmap

        tokens = self.passage_tokens[start:end]
        require(
            0 < len(tokens) <= MAX_PLOTTED_TOKENS,
            f"a heat map shows 1 to {MAX_PLOTTED_TOKENS} passage tokens, not {len(tokens):,}: pass start= and end=",
        )
        return plot_heatmap(self.weights[start:end], tokens, self.question_tokens)


def compute_attention(
    model: Model, example: Example, run_batch: Callable[[InferenceDataset, np.ndarray], Any], batch_tokens: int
) -> Attention:
    """Each token of a long passage takes its row from the window that gives it the most context."""
    task = model.task
    if not (supports_attention(model) and isinstance(task, SpanExtractionTask)):
        raise InputError(
            "compute_attention needs a word-level span model with one BiAttention layer, such as BiDAF or QANet, "
            f"not a {model.config.name} model"
        )
    corpus, windows, lengths, _ = task.featurize([example], use_cache=False)
    passage_start, passage_length = corpus.passages[0]
    question_start, question_length = windows.question_start[0], windows.question_length[0]
    require(passage_length and question_length, "compute_attention needs a question and a context that are not empty")

    collate = task.featurizer.build_collator(corpus.tokens)
    dataset = InferenceDataset(lengths, lambda row_indices: collate(windows[row_indices]))
    similarity = torch.empty(passage_length, 1 + question_length)
    for row_indices in batch_by_length(lengths, batch_tokens):
        batch_similarity = _capture_similarity(
            _list_attention_layers(model)[0], partial(run_batch, dataset, row_indices)
        )
        for row, index in enumerate(row_indices):
            offsets = np.arange(windows.length[index])
            offsets = offsets[(windows.owned_start[index] <= 2 * offsets) & (2 * offsets < windows.owned_end[index])]
            positions = windows.start[index] - passage_start + offsets
            similarity[positions] = batch_similarity[row, 1 + offsets, : 1 + question_length]

    def slice_tokens(text: str, first_position: int, length: int) -> list[str]:
        return [text[start:end] for start, end in corpus.tokens.offsets[first_position : first_position + length]]

    return Attention(
        weights=similarity[:, 1:].softmax(1).numpy(),
        null_weights=similarity.softmax(1)[:, 0].numpy(),
        passage_tokens=slice_tokens(example.context, passage_start, passage_length),
        question_tokens=slice_tokens(example.question.strip(), question_start, question_length),
        passage_offsets=corpus.tokens.offsets[passage_start : passage_start + passage_length],
    )


def supports_attention(model: Model) -> bool:
    is_word_span_model = isinstance(model.task, SpanExtractionTask) and isinstance(model.task.featurizer, WordInputs)
    return is_word_span_model and len(_list_attention_layers(model)) == 1


def _list_attention_layers(model: Model) -> list[BiAttention]:
    return [layer for layer in model.network.modules() if isinstance(layer, BiAttention)]


def _capture_similarity(layer: BiAttention, run_network: Callable[[], Any]) -> Tensor:
    """[B, 1 + P, 1 + Q] on the CPU, from the layer's first call in `run_network`."""
    similarities = []

    def record_similarity(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        similarities.append(layer.compute_similarity(*arguments[:2]))

    with layer.register_forward_pre_hook(record_similarity):
        run_network()
    return similarities[0].float().cpu()
