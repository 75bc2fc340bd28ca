"""Label Studio's exports: JSON with a list of annotations for each task, and CSV or JSON-MIN with a row for each."""

from typing import Any

from spanlab.data import squad
from spanlab.data.example import ParsedRecord, is_yes_or_no
from spanlab.data.fields import is_blank, parse_integer, parse_list, parse_object, parse_text
from spanlab.data.labels import ANSWER_KEYS, BLANK_ANSWER_WARNING
from spanlab.data.literals import parse_literal
from spanlab.data.merging import merge_annotations

EMPTY_ANNOTATION_WARNING = "annotations without a span taken as unanswerable"
UNREAD_ANNOTATION_WARNING = "annotations ignored because they hold no span, text or yes/no choice"
METADATA_KEYS = {
    *("annotator", "created_at", "updated_at", "updated_by", "lead_time", "project", "inner_id", "file_upload", "meta"),
    *("drafts", "predictions", "total_annotations", "cancelled_annotations", "total_predictions", "comment_count"),
    *("unresolved_comment_count", "last_comment_updated_at", "comment_authors"),
}


def parse_task(record: dict[str, Any]) -> ParsedRecord:
    context = _get_context(record)
    annotations = [parse_object(item, "an annotation") for item in parse_list(record["annotations"], "'annotations'")]
    submitted = [item for item in annotations if not item.get("was_cancelled")]
    submitted = [item for item in submitted if item.get("ground_truth")] or submitted
    question = {key: value for key, value in record.items() if key not in ANSWER_KEYS} | {"context": context}
    parsed = [_parse_annotation(question, annotation) for annotation in submitted]
    return merge_annotations(parsed) if parsed else squad.parse_record(record | {"context": context})


def parse_row(record: dict[str, Any]) -> ParsedRecord:
    """A task that nobody has annotated has a blank `annotation_id`."""
    context = _get_context(record)
    record = record | {"context": context}
    regions = parse_literal(record.get("answer"), context)
    if isinstance(regions, list) and all(isinstance(region, dict) for region in regions):
        record["answer"] = _convert_regions(regions, context)
    if is_blank(record["annotation_id"]):
        return squad.parse_record(record | {"is_impossible": False})
    example, warnings, is_marked_unanswerable = squad.parse_record(record)
    warnings = [EMPTY_ANNOTATION_WARNING if kind == BLANK_ANSWER_WARNING else kind for kind in warnings]
    return ParsedRecord(example, warnings, is_marked_unanswerable)


def _get_context(record: dict[str, Any]) -> str:
    return parse_text(record.get("context", record.get("text")), "'context' or 'text'")


def _parse_annotation(question: dict[str, Any], annotation: dict[str, Any]) -> ParsedRecord:
    results = [parse_object(item, "a result") for item in parse_list(annotation.get("result"), "'result'")]
    if not results:
        return squad.parse_record(question | {"is_impossible": True})._replace(warnings=[EMPTY_ANNOTATION_WARNING])
    regions = [parse_object(result.get("value", {}), "a result's 'value'") for result in results]
    if answers := _convert_regions(regions, question["context"]):
        return squad.parse_record(question | {"answers": answers})
    return squad.parse_record(question)._replace(warnings=[UNREAD_ANNOTATION_WARNING])


def _convert_regions(regions: list[dict[str, Any]], context: str) -> list[Any]:
    """The answers among selected spans, typed text and choices. If some spans are labelled Answer, only those."""
    answer_regions = [region for region in regions if region.get("labels") in (["Answer"], ["answer"])]
    answers: list[Any] = []
    for region in answer_regions or regions:
        if "start" in region:
            start, end = (parse_integer(region.get(key), f"a span's '{key}'") for key in ("start", "end"))
            text = region.get("text")
            if text in (None, context[start:end].replace("\n", "\\n")):  # it omits the text, or escapes line ends
                text = context[start:end]
            answers.append({"text": text, "answer_start": start})
        elif "choices" in region:
            answers += [choice for choice in parse_list(region["choices"], "'choices'") if is_yes_or_no(str(choice))]
        elif "text" in region:
            answers += region["text"] if isinstance(region["text"], list) else [region["text"]]
    return answers
