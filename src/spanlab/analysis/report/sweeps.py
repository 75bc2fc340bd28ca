"""What did the sweep show?"""

import textwrap
from collections.abc import Sequence
from statistics import mean, stdev

import numpy as np
from matplotlib.figure import Figure

from spanlab.analysis.report.blocks import Block, Panel
from spanlab.analysis.report.figures import (
    LINE_HEIGHT,
    METRIC_LABELS,
    TICK_CHARACTERS,
    Estimate,
    Series,
    create_axes,
    plot_estimates,
)
from spanlab.analysis.report.learning_curves import build_learning_panels
from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.sweeps import SeedGroup, build_group_row
from spanlab.errors import require

MAX_HEAT_MAP_COLUMNS = 6


def build_sweep_block(name: str, groups: Sequence[SeedGroup]) -> tuple[Block, ScoredRun]:
    """Also returns the best job, which represents the sweep elsewhere. A gold-facts bound is never the best."""
    scored_groups = [group for group in groups if group.runs and group.runs[0].metrics]
    require(scored_groups, f"{name} has no finished job with scores")
    candidates = [group for group in scored_groups if not group.runs[0].diagnostics.get("gold_facts")]
    best_label = "best job" if candidates else "gold-facts bound"
    candidates = candidates or scored_groups
    # The most complete metric that every candidate has, or else the first one's.
    first_metrics = [key for key in METRIC_LABELS if key in candidates[0].runs[0].metrics]
    shared_metrics = [key for key in first_metrics if all(key in group.runs[0].metrics for group in candidates)]
    metric = (shared_metrics or first_metrics)[-1]
    candidates = [group for group in candidates if metric in group.runs[0].metrics]
    best_group = max(candidates, key=lambda group: _estimate_score(group, metric).value)
    best_run = max(best_group.runs, key=lambda run: run.metrics[metric])

    notes = [
        "Scores are in percent. An error bar, like a column that ends in _std, is one standard deviation over seeds."
    ]
    if len(candidates) < len(scored_groups):
        notes.append(
            "Jobs that read gold facts are upper bounds, so they are not ranked, nor are those without this metric."
        )
    if len({group.runs[0].metadata["data"]["dev"]["key"] for group in scored_groups}) > 1:
        notes.append("Its jobs were scored on different questions, so their scores cannot be compared.")
    panels = [
        Panel.from_figure(f"{name}: {METRIC_LABELS[key]}", _plot_settings(scored_groups, key))
        for key in METRIC_LABELS
        if any(key in group.runs[0].metrics for group in scored_groups)
    ]
    runs_by_series = {Series(index, _describe_group(group)): group.runs for index, group in enumerate(scored_groups)}
    panels += build_learning_panels(runs_by_series, f"{name}: ")
    answer = _describe_best_group(name, best_group, metric)
    rows = [build_group_row(group, in_percent=True) for group in groups]
    block = Block([answer], rows=rows, notes=notes, panels=panels)
    return block, ScoredRun(best_run.directory, f"{name}/{best_run.name} ({best_label})")


def _describe_group(group: SeedGroup, separator: str = ", ") -> str:
    return separator.join(f"{key}={value}" for key, value in group.settings.items()) or "all seeds"


def _describe_best_group(name: str, group: SeedGroup, metric: str) -> str:
    estimate = _estimate_score(group, metric)
    score = f"{METRIC_LABELS[metric]} {estimate.value:.2f}"
    if estimate.high is not None:
        score += f" ± {estimate.high - estimate.value:.2f} over {len(group.runs)} seeds"
    if group.runs[0].diagnostics.get("gold_facts"):
        score += ", using gold facts"
    return f"{name}: {_describe_group(group)} scores highest, with {score}." if group.settings else f"{name}: {score}."


def _estimate_score(group: SeedGroup, metric: str) -> Estimate:
    """The mean over seeds in percent, plus and minus their standard deviation."""
    scores = [run.convert_to_percent(run.metrics[metric]) for run in group.runs]
    if len(scores) == 1:
        return Estimate(scores[0], None, None)
    return Estimate(mean(scores), mean(scores) - stdev(scores), mean(scores) + stdev(scores))


def _plot_settings(all_groups: Sequence[SeedGroup], metric: str) -> Figure:
    """A heat map for two swept settings, and otherwise a point for each group."""
    groups = [group for group in all_groups if metric in group.runs[0].metrics]
    keys, label = list(groups[0].settings), f"{METRIC_LABELS[metric]} (%)"
    values_by_key = {key: list(dict.fromkeys(group.settings[key] for group in groups)) for key in keys}
    if len(keys) == 2 and min(map(len, values_by_key.values())) <= MAX_HEAT_MAP_COLUMNS:
        return _plot_heat_map(groups, values_by_key, metric)
    estimates = {str(index): _estimate_score(group, metric) for index, group in enumerate(groups)}
    categories = {str(index): "\n".join(group.settings.values()) or "all seeds" for index, group in enumerate(groups)}
    if any(estimate.high is not None for estimate in estimates.values()):
        label += " ± standard deviation"
    return plot_estimates({Series(0, ""): estimates}, categories, label, ", ".join(keys))[0]


def _plot_heat_map(groups: Sequence[SeedGroup], values_by_key: dict[str, list[str]], metric: str) -> Figure:
    (row_key, rows), (column_key, columns) = sorted(values_by_key.items(), key=lambda item: -len(item[1]))
    grid = np.full((len(rows), len(columns)), np.nan)
    for group in groups:
        cell = rows.index(group.settings[row_key]), columns.index(group.settings[column_key])
        grid[cell] = _estimate_score(group, metric).value
    row_labels = [textwrap.fill(value, TICK_CHARACTERS) for value in rows]
    column_labels = [textwrap.fill(value, 2 * TICK_CHARACTERS // len(columns)) for value in columns]
    row_lines, column_lines = (max(label.count("\n") + 1 for label in labels) for labels in (row_labels, column_labels))
    figure, axes = create_axes(
        column_key, row_key, [], 1.3 + LINE_HEIGHT * ((row_lines + 1) * len(rows) + column_lines)
    )
    axes.pcolormesh(
        np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, grid, cmap="Blues", edgecolors="grey"
    )
    for (row, column), value in np.ndenumerate(grid):
        if not np.isnan(value):
            color = "white" if value > 0.45 * np.nanmin(grid) + 0.55 * np.nanmax(grid) + 1e-9 else "#010101"
            axes.text(column, row, f"{value:.1f}", ha="center", va="center", color=color)
    axes.set(xticks=range(len(columns)), xticklabels=column_labels, yticks=range(len(rows)), yticklabels=row_labels)
    axes.set_title(f"{METRIC_LABELS[metric]} (%)", size="medium")
    axes.invert_yaxis()
    axes.grid(False)
    return figure
