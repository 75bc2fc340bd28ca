"""The answers that a record gives, as they are written. `label_alignment` finds them in the passage."""

from bisect import bisect_left
from itertools import zip_longest
from typing import Any, NamedTuple

from spanlab.data.fields import CRLF_OFFSETS_KEY, is_blank, parse_flag, parse_label, parse_offset
from spanlab.data.literals import parse_literal
from spanlab.errors import require

ANSWER_KEYS = ("answers", "answer", "answer_text", "answers.text")  # the last is a flattened `answers`
OFFSET_KEYS = ("answer_start", "answers.answer_start")
NESTED_OFFSET_KEYS = ("answer_start", "start", "start_offset", "offset")  # in an answer's own object
NO_ANSWER_SENTINEL = "CANNOTANSWER"  # QuAC's

BLANK_ANSWER_WARNING = "blank answers taken as unanswerable"
SENTINEL_WARNING = f"{NO_ANSWER_SENTINEL} answers taken as unanswerable"
IMPOSSIBLE_WITH_ANSWER_WARNING = "answers ignored because is_impossible is true"
CONFLICTING_KEYS_WARNING = "questions with different answers under two keys, of which the first was used"
DISAGREEMENT_WARNING = "questions kept as answerable although an annotation gives no answer"


class Label(NamedTuple):
    text: str
    start: int | None = None


class RecordLabels(NamedTuple):
    labels: list[Label] | None  # [] if unanswerable, None if unlabelled
    warnings: list[str]
    is_marked_unanswerable: bool = False  # as opposed to merely having no answer


def parse_record_labels(record: dict[str, Any], context: str) -> RecordLabels:
    # A null stands for a missing list, or for an empty cell in a column of single answers.
    values = [record[key] for key in ANSWER_KEYS if key in record and (key != "answers" or record[key] is not None)]
    offsets = parse_literal(_get_first_value(record, OFFSET_KEYS))
    label_lists = [labels for value in values if (labels := parse_labels(value, offsets, context))]
    is_impossible = parse_flag(record.get("is_impossible"), "'is_impossible'")
    if is_impossible:
        return RecordLabels([], [IMPOSSIBLE_WITH_ANSWER_WARNING] if label_lists else [], is_marked_unanswerable=True)
    if not label_lists:
        if not values or is_impossible is False:  # an answerable question with no answer given is unlabelled
            return RecordLabels(None, [])
        return RecordLabels([], [BLANK_ANSWER_WARNING] if all(map(is_blank, values)) else [])

    labels, *other_lists = label_lists
    warnings = []
    if other_lists and not {label.text for other in other_lists for label in other} <= {text for text, _ in labels}:
        warnings.append(CONFLICTING_KEYS_WARNING)
    answers = [label for label in labels if not is_no_answer_sentinel(label.text)]
    if 2 * len(answers) <= len(labels):  # the rule of QuAC's scorer
        return RecordLabels([], [*warnings, SENTINEL_WARNING], is_marked_unanswerable=True)
    if len(answers) < len(labels):
        warnings.append(DISAGREEMENT_WARNING)
    if CRLF_OFFSETS_KEY in record:
        answers = [_subtract_carriage_returns(label, record[CRLF_OFFSETS_KEY], context) for label in answers]
    return RecordLabels(answers, warnings)


def parse_labels(value: Any, offsets: Any = None, context: str = "") -> list[Label]:
    """One answer or a list of them. An offset is taken from the answer's own object, from `offsets`, or is None."""
    value = parse_literal(value, context)
    if isinstance(value, dict):
        require("text" in value, "the answers have no 'text'")
        value, offsets = value["text"], _get_first_value(value, NESTED_OFFSET_KEYS)
    items = value if isinstance(value, list) else [value]
    starts = offsets if isinstance(offsets, list) else [offsets]
    labels = []
    for item, offset in zip_longest(items, starts[: len(items)]):
        if isinstance(item, dict):
            offset, item = (
                _get_first_value(item, NESTED_OFFSET_KEYS),
                parse_label(item.get("text"), "an answer's 'text'"),
            )
        if isinstance(item, bool):
            labels.append(Label("yes" if item else "no"))
        elif not is_blank(item):
            labels.append(Label(parse_label(item, "an answer"), parse_offset(offset, "'answer_start'")))
    return labels


def is_no_answer_sentinel(text: str) -> bool:
    return text.strip().rstrip(".").upper() == NO_ANSWER_SENTINEL


def _get_first_value(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in record:
            return record[key]
    return None


def _subtract_carriage_returns(label: Label, crlf_offsets: list[int], context: str) -> Label:
    """The offset counts the cell's carriage returns, unless they were added when the file was converted."""
    if label.start is None:
        return label
    start = label.start - bisect_left(crlf_offsets, label.start)
    return Label(label.text, start) if context.startswith(label.text, start) else label
