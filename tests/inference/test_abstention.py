"""A prediction never depends on labels, and an explicit threshold always applies."""

import json

import pytest
from support import SAMPLE_DIRECTORY, build_record, read_json_file, run_cli

import spanlab
from spanlab.data.example import Example
from spanlab.tasks.predictions import Answer, Candidate
from spanlab.tasks.scoring import score_answers
from spanlab.tasks.threshold_search import compute_threshold_curve, find_best_point
from spanlab.training.validation import Validator

QUESTION, CONTEXT = "Who keeps bees?", "Ida keeps bees."
ONE_STEP = ["trainer.steps=1", "trainer.validations=1"]


@pytest.fixture
def force_step_0(monkeypatch):
    """Every validation after an update scores below the starting weights."""
    original = Validator._evaluate

    def score_lower(validator, *arguments):
        result = original(validator, *arguments)
        result.metrics["f1"] -= 1000 * validator.state.is_validation_due
        return result

    monkeypatch.setattr(Validator, "_evaluate", score_lower)


@pytest.mark.parametrize("abstains", [False, True])
def test_published_reader_prediction_is_equal_in_every_interface(
    abstains, get_published_reader, write_json_file, tmp_path, capsys
):
    reader = get_published_reader(abstains)
    expected = spanlab.load(reader, precision="fp32").answer(QUESTION, CONTEXT)
    assert (expected.text == "") == abstains
    files = {
        "unlabelled": [{"question": QUESTION, "context": CONTEXT}],
        "answerable": [build_record()],
        "mixed": [build_record(), build_record() | {"answers": []}],
    }
    for name, records in files.items():
        run_cli(
            "evaluate",
            f"checkpoint={reader}",
            f"data.dev={write_json_file(records)}",
            "precision=fp32",
            f"out={tmp_path / name}",
        )
        actual = read_json_file(tmp_path / name / "details.jsonl")[0]
        assert (actual["text"], actual["probability"]) == (expected.text, pytest.approx(expected.probability))
    capsys.readouterr()
    run_cli("predict", reader, "--question", QUESTION, "--context", CONTEXT, "--json")
    assert json.loads(capsys.readouterr().out)["text"] == expected.text


@pytest.mark.parametrize("abstains", [False, True])
def test_explicit_threshold_applies_and_leaves_probabilities_unchanged(abstains, get_published_reader):
    model = spanlab.load(get_published_reader(abstains))
    never, always = (model.answer(QUESTION, CONTEXT, n_best=3, no_answer=value) for value in (1e3, -1e3))
    assert never.text != "" and always.text == ""
    assert never.n_best == always.n_best == model.answer(QUESTION, CONTEXT, n_best=3).n_best


def test_multi_hop_question_is_answered_unless_a_threshold_is_set(get_published_reader, get_trained_run):
    pipeline = spanlab.load(get_published_reader(True), facts=get_trained_run("facts"))
    assert pipeline.answer(QUESTION, {"Ida": CONTEXT}).text != ""
    assert pipeline.answer(QUESTION, {"Ida": CONTEXT}, no_answer=0).text == ""


@pytest.mark.parametrize("keeps_step_0", [False, True])
def test_fine_tuning_on_answerable_questions_keeps_abstention(
    keeps_step_0, get_published_reader, write_json_file, tmp_path, request
):
    if keeps_step_0:
        request.getfixturevalue("force_step_0")
    data = write_json_file([build_record()])
    settings = ["model=reader", f"model.encoder={get_published_reader(True)}", f"data.train={data}", f"data.dev={data}"]
    run_cli("train", *settings, *ONE_STEP, f"out={tmp_path / 'run'}")
    assert read_json_file(tmp_path / "run/run.json")["best_step"] == (0 if keeps_step_0 else 1)
    assert spanlab.load(tmp_path / "run").answer(QUESTION, CONTEXT).text == ""


def test_keeping_step_0_on_multi_hop_data_keeps_the_yes_no_head_and_the_answers(
    get_published_reader, force_step_0, tmp_path
):
    reader = get_published_reader(False)
    run_cli("train", "model=reader", f"model.encoder={reader}", "data=hotpot_sample", *ONE_STEP, f"out={tmp_path}")
    assert (
        read_json_file(tmp_path / "run.json")["best_step"] == 0
        and read_json_file(tmp_path / "model/model.json")["traits"]["yes_no"]
    )
    assert spanlab.load(tmp_path).answer(QUESTION, CONTEXT) == spanlab.load(reader).answer(QUESTION, CONTEXT)


def test_reader_inherits_the_settings_of_the_run_it_starts_from(get_trained_run, tmp_path):
    initial_run = get_trained_run(
        "reader", "model.window=64", "model.overlap=8", "model.max_answer=5", "thresholds.no_answer=2"
    )
    for name, overrides, expected in (("kept", [], (64, 8, 5)), ("changed", ["model.window=384"], (384, 8, 5))):
        run_cli(
            "train", "model=reader", f"model.encoder={initial_run}", *ONE_STEP, *overrides, f"out={tmp_path / name}"
        )
        card = read_json_file(tmp_path / name / "model/model.json")
        assert tuple(card["model"][key] for key in ("window", "overlap", "max_answer")) == expected
        assert card["thresholds"] == {"no_answer": 2} and not card["model"]["extend_overlap"]


@pytest.mark.parametrize(
    ("name", "threshold"), [("facts", "thresholds.score=0.05"), ("qanet", "thresholds.no_answer=-50")]
)
def test_training_thresholds_are_saved_with_the_model(name, threshold, get_trained_run, tmp_path):
    directory = get_trained_run(name, threshold)
    run_cli("evaluate", f"checkpoint={directory}", "precision=fp32", "device=cpu", f"out={tmp_path / 'saved'}")
    assert read_json_file(tmp_path / "saved/metrics.json") == read_json_file(directory / "metrics.json")
    override = "thresholds.score=0.49" if name == "facts" else "thresholds.no_answer=50"
    run_cli("evaluate", f"checkpoint={directory}", override, f"out={tmp_path / 'overridden'}")
    assert read_json_file(tmp_path / "overridden/predictions.json") != read_json_file(directory / "predictions.json")


def test_pipeline_uses_the_thresholds_saved_with_the_facts_model(get_trained_run):
    paragraphs = {"Ida": ["Ida keeps bees.", "She sells honey."], "Tarvik": ["It is a port."]}
    facts = get_trained_run("facts", "thresholds.score=0", "thresholds.read=0")
    answer = spanlab.load(get_trained_run("reader"), facts=facts).answer(QUESTION, paragraphs)
    assert len(answer.facts) == 3 and answer.passage == "Ida: Ida keeps bees. She sells honey.\nTarvik: It is a port."
    stricter = spanlab.load(get_trained_run("reader"), facts=facts, thresholds=spanlab.Thresholds(score=1))
    assert (stricter.answer(QUESTION, paragraphs).facts, stricter.answer(QUESTION, paragraphs).passage) == (
        (),
        answer.passage,
    )


def test_nothing_is_fitted_on_too_few_questions(get_trained_run, run_cli_expecting_error):
    directory = get_trained_run("qanet", "data.dev_limit=4")
    decoding_config = read_json_file(directory / "model/model.json")["traits"]
    assert (decoding_config["temperature"], decoding_config["no_answer"]) == (1, None)
    assert "at least 50 questions" in run_cli_expecting_error(
        "evaluate", f"checkpoint={directory}", "thresholds.no_answer=fitted"
    )


@pytest.mark.parametrize(
    ("golds", "no_answer_scores", "expected"),
    [
        ([(), (), ()], [-3, -2, 1], -1e4),
        ([("a b",), (), ()], [-3, -3, -3], -1e4),
        ([("a b",), ("a b",), ()], [-3, 2, 3], 2),
    ],
)
def test_fitted_threshold_attains_the_best_f1(golds, no_answer_scores, expected):
    examples = [Example(str(index), "?", "a b", answers=gold) for index, gold in enumerate(golds)]
    answers = [Answer("a b", 0, 3, 0.5, value, (Candidate("a b"),)) for value in no_answer_scores]
    assert find_best_point(compute_threshold_curve(score_answers(examples, answers).records)).threshold == expected


def test_exported_files_reproduce_best_f1_and_its_threshold(get_tiny_model_args, tmp_path):
    data = SAMPLE_DIRECTORY / "squad-dev.json"
    settings = [f"data.train={data}", f"data.dev={data}", "vectors=none", "thresholds.no_answer=-5", "trainer.steps=40"]
    run_cli("train", *get_tiny_model_args("qanet"), *settings, "trainer.validations=1", f"out={tmp_path / 'run'}")
    expected = read_json_file(tmp_path / "run/metrics.json")
    assert expected["best_f1"] > expected["f1"]
    run_cli(
        "evaluate",
        f"predictions={tmp_path / 'run/predictions_unthresholded.json'}",
        f"no_answer_scores={tmp_path / 'run/no_answer_scores.json'}",
        f"thresholds.no_answer={expected['best_f1_thresh']}",
        f"data.dev={data}",
        f"out={tmp_path / 'again'}",
    )
    actual = read_json_file(tmp_path / "again/metrics.json")
    assert actual["f1"] == pytest.approx(expected["best_f1"])
    assert (actual["best_f1"], actual["best_f1_thresh"]) == (expected["best_f1"], expected["best_f1_thresh"])
