"""Where a label lands, and which guesses are counted."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build_record

from spanlab import InputError
from spanlab.data import label_alignment as alignment
from spanlab.data import labels, squad
from spanlab.data.files import read_dataset
from spanlab.data.passages import build_passage

RESPELLED, ABSENT = alignment.RESPELLED_ANSWER_WARNING, alignment.ABSENT_ANSWER_WARNING
MOVED, WIDENED = alignment.MOVED_ANSWER_WARNING, alignment.WIDENED_ANSWER_WARNING


def mark_label(context, answer, start=None, **fields):
    """The passage with brackets around each span, the gold answers, and the warnings."""
    record = {"question": "?", "context": context, "answer": answer, "answer_start": start, **fields}
    example, warnings, _ = squad.parse_record(record)
    for span in sorted(example.spans, reverse=True):
        context = f"{context[: span.start]}«{context[span.start : span.end]}»{context[span.end :]}"
    return context, example.answers, warnings


@pytest.mark.parametrize(
    ("expected", "answer", "start", "gold", "warnings"),
    [
        ("In 1950, 3.5 or 5,000", "5", None, "5", [ABSENT]),
        ("In 1950", "5", 0, "5", [ABSENT]),
        ("A national park", "NA", None, "NA", [ABSENT]),
        ("At the Cafe\u0301", "Cafe", None, "Cafe", [ABSENT]),
        ("Known, and no more", "no", None, "no", []),
        ("Known, and no more", "No.", None, "No.", []),
        ("Known, and no more", "no", 1, "no", []),
        ("Known, and «no» more", "no", 11, "no", []),
        ("Known", False, None, "no", []),
        ("11 «1 1»", "1 1", None, "1 1", []),
        ("由«林木»工會", "林木", None, "林木", []),
        ("1950年«5»月", "5", None, "5", []),
        ("«Ida» and Ida", "Ida", None, "Ida", [alignment.AMBIGUOUS_ANSWER_WARNING]),
        ("«Ida» and Ida", "Ida", -1, "Ida", [alignment.AMBIGUOUS_ANSWER_WARNING]),
        ("A «coppered» hull", "copper", 2, "copper", [WIDENED]),
        ("Two «drone basses»", "drone bass", 3, "drone bass", [MOVED, WIDENED]),
        ("ida and «Ida»", "ida", 8, "ida", [MOVED]),
        ("In «1932».", 1932.0, None, "1932", [RESPELLED]),
        ("In «1932.0» or 1932.", "1932.0", None, "1932.0", []),
        ("1932 or «1932»", "1932.0", "8.0", "1932", [RESPELLED]),
        ("It has «1,200» seats", "1200", None, "1,200", [RESPELLED]),
        ("Agent «007»", 7, None, "007", [RESPELLED]),
        ("At «-5» degrees", "-5.0", None, "-5", [RESPELLED]),
        ("1914-«1918»", "1918.0", None, "1918", [RESPELLED]),
        ("It is «Ida's» hive", "Ida’s", None, "Ida's", [RESPELLED]),
        ("At «Cafe\u0301» Ida", "Caf\xe9", None, "Cafe\u0301", [RESPELLED]),
        ("ééééé «a» b a", "a", 11, "a", [MOVED]),  # bytes
        ("\n\n\n\n\n«a» b a", "a", 10, "a", [MOVED]),  # CRLF
        ("a\r\n\r\n\r\n\r\n«a»", "a", 5, "a", [MOVED]),  # LF
    ],
)
def test_label_position_gold_text_and_warnings(expected, answer, start, gold, warnings):
    context = expected.replace("«", "").replace("»", "")
    assert mark_label(context, answer, start) == (expected, (gold,), warnings)


@pytest.mark.parametrize(
    ("answer", "start"),
    [
        (str([np.str_("Ida")]), str([np.int64(8)])),
        (repr(np.array(["Ida"])), repr(np.array([8]))),
        (str(np.array(["Ida", "Ida"])), str(np.array([8.0, 8.0]))),
        (str({"text": [np.str_("Ida")], "answer_start": [np.float64(8)]}), None),
        (json.dumps([{"text": "Ida", "start": 8}]), None),
        ("['Ida', nan]", "[8, nan]"),
    ],
)
def test_list_stored_as_text_is_a_list(answer, start):
    assert mark_label("Ida and Ida", answer, start)[::2] == ("Ida and «Ida»", [])


@pytest.mark.parametrize(
    ("fields", "answers", "warnings"),
    [
        ({"answer": float("nan")}, (), [labels.BLANK_ANSWER_WARNING]),
        ({"answer": "", "is_impossible": "n/a"}, (), [labels.BLANK_ANSWER_WARNING]),
        ({"answer": "", "is_impossible": "Yes"}, (), []),
        ({"answer": "", "is_impossible": "no"}, None, []),
        ({"answer": "Ida", "is_impossible": "TRUE"}, (), [labels.IMPOSSIBLE_WITH_ANSWER_WARNING]),
        ({"answer": "Ida", "answer_text": "bees"}, ("Ida",), [labels.CONFLICTING_KEYS_WARNING]),
        ({"answer": ["CANNOTANSWER", "Ida"]}, (), [labels.SENTINEL_WARNING]),
        ({"answer": ["CANNOTANSWER", "Ida", "bees"]}, ("Ida", "bees"), [labels.DISAGREEMENT_WARNING]),
    ],
)
def test_answerability(fields, answers, warnings):
    assert mark_label("Ida keeps bees.", **fields)[1:] == (answers, warnings)


WORDS = st.sampled_from(["no", "known", "5", "1950", "3.5", "NA", "national", "a", "A", "é", "e\u0301", "e", "Ida"])


@settings(max_examples=500)
@given(words=st.lists(WORDS, max_size=8), answer=st.lists(WORDS, min_size=1, max_size=2), data=st.data())
def test_label_never_lands_inside_a_word(words, answer, data):
    context = " ".join(words)
    start = data.draw(st.none() | st.integers(-1, len(context) + 2))
    example = squad.parse_record(build_record(context=context, text=" ".join(answer), start=start)).example
    for span in example.spans:
        assert f" {context} "[span.start] == " " and f"{context} "[span.end] == " "
    if f" {' '.join(answer)} " in f" {context} " and answer != ["no"]:
        assert example.spans


@pytest.mark.parametrize(("answer", "gold", "span_text"), [(1932.0, "1932", "1932"), ("India", "India", None)])
def test_multi_hop_answer_is_aligned_like_any_other(answer, gold, span_text, write_json_file):
    record = {"question": "?", "answer": answer, "context": [["T", ["An Indian film of 1932."]]]}
    dataset = read_dataset([write_json_file([record | {"supporting_facts": "[['T', np.int64(0)]]"}])])
    passage = build_passage(dataset.examples[0])
    assert passage.answers == (gold,) and (passage.span and passage.context[slice(*passage.span)]) == span_text
    assert dataset.warnings == {RESPELLED if span_text else ABSENT: ["question-1"]}


def test_multi_hop_file_without_any_context_is_refused(write_json_file):
    with pytest.raises(InputError, match="no question has a 'context'.*data.columns.context=documents"):
        read_dataset([write_json_file([{"question": "?", "supporting_facts": [], "documents": []}])])
