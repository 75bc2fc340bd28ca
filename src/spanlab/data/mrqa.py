"""MRQA 2019's records. `answers` are scored, and `detected_answers` are trained on."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from spanlab.data import squad
from spanlab.data.example import ParsedRecord
from spanlab.data.fields import parse_integer, parse_label, parse_list, parse_object, parse_pairs, parse_text
from spanlab.data.labels import parse_labels
from spanlab.data.limits import require_within_limits


def parse_record(record: dict[str, Any]) -> ParsedRecord:
    context = parse_text(record["context"], "'context'")
    span_answers = list(_convert_detected_answers(record["detected_answers"], context))
    record = {"id": record.get("qid")} | record
    if not span_answers:
        return squad.parse_record(record)
    example, warnings, _ = squad.parse_record(record | {"answers": span_answers})
    gold_answers = tuple(label.text for label in parse_labels(record.get("answers"), context=context))
    return ParsedRecord(require_within_limits(replace(example, answers=gold_answers or example.answers)), warnings)


def _convert_detected_answers(value: Any, context: str) -> Iterator[dict[str, Any]]:
    """A span includes its last character, and may differ from the answer in case, punctuation and articles."""
    if isinstance(value, dict):  # the hub's columns
        detected = parse_pairs(value, "'detected_answers'", "text", "char_spans")
    else:
        items = [parse_object(item, "a detected answer") for item in parse_list(value, "'detected_answers'")]
        detected = [[item.get("text"), item.get("char_spans")] for item in items]
    for answer, spans in detected:
        text = parse_label(answer, "a detected answer's 'text'")
        for pair in parse_pairs(spans, "'char_spans'", "start", "end"):
            start, last = (parse_integer(offset, "an offset in 'char_spans'") for offset in pair)
            span_text = context[start : last + 1]
            span_words = _collect_words(span_text)
            is_answer = 2 * len(span_words & _collect_words(text)) > len(span_words)
            yield {"text": span_text if is_answer else text, "answer_start": start}


def _collect_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
