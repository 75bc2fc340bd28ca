"""The table of layouts. Each converts its records to the standard ones of `squad` or `hotpot`."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple

from spanlab.data import hotpot, label_studio, mrqa, squad
from spanlab.data.columns import describe_mapping_hint
from spanlab.data.example import TAG_NAMES, ParsedRecord
from spanlab.data.fields import (
    INTERNAL_KEYS,
    NESTED_KEY,
    is_blank,
    parse_flag,
    parse_label,
    parse_list,
    parse_object,
    parse_offset,
    parse_text,
)
from spanlab.data.labels import ANSWER_KEYS, NO_ANSWER_SENTINEL, OFFSET_KEYS
from spanlab.errors import InputError

Record = dict[str, Any]

STANDARD_KEYS = {
    *("id", "_id", "title", "question", "context", "is_impossible", "supporting_facts"),
    *(*ANSWER_KEYS, *OFFSET_KEYS, *TAG_NAMES, *INTERNAL_KEYS),
}
HAYSTACK_MARGIN = 300  # characters of the document that its CSV export keeps before the answer


class Layout(NamedTuple):
    name: str
    required_keys: Set[str]  # besides "question"
    parse: Callable[[Record], ParsedRecord]
    condition: Callable[[Record], bool] | None = None
    optional_keys: Set[str] = frozenset()  # those that it reads, or that are known to hold no label
    has_row_per_answer: bool = False

    def list_unused_keys(self, record: Record) -> list[str]:
        """The keys with a value that this layout does not read."""
        return [
            key
            for key, value in record.items()
            if not (key in STANDARD_KEYS or key in self.required_keys or key in self.optional_keys)
            and not (is_blank(value) or value in ([], {}))
        ]


def select_layout(record: Record) -> Layout:
    keys = record.keys()
    if "question" in keys:
        for layout in LAYOUTS:
            if keys >= layout.required_keys and (layout.condition is None or layout.condition(record)):
                return layout
    missing_key = "context" if "question" in keys else "question"
    raise InputError(f"'{missing_key}' should be text, not missing. {describe_mapping_hint(list(keys))}")


def _parse_haystack_row(record: Record) -> ParsedRecord:
    """`context` may be an excerpt, while `answer_start` counts from the start of the document."""
    context, text = parse_text(record["context"], "'context'"), record["text"]
    start = parse_offset(record.get("answer_start"), "'answer_start'")
    if start is not None and start > HAYSTACK_MARGIN and not context.startswith(str(text), start):
        start = HAYSTACK_MARGIN
    return squad.parse_record({"id": record["question_id"], "answer": text} | record | {"answer_start": start})


def _parse_quac_record(record: Record) -> ParsedRecord:
    return squad.parse_record(record | {"context": record["context"].removesuffix(NO_ANSWER_SENTINEL).rstrip()})


def _parse_boolq_record(record: Record) -> ParsedRecord:
    """SuperGLUE's copy has `idx` and `label`, which is -1 in the test set."""
    converted = {"context": record["passage"], "id": record.get("idx")}
    if "idx" in record and record.get("label") not in (None, -1, "-1"):
        converted["answer"] = parse_flag(record["label"], "'label'")
    return squad.parse_record(converted | record)


def _parse_musique_record(record: Record) -> ParsedRecord:
    """Support is marked by paragraph, so each paragraph is one sentence. Those with one title are grouped."""
    texts_by_title: dict[str, list[Any]] = {}
    facts = []
    for item in record["paragraphs"]:
        paragraph = parse_object(item, "each item of 'paragraphs'")
        title = parse_label(paragraph.get("title"), "a paragraph's 'title'")
        texts = texts_by_title.setdefault(title, [])
        if parse_flag(paragraph.get("is_supporting"), "'is_supporting'"):
            facts.append([title, len(texts)])
        texts.append(parse_text(paragraph.get("paragraph_text"), "'paragraph_text'"))
    answers = [record.get("answer"), *parse_list(record.get("answer_aliases") or [], "'answer_aliases'")]
    converted = {"context": list(texts_by_title.items()), "supporting_facts": facts, "answer": answers}
    is_impossible = parse_flag(record.get("answerable"), "'answerable'") is False
    return hotpot.parse_record(record | converted | {"is_impossible": is_impossible})


def _parse_paragraphs_record(record: Record) -> ParsedRecord:
    return hotpot.parse_record(record | {"context": record["paragraphs"]})


def _has_musique_paragraphs(record: Record) -> bool:
    paragraphs = record["paragraphs"]
    return isinstance(paragraphs, list) and any(isinstance(item, dict) for item in paragraphs)


def _has_label_studio_passage(record: Record) -> bool:
    return "context" in record or "text" in record


def _has_label_studio_annotations(record: Record) -> bool:
    annotations = record["annotations"]
    if not isinstance(annotations, list) or not _has_label_studio_passage(record):
        return False
    return all(isinstance(item, dict) and "result" in item for item in annotations)


def _has_multi_hop_context(record: Record) -> bool:
    return "supporting_facts" in record or isinstance(record["context"], (list, dict))


def _has_quac_context(record: Record) -> bool:
    return isinstance(record["context"], str) and record["context"].endswith(f" {NO_ANSWER_SENTINEL}")


NO_CONTEXT_LAYOUT = Layout("HotpotQA records without a context", {"supporting_facts"}, hotpot.parse_record)
LAYOUTS = (  # the first that matches a record is used
    Layout(
        "Label Studio's tasks",
        {"annotations"},
        label_studio.parse_task,
        _has_label_studio_annotations,
        optional_keys={"text", *label_studio.METADATA_KEYS},
    ),
    Layout(
        "Label Studio's annotations",
        {"annotation_id", "annotator"},
        label_studio.parse_row,
        _has_label_studio_passage,
        optional_keys={"text", *label_studio.METADATA_KEYS},
        has_row_per_answer=True,
    ),
    Layout(
        "Haystack's answers",
        {"question_id", "text", "context"},
        _parse_haystack_row,
        lambda record: "answer_id" in record or "answer_start" in record,
        optional_keys={"answer_id", "document_id", "answer_end", "answer_category", "file_name"},
        has_row_per_answer=True,
    ),
    Layout("MRQA records", {"context", "detected_answers"}, mrqa.parse_record, None, {"qid", "question_tokens"}),
    Layout("MuSiQue records", {"paragraphs"}, _parse_musique_record, _has_musique_paragraphs, {"answerable"}),
    Layout(
        "HotpotQA in the hub's columns",
        {"context"},
        hotpot.parse_record,
        lambda record: isinstance(record["context"], dict),
    ),
    Layout("HotpotQA records", {"context"}, hotpot.parse_record, _has_multi_hop_context),
    Layout("QuAC records", {"context"}, _parse_quac_record, _has_quac_context, {"yesno", "followup"}),
    Layout("SQuAD in the official nesting", {"context", NESTED_KEY}, squad.parse_record),
    Layout("flat SQuAD records", {"context"}, squad.parse_record),
    Layout("HotpotQA records", {"paragraphs"}, _parse_paragraphs_record),
    NO_CONTEXT_LAYOUT,
    Layout("records with a passage, as in BoolQ", {"passage"}, _parse_boolq_record, None, {"idx"}),
)
