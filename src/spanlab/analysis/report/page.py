"""One self-contained HTML page about a list of runs."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib

from spanlab.analysis.entities import EntityTagger
from spanlab.analysis.report.blocks import Block, Panel
from spanlab.analysis.report.comparisons import build_comparison_blocks, compare_with_baselines
from spanlab.analysis.report.error_browser import build_error_browser_data
from spanlab.analysis.report.failures import build_failure_blocks
from spanlab.analysis.report.figures import STYLE, Series
from spanlab.analysis.report.learning_curves import build_learning_panels
from spanlab.analysis.report.sweeps import build_sweep_block
from spanlab.analysis.report.thresholds import build_threshold_blocks
from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.slices import build_partitions
from spanlab.analysis.sweeps import build_score_row, read_seed_groups
from spanlab.errors import require
from spanlab.io.tables import TableRow, format_cells


class Section(NamedTuple):
    id: str
    link_text: str
    title: str
    blocks: Sequence[Block]


def build_report(directories: Sequence[Path], tagger: EntityTagger | None) -> tuple[str, list[Panel]]:
    """The page and its figures. A sweep has a section, and its best job represents it in the others."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the page uses the browser's fonts
        runs, sweep_blocks, own_runs = [], [], {}
        for index, (directory, name) in enumerate(zip(directories, _find_distinct_names(directories), strict=True)):
            if groups := read_seed_groups(directory):
                block, run = build_sweep_block(name, groups)
                sweep_blocks.append(block)
            else:
                run = ScoredRun(directory, name)
                own_runs[Series(index, name)] = [run]
            runs.append(run)
        comparisons = compare_with_baselines(runs)
        partitions = [build_partitions(run, tagger) for run in runs]
        learning_panels = build_learning_panels(own_runs)
        sections = [
            Section("scores", "Scores", "Scores", [_build_score_block(runs)]),
            Section(
                "comparison", "Comparison", "Is one run better?", build_comparison_blocks(runs, comparisons, partitions)
            ),
            Section("sweeps", "Sweeps", "What did the sweep show?", sweep_blocks),
            Section(
                "training",
                "Training",
                "How did training go?",
                [Block(panels=learning_panels)] if learning_panels else [],
            ),
            Section("thresholds", "Thresholds", "Which threshold?", build_threshold_blocks(runs)),
            Section("failures", "Failures", "Where does it fail?", build_failure_blocks(runs, partitions)),
        ]
    panels = [panel for section in sections for block in section.blocks for panel in block.panels]
    _make_names_unique(panels)

    environment = jinja2.Environment(loader=jinja2.PackageLoader("spanlab.analysis.report", "assets"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("report.html").render(
        series=[Series(index, run.name) for index, run in enumerate(runs)],
        sections=[section for section in sections if section.blocks],
        browser_data=build_error_browser_data(runs, partitions),
        format_cells=format_cells,
    )
    return page, panels


def _find_distinct_names(directories: Sequence[Path]) -> list[str]:
    """The shortest path suffixes, of equal depth, that are distinct. A job's number comes with its sweep's name."""
    parts = [directory.resolve().parts for directory in directories]
    require(len(set(parts)) == len(parts), "a run is named twice")
    depth = next(
        depth for depth in range(1, 1 + max(map(len, parts))) if len({path[-depth:] for path in parts}) == len(parts)
    )
    return ["/".join(path[-max(depth, 2 if path[-1].isdecimal() else 1) :]) for path in parts]


def _make_names_unique(panels: Sequence[Panel]) -> None:
    counts: Counter[str] = Counter()
    for panel in panels:
        counts[panel.name] += 1
        if counts[panel.name] > 1:
            panel.name += f"-{counts[panel.name]}"


def _build_score_block(runs: Sequence[ScoredRun]) -> Block:
    rows: list[TableRow] = []
    for run in runs:
        row = build_score_row([run], in_percent=True)
        scores = {key: value for key, value in row.items() if key in run.metrics}
        subset_scores = {key: run.metrics[key] for key in ("HasAns_f1", "NoAns_f1") if key in run.metrics}
        rows.append({"run": run.name} | scores | subset_scores | row)
    note = "In percent."
    if any("best_f1" in row for row in rows):
        note += " best_f1 uses the threshold that is optimal for these questions, so it is an upper bound."
    return Block(rows=rows, notes=[note])
