"""The standard record of a multi-hop question: HotpotQA's, with the official pairs or the hub's columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from spanlab.data.example import TAG_NAMES, Example, Fact, Paragraph, ParsedRecord
from spanlab.data.fields import get_optional_label, parse_integer, parse_label, parse_list, parse_pairs, parse_text
from spanlab.data.label_alignment import ABSENT_ANSWER_WARNING, RESPELLED_ANSWER_WARNING, align_labels
from spanlab.data.labels import Label, parse_record_labels
from spanlab.data.limits import require_paragraph_limits, require_within_limits
from spanlab.data.literals import parse_literal
from spanlab.errors import require

NO_PARAGRAPHS_WARNING = "questions without paragraphs"
INVALID_FACTS_WARNING = "questions with supporting facts that are not in their paragraphs"


def parse_paragraphs(
    value: Any, name: str, split_sentences: Callable[[str], list[str]] | None = None
) -> tuple[Paragraph, ...]:
    """With `split_sentences`, a paragraph may also be one string."""
    paragraphs, pairs = [], parse_pairs(value, name, "title", "sentences")
    require_paragraph_limits(len(pairs), sum(len(body) for _, body in pairs if isinstance(body, str)))
    for title, body in pairs:
        if split_sentences and isinstance(body, str):
            body = split_sentences(parse_text(body, "a paragraph"))
        sentences = tuple(
            parse_text(sentence, "a sentence") for sentence in parse_list(body, "a paragraph's sentences")
        )
        paragraphs.append(Paragraph(parse_label(title, "a paragraph's title"), sentences))
    return tuple(paragraphs)


def parse_facts(value: Any, name: str) -> tuple[Fact, ...]:
    return tuple(
        (parse_label(title, "a fact's title"), parse_integer(index, "a fact's sentence index"))
        for title, index in parse_pairs(value, name, "title", "sent_id")
    )


def parse_record(record: dict[str, Any]) -> ParsedRecord:
    question, context = parse_text(record.get("question"), "'question'"), parse_literal(record.get("context"))
    require(
        not isinstance(context, str),
        "'context' is one string, but supporting facts point at sentences: give it as [[title, [sentence, ...]], ...]",
    )
    paragraphs = parse_paragraphs(context or [], "'context'")
    facts = parse_facts(parse_literal(record.get("supporting_facts")) or [], "'supporting_facts'")
    evidence = _join_evidence(paragraphs, facts)
    labels, warnings, is_marked_unanswerable = parse_record_labels(record, evidence)
    example = Example(
        get_optional_label(record, "_id", "id"),
        question,
        answers=tuple(label.text for label in labels or ()),
        paragraphs=paragraphs,
        facts=facts or None,
        tags=tuple((key, value) for key in TAG_NAMES if (value := get_optional_label(record, key))),
    )
    require_within_limits(example)
    if labels:  # the first is trained on, and any others are aliases
        aligned = align_labels([Label(labels[0].text)], evidence)
        example = replace(example, answers=(*aligned.answers, *(label.text for label in labels[1:])))
        warnings += [kind for kind in aligned.warnings if kind in (RESPELLED_ANSWER_WARNING, ABSENT_ANSWER_WARNING)]
    elif not is_marked_unanswerable:  # HotpotQA has no unanswerable questions, so a blank answer is no label
        example, warnings = replace(example, answers=None), []
    valid_facts = {(title, index) for title, sentences in paragraphs for index in range(len(sentences))}
    if not paragraphs:
        warnings.append(NO_PARAGRAPHS_WARNING)
    elif not valid_facts.issuperset(facts):
        warnings.append(INVALID_FACTS_WARNING)
    return ParsedRecord(example, warnings, is_marked_unanswerable)


def _join_evidence(paragraphs: Sequence[Paragraph], facts: Sequence[Fact]) -> str:
    """The supporting sentences, or else all, with their titles. The separator is in no answer."""
    texts, fact_set = [], set(facts)
    for title, sentences in paragraphs:
        evidence = [text for index, text in enumerate(sentences) if not facts or (title, index) in fact_set]
        if evidence:
            texts += [*evidence, title]
    return "\0".join(texts)
