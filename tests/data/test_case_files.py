"""The expected result of each file in tests/cases/files, and of the real files in other layouts."""

import numpy as np
import pytest
from support import CASES_DIRECTORY, build_untrained_state

from spanlab import InputError
from spanlab.data.columns import ColumnConfig
from spanlab.data.files import SKIPPED_ROW_WARNING, UNLABELLED_WARNING, read_dataset
from spanlab.data.label_alignment import ABSENT_ANSWER_WARNING, MOVED_ANSWER_WARNING, RESPELLED_ANSWER_WARNING
from spanlab.data.label_studio import EMPTY_ANNOTATION_WARNING
from spanlab.data.labels import BLANK_ANSWER_WARNING, IMPOSSIBLE_WITH_ANSWER_WARNING, SENTINEL_WARNING
from spanlab.data.passages import list_gold_indices

FILE_DIRECTORY = CASES_DIRECTORY / "files"
UNANSWERABLE, UNLABELLED = ((), None), (None, None)


def summarize_labels(dataset):
    """Each id's answers, and the start of its first span."""
    return {example.id: (example.answers, example.span and example.span.start) for example in dataset.examples}


@pytest.mark.parametrize(
    ("name", "labels", "warnings"),
    [
        ("answer-under-text.csv", {"11": (("noon",), 27), "12": (("dusk",), 64)}, {}),
        ("label-studio.csv", {"1": (("Tarvik",), 54), "2": (("noon",), 27)}, {}),
        (
            "label-studio.json",
            {"1": (("Tarvik",), 54), "2": UNANSWERABLE, "3": UNLABELLED},
            {EMPTY_ANNOTATION_WARNING: ["2"], UNLABELLED_WARNING: ["3"]},
        ),
        (
            "labels-that-disagree.jsonl",
            {
                "impossible-with-answer": UNANSWERABLE,
                "answer-in-second-key": (("noon",), 27),
                "start-key": (("Tarvik",), 54),
            },
            {IMPOSSIBLE_WITH_ANSWER_WARNING: ["impossible-with-answer"]},
        ),
        (
            "labels-without-offsets.csv",
            {
                "digit": (("3",), None),
                "no": (("no",), None),
                "yes": (("yes",), None),
                "float": (("1911",), 29),
                "decomposed": (("Caf\xe9 No\xebl",), 17),
            },
            {ABSENT_ANSWER_WARNING: ["digit"], RESPELLED_ANSWER_WARNING: ["float", "decomposed"]},
        ),
        ("mrqa.jsonl", {"m1": (("Tarvik",), 54)}, {}),
        (
            "no-answer-sentinel.json",
            {
                "year": (("1874",), 31),
                "owner": (("Oda Fenwick",), 0),
                "no-answer-1": UNANSWERABLE,
                "no-answer-2": UNANSWERABLE,
            },
            {SENTINEL_WARNING: ["no-answer-1", "no-answer-2"]},
        ),
        (
            "repeated-header.csv",
            {"question-1": (("noon",), 20), "question-2": (("dusk",), 18)},
            {SKIPPED_ROW_WARNING: ["repeated-header.csv:3"]},
        ),
        ("stringified-answers.csv", {"question-1": (("noon",), 20), "question-2": UNANSWERABLE}, {}),
        (
            "typed-in-a-sheet.csv",
            {"question-1": (("noon",), 27), "question-2": (("dusk",), 64), "question-3": UNANSWERABLE},
            {SKIPPED_ROW_WARNING: ["typed-in-a-sheet.csv:1", "typed-in-a-sheet.csv:7"]},
        ),
        (
            "utf16-offsets.jsonl",
            {"ten-emoji": (("Lark",), 28), "one-emoji": (("Lark",), 19)},
            {MOVED_ANSWER_WARNING: ["ten-emoji", "one-emoji"]},
        ),
    ],
)
def test_labels_and_warnings(name, labels, warnings):
    dataset = read_dataset([FILE_DIRECTORY / name])
    assert summarize_labels(dataset) == labels and dataset.warnings == warnings


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("opening-quote.tsv", "line 2: a quotation mark"),
        ("unquoted-comma.csv", "line 3: the row has 4 cells"),
        ("own-columns.csv", "ticket, query, review, label.*data.columns.question=query data.columns.context=review"),
        ("unknown-keys.jsonl", "example_id, question_text, document_text.*--columns question=question_text"),
    ],
)
def test_ambiguous_or_unknown_file_is_refused(name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_dataset([FILE_DIRECTORY / name])


def test_own_columns_are_mapped():
    columns = ColumnConfig(question="query", context="Review", answer="label", id="ticket")
    dataset = read_dataset([FILE_DIRECTORY / "own-columns.csv"], columns)
    assert summarize_labels(dataset) == {"T-1": (("noon",), 27), "T-2": UNANSWERABLE}
    assert dataset.warnings == {BLANK_ANSWER_WARNING: ["T-2"]}


def test_paragraphs_key_is_the_context():
    (example,) = read_dataset([FILE_DIRECTORY / "paragraphs-key.json"]).examples
    assert list_gold_indices(example) == [(0, 0), (1, 1)]


def test_quac_sentinel_is_removed_from_the_passage():
    assert read_dataset([FILE_DIRECTORY / "no-answer-sentinel.json"]).examples[0].context.endswith("the coast.")


@pytest.mark.parametrize("name", ["qanet", "reader"])
def test_window_with_any_gold_span_is_positive(name, get_tiny_model_args):
    from spanlab.tasks.span_labels import label_windows

    path = FILE_DIRECTORY / "multiple-gold-spans.jsonl"
    model, dataset, _ = build_untrained_state([*get_tiny_model_args(name), "model.window=96"], path)
    corpus, windows, _, _ = model.task.featurize(read_dataset([path]).examples, use_cache=False)
    labels, _ = label_windows(corpus, windows, yes_no=False)
    assert dataset.question_count == 2 and len(corpus.answers) == 4
    for index, example_index in enumerate(windows.example_index):
        spans = corpus.answers[2 * example_index : 2 * example_index + 2] - windows.start[index]
        contained = [span + 1 for span in spans if span[0] >= 0 and span[1] < windows.length[index]]
        np.testing.assert_equal(labels[index, :2], contained[0] if contained else [0, 0])
    assert (labels[:, 0] > 0).sum() >= 3


@pytest.mark.parametrize(
    ("name", "question_count", "span_count"),
    [
        ("boolq/dev.jsonl.gz", 3270, 0),
        ("mrqa/bioasq.jsonl.gz", 1504, 1504),
        ("musique/dev-200.jsonl.gz", 200, 0),
        ("squad/wild/haystack-export-rustdocs.csv", 214, 214),
    ],
)
def test_real_files_are_labelled(name, question_count, span_count, real_data_directory):
    examples = read_dataset([real_data_directory / name]).examples
    assert sum(bool(example.answers) for example in examples) == len(examples) == question_count
    assert sum(bool(example.spans) for example in examples) == span_count
