"""Plotting attention weights."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

INCHES_PER_ROW, INCHES_PER_COLUMN = 0.18, 0.32
MAX_LABEL_LENGTH = 24


class NotebookFigure(Figure):
    """A notebook displays it without pyplot, whose global state would keep every figure open."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def plot_heatmap(weights: np.ndarray, row_labels: Sequence[str], column_labels: Sequence[str]) -> Figure:
    size = (3 + INCHES_PER_COLUMN * len(column_labels), 2 + INCHES_PER_ROW * len(row_labels))
    figure = NotebookFigure(size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto")
    label_options: dict[str, Any] = {"size": 8, "parse_math": False}  # a $ in a token is text
    axes.set_xticks(range(len(column_labels)), _truncate_labels(column_labels), rotation=90, **label_options)
    axes.set_yticks(range(len(row_labels)), _truncate_labels(row_labels), **label_options)
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.set(xlabel="question", ylabel="passage")
    figure.colorbar(image, label="attention weight", shrink=min(3 / size[1], 1), anchor=(0, 1))
    return figure


def _truncate_labels(labels: Sequence[str]) -> list[str]:
    return [label if len(label) <= MAX_LABEL_LENGTH else f"{label[: MAX_LABEL_LENGTH - 1]}…" for label in labels]
