"""The result of comparing two sides, as a dictionary and as text."""

from collections.abc import Sequence
from typing import Any

from spanlab.analysis.compare import Difference, OutputChanges, RecordPair, run_paired_test
from spanlab.analysis.intervals import MIN_PASSAGES
from spanlab.analysis.scored_run import ScoredRun
from spanlab.data.example import Fact
from spanlab.io.tables import TableRow, format_markdown
from spanlab.io.terminal import escape_line
from spanlab.tasks.scoring import describe_caveats

DEFAULT_EXAMPLE_COUNT = 5


class Comparison:
    """B minus A. Each side is a list of runs that are seeds of one configuration."""

    def __init__(self, a: list[ScoredRun], b: list[ScoredRun], names: Sequence[str]) -> None:
        self.sides = {"A": a, "B": b}
        self.names = dict(zip(self.sides, names, strict=True))
        self.test = run_paired_test(a, b)

    def to_dict(self) -> dict[str, Any]:
        """What `spanlab compare --json` prints. "fixed" and "broken" are those of the answers, or else the facts."""
        changes = {output: _serialize_changes(values) for output, values in self.test.changes.items()}
        main_changes = next(iter(changes.values()))
        return {
            **{key: difference._asdict() for key, difference in self.test.differences.items()},
            "fixed": main_changes["fixed"],
            "broken": main_changes["broken"],
            "changes": changes,
            "questions": self.test.question_count,
            "data": self.sides["A"][0].data_name,
            "seeds": [len(runs) for runs in self.sides.values()],
            "notes": self.build_notes(),
        }

    def format_text(self, example_count: int = DEFAULT_EXAMPLE_COUNT) -> str:
        """Lists up to `example_count` fixed and broken questions."""
        lines = [
            *(f"{side}: {name}" for side, name in self.names.items()),
            "",
            format_markdown(self.build_rows()),
            self.describe_scope(),
            *self.build_notes(),
        ]
        for output, changes in self.test.changes.items():
            counts = f"higher in B on {changes.improved_count:,} questions, and lower on {changes.worsened_count:,}"
            lines += ["", f"{output.capitalize()}: F1 is {counts}."]
            for verb, pairs in (("fixed", changes.fixed), ("broke", changes.broken)):
                lines.append(f"By exact match, B {verb} {len(pairs):,} questions.")
                lines += [_describe_pair(pair, output) for pair in pairs[:example_count]]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.format_text()

    def build_rows(self) -> list[TableRow]:
        scale = self.sides["A"][0].convert_to_percent(1)
        return [format_difference(key, value, scale) for key, value in self.test.differences.items()]

    def describe_scope(self) -> str:
        counts = f"{self.test.question_count:,} questions about {self.test.passage_count:,} passages"
        return f"In percent, on {counts} ({self.sides['A'][0].data_name})."

    def build_notes(self) -> list[str]:
        if any(difference.p is None for difference in self.test.differences.values()):
            notes = [
                f"Too few passages for an interval: it needs {MIN_PASSAGES} of equal size, or more of unequal size."
            ]
        elif single_seed_sides := " or ".join(side for side, runs in self.sides.items() if len(runs) == 1):
            notes = [
                f"With one seed, the interval does not include the variation between seeds for {single_seed_sides}."
            ]
        else:
            counts = " and ".join(f"{len(runs)} for {side}" for side, runs in self.sides.items())
            notes = [f"The interval includes the variation between seeds: {counts}."]
        for side, runs in self.sides.items():
            if len(runs) > 1 and not all(run.has_known_training for run in runs):
                notes.append(f"{side}'s runs are assumed to be seeds: how their models were trained is not recorded.")
            if caveats := dict.fromkeys(caveat for run in runs for caveat in describe_caveats(run.diagnostics)):
                notes.append(f"{side} was scored on {self.test.question_count:,} questions, {', '.join(caveats)}.")
        return notes


def _serialize_changes(changes: OutputChanges) -> dict[str, Any]:
    fixed, broken = ([pair.a.example.id for pair in pairs] for pairs in (changes.fixed, changes.broken))
    return changes._asdict() | {"fixed": fixed, "broken": broken}


def format_difference(key: str, value: Difference, scale: float) -> TableRow:
    row = {
        "metric": key,
        "A": f"{scale * value.a:.2f}",
        "B": f"{scale * value.b:.2f}",
        "B - A": f"{scale * value.difference:+.2f}",
    }
    if value.low is not None and value.high is not None and value.p is not None:
        row["95% interval"] = f"{scale * value.low:+.2f} to {scale * value.high:+.2f}"
        row["p"] = "below 0.001" if value.p < 0.001 else f"{value.p:.3f}"
    return row


def _describe_pair(pair: RecordPair, output: str) -> str:
    example = pair.a.example
    if output == "facts":
        gold, a, b = (_format_facts(facts) for facts in (example.facts, pair.a.facts, pair.b.facts))
    else:
        gold, a, b = (text or "(no answer)" for text in ((example.answers or [""])[0], pair.a.text, pair.b.text))
    lines = [f"  {example.id}: {example.question}", f"    gold: {gold} | A: {a} | B: {b}"]
    return "\n".join(map(escape_line, lines))


def _format_facts(facts: Sequence[Fact] | None) -> str:
    return str([list(fact) for fact in facts]) if facts else "(no facts)"
