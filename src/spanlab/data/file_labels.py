"""The labels whose meaning depends on the rest of their file."""

from collections.abc import Sequence
from dataclasses import replace

from spanlab.data.columns import format_names
from spanlab.data.example import Example, ParsedRecord
from spanlab.data.labels import BLANK_ANSWER_WARNING

BOOLEAN_ANSWERS = {"true": "yes", "false": "no"}
BOOLEAN_ANSWER_WARNING = "answers of true or false taken as yes or no"


def resolve_file_labels(records: list[ParsedRecord], unused_keys: Sequence[str]) -> list[ParsedRecord]:
    """`unused_keys` are those of the records that have no answer."""
    answered = [record.example for record in records if record.example.answers]
    if not answered and not any(record.is_marked_unanswerable for record in records):
        # An empty list means "unanswerable" only in a file with labels. Test files use it to withhold their answers.
        records = list(map(_remove_label, records))
    elif _has_boolean_answers(answered):
        records = list(map(_convert_boolean_answers, records))
    if not unused_keys:
        return records
    warning = (
        f"questions with no answer beside the unused columns {format_names(unused_keys)}: "
        "if one holds the labels, pass data.columns.answer=NAME"
    )
    return [
        record._replace(warnings=[*record.warnings, warning]) if record.example.answers is None else record
        for record in records
    ]


def _remove_label(record: ParsedRecord) -> ParsedRecord:
    warnings = [kind for kind in record.warnings if kind != BLANK_ANSWER_WARNING]
    return ParsedRecord(replace(record.example, answers=None), warnings)


def _has_boolean_answers(examples: Sequence[Example]) -> bool:
    """Whether every answer is true or false, as in BoolQ saved as a table, and not just a word of its passage."""
    answers = (answer for example in examples for answer in example.answers or ())
    return all(map(_normalize_boolean, answers)) and not all(example.spans for example in examples)


def _normalize_boolean(answer: str) -> str | None:
    return BOOLEAN_ANSWERS.get(answer.strip().lower())


def _convert_boolean_answers(record: ParsedRecord) -> ParsedRecord:
    if not record.example.answers:
        return record
    answers = tuple(_normalize_boolean(answer) or answer for answer in record.example.answers)
    return ParsedRecord(replace(record.example, answers=answers, spans=()), [BOOLEAN_ANSWER_WARNING])
