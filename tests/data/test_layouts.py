"""A data set reads back the same from every layout."""

import csv
import io
import json
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanlab.data.columns import ColumnConfig
from spanlab.data.files import read_dataset
from spanlab.data.label_studio import UNREAD_ANNOTATION_WARNING
from spanlab.data.labels import DISAGREEMENT_WARNING
from spanlab.data.passages import list_gold_indices
from spanlab.tasks.predictions import Answer
from spanlab.tasks.scoring import score_answers


class Question(NamedTuple):
    id: str
    question: str
    context: str
    spans: list[tuple[int, int]]

    @property
    def texts(self):
        return [self.context[start:end] for start, end in self.spans]

    @property
    def regions(self):
        return [{"start": start, "end": end, "text": self.context[start:end]} for start, end in self.spans]

    @property
    def answers(self):
        return [{"text": region["text"], "answer_start": region["start"]} for region in self.regions]


WORDS = st.sampled_from(["Ida", "ida", "1932", "007", "no", "a,", '"b"', "[1]", "é", "🎉", "林木", "x;y", "NA", "=1"])


@st.composite
def generate_questions(draw):
    questions = []
    for number in range(draw(st.integers(1, 3))):
        context, word_spans = "Text", []
        for word in draw(st.lists(WORDS, min_size=1, max_size=8)):
            context += draw(st.sampled_from([" ", " ", "\n"])) + word
            word_spans.append((len(context) - len(word), len(context)))
        spans = draw(st.lists(st.sampled_from(word_spans), min_size=number == 0, max_size=2, unique=True))
        questions.append(Question(f"-0{number}", f"{draw(WORDS)}?", context, spans))
    return questions


def encode_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def encode_table(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def build_flat_record(item):
    return {"id": item.id, "question": item.question, "context": item.context, "answers": item.answers}


def build_paragraph(item, **fields):
    return {
        "context": item.context,
        "qas": [{"id": item.id, "question": item.question, "answers": item.answers} | fields],
    }


def build_quac_paragraph(item):
    sentinel = {"text": "CANNOTANSWER", "answer_start": len(item.context) + 1}
    return build_paragraph(item, answers=item.answers or [sentinel]) | {"context": f"{item.context} CANNOTANSWER"}


def build_mrqa_paragraph(item):
    detected = [{"text": item.context[start:end], "char_spans": [[start, end - 1]]} for start, end in item.spans]
    question = {"qid": item.id, "question": item.question, "answers": item.texts, "detected_answers": detected}
    return {"context": item.context, "qas": [question]}


def build_label_studio_task(item):
    annotation = {"result": [{"type": "labels", "value": region} for region in item.regions]}
    return {"id": item.id, "data": {"text": item.context, "question": item.question}, "annotations": [annotation]}


def build_label_studio_row(item):
    answer = json.dumps(item.regions) if item.spans else ""
    return {
        "annotation_id": 1,
        "annotator": 1,
        "answer": answer,
        "id": item.id,
        "question": item.question,
        "text": item.context,
    }


def build_haystack_rows(item):
    question = {"question_id": item.id, "question": item.question, "context": item.context}
    return [question | answer for answer in item.answers or [{"text": "", "answer_start": ""}]]


def build_own_record(item):
    return {"Ticket": item.id, "My query": item.question, "review": item.context, "label": item.answers, "answer": "x"}


ENCODERS = {
    "flat": lambda items: encode_lines(map(build_flat_record, items)),
    "nested": lambda items: json.dumps({"data": [{"paragraphs": list(map(build_paragraph, items))}]}),
    "csv": lambda items: encode_table(list(map(build_flat_record, items))),
    "tsv": lambda items: encode_table(list(map(build_flat_record, items)), delimiter="\t"),
    "quac": lambda items: json.dumps({"data": [{"paragraphs": list(map(build_quac_paragraph, items))}]}),
    "mrqa": lambda items: encode_lines([{"header": {}}, *map(build_mrqa_paragraph, items)]),
    "label studio json": lambda items: json.dumps(list(map(build_label_studio_task, items))),
    "label studio csv": lambda items: encode_table(list(map(build_label_studio_row, items))),
    "haystack": lambda items: encode_table([row for item in items for row in build_haystack_rows(item)]),
    "own json": lambda items: encode_lines(map(build_own_record, items)),
    "own csv": lambda items: encode_table(list(map(build_own_record, items))),
}
OWN_COLUMNS = ColumnConfig(id="ticket", question="My query", context="review", answer="label")


def read_text(text, directory):
    path = directory / "any.name"
    path.write_text(text, encoding="utf-8", newline="")
    return read_dataset([path], OWN_COLUMNS)  # a file without these names is unaffected


@pytest.mark.parametrize("layout", ENCODERS)
@settings(max_examples=30)
@given(items=generate_questions())
def test_layout_round_trips(layout, items, tmp_path_factory):
    examples = read_text(ENCODERS[layout](items), tmp_path_factory.getbasetemp()).examples
    assert [Question(e.id, e.question, e.context, list(e.spans)) for e in examples] == items
    assert [list(example.answers) for example in examples] == [item.texts for item in items]


@pytest.mark.parametrize("encode", [encode_lines, encode_table])
@pytest.mark.parametrize("label_key", ["answer", "label"])
def test_boolq_answers_are_yes_and_no(encode, label_key, tmp_path):
    records = [
        {"idx": index, "question": "is it", "passage": "It is not true, as is known.", label_key: answer}
        for index, answer in enumerate([True, False])
    ]
    path = tmp_path / "boolq"
    path.write_text(encode(records))
    assert [(e.id, e.answers, e.spans) for e in read_dataset([path]).examples] == [
        ("0", ("yes",), ()),
        ("1", ("no",), ()),
    ]


def test_musique_keeps_paragraphs_that_share_a_title_and_scores_aliases(tmp_path):
    paragraphs = [
        {"title": title, "paragraph_text": text, "is_supporting": "Tarvik" in text}
        for title, text in [("Ida", "She edits."), ("Press", "It is in Tarvik."), ("Ida", "Born in Tarvik. She left.")]
    ]
    record = {"question": "?", "paragraphs": paragraphs, "answer": "Tarvik", "answer_aliases": ["Tarvik town"]}
    example, unanswerable = read_text(encode_lines([record, record | {"answerable": False}]), tmp_path).examples
    assert list_gold_indices(example) == [(0, 1), (1, 0)] and unanswerable.answers == ()
    assert score_answers([example], [Answer("Tarvik town")]).metrics["em"] == 1


def test_haystack_offset_counts_from_the_document(tmp_path):
    context = "." * 299 + " Ida and Ida"
    row = {"question_id": 1, "question": "?", "text": "Ida", "answer_start": 5000, "context": context}
    dataset = read_text(encode_table([row]), tmp_path)
    assert dataset.examples[0].spans == ((300, 303),) and not dataset.warnings


@pytest.mark.parametrize(
    ("annotations", "answers", "warning"),
    [
        ([{"result": [], "was_cancelled": True}], None, None),
        ([{"result": [{"value": {"start": 0, "end": 3}}]}, {"result": []}], ("Ida",), DISAGREEMENT_WARNING),
        ([{"result": [{"value": {"start": 0, "end": 3}}]}, {"result": [], "ground_truth": True}], (), None),
        ([{"result": [{"value": {"start": 0, "end": 9, "text": "Ida\\nkeeps"}}]}], ("Ida\nkeeps",), None),
        ([{"result": [{"value": {"text": ["bees"]}}]}], ("bees",), None),
        ([{"result": [{"value": {"choices": ["Yes"]}}]}], ("Yes",), None),
        ([{"result": [{"value": {"choices": ["Unclear"]}}]}], None, UNREAD_ANNOTATION_WARNING),
    ],
)
def test_label_studio_annotations(annotations, answers, warning, tmp_path):
    task = {"id": 1, "data": {"text": "Ida\nkeeps bees.", "question": "?"}, "annotations": annotations}
    dataset = read_text(json.dumps([task]), tmp_path)
    assert dataset.examples[0].answers == answers and warning in (None, *dataset.warnings)
