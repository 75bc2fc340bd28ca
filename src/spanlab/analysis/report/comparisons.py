"""Is B better than A?"""

from collections.abc import Sequence

import numpy as np

from spanlab.analysis.compare import Difference, compute_difference, have_same_questions
from spanlab.analysis.comparison import Comparison, format_difference
from spanlab.analysis.report.blocks import Block, Link, Panel
from spanlab.analysis.report.error_browser import EXACT_MATCH_ERRORS, build_filter_url
from spanlab.analysis.report.figures import METRIC_LABELS, TEXT_COLOR, Estimate, Series, label_slice, plot_estimates
from spanlab.analysis.scored_run import MAIN_METRICS, ScoredRun
from spanlab.analysis.slices import Partition

SIGNIFICANCE_LEVEL = 0.05


def compare_with_baselines(runs: Sequence[ScoredRun]) -> dict[tuple[int, int], Comparison]:
    """By pair of indices: each run against the first one with the same questions. This reorders the runs' records."""
    comparisons = {}
    baseline_indices: list[int] = []
    for index, run in enumerate(runs):
        for baseline_index in baseline_indices:
            baseline = runs[baseline_index]
            if _find_shared_metric(baseline, run) and have_same_questions(baseline, run):
                comparisons[baseline_index, index] = Comparison([baseline], [run], [baseline.name, run.name])
                break
        else:
            baseline_indices.append(index)
    return comparisons


def build_comparison_blocks(
    runs: Sequence[ScoredRun],
    comparisons: dict[tuple[int, int], Comparison],
    partitions: Sequence[dict[str, Partition]],
) -> list[Block]:
    blocks = [_build_verdict(runs, pair, comparison) for pair, comparison in comparisons.items()]
    compared_indices = {0, *(index for _, index in comparisons)}
    if unpaired := [
        _describe_unpaired(runs[0], run) for index, run in enumerate(runs) if index not in compared_indices
    ]:
        blocks.append(Block(answers=unpaired))
    titles = dict.fromkeys(title for baseline_index, _ in comparisons for title in partitions[baseline_index])
    if panels := [_build_slice_panel(title, runs, comparisons, partitions) for title in titles]:
        note = (
            "The paired difference in each slice, with its 95% interval where the slice has enough passages. Question "
            "counts are in brackets. Of many slices, about one in 20 excludes 0 by chance."
        )
        blocks.append(Block(notes=[note], panels=panels))
    return blocks


def _find_shared_metric(a: ScoredRun, b: ScoredRun) -> str | None:
    return next((key for key in MAIN_METRICS if key in a.metrics and key in b.metrics and a.suite is b.suite), None)


def _describe_unpaired(a: ScoredRun, b: ScoredRun) -> str:
    if have_same_questions(a, b):
        return f"{b.name} and {a.name} have no metric in common, so they are not compared."
    return (
        f"{b.name} and {a.name} were scored on different questions ({len(b.records):,} of {b.data_name}, and "
        f"{len(a.records):,} of {a.data_name}), so their scores cannot be compared."
    )


def _build_verdict(runs: Sequence[ScoredRun], pair: tuple[int, int], comparison: Comparison) -> Block:
    a, b = (runs[index] for index in pair)
    metric = "joint_f1" if "joint_f1" in comparison.test.differences else str(_find_shared_metric(a, b))
    difference = comparison.test.differences[metric]
    cells = format_difference(metric, difference, 100 / a.suite.scale)
    details = f"{METRIC_LABELS[metric]} {cells['B - A']}"
    if difference.p is None:
        verdict = f"There are too few passages to test {b.name} against {a.name}: {details}."
    else:
        relation = "better than" if difference.difference > 0 else "worse than"
        if difference.p >= SIGNIFICANCE_LEVEL:
            relation = "not significantly different from"
        verdict = f"{b.name} is {relation} {a.name}: {details}, 95% interval {cells['95% interval']}, p {cells['p']}."
    links = []
    for output, changes in comparison.test.changes.items():
        error = EXACT_MATCH_ERRORS[output]
        links.append(
            Link(f"{output.capitalize()} fixed: {len(changes.fixed):,}", build_filter_url(pair[0], error, pair[1]))
        )
        links.append(
            Link(f"{output.capitalize()} broken: {len(changes.broken):,}", build_filter_url(pair[1], error, pair[0]))
        )
    scope = f"A is {a.name} and B is {b.name}. {comparison.describe_scope()} Fixed and broken are by exact match."
    return Block([verdict], links, comparison.build_rows(), [" ".join([scope, *comparison.build_notes()])])


def _build_slice_panel(
    title: str,
    runs: Sequence[ScoredRun],
    comparisons: dict[tuple[int, int], Comparison],
    partitions: Sequence[dict[str, Partition]],
) -> Panel:
    estimates: dict[Series, dict[str, Estimate]] = {}
    counts: dict[str, list[int]] = {}
    rows, metric_labels = [], []
    for a_index, b_index in comparisons:
        a, b, partition = runs[a_index], runs[b_index], partitions[a_index].get(title)
        if partition is None:
            continue
        series, metric = Series(b_index, f"{b.name} minus {a.name}"), str(_find_shared_metric(a, b))
        estimates[series] = {}
        metric_labels.append(METRIC_LABELS[metric])
        for name, (count, difference) in _compare_slices(a, b, metric, partition).items():
            estimates[series][name] = Estimate(difference.difference, difference.low, difference.high)
            counts.setdefault(name, []).append(count)
            rows.append({"runs": series.label, "slice": name, "questions": count} | difference._asdict())
    categories = {name: label_slice(name, sizes) for name, sizes in counts.items()}
    figure, axes = plot_estimates(
        estimates, categories, f"{' or '.join(dict.fromkeys(metric_labels))} difference (points)", title.lower()
    )
    axes.axvline(0, color=TEXT_COLOR, linewidth=0.8)
    return Panel.from_figure(f"Difference by {title.lower()}", figure, rows)


def _compare_slices(a: ScoredRun, b: ScoredRun, metric: str, partition: Partition) -> dict[str, tuple[int, Difference]]:
    """For each slice that has questions: their count, and the difference in percent."""
    a_scores, b_scores = (100 * run.get_scores(metric)[None] for run in (a, b))
    labels, passage_indices, slices = np.array(partition.labels), a.assign_passage_indices(), {}
    for name in partition.order:
        if (is_member := labels == name).any():
            difference = compute_difference(a_scores[:, is_member], b_scores[:, is_member], passage_indices[is_member])
            if difference.low == difference.high:  # constant differences give no estimate of the variance
                difference = Difference(difference.a, difference.b, difference.difference)
            slices[name] = int(is_member.sum()), difference
    return slices
