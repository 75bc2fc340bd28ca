"""The expected result for each question in tests/cases."""

import numpy as np
import pytest
import torch
from support import CASES_DIRECTORY, SPAN_MODELS, build_record, build_untrained_state, read_json_file, run_cli

from spanlab.data.example import Example
from spanlab.data.files import read_dataset
from spanlab.data.passages import build_passage
from spanlab.features.corpus import AnswerType
from spanlab.models.layers import SpanLogits
from spanlab.tasks.predictions import Thresholds
from spanlab.tasks.scoring import TRUNCATED_QUESTION_WARNING
from spanlab.tasks.span_labels import ANSWER_NOT_FOUND_WARNING, IGNORE_INDEX, NO_YES_NO_WARNING

SQUAD_PATH, HOTPOT_PATH = CASES_DIRECTORY / "edge-case-squad.json", CASES_DIRECTORY / "edge-case-hotpot.json"


@pytest.mark.parametrize("name", SPAN_MODELS)
def test_model_overfits_every_edge_case(name, get_tiny_model_args, tmp_path):
    settings = [
        "model.window=96",
        "model.overlap=30",
        "model.max_question=24",
        "trainer.steps=200",
        "model.dropout=0",
        "trainer.validations=1",
    ]
    data = [f"data.train={SQUAD_PATH}", f"data.dev={SQUAD_PATH}", "vectors=none"]
    run_cli("train", *get_tiny_model_args(name), *settings, *data, f"out={tmp_path}")
    predictions = read_json_file(tmp_path / "predictions.json")
    assert "copper" in predictions.pop("inside-a-word")
    predictions.pop("answer-not-in-passage")
    assert predictions == {
        "offset-zero": "Orla Venn",
        "unanswerable": "",
        "offset-counted-without-cr": "Tuesday",
        "answer-in-other-case": "Kelmarsh",
        "symbol": "❄",
        "after-emoji": "Cafe\u0301 Øresund",
        "long-question": "1932",
        "far-into-a-long-passage": "Tomas Brill",
        "empty-passage": "",
        "only-short-words": "up",
    }
    warnings = read_json_file(tmp_path / "run.json")["notes"]["train"]
    assert (warnings[ANSWER_NOT_FOUND_WARNING], warnings[TRUNCATED_QUESTION_WARNING]) == (
        ["answer-not-in-passage"],
        ["long-question"],
    )
    assert read_json_file(tmp_path / "metrics.json")["total"] == 12


def test_positive_windows_contain_answer_and_negatives_are_subsampled(get_tiny_model_args, write_json_file):
    context = "x " * 14 + "Tomas Brill " + "x " * 200
    dataset = build_untrained_state(
        [*get_tiny_model_args("qanet"), "model.window=16"],
        write_json_file([build_record("Who?", context, "Tomas Brill", 28)]),
    ).dataset
    labels = dataset.collate(np.arange(len(dataset.lengths)), None)[1]
    assert sorted(zip(labels.start.tolist(), labels.end.tolist(), strict=True)) == [(0, 0), (0, 0), (7, 8)]


@pytest.mark.parametrize("prefix_length", range(10, 34))
def test_truncated_span_never_outranks_complete_span(prefix_length, get_tiny_model_args, write_json_file):
    task = build_untrained_state(
        [*get_tiny_model_args("qanet"), "model.window=16"], write_json_file([build_record()])
    ).model.task
    example = Example("", "Tomas van Brill", "x " * prefix_length + "Tomas van Brill" + " x" * 20)

    def run_batches(dataset):
        """Predicts the part of the name that is in the window, with more confidence when that part is shorter."""
        row_indices = np.arange(len(dataset.lengths))
        matches = dataset.collate(row_indices).passage.match[..., 0]
        confidence = 30 - 3 * matches.sum(1, keepdim=True)
        edges = (matches * (1 - matches.roll(shift, 1) * (torch.arange(matches.size(1)) > 0)) for shift in (1, -1))
        yield row_indices, SpanLogits(*(confidence * edge for edge in edges))

    (answer,) = task.decode_answers([example], task.compute_scores([example], run_batches, False, 1), Thresholds())
    assert answer.text == "Tomas van Brill"


def test_decoding_config_is_inferred_from_training_data(get_tiny_model_args, write_json_file):
    long_answer = "word " * 49 + "end"
    decoding_config = build_untrained_state(
        get_tiny_model_args("qanet"), write_json_file([build_record("What?", long_answer + ".", long_answer)])
    ).model.task.decoding_config
    assert (decoding_config.max_answer, decoding_config.abstains) == (50, False)
    assert build_untrained_state(get_tiny_model_args("qanet")).model.task.decoding_config.abstains


def test_hotpot_span_labels():
    passages = {e.id: build_passage(e) for e in read_dataset([HOTPOT_PATH]).examples}
    first = passages["blank-sentence-and-answer-in-distractor"]
    assert first.context[: first.span.end].endswith("She was born in Tarvik")
    title_passage = passages["answer-only-in-a-title"]
    assert title_passage.context[title_passage.span.start :].startswith("Tarvik Rovers: The club")
    assert passages["no"].span is None and passages["no-paragraphs"].context == ""


def test_yes_no_labels_train_only_answer_type_head(get_tiny_model_args):
    dataset = build_untrained_state(get_tiny_model_args("reader"), HOTPOT_PATH).dataset
    labels = dataset.collate(np.arange(4), None)[1]
    assert (labels.start[3], labels.end[3], labels.kind[3]) == (IGNORE_INDEX, IGNORE_INDEX, AnswerType.NO)
    assert dataset.warnings[ANSWER_NOT_FOUND_WARNING] == ["no-paragraphs"]
    assert build_untrained_state(get_tiny_model_args("qanet"), HOTPOT_PATH).dataset.warnings[NO_YES_NO_WARNING] == [
        "no"
    ]


def test_pipeline_overfits_every_edge_case(get_tiny_model_args, tmp_path):
    for name in ("facts", "reader"):
        data = [f"data.train={HOTPOT_PATH}", f"data.dev={HOTPOT_PATH}", "vectors=none"]
        run_cli(
            "train",
            *get_tiny_model_args(name),
            *data,
            "trainer.steps=200",
            "trainer.validations=1",
            f"out={tmp_path / name}",
        )
    run_cli("evaluate", f"checkpoint={tmp_path / 'reader'}", f"facts={tmp_path / 'facts'}", f"out={tmp_path / 'out'}")
    predictions = read_json_file(tmp_path / "out/predictions.json")
    learned = read_json_file(tmp_path / "reader/predictions.json")["answer"]  # on the passages that it trained on
    assert list(learned.values()) == ["Tarvik", "Tarvik", "Tarvik Rovers", "no", ""]
    assert [bool(text) for text in predictions["answer"].values()] == [True] * 4 + [False]
    assert predictions["sp"]["blank-sentence-and-answer-in-distractor"] == [["Lantern Press", 0], ["Ida Marlow", 2]]
    assert predictions["sp"]["answer-only-in-a-title"] == [["Ida Marlow", 2], ["Tarvik Rovers", 0]]
    assert predictions["sp"]["no-paragraphs"] == []
    assert read_json_file(tmp_path / "out/details.jsonl")[1]["scores"]["sp_recall"] == pytest.approx(2 / 3)
