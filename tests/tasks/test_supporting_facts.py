"""The facts' probabilities, the first stage's out-of-fold scores, and the yes/no match features."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import build_untrained_state, get_sample_path, read_json_file, run_cli

import spanlab
from spanlab.data.example import Example, Paragraph
from spanlab.data.files import read_dataset
from spanlab.data.passages import build_passage
from spanlab.models.layers import MASKED
from spanlab.tasks.date_comparisons import select_subject_by_date
from spanlab.tasks.paragraph_prior import apply_paragraph_prior
from spanlab.tasks.supporting_facts import FactLabels, measure_calibration_error
from spanlab.tasks.yes_no_matches import adjust_yes_no_probabilities, fit_comparison_weights
from spanlab.training import first_stage


@given(
    sizes=st.lists(st.integers(1, 2), min_size=1, max_size=5),
    counts=st.lists(st.integers(0, 90_000), min_size=4, max_size=4),
    seed=st.integers(0, 99),
)
def test_paragraph_prior_equals_brute_force_marginals(sizes, counts, seed):
    paragraphs = np.repeat(np.arange(len(sizes)), sizes)
    logits = np.random.default_rng(seed).normal(-1, 4, len(paragraphs))
    subsets = np.array(list(product([False, True], repeat=len(paragraphs))))
    priors = [1 + [0, *counts, 0][len(set(paragraphs[subset]))] for subset in subsets]
    weights = np.exp(subsets @ logits) * priors
    padded_logits = torch.tensor([[*logits, MASKED]], dtype=torch.float32, requires_grad=True)
    log_odds = apply_paragraph_prior(padded_logits, torch.tensor([[*paragraphs, 0]]), counts)
    assert log_odds[0].sigmoid().tolist() == pytest.approx([*(weights @ subsets / weights.sum()), 0], abs=5e-3)
    assert torch.autograd.grad(log_odds.sum(), padded_logits)[0].isfinite().all()


@pytest.mark.parametrize("weight", [1, 4])
def test_probability_at_the_minimum_of_the_loss_is_the_frequency(weight, get_tiny_model_args):
    arguments = [*get_tiny_model_args("facts"), f"model.fact_weight={weight}", "model.paragraph_prior=false"]
    task = build_untrained_state(arguments).model.task
    labels = FactLabels(torch.tensor([[1.0, 0, 0, 0]]), torch.zeros(1, 4, dtype=torch.long))
    best_logit = min(torch.arange(-3, 3, 0.02), key=lambda logit: task.compute_loss(logit.expand(1, 4), labels))
    assert task._compute_log_odds(best_logit, labels.paragraph_indices).sigmoid().item() == pytest.approx(
        0.25, abs=0.01
    )


def test_calibration_error_leaves_out_unlikely_sentences():
    example = Example("", "?", paragraphs=(Paragraph("A", ("a", "b", "c")),), facts=(("A", 0),))
    assert measure_calibration_error([example], [[0.75, 0.75, 0.01]]) == pytest.approx(0.25)


def test_no_question_is_scored_by_a_first_stage_model_that_trained_on_it(get_tiny_model_args, monkeypatch, tmp_path):
    monkeypatch.setenv("SPANLAB_CACHE", str(tmp_path))
    select_rows, compute_scores = first_stage.TrainingDataset.select_rows, first_stage.Predictor.compute_scores
    ids, trained_ids, scored_ids = (
        [example.id for example in read_dataset([get_sample_path("facts", "train")]).examples],
        [],
        [],
    )

    def record_training_rows(dataset, row_indices):
        trained_ids.append({ids[index] for index in row_indices})
        return select_rows(dataset, row_indices)

    def record_scored_examples(predictor, examples):
        scored_ids.append({example.id for example in examples})
        return compute_scores(predictor, examples)

    monkeypatch.setattr(first_stage.TrainingDataset, "select_rows", record_training_rows)
    monkeypatch.setattr(first_stage.Predictor, "compute_scores", record_scored_examples)
    arguments = [*get_tiny_model_args("reader"), "model.distractors=predicted"]
    task = build_untrained_state(arguments, get_sample_path("facts", "train")).model.task
    assert [set(ids) - trained for trained in trained_ids] == scored_ids and len(scored_ids) == 3
    assert list(task.first_stage_scores) == ids


def test_fact_encoder_alone_reads_every_sentence(get_trained_run):
    model = spanlab.load(get_trained_run("fact_encoder", "model.candidates=null"))
    examples = read_dataset([get_sample_path("facts", "dev")]).examples
    assert model.model.network.first_stage is None
    assert all(len(set(scores)) == len(scores) for scores in model.compute_scores(examples))


def test_frozen_layers_are_not_trained(get_tiny_model_args, get_trained_run):
    initial = build_untrained_state(get_tiny_model_args("reader")).model.network.state_dict()
    trained = spanlab.Run(get_trained_run("reader", "model.frozen_layers=1", "data.dev_limit=1")).output_directory
    weights = torch.load(trained / "resume.pt")["parts"]["network"]
    changed = [name for name, value in initial.items() if not torch.equal(value, weights[name])]
    assert any(".layer.1." in name for name in changed)
    assert not any(".layer.0." in name or "embeddings" in name for name in changed)


def build_comparison(question, first, second, answer=None):
    paragraphs = Paragraph("Ida Marlow (poet)", (f"Ida is {first}.",)), Paragraph("Tom Vik", (f"Tom is {second}.",))
    return build_passage(Example("", question, answers=answer and (answer,), paragraphs=paragraphs))


def test_comparison_weights_generalize_to_other_words():
    question = "Are Ida Marlow and Tom Vik both poets?"
    passages = [
        build_comparison(question, "a poet", "a poet", "yes"),
        build_comparison(question, "a poet", "a judge", "no"),
    ]
    assert fit_comparison_weights(passages) == []
    weights, question = fit_comparison_weights(passages * 10), "Are both Tom Vik and Ida Marlow Danish actresses?"
    for second, expected_index in (("a Danish actress", 0), ("a Swedish actress", 1)):
        passage = build_comparison(question, "a Danish actress", second)
        probabilities = adjust_yes_no_probabilities([0.4, 0.4], passage, weights)
        assert np.argmax(probabilities) == expected_index and sum(probabilities) == pytest.approx(0.8)
    unrelated = build_comparison("Is Ida Marlow a poet?", "a poet", "a judge")
    assert adjust_yes_no_probabilities([0.3, 0.4], unrelated, weights) == [0.3, 0.4]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("init={fact_encoder} model.candidates=null", "would add or remove the saved model's first stage"),
        ("model=fact_encoder model.encoder={reader}", "pass the output of spanlab export"),
        ("model=reader model.encoder={fact_encoder}", "is not a reader's run"),
    ],
)
def test_mismatched_initial_model_is_refused(arguments, expected, get_trained_run, run_cli_expecting_error):
    runs = {name: get_trained_run(name) for name in ("reader", "fact_encoder")}
    assert expected in run_cli_expecting_error("train", *arguments.format(**runs).split())


@pytest.mark.parametrize(
    ("question", "expected_title"),
    [
        ("Who was born first, Ida Marlow or Tom Vik?", "Tom"),
        ("Who is younger, Ida Marlow or Tom Vik?", "Ida"),
        ("Who died first, Ida Marlow or Tom Vik?", "Ida"),
        ("Who is taller, Ida Marlow or Tom Vik?", None),
        ("What was the first book of Ida Marlow?", None),
    ],
)
def test_subject_is_selected_by_date(question, expected_title):
    subject = select_subject_by_date(build_comparison(question, "a poet (1950-1980)", "a judge (1931-2001)"))
    assert (subject and subject.text[:3]) == expected_title


def test_reader_fits_and_applies_the_date_comparison(get_tiny_model_args, write_json_file, tmp_path):
    def build_record(index):
        years = (1900 + index, 1950) if index % 2 else (1950, 1900 + index)
        context = [[name, [f"{name} was born in {year}."]] for name, year in zip(("Ida", "Tom"), years, strict=True)]
        labels = {"answer": "Ida" if index % 2 else "Tom", "supporting_facts": [["Ida", 0], ["Tom", 0]]}
        return {"_id": str(index), "question": "Who is older, Ida or Tom?", "context": context, **labels}

    path = write_json_file([build_record(index) for index in range(20)])
    arguments = [*get_tiny_model_args("reader"), f"data.train={path}", f"data.dev={path}", "trainer.steps=1"]
    run_cli("train", *arguments, f"out={tmp_path / 'run'}")
    for line in read_json_file(tmp_path / "run/details.jsonl"):
        assert (line["start"] < line["context"].index("Tom")) == (line["gold"] == ["Ida"])
    task = build_untrained_state([*get_tiny_model_args("reader"), "model.comparison_features=false"], path).model.task
    assert not task.decoding_config.compares_dates
