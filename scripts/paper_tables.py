"""Rebuilds the table of architectures in docs/results.md from run directories.

    python scripts/paper_tables.py runs/architectures/*

Each is a finished `train` run that validated on paper-dev. Its score on paper-test is read from its subfolder `test`.
Runs that differ only in their seed share a row.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from spanlab.analysis.scored_run import ScoredRun
from spanlab.errors import InputError, require
from spanlab.io.tables import TableRow, format_markdown
from spanlab.runs.config_file import read_config

# F1 and EM on its dev articles, in the order of the paper's table.
PAPER_SCORES = {
    "BiDAF, words only": (62.45, 59.17),
    "BiDAF": (65.24, 62.21),
    "BiDAF, self-attention": (59.62, 56.23),
    "QANet 1×8": (65.61, 62.31),
    "QANet 2×2": (59.30, 56.76),
    "QANet 2×4": (58.02, 55.28),
    "QANet 4×2": (59.05, 56.28),
}


def describe_architecture(model: dict) -> str:
    if model["name"] == "qanet":
        return f"QANet {model['blocks']}×{model['heads']}"
    name = "BiDAF, words only" if model["chars"] == "none" else "BiDAF"
    return f"{name}, self-attention" if model["self_attention"] else name


def format_table(directories: list[Path]) -> str:
    groups, conditions = defaultdict(list), set()
    for directory in directories:
        config, run = read_config(directory), ScoredRun(directory)
        groups[describe_architecture(config["model"])].append((config["seed"], run))
        conditions.add((run.metadata["steps"], *(data["key"] for data in run.metadata["data"].values())))
    require(len(conditions) == 1, "the runs differ in their data or their number of steps")
    names = [name for name in PAPER_SCORES if name in groups] + sorted(groups.keys() - PAPER_SCORES.keys())
    return format_markdown(
        [build_row(name, [run for _, run in sorted(groups[name], key=lambda pair: pair[0])]) for name in names]
    )


def build_row(name: str, runs: list[ScoredRun]) -> TableRow:
    def format_scores(runs: list[ScoredRun]) -> str:
        return " / ".join(f"{mean(run.metrics[key] for run in runs):.2f}" for key in ("f1", "exact"))

    return {
        "F1 / EM": name,
        "parameters": f"{runs[0].metadata['parameters']:,}",
        "paper-dev": format_scores(runs),
        "its F1 by seed": ", ".join(f"{run.metrics['f1']:.2f}" for run in runs),
        "paper-test": format_scores([ScoredRun(run.directory / "test") for run in runs]),
        "the paper": " / ".join(f"{value:.2f}" for value in PAPER_SCORES.get(name, ())),
    }


if __name__ == "__main__":
    try:
        print(format_table(list(map(Path, sys.argv[1:]))) if sys.argv[1:] else __doc__, end="")
    except InputError as error:
        sys.exit(f"error: {error}")
