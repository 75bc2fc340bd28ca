"""Answer length, windows, word boundaries and probabilities, through the public interfaces."""

import json

import numpy as np
import pytest
import torch
from support import ENCODERS, build_record, build_untrained_state, get_tiny_encoder, read_json_file, run_cli
from tiny_families import write_tiny_checkpoint

import spanlab
from spanlab.data.example import Example
from spanlab.data.word_boundaries import expand_to_words
from spanlab.models.layers import SpanLogits
from spanlab.tasks.predictions import Thresholds

CONTEXT = "Ida Marlow keeps bees in Tarvik. Ida Marlow sells the honey. " * 6


def test_max_answer_applies_in_load_predict_and_evaluate(get_published_reader, write_json_file, tmp_path, capsys):
    reader = get_published_reader(False)
    context = " ".join(["the"] * 60)
    lengths = [
        max(
            len(item.text.split())
            for item in spanlab.load(reader, max_answer=limit).answer("Who?", CONTEXT, n_best=200).n_best
        )
        for limit in (1, 200)
    ]
    assert lengths[0] == 1 and lengths[1] > 30
    capsys.readouterr()
    run_cli("predict", reader, "--question", "Who?", "--context", CONTEXT, "--max-answer", 1, "--json")
    assert len(json.loads(capsys.readouterr().out)["text"].split()) == 1

    data = write_json_file(
        [build_record(context=context, text=context[:159], id="long"), build_record(id="short")]
    )  # 40 tokens
    for limit, expected in ((39, {"gold answers longer than model.max_answer=39 tokens": ["long"]}), (40, {})):
        run_cli(
            "evaluate",
            f"checkpoint={reader}",
            f"data.dev={data}",
            f"model.max_answer={limit}",
            f"out={tmp_path / str(limit)}",
        )
        assert read_json_file(tmp_path / str(limit) / "run.json")["notes"]["dev"] == expected


@pytest.mark.parametrize(("overlap", "expected_lengths"), [(4, [64, 42]), (20, [64, 58]), (None, [64, 64, 37])])
def test_explicit_overlap_applies_even_below_the_longest_answer(overlap, expected_lengths, get_trained_run):
    model, lengths = spanlab.load(get_trained_run("qanet"), window=64, overlap=overlap), []

    def forward(rows):
        lengths.extend(rows.lengths)
        return model.run_batches(rows)

    model.model.task.compute_scores([Example("", "Who?", "x " * 100)], forward, use_cache=False, n_best=1)
    assert lengths == expected_lengths


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_encoder_with_few_positions_opens_and_trains(family, get_tiny_model_args, tmp_path, run_cli_expecting_error):
    directory = write_tiny_checkpoint(
        tmp_path / family, family, get_tiny_encoder(get_tiny_model_args), max_position_embeddings=64
    )
    assert spanlab.load(directory).answer("Who?", CONTEXT).n_best
    settings = ["model=reader", f"model.encoder={directory}", "trainer.steps=1", "data.dev_limit=2"]
    run_cli("train", *settings, f"out={tmp_path / 'run'}")
    assert read_json_file(tmp_path / "run/model/model.json")["model"]["window"] == (64 if family == "bert" else 56)
    assert "model.window=384 is more than this encoder reads" in run_cli_expecting_error(
        "train", *settings, "model.window=384"
    )


@pytest.mark.parametrize(
    ("text", "part", "expected"),
    [
        ("It weighs 25kg.", "25", "25kg"),
        ("It cost 1,200.50, they say.", "200", "1,200.50"),
        ("In 1911, he left.", "1911", "1911"),
        ("the well-known Cafe\u0301", "known Cafe", "known Cafe\u0301"),
        ("工會於1923年成立", "23", "1923"),
        ("由林木工會成立", "工會", "工會"),
        ("a" * 500 + "b", "b", "a" * 100 + "b"),
    ],
)
def test_expand_to_words(text, part, expected):
    start, end = expand_to_words(text, text.index(part), text.index(part) + len(part))
    assert text[start:end] == expected


@pytest.mark.parametrize("name", ENCODERS)
def test_subword_answers_are_whole_words(name, get_trained_run):
    context = "Zyxwv 25kg qqqjjj"
    answers = spanlab.load(get_trained_run(name)).answer("What?", context, n_best=20).n_best
    assert len(answers) > 1 and all(set(answer.text.split()) <= set(context.split()) for answer in answers)


@pytest.mark.parametrize("name", ["qanet", "reader"])
def test_probabilities_sum_to_at_most_1_and_do_not_depend_on_n_best(name, get_trained_run):
    model = spanlab.load(get_trained_run(name))
    one, few, many = (model.answer("Who?", CONTEXT, n_best=count, no_answer=-1e3) for count in (1, 5, 60))
    assert (one.n_best, few.n_best, len(many.n_best)) == (many.n_best[:1], many.n_best[:5], 60)
    assert 0.99 < many.probability + sum(item.probability for item in many.n_best) <= 1


@pytest.mark.parametrize("occurrence_count", [1, 4])
def test_probability_sums_over_occurrences_of_the_text(occurrence_count, get_tiny_model_args, write_json_file):
    task = build_untrained_state(
        [*get_tiny_model_args("qanet"), "model.max_answer=1"], write_json_file([build_record()])
    ).model.task
    example = Example("", "Tarvik", "go to Tarvik now " * occurrence_count)

    def forward(rows):
        logits = 10 * rows.collate(np.array([0])).passage.match[..., 0]
        yield np.array([0]), SpanLogits(logits, torch.zeros_like(logits))

    (answer,) = task.decode_answers([example], task.compute_scores([example], forward, False, 1), Thresholds())
    assert (answer.text, answer.probability) == ("Tarvik", pytest.approx(1, abs=1e-3))
