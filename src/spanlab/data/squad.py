"""The standard record of a question about one passage: the hub's flat SQuAD record."""

from typing import Any

from spanlab.data.example import Example, ParsedRecord
from spanlab.data.fields import get_optional_label, parse_text
from spanlab.data.label_alignment import align_labels
from spanlab.data.labels import parse_record_labels
from spanlab.data.limits import require_within_limits


def parse_record(record: dict[str, Any]) -> ParsedRecord:
    question = parse_text(record.get("question"), "'question'")
    context = parse_text(record.get("context"), "'context'")
    example_id, title = get_optional_label(record, "id", "_id"), get_optional_label(record, "title")
    labels, warnings, is_marked_unanswerable = parse_record_labels(record, context)
    answers = None if labels is None else tuple(label.text for label in labels)
    example = require_within_limits(Example(example_id, question, context, title, answers))
    if not labels:
        return ParsedRecord(example, warnings, is_marked_unanswerable)
    aligned = align_labels(labels, context)
    example = Example(example_id, question, context, title, aligned.answers, aligned.spans)
    return ParsedRecord(example, warnings + aligned.warnings)
