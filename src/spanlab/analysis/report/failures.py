"""Where does it fail? Errors by type, and F1 by slice."""

from collections import Counter
from collections.abc import Sequence

from spanlab.analysis.report.blocks import Block, Link, Panel
from spanlab.analysis.report.error_browser import EXACT_MATCH_ERRORS, build_filter_url, list_errors
from spanlab.analysis.report.figures import (
    METRIC_LABELS,
    Estimate,
    Series,
    describe_main_metric,
    label_slice,
    plot_estimates,
)
from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.slices import Partition, SliceScore, score_slices

SliceTables = dict[str, dict[str, SliceScore]]  # by partition title, then by slice name


def build_failure_blocks(runs: Sequence[ScoredRun], partitions: Sequence[dict[str, Partition]]) -> list[Block]:
    tables = [
        {title: score_slices(run, partition) for title, partition in run_partitions.items()}
        for run, run_partitions in zip(runs, partitions, strict=True)
    ]
    titles = dict.fromkeys(title for run_tables in tables for title in run_tables)
    note = (
        "Each slice has a 95% interval if it has enough passages. These intervals are not paired: two can overlap "
        "although the runs differ. Question counts are in brackets, in the order of the runs where they differ."
    )
    summaries = [_summarize_run(index, run, tables[index]) for index, run in enumerate(runs)]
    return [*summaries, Block(notes=[note], panels=[_build_slice_panel(title, runs, tables) for title in titles])]


def _summarize_run(index: int, run: ScoredRun, tables: SliceTables) -> Block:
    errors = [list_errors(record) for record in run.records]
    counts = Counter(error for items in errors for error in items if error not in EXACT_MATCH_ERRORS.values())
    answer = f"{run.name} has an error in {sum(map(bool, errors)):,} of {len(errors):,} questions."
    # The upper bound, unlike the mean, does not favour small slices.
    candidates = [
        (score.high, title, name)
        for title, table in tables.items()
        for name, score in table.items()
        if score.high is not None and len(table) > 1
    ]
    if candidates:
        _, title, name = min(candidates)
        score, metric = tables[title][name], METRIC_LABELS[run.main_metric]
        answer += (
            f" Its weakest slice is {title.lower()} “{name}”: {metric} {score.f1:.1f} on {score.questions:,} questions."
        )
    links = [
        Link(f"{error.capitalize()}: {count:,}", build_filter_url(index, error))
        for error, count in counts.most_common()
    ]
    return Block([answer], links)


def _build_slice_panel(title: str, runs: Sequence[ScoredRun], tables: Sequence[SliceTables]) -> Panel:
    scores = {index: run_tables[title] for index, run_tables in enumerate(tables) if title in run_tables}
    categories, rows = {}, []
    for name in dict.fromkeys(name for table in scores.values() for name in table):
        categories[name] = label_slice(name, [table[name].questions for table in scores.values() if name in table])
        rows += [
            {"run": runs[index].name, "slice": name} | table[name]._asdict()
            for index, table in scores.items()
            if name in table
        ]
    estimates = {
        Series(index, runs[index].name): {
            name: Estimate(score.f1, score.low, score.high) for name, score in table.items()
        }
        for index, table in scores.items()
    }
    figure, _ = plot_estimates(estimates, categories, f"{describe_main_metric(runs)} (%)", title.lower())
    return Panel.from_figure(title, figure, rows)
