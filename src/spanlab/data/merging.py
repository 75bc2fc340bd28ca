"""Joining several annotations of one question."""

from collections.abc import Sequence
from dataclasses import replace

from spanlab.data.example import ParsedRecord
from spanlab.data.label_alignment import AlignedLabels, join_aligned_labels
from spanlab.data.labels import DISAGREEMENT_WARNING
from spanlab.data.limits import require_within_limits


def merge_annotations(records: Sequence[ParsedRecord]) -> ParsedRecord:
    """Every annotation's answers are gold answers."""
    answered = [
        AlignedLabels(example.answers, example.spans, warnings) for example, warnings, _ in records if example.answers
    ]
    if not answered:
        return next((record for record in records if record.example.answers is not None), records[0])
    answers, spans, warnings = join_aligned_labels(answered)
    if any(record.example.answers == () for record in records):
        warnings = [*warnings, DISAGREEMENT_WARNING]
    return ParsedRecord(require_within_limits(replace(records[0].example, answers=answers, spans=spans)), warnings)
