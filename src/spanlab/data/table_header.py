"""Finding the header and the separator of a CSV or TSV file."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from spanlab.data.columns import ColumnConfig, describe_mapping_hint, guess_mapping
from spanlab.data.fields import normalize_field_name
from spanlab.data.labels import ANSWER_KEYS, OFFSET_KEYS
from spanlab.errors import InputError, require

SEPARATORS = ",\t;|"
MAX_HEADER_LINE = 30
MAX_HEADER_CHARACTERS = 10_000
PASSAGE_KEYS = ("context", "passage", "text")


class Header(NamedTuple):
    names: list[str]  # normalized
    cells: list[str]  # as written
    question_index: int
    context_index: int
    answer_index: int | None


class HeaderLine(NamedTuple):
    line_number: int
    cells: list[str]
    separator: str
    has_padding: bool  # whether a space follows each separator


def find_header_line(lines: Sequence[str], columns: ColumnConfig) -> tuple[HeaderLine, Header]:
    """The first of `lines` that names a question and a passage."""
    candidates = []
    for candidate in _split_lines(lines):
        try:
            header = match_header(candidate.cells, columns.get_mapping())
        except InputError as error:
            raise InputError(f"line {candidate.line_number}: {error}") from error
        if header:
            return candidate, header
        if sum(bool(cell.strip()) for cell in candidate.cells) > 1:
            candidates.append(candidate)
    problem = "not JSON, Parquet, or a table whose header names a question and a context column"
    if not candidates:
        raise InputError(f"line 1: {problem}: {lines[0].rstrip()!r:.60}")
    best = max(candidates, key=_count_recognized_names)
    raise InputError(f"line {best.line_number}: {problem}. {describe_mapping_hint(_normalize_names(best.cells))}")


def match_header(cells: list[str], mapping: dict[str, str]) -> Header | None:
    """`mapping` is from standard fields to the user's names."""
    names = _normalize_names(cells)

    def find_index(field: str, standard_names: Sequence[str]) -> int | None:
        for name in (mapping.get(field), *standard_names):
            if name in names:
                return names.index(name)
        return None

    question_index, context_index = find_index("question", ["question"]), find_index("context", PASSAGE_KEYS)
    if question_index is None or context_index is None:
        return None
    for name in (names[question_index], names[context_index], *ANSWER_KEYS, *OFFSET_KEYS, *mapping.values()):
        require(names.count(name) < 2, f"two columns are called {name}")
    return Header(names, cells, question_index, context_index, find_index("answer", ANSWER_KEYS))


def _normalize_names(cells: Sequence[str]) -> list[str]:
    return list(map(normalize_field_name, cells))


def _split_lines(lines: Sequence[str]) -> Iterator[HeaderLine]:
    """Each line under each separator."""
    for line_number, line in enumerate(lines, 1):
        text = line[:MAX_HEADER_CHARACTERS]
        for separator in SEPARATORS:
            has_padding = text.count(f"{separator} ") > text.count(separator) / 2
            with suppress(csv.Error, StopIteration):
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=has_padding, strict=True))
                yield HeaderLine(line_number, cells, separator, has_padding)


def _count_recognized_names(line: HeaderLine) -> int:
    return len(
        guess_mapping([name for name in _normalize_names(line.cells) if name.count("_") < 3])
    )  # a longer cell is a sentence
