"""Which threshold? F1 against the no-answer threshold, and the calibration of probabilities."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from spanlab.analysis.reliability import compute_reliability
from spanlab.analysis.report.blocks import Block, Panel
from spanlab.analysis.report.figures import METRIC_LABELS, TEXT_COLOR, Series, create_axes, describe_main_metric
from spanlab.analysis.scored_run import ScoredRun
from spanlab.tasks.prediction_files import OFFICIAL_THRESHOLD
from spanlab.tasks.threshold_search import (
    ALWAYS_ABSTAIN_THRESHOLD,
    ThresholdPoint,
    compute_threshold_curve,
    find_best_point,
)

CURVE_TITLE = "F1 against the no-answer threshold"
MARKERS: dict[str, dict[str, Any]] = {
    "best": {"marker": "*", "markersize": 11},
    "in use": {"marker": "o", "markersize": 8, "fillstyle": "none"},
}
PLOTTED_POINT_COUNT = 150
PLOTTED_PERCENTILES = (2, 98)


class RunCurve(NamedTuple):
    series: Series
    run: ScoredRun
    points: list[ThresholdPoint]
    best: ThresholdPoint
    used_threshold: float | None  # None if the run never abstains

    @property
    def is_log_odds(self) -> bool:
        """A model's scores are, and a file's have its own units."""
        return not self.run.settings.get("predictions")

    def get_f1(self, threshold: float) -> float:
        index = bisect.bisect_right(self.points, threshold, lo=1, key=lambda point: point.threshold)
        return self.points[index - 1].f1


def build_threshold_blocks(runs: Sequence[ScoredRun]) -> list[Block]:
    curves = [curve for index, run in enumerate(runs) if (curve := _compute_curve(index, run))]
    model_curves = [curve for curve in curves if curve.is_log_odds]
    groups = [*([model_curves] if model_curves else []), *([curve] for curve in curves if not curve.is_log_odds)]
    panels = [
        _build_curve_panel(f"{CURVE_TITLE}: {group[0].run.name}" if index else CURVE_TITLE, group)
        for index, group in enumerate(groups)
    ]
    notes = []
    if curves:
        notes.append(
            "A question is left unanswered when its score is above the threshold. "
            "The best threshold was chosen on these questions, so its F1 is an upper bound."
        )
    if reliability := _build_reliability_block(runs):
        notes, panels = [*notes, *reliability.notes], [*panels, *reliability.panels]
    return [Block(list(map(_describe_curve, curves)), notes=notes, panels=panels)] if panels else []


def _compute_curve(index: int, run: ScoredRun) -> RunCurve | None:
    if "NoAns_f1" not in run.metrics or all(record.no_answer_score is None for record in run.records):
        return None
    points = compute_threshold_curve(run.records)
    return RunCurve(Series(index, run.name), run, points, find_best_point(points), _find_used_threshold(run))


def _find_used_threshold(run: ScoredRun) -> float | None:
    if "fitted_threshold" in run.diagnostics:
        return run.diagnostics["fitted_threshold"]
    threshold = run.metadata.get("thresholds", {}).get("no_answer", run.settings.get("thresholds.no_answer"))
    if threshold is not None:
        return threshold
    if run.settings.get("predictions"):
        return OFFICIAL_THRESHOLD
    answers_above_zero = any(record.text and (record.no_answer_score or 0) > 0 for record in run.records)
    return None if answers_above_zero else 0.0


def _describe_curve(curve: RunCurve) -> str:
    run, best = curve.run, curve.best
    metric = METRIC_LABELS[run.main_metric]
    units = "in log-odds" if curve.is_log_odds else "in its file's units"
    choice = f"the best threshold is {best.threshold:.2f} {units}"
    if best.threshold == ALWAYS_ABSTAIN_THRESHOLD:
        choice = "always abstaining is best"
    usage = "It never abstains" if curve.used_threshold is None else f"The one in use is {curve.used_threshold:.2f}"
    return (
        f"{run.name}: {choice}, with {metric} {best.f1:.2f}. {usage}, with {metric} {run.metrics[run.main_metric]:.2f}."
    )


def _build_curve_panel(title: str, curves: Sequence[RunCurve]) -> Panel:
    units = "log-odds" if curves[0].is_log_odds else "the file's units"
    y_label = f"{describe_main_metric([curve.run for curve in curves])} (%)"
    figure, axes = create_axes(f"no-answer threshold ({units})", y_label, [curve.series for curve in curves])
    for curve in curves:
        scores = [point.threshold for point in curve.points[1:] if abs(point.threshold) < -ALWAYS_ABSTAIN_THRESHOLD]
        low, high = np.percentile(scores or [0.0], PLOTTED_PERCENTILES)
        margin, marked_thresholds = high - low + 1, []
        for threshold, options in zip((curve.best.threshold, curve.used_threshold), MARKERS.values(), strict=True):
            if threshold is not None:  # one that is far past the scores, such as 1e4, is drawn at the curve's end
                position = threshold if low - margin <= threshold <= high + margin else np.clip(threshold, low, high)
                marked_thresholds.append(position)
                axes.plot(position, curve.get_f1(threshold), color=curve.series.color, **options)
        thresholds = np.union1d(np.linspace(low, high, PLOTTED_POINT_COUNT), marked_thresholds)
        axes.plot(thresholds, list(map(curve.get_f1, thresholds)), **curve.series.line_options)
    handles = [Line2D([], [], color=TEXT_COLOR, linestyle="", **options) for options in MARKERS.values()]
    axes.legend(handles, MARKERS, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, handletextpad=0)
    return Panel.from_figure(title, figure)


def _build_reliability_block(runs: Sequence[ScoredRun]) -> Block | None:
    bins_by_series, notes = {}, []
    for index, run in enumerate(runs):
        if bins := compute_reliability(run):
            label = f"{run.name} (error {100 * bins.expected_calibration_error:.1f}%"
            if count := run.count_temperature_questions():
                label += ", fitted on these questions"
                notes.append(
                    f"The temperature of {run.name} was fitted on {count:,} of these questions, "
                    "so its reliability diagram is optimistic."
                )
            bins_by_series[Series(index, f"{label})")] = bins
    if not bins_by_series:
        return None
    figure, axes = create_axes("predicted probability (%)", "exact-match accuracy (%)", list(bins_by_series))
    axes.plot([0, 100], [0, 100], color=TEXT_COLOR, linestyle="--", linewidth=0.6)
    for series, bins in bins_by_series.items():
        coordinates = 100 * bins.mean_probability, 100 * bins.accuracy
        axes.plot(*coordinates, **series.line_options)
        axes.scatter(*coordinates, 6 + 200 * bins.prediction_count / bins.prediction_count.sum(), series.color)
    axes.set(xlim=(0, 103), ylim=(-3, 103))
    return Block(notes=notes, panels=[Panel.from_figure("Reliability", figure)])
