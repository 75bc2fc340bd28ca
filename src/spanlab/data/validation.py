"""Statistics and issues of a data file, and its overlap with another."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanlab.data.columns import ColumnConfig
from spanlab.data.example import DataWarnings, Example, is_yes_or_no
from spanlab.data.files import UNLABELLED_WARNING, join_data_files, read_data_file
from spanlab.io.tables import format_markdown


@dataclass
class FileReport:
    path: Path
    layout: str
    examples: list[Example]
    warnings: DataWarnings
    parse_errors: list[str]  # the other commands refuse a file that has any

    @classmethod
    def from_path(cls, path: Path, columns: ColumnConfig) -> FileReport:
        parse_errors: list[str] = []
        file = read_data_file(path, columns, parse_errors.append)
        dataset = join_data_files([file])
        warnings = dataset.warnings | find_data_issues(dataset.examples)
        if len(warnings.get(UNLABELLED_WARNING, ())) == len(dataset.examples):  # a test file, as the counts show
            warnings.pop(UNLABELLED_WARNING, None)
        return cls(path, file.layout, dataset.examples, warnings, parse_errors)

    def __str__(self) -> str:
        lines = [f"{self.path}: {self.layout}"]
        if self.examples:
            lines += [_format_counts(self.examples), "", _format_lengths(self.examples)]
        lines += [_format_ids(kind, ids) for kind, ids in self.warnings.items()]
        lines += [f"Unreadable: {message}" for message in self.parse_errors]
        if not self.warnings and not self.parse_errors:
            lines.append("No problems.")
        return "\n".join(lines)


def describe_overlap(first: FileReport, second: FileReport) -> str:
    """The questions, passages and ids of `second` that are also in `first`, ignoring case and spacing."""

    def find_shared_ids(get_key: Callable[[Example], Hashable]) -> list[str]:
        first_keys = set(map(get_key, first.examples))
        return [example.id for example in second.examples if get_key(example) in first_keys]

    first_passages = set(map(_normalize_text, _collect_passages(first.examples))) - {""}
    shared_passages = {text for text in _collect_passages(second.examples) if _normalize_text(text) in first_passages}
    overlaps = {
        "questions with the same text": find_shared_ids(lambda example: _normalize_text(example.question)),
        "questions about a shared passage": [
            example.id for example in second.examples if not shared_passages.isdisjoint(example.list_passage_texts())
        ],
        "shared ids": [
            name for name in find_shared_ids(lambda example: example.id) if not name.startswith("question-")
        ],
    }
    lines = [_format_ids(kind, ids) for kind, ids in overlaps.items() if ids]
    return "\n".join([f"{second.path} against {first.path}:", *(lines or ["No overlap."])])


def find_data_issues(examples: Sequence[Example]) -> DataWarnings:
    warnings: DataWarnings = {}
    seen_keys: set[Hashable] = set()
    for example in examples:
        key = (example.question.strip(), example.context, example.paragraphs)
        issues = {
            "empty questions": not example.question.strip(),
            "empty passages": not example.is_multi_hop and not example.context.strip(),
            "repeats of an earlier question and its passage": key in seen_keys,
        }
        seen_keys.add(key)
        for kind, is_present in issues.items():
            if is_present:
                warnings.setdefault(kind, []).append(example.id)
    return warnings


def _format_counts(examples: Sequence[Example]) -> str:
    counts = {
        "with an answer": sum(bool(example.answers) for example in examples),
        "of them yes or no": sum(is_yes_or_no(example.answers[0]) for example in examples if example.answers),
        "unanswerable": sum(example.answers == () for example in examples),
        "with no answer label": sum(example.answers is None for example in examples),
        "with supporting facts": sum(example.facts is not None for example in examples),
    }
    passage_count = len(_collect_passages(examples))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return f"{len(examples):,} questions on {passage_count:,} passages: {kinds}."


def _format_lengths(examples: Sequence[Example]) -> str:
    texts_by_field = {
        "question": [example.question for example in examples],
        "passage": _collect_passages(examples),
        "answer": [example.answers[0] for example in examples if example.answers],
    }
    percentiles = {"min": 0, "median": 50, "99%": 99, "max": 100}
    rows = []
    for name, texts in texts_by_field.items():
        lengths_by_unit = {"words": [len(text.split()) for text in texts], "characters": list(map(len, texts))}
        for unit, lengths in lengths_by_unit.items():
            if lengths:
                values = np.percentile(lengths, list(percentiles.values()), method="nearest").tolist()
                columns = {column: f"{value:,}" for column, value in zip(percentiles, values, strict=True)}
                rows.append({"length": f"{name}, {unit}", **columns})
    return format_markdown(rows)


def _collect_passages(examples: Sequence[Example]) -> set[str]:
    return {text for example in examples for text in example.list_passage_texts()}


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _format_ids(kind: str, ids: list[str]) -> str:
    listed_ids = ", ".join(name if name.isprintable() else repr(name) for name in ids)
    return f"{kind[0].upper()}{kind[1:]} ({len(ids):,}): {listed_ids}"
