import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import spacy
from support import build_record, read_json_file, run_cli

import spanlab
from spanlab.analysis.entities import EntityTagger
from spanlab.analysis.reliability import compute_reliability
from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.slices import ENTITY, build_partitions, classify_question, score_slices
from spanlab.data.example import Example, Span
from spanlab.io.tables import format_csv, format_latex, format_markdown
from spanlab.tasks.threshold_search import compute_threshold_curve

MARKUP = '🐝 <b id="injected">x</b></script><img src=x> Ida keeps bees.'


@pytest.fixture
def score_predictions(write_json_file, tmp_path):
    """A run whose question i is correct if `is_correct[i]`, with `questions_per_passage` questions to a passage."""

    def score_file(is_correct, questions_per_passage=1, context="Ida keeps bees."):
        records = [
            build_record(id=i, context=f"{context} {i // questions_per_passage}", start=context.index("Ida"))
            for i in range(len(is_correct))
        ]
        predictions = write_json_file(
            {i: "Ida" if is_match else "bees" for i, is_match in enumerate(is_correct)}, "p.json"
        )
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        run_cli("evaluate", f"predictions={predictions}", f"data.dev={write_json_file(records)}", f"out={out}")
        return out

    return score_file


@pytest.fixture
def compare_sides_json(capsys):
    def compare_sides(*sides):
        capsys.readouterr()
        run_cli("compare", *(",".join(map(str, runs)) for runs in sides), "--json")
        return json.loads(capsys.readouterr().out)

    return compare_sides


def test_compare_matches_normal_approximation_interval(score_predictions, compare_sides_json):
    result = compare_sides_json([score_predictions([0] * 60 + [1] * 340)], [score_predictions([1] * 380 + [0] * 20)])
    margin = 196 * np.std([1] * 60 + [0] * 320 + [-1] * 20) / 20
    assert [result["f1"][key] for key in ("difference", "low", "high")] == pytest.approx(
        [10, 10 - margin, 10 + margin], abs=0.4
    )
    assert result["f1"]["p"] < 0.001 and "does not include the variation between seeds" in result["notes"][0]
    assert (result["fixed"], result["broken"]) == ([str(i) for i in range(60)], [str(i) for i in range(380, 400)])


def test_run_compared_with_itself_has_zero_difference(score_predictions, compare_sides_json):
    directory = score_predictions([0, 1] * 5)
    assert compare_sides_json([directory], [directory])["f1"] == {
        "a": 50,
        "b": 50,
        "difference": 0,
        "low": 0,
        "high": 0,
        "p": 1,
    }


def test_shared_passages_and_seeds_widen_the_interval(score_predictions, compare_sides_json):
    def compute_width(a, b):
        result = compare_sides_json(a, b)["f1"]
        return result["high"] - result["low"]

    def score_first(count, questions_per_passage=1):
        return score_predictions([1] * count + [0] * (200 - count), questions_per_passage)

    baseline_width = compute_width([score_first(100)], [score_first(120)])
    assert (
        compute_width([score_first(100, questions_per_passage=10)], [score_first(120, questions_per_passage=10)])
        > 2.5 * baseline_width
    )
    assert compute_width([score_first(100)], [score_first(count) for count in (104, 120, 136)]) > 2.5 * baseline_width


def test_compare_refuses_different_questions(score_predictions, run_cli_expecting_error):
    assert "different questions (3 and 4, 3 in common)" in run_cli_expecting_error(
        "compare", score_predictions([1] * 3), score_predictions([1] * 4)
    )


def test_question_types():
    questions = [
        "In which year, and why?",
        "To WHOM?",
        "How  many?",
        "How much?",
        "Name the whole show.",
        "What's that?",
    ]
    assert list(map(classify_question, questions)) == ["which", "who", "how many", "how", "other", "what"]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    nlp = spacy.blank("en")
    patterns = [{"label": "PERSON", "pattern": "Ida"}, {"label": "DATE", "pattern": [{"SHAPE": "dddd"}]}]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.to_disk(directory := tmp_path_factory.mktemp("tagger"))
    return str(directory)


def test_answer_category_is_entity_covering_half_of_span(tagger):
    spans = {"people": [0, 3], "other": [0, 14], "dates": [15, 22], "no answer": None}
    examples = [
        Example("", "", "Ida keeps bees in 1911.", answers=("x",) if span else (), spans=(Span(*span),) if span else ())
        for span in spans.values()
    ]
    assert EntityTagger(tagger).categorize_answers(examples) == list(spans)


@pytest.mark.parametrize(("name", "title"), [("qanet", ENTITY), ("facts", "Hop type")])
def test_slice_scores_aggregate_to_overall_score(name, title, get_trained_run, tagger):
    result = ScoredRun(get_trained_run(name))
    partitions = build_partitions(result, EntityTagger(tagger))
    assert len(set(partitions[title].labels)) > 1
    for partition in partitions.values():
        counts, scores, lows, highs = np.array(list(score_slices(result, partition).values()), float).T
        assert counts.sum() == result.diagnostics["questions"] and not ((lows > scores) | (scores > highs)).any()
        assert np.average(scores, weights=counts) == pytest.approx(
            result.convert_to_percent(result.metrics[result.main_metric])
        )


def test_threshold_curve_equals_evaluation_at_each_threshold():
    rows = [build_record(id=index) | ({} if index % 3 else {"answers": []}) for index in range(12)]
    settings = {
        "predictions": {index: "Ida keeps" if index == 4 else "Ida" for index in range(12)},
        "no_answer_scores": {index: index * 5 % 12 / 12 for index in range(12)},
        "data": {"dev": rows},
    }
    run = ScoredRun(spanlab.evaluate_model(**settings).output_directory)
    thresholds, f1_scores = zip(*compute_threshold_curve(run.records), strict=True)
    expected = [
        spanlab.evaluate_model(**settings, thresholds={"no_answer": value}).metrics["f1"] for value in thresholds[::2]
    ]
    assert f1_scores[::2] == pytest.approx(expected) and len(set(expected)) > 3


def test_reliability_bins_have_the_expected_accuracy_and_error(score_predictions):
    run = ScoredRun(score_predictions([1, 0, 1, 1, 0]))
    for record, probability in zip(run.records, [0.21, 0.29, 0.9, 0.95, 1.0], strict=True):
        record.answer = replace(record.answer, probability=probability)
    bins = compute_reliability(run)
    np.testing.assert_allclose(bins, [[0.25, 0.95], [1 / 2, 2 / 3], [2, 3]])
    assert bins.expected_calibration_error == pytest.approx((2 * 0.25 + 3 * (0.95 - 2 / 3)) / 5)


def test_table_cells_are_escaped():
    rows = [{"a": "=cmd|x", "b": "-1.5", "c": "-1+A1", "d": "<b>50%_&"}]
    assert list(csv.reader(format_csv(rows).splitlines()))[1] == ["'=cmd|x", "-1.5", "'-1+A1", "<b>50%_&"]
    assert r"=cmd\|x" in format_markdown(rows) and r"\<b\>" in format_markdown(rows)
    assert r"\textless{}b\textgreater{}50\%\_\&" in format_latex(rows)


def test_report_has_every_figure_and_no_external_links(get_trained_run, tagger, tmp_path):
    thresholds = ["thresholds.read=0.1,0.3", "thresholds.score=0.3,0.5", "data=hotpot_sample"]
    run_cli(
        "evaluate",
        "-m",
        f"checkpoint={get_trained_run('reader')}",
        f"facts={get_trained_run('facts')}",
        *thresholds,
        f"out={tmp_path / 'grid'}",
    )
    options = ["--out", tmp_path / "r.html", "--figures", tmp_path / "figures", "--tagger", tagger]
    run_cli("report", get_trained_run("qanet"), get_trained_run("facts"), tmp_path / "grid", *options)
    expected_labels = {
        "learning-curves": ["dev F1 or fact F1", "qanet", "facts"],
        "training-loss": ["training loss", "examples seen"],
        "question-type": ["what", "qanet"],
        "answer-entity": ["no answer", "qanet"],
        "level": ["facts"],
        "reliability": ["predicted probability", "qanet (error"],
        "f1-against-the-no-answer-threshold": ["no-answer threshold", "qanet"],
        "grid-joint-f1": ["thresholds.read", "thresholds.score", "joint F1"],
    }
    for name, labels in expected_labels.items():
        assert (tmp_path / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        svg = (tmp_path / f"figures/{name}.svg").read_text()
        assert [label for label in labels if f">{label}" not in svg] == [], name
    table = csv.DictReader((tmp_path / "figures/question-type.csv").read_text().splitlines())
    slices = np.array([(row["f1"], row["questions"]) for row in table if row["run"] == "qanet"], float)
    expected_f1 = read_json_file(get_trained_run("qanet") / "metrics.json")["f1"]
    assert np.average(slices[:, 0], weights=slices[:, 1]) == pytest.approx(expected_f1)
    assert not re.search(r'(src|href)="(?!data:|#)', (tmp_path / "r.html").read_text())


def test_report_escapes_markup_in_passages(score_predictions, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("spanlab.analysis.entities.DEFAULT_TAGGER", "absent_tagger")
    run_cli("report", score_predictions([1, 0], context=MARKUP), "--out", tmp_path / "r.html")
    assert "python -m spacy download" in capsys.readouterr().out
    page = (tmp_path / "r.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert '<b id="injected">' not in page and data["passages"][1] == [["", [f"{MARKUP} 1"]]]
    assert read_json_file(tmp_path / "run0/metrics.json")["exact"] == 50
