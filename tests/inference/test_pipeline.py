import json
import shutil

import pytest
from safetensors.torch import load_file, save_file
from support import SAMPLE_DIRECTORY, read_json_file, run_cli

import spanlab
from spanlab import Thresholds
from spanlab.data.example import Example, Paragraph
from spanlab.inference.pipeline_evaluation import evaluate_pipeline
from spanlab.inference.predictor import Predictor
from spanlab.tasks.span_extraction import NO_YES_NO_HEAD_WARNING, SpanExtractionTask

PARAGRAPHS = {"A": ["A0.", "A1."], "B": ["B0 Tarvik.", "B1."], "C": ["C0.", "C1."]}
EXAMPLE = Example(
    "x", "Where?", answers=("Tarvik",), facts=(("B", 0), ("C", 1)),
    paragraphs=tuple(Paragraph(title, tuple(sentences)) for title, sentences in PARAGRAPHS.items()),
)  # fmt: skip


@pytest.fixture(scope="module")
def run_pipeline(get_trained_run):
    reader = spanlab.load(get_trained_run("reader"))

    def evaluate(facts, **thresholds):
        scores = facts if isinstance(facts, str) else lambda _: [facts]
        return evaluate_pipeline(
            [EXAMPLE], scores, reader.get_span_task(), reader.compute_scores, Thresholds(**thresholds)
        )

    return evaluate


def test_score_and_read_thresholds_are_exclusive_bounds(run_pipeline):
    result = run_pipeline([0.21, 0.1, 0.2, 0.49, 0.0, 0.5])
    assert result.records[0].facts == [("C", 1)]
    assert result.records[0].answer.passage == "A: A0.\nB: B1.\nC: C1."
    assert result.diagnostics["answer_survival"] == 0


def test_stricter_read_threshold_never_reads_more(run_pipeline):
    results = [
        run_pipeline([0.0, 0.04, 0.1, 0.01, 0.02, 0.03], read=threshold) for threshold in (0.025, 0.035, 0.05, 1)
    ]
    assert [result.records[0].answer.passage for result in results] == [
        "A: A1.\nB: B0 Tarvik.\nC: C1.",
        "A: A1.\nB: B0 Tarvik.",
        "B: B0 Tarvik.",
        "B: B0 Tarvik.",
    ]


def test_paragraphs_and_fill_thresholds(run_pipeline):
    scores = [0.6, 0.0, 0.9, 0.55, 0.7, 0.0]
    assert run_pipeline(scores, paragraphs=2).records[0].facts == [("B", 0), ("B", 1), ("C", 0)]
    assert run_pipeline(scores, fill=True).records[0].answer.passage == run_pipeline("all").records[0].answer.passage


def test_min_paragraphs_and_cite_answer_add_facts_below_the_threshold(run_pipeline, monkeypatch):
    scores = [0.25, 0.0, 0.9, 0.1, 0.3, 0.4]
    assert run_pipeline(scores, min_paragraphs=2).records[0].facts == [("B", 0), ("C", 1)]
    answer = spanlab.Answer("A0", 3, 5)
    monkeypatch.setattr(SpanExtractionTask, "decode_answers", lambda *_: [answer])
    assert run_pipeline(scores, cite_answer=True).records[0].facts == [("A", 0), ("B", 0)]
    assert run_pipeline(scores).records[0].facts == [("B", 0)]


def test_gold_and_all_fact_bounds(run_pipeline):
    gold, all_sentences = run_pipeline("gold"), run_pipeline("all")
    assert gold.records[0].answer.passage == "B: B0 Tarvik.\nC: C1."
    assert gold.metrics["sp_em"] == 1 and gold.diagnostics["gold_facts"]
    assert "sp_f1" not in all_sentences.metrics and not all_sentences.diagnostics["gold_facts"]


def test_python_and_predict_agree_and_no_answer_crosses_a_title(get_trained_run, capsys):
    reader, facts = get_trained_run("reader"), get_trained_run("facts")
    pipeline = spanlab.load(reader, facts=facts, thresholds=Thresholds(score=0, read=0))
    texts = {"Ida Marlow": "Ida is an editor. She was born in Tarvik.", "Tarvik": ["It is a port."]}
    answer = pipeline.answer("Where was Ida born?", texts, n_best=60)
    assert [(fact.title, fact.index, fact.text) for fact in answer.facts][1] == (
        "Ida Marlow",
        1,
        "She was born in Tarvik.",
    )
    assert all(answer.passage[item.start : item.end] == item.text for item in answer.n_best)
    assert not any(":" in item.text.strip(":") or "\n" in item.text for item in answer.n_best)
    capsys.readouterr()
    options = ["--facts", facts, "--score", 0, "--read", 0, "--json"]
    run_cli("predict", reader, *options, "--question", "Where was Ida born?", "--context", json.dumps(texts))
    output = json.loads(capsys.readouterr().out)
    assert (output["text"], output["facts"][1]["probability"]) == (answer.text, answer.facts[1].probability)


@pytest.fixture
def start_recording_inputs(monkeypatch, tmp_path):
    """Records every example that any network scores, starting from an empty cache."""
    monkeypatch.setenv("SPANLAB_CACHE", str(tmp_path / "cache"))
    recorded_inputs, original = [], Predictor.compute_scores

    def record_inputs(predictor, examples, **options):
        recorded_inputs.extend((predictor.model.config.name, example.id, example.context) for example in examples)
        return original(predictor, examples, **options)

    def start_recording():
        monkeypatch.setattr(Predictor, "compute_scores", record_inputs)
        return recorded_inputs

    return start_recording


def test_sweep_scores_each_sentence_once_and_reads_each_passage_once(get_trained_run, start_recording_inputs, tmp_path):
    models = [f"checkpoint={get_trained_run('reader')}", f"facts={get_trained_run('facts')}", "data=hotpot_sample"]
    recorded_inputs = start_recording_inputs()
    run_cli(
        "evaluate",
        "-m",
        *models,
        "thresholds.read=0.1,0.3,0.9",
        "thresholds.score=0.3,0.49",
        f"out={tmp_path / 'sweep'}",
    )
    assert (
        len(recorded_inputs) == len(set(recorded_inputs))
        and sum(name == "facts" for name, _, _ in recorded_inputs) == 10
    )
    assert len((tmp_path / "sweep/summary.csv").read_text().splitlines()) == 7


def test_cached_scores_are_never_stale(get_trained_run, start_recording_inputs, tmp_path):
    directory = shutil.copytree(get_trained_run("qanet"), tmp_path / "run")
    recorded_inputs = start_recording_inputs()

    def runs_network(*arguments):
        recorded_inputs.clear()
        run_cli("evaluate", f"checkpoint={directory}", *arguments)
        return bool(recorded_inputs)

    assert runs_network() and not runs_network("thresholds.no_answer=2")
    assert runs_network("data.dev_limit=5")
    saved_weights = load_file(directory / "model/model.safetensors")
    save_file(saved_weights | {"start.weight": -saved_weights["start.weight"]}, directory / "model/model.safetensors")
    assert runs_network()
    card = read_json_file(directory / "model/model.json")
    (directory / "model/model.json").write_text(json.dumps(card | {"model": card["model"] | {"max_answer": 2}}))
    assert runs_network()
    (tmp_path / "plugin.py").write_text("UNUSED = 1\n")
    assert runs_network(f"plugins={tmp_path / 'plugin.py'}")


@pytest.mark.parametrize("facts_model", ["facts", "fact_encoder"])
def test_bundle_equals_its_two_stages_after_a_move(facts_model, get_trained_run, tmp_path, capsys):
    reader, facts = get_trained_run("reader"), get_trained_run(facts_model)
    run_cli("bundle", reader, "--facts", facts, "--score", 0.1, "--out", tmp_path / "bundle")
    bundle = shutil.move(tmp_path / "bundle", tmp_path / "moved")
    actual = spanlab.evaluate_model(checkpoint=bundle)
    expected = spanlab.evaluate_model(checkpoint=reader, facts=facts, thresholds={"score": 0.1}, data="hotpot_sample")
    assert (actual.predictions, actual.metrics) == (expected.predictions, expected.metrics)
    answer = spanlab.load(bundle).answer("Where?", PARAGRAPHS)
    assert (
        answer == expected.load_model().answer("Where?", PARAGRAPHS) == actual.load_model().answer("Where?", PARAGRAPHS)
    )
    capsys.readouterr()
    run_cli("predict", bundle, "--question", "Where?", "--context", json.dumps(PARAGRAPHS), "--json")
    assert json.loads(capsys.readouterr().out)["probability"] == answer.probability
    assert spanlab.evaluate_model(checkpoint=bundle, facts="gold").metrics["sp_em"] == 1
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in bundle.rglob("*.json"))


def test_bundle_refuses_swapped_stages_and_is_not_one_model(get_trained_run, tmp_path, run_cli_expecting_error):
    reader, facts, out = get_trained_run("reader"), get_trained_run("facts"), tmp_path / "bundle"
    assert "expected a reader" in run_cli_expecting_error("bundle", facts, "--facts", reader, "--out", out)
    run_cli("bundle", reader, "--facts", facts, "--out", out)
    assert f"name {out / 'reader'}" in run_cli_expecting_error("export", out, "--out", tmp_path / "exported")


def test_facts_file_is_read_and_scored_as_it_is(get_trained_run, write_json_file, capsys):
    records = read_json_file(SAMPLE_DIRECTORY / "hotpot-dev.json")
    predicted = {record["_id"]: record["supporting_facts"] for record in records[1:]}
    predicted[records[1]["_id"]] = [*records[1]["supporting_facts"], ["No such title", 0]]
    path = write_json_file({"sp": predicted})
    run = spanlab.evaluate_model(checkpoint=get_trained_run("reader"), facts=path, data="hotpot_sample")
    gold_run = spanlab.evaluate_model(checkpoint=get_trained_run("reader"), facts="gold", data="hotpot_sample")
    facts_only = spanlab.evaluate_model(predictions=path, data="hotpot_sample")
    assert run.metrics["sp_f1"] == facts_only.metrics["sp_f1"] and run.metrics["sp_em"] == 0.8
    assert "f1" not in facts_only.metrics and not run.metrics["diagnostics"]["gold_facts"]
    passages, gold_passages = (
        [line["context"] for line in read_json_file(item.output_directory / "details.jsonl")]
        for item in (run, gold_run)
    )
    assert passages[1:] == gold_passages[1:] and passages[0].count("\n") == len(records[0]["context"]) - 1


def test_predictions_of_a_facts_run_get_no_answer_score(get_trained_run):
    run = spanlab.evaluate_model(predictions=get_trained_run("facts") / "predictions.json", data="hotpot_sample")
    assert run.format_summary().startswith("fact F1")


def test_reader_without_a_yes_no_head_counts_those_questions(get_trained_run):
    run = spanlab.evaluate_model(checkpoint=get_trained_run("qanet"), data="hotpot_sample")
    records = read_json_file(SAMPLE_DIRECTORY / "hotpot-dev.json")
    expected_ids = [record["_id"] for record in records if record["answer"] in ("yes", "no")]
    assert (
        expected_ids
        and read_json_file(run.output_directory / "run.json")["notes"]["dev"][NO_YES_NO_HEAD_WARNING] == expected_ids
    )
