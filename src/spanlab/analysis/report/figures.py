"""The style of the report's figures, and the chart types that several sections use.

Every figure is narrow enough to be read on a phone, so it grows downwards. Labels keep to Latin-1: any other glyph
needs a second subset of the font, which doubles the time to write a PDF.
"""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spanlab.analysis.scored_run import ScoredRun

# Okabe and Ito's, with a grey and a violet that show on both backgrounds.
COLORS = ("#1f83c9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#8e5bd8", "#6cc4ee", "#8a8a8a")
LINE_STYLES = ("-", "--", ":", "-.")  # for series past the colours
TEXT_COLOR, GRID_COLOR, BACKGROUND_COLOR = "#1b1f24", "#e6e6e6", "#fffffe"
THEMED_COLORS = {TEXT_COLOR: "--text", GRID_COLOR: "--line", BACKGROUND_COLOR: "--background"}
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), TEXT_COLOR),
    **dict.fromkeys(("figure.facecolor", "axes.facecolor", "savefig.facecolor"), BACKGROUND_COLOR),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.unicode_minus": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOR,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "spanlab",
    "text.parse_math": False,  # a $ in a run's name is text
}
WIDTH, PLOT_HEIGHT, LINE_HEIGHT = 4.0, 2.7, 0.17  # inches
LEGEND_CHARACTERS, TICK_CHARACTERS = 38, 18
METRIC_LABELS = {"f1": "F1", "char_f1": "character F1", "sp_f1": "fact F1", "joint_f1": "joint F1"}


class Series(NamedTuple):
    """`number` chooses the colour, which is then the same in every figure."""

    number: int
    label: str

    @property
    def color(self) -> str:
        return COLORS[self.number % len(COLORS)]

    @property
    def line_options(self) -> dict[str, Any]:
        line_style = LINE_STYLES[self.number // len(COLORS) % len(LINE_STYLES)]
        return {"color": self.color, "linestyle": line_style, "linewidth": 1.4}


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def create_axes(
    x_label: str, y_label: str, legend: Sequence[Series], height: float = PLOT_HEIGHT
) -> tuple[Figure, Axes]:
    labels = [textwrap.fill(series.label, LEGEND_CHARACTERS) for series in legend]
    column_count = max(min(LEGEND_CHARACTERS // (max(map(len, labels), default=0) + 5), len(labels)), 1)
    line_count = -(-sum(label.count("\n") + 1 for label in labels) // column_count)
    figure = Figure((WIDTH, height + 1.2 * LINE_HEIGHT * line_count), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=textwrap.fill(x_label, LEGEND_CHARACTERS), ylabel=textwrap.fill(y_label, 30))
    if legend:
        handles = [Line2D([], [], **series.line_options) for series in legend]
        for handle in handles:
            handle.set_linewidth(3)
        figure.legend(handles, labels, loc="outside upper left", ncols=column_count, handlelength=1.4)
    return figure, axes


def plot_estimates(
    estimates: Mapping[Series, Mapping[str, Estimate]], categories: Mapping[str, str], x_label: str, y_label: str
) -> tuple[Figure, Axes]:
    """A row for each of `categories`, which maps its key to its label, with a point and an interval for each series."""
    labels = [
        "\n".join(textwrap.fill(line, TICK_CHARACTERS) for line in text.split("\n")) for text in categories.values()
    ]
    row_height = max(LINE_HEIGHT * max(label.count("\n") + 1 for label in labels), 0.1 * len(estimates)) + 0.08
    legend = [series for series in estimates if series.label]
    figure, axes = create_axes(x_label, y_label, legend, max(0.7 + row_height * len(labels), 2.1))
    for series_index, (series, values) in enumerate(estimates.items()):
        offset = 0.7 * ((series_index + 0.5) / len(estimates) - 0.5)
        positions = np.array([index + offset for index, key in enumerate(categories) if key in values])
        value, low, high = np.array([values[key] for key in categories if key in values], float).reshape(-1, 3).T
        axes.hlines(positions, low, high, color=series.color, linewidth=1.4)
        axes.plot(value, positions, "o", color=series.color, markersize=4, clip_on=False)
    axes.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5))
    axes.tick_params(axis="y", left=False)
    axes.grid(False, axis="y")
    separators = np.arange(len(labels) - 1) + 0.5
    axes.hlines(separators, 0, 1, GRID_COLOR, transform=axes.get_yaxis_transform(), linewidth=0.8, zorder=0)
    return figure, axes


def describe_main_metric(runs: Sequence[ScoredRun]) -> str:
    return " or ".join(dict.fromkeys(METRIC_LABELS[run.main_metric] for run in runs))


def label_slice(name: str, question_counts: Sequence[int]) -> str:
    """With one count, or where they differ, one for each series in order."""
    counts = question_counts if len(set(question_counts)) > 1 else question_counts[:1]
    return f"{name.replace('–', '-')} ({' / '.join(f'{count:,}' for count in counts)})"
