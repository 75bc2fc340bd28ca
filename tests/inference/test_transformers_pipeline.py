"""`spanlab.pipeline` against the definition of its scores, computed with stock transformers."""

from collections import Counter
from types import GeneratorType

import pytest
import torch
import transformers

import spanlab

QUESTION, CONTEXT = "Who keeps bees? ", "Ida Marlow keeps bees in Tarvikhaven, and ida sells 3.5 kilograms of honey."


@pytest.fixture(scope="module")
def directory(get_published_reader):
    return get_published_reader(abstains=False)


@pytest.fixture(scope="module")
def qa(directory):
    return spanlab.pipeline("question-answering", model=directory, device=-1, dtype=torch.float32)


def compute_expected_scores(directory, top_k, max_answer_len, align_to_words):
    """By brute force: each lower-cased answer's score, and the score of no answer."""
    encoding = transformers.AutoTokenizer.from_pretrained(directory)(
        QUESTION, CONTEXT, return_tensors="pt", return_token_type_ids=True
    )
    with torch.no_grad():
        output = transformers.AutoModelForQuestionAnswering.from_pretrained(directory)(**encoding)
    positions = [0, *(index for index, sequence in enumerate(encoding.sequence_ids()) if sequence == 1)]
    start, end = (logits[0, positions].softmax(0) for logits in (output.start_logits, output.end_logits))
    spans = [
        (float(start[first] * end[last]), positions[first], positions[last])
        for first in range(1, len(positions))
        for last in range(first, min(first + max_answer_len, len(positions)))
    ]

    def get_offsets(position):
        if align_to_words:
            return encoding.word_to_chars(encoding.token_to_word(position), sequence_index=1)
        return encoding.token_to_chars(position)

    scores = Counter()
    for score, first, last in sorted(spans, reverse=True)[: 2 * top_k + 10 if align_to_words else top_k]:
        scores[CONTEXT[get_offsets(first).start : get_offsets(last).end].lower()] += score
    return scores, float(start[0] * end[0])


@pytest.mark.parametrize(("max_answer_len", "align_to_words"), [(15, True), (2, True), (15, False)])
def test_scores_equal_brute_force(max_answer_len, align_to_words, qa, directory):
    scores, _ = compute_expected_scores(directory, 3, max_answer_len, align_to_words)
    actual = qa(
        question=QUESTION, context=CONTEXT, top_k=3, max_answer_len=max_answer_len, align_to_words=align_to_words
    )
    assert [(item["answer"].lower(), pytest.approx(item["score"], rel=1e-3)) for item in actual] == scores.most_common(
        3
    )
    assert all(CONTEXT[item["start"] : item["end"]] == item["answer"] for item in actual)


def test_impossible_answer_is_returned_only_on_request(get_published_reader):
    directory = get_published_reader(abstains=True)
    qa, (_, null_score) = (
        spanlab.pipeline(model=directory, dtype="float32"),
        compute_expected_scores(directory, 1, 15, True),
    )
    assert qa(question=QUESTION, context=CONTEXT)["answer"]
    expected = {"score": pytest.approx(null_score, rel=1e-3), "start": 0, "end": 0, "answer": ""}
    assert qa(question=QUESTION, context=CONTEXT, handle_impossible_answer=True) == expected


def test_call_forms(qa):
    item, other_item = {"question": QUESTION, "context": CONTEXT}, {"question": "Where?", "context": CONTEXT, "id": 1}
    single = qa(**item)
    assert list(single) == ["score", "start", "end", "answer"] and type(single["start"]) is int
    assert qa(item) == qa([item]) == qa(QUESTION, CONTEXT) == qa(question=[QUESTION], context=[CONTEXT]) == single
    expected = [answer | {"score": pytest.approx(answer["score"], rel=1e-3)} for answer in (single, qa(other_item))]
    assert qa([item, other_item]) == qa(item, other_item) == expected
    assert qa(question=[QUESTION, "Where?"], context=CONTEXT, batch_size=1) == expected
    stream = qa(item for item in (item, other_item))
    assert isinstance(stream, GeneratorType) and list(stream) == expected
    assert [len(answers) for answers in qa([item, other_item], top_k=2)] == [2, 2]


def test_loaded_model_is_copied_and_options_become_defaults(qa, directory):
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    loaded = spanlab.pipeline("question-answering", model, tokenizer=tokenizer, precision="fp32", top_k=2)
    assert loaded(QUESTION, CONTEXT) == qa(QUESTION, CONTEXT, top_k=2)
    spanlab.pipeline(model=model, tokenizer=tokenizer, precision="bf16")
    assert model.dtype == torch.float32 and model.config._attn_implementation == "sdpa"


def test_long_passage_is_read_to_its_end_and_scores_stay_below_one(qa):
    context = "Ida keeps bees. " * 200 + "Oda sells honey."
    answers = qa(question="Who " * 100, context=context, top_k=500, max_seq_len=48, doc_stride=30, max_answer_len=1)
    assert "honey" in [item["answer"] for item in answers] and all(0 < item["score"] <= 1 for item in answers)


def test_word_model_works_as_a_pipeline(get_trained_run):
    answer = spanlab.pipeline(model=get_trained_run("qanet"))(question=QUESTION, context=CONTEXT)
    assert CONTEXT[answer["start"] : answer["end"]] == answer["answer"] != ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 0}, "top_k=0"),
        ({"topk": 2}, "topk is not an argument"),
        ({"doc_stride": 64, "max_seq_len": 64}, "doc_stride=64 must be below"),
        ({"max_seq_len": 100_000}, "more than this encoder reads"),
        ({"context": ""}, "`context` cannot be empty"),
        ({"question": ["a", "b"], "context": ["a"]}, "do not pair"),
    ],
)
def test_invalid_argument_is_refused(options, message, qa):
    with pytest.raises(ValueError, match=message):
        qa(**{"question": QUESTION, "context": CONTEXT} | options)
