import math

import pytest
from support import get_sample_path, read_json_file, run_cli

import spanlab
from spanlab.data.files import read_dataset
from spanlab.tasks.span_ensemble import combine_span_scores
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.task import DecodingConfig


def build_scores(**odds):
    """Each text's offset is its letter's position in the alphabet."""
    spans = [
        ScoredSpan(text, ord(text) - ord("a"), ord(text) - ord("a") + 1, math.log(value), [math.log(value)])
        for text, value in odds.items()
    ]
    return SpanScores(spans, [span.margin for span in spans])


def test_ensemble_probability_is_the_mean_of_the_members():
    members = [build_scores(x=5, y=4), build_scores(z=4, y=3)]
    scores = combine_span_scores(members, [DecodingConfig(abstains=True)] * 2, 3, disjoint=False)
    n_best = scores.decode_answer(True, None, 1).n_best
    assert [item.text for item in n_best] == ["y", "x", "z"]
    assert [item.probability for item in n_best] == pytest.approx([(0.4 + 3 / 8) / 2, 0.25, 0.25])


@pytest.mark.parametrize("name", ["qanet", "reader"])
def test_model_ensembled_with_itself_predicts_the_same(name, get_trained_run, tmp_path):
    directory = get_trained_run(name)
    run_cli("evaluate", f"checkpoint=[{directory},{directory}]", "device=cpu", "precision=fp32", f"out={tmp_path}")
    for actual, expected in zip(
        *(read_json_file(path / "details.jsonl") for path in (tmp_path, directory)), strict=True
    ):
        assert (actual["text"], actual["start"]) == (expected["text"], expected["start"])
        for key in ("probability", "no_answer_score"):
            assert actual[key] == pytest.approx(expected[key], abs=1e-5)


def test_ensemble_across_tokenizers_agrees_between_load_and_evaluate(get_trained_run):
    members = [get_trained_run(name) for name in ("qanet", "bidaf", "reader")]
    run = spanlab.evaluate_model(checkpoint=members, thresholds={"no_answer": 50})
    examples = read_dataset([get_sample_path("qanet", "dev")]).examples
    answers = run.load_model().answer([item.question for item in examples], [item.context for item in examples])
    assert [answer.text for answer in answers] == list(run.predictions.values())
    assert all(
        item.context[answer.start : answer.end] == answer.text for item, answer in zip(examples, answers, strict=True)
    )
    assert spanlab.load(members).search_documents("Who keeps bees?", {"a": "Ida keeps bees."})[0].document == "a"
    assert spanlab.compare_runs(run, members[0]).to_dict()


def test_ensemble_refuses_a_facts_model_and_an_empty_list(get_trained_run):
    with pytest.raises(spanlab.InputError, match="takes span models, not a facts model"):
        spanlab.load([get_trained_run("qanet"), get_trained_run("facts")])
    with pytest.raises(spanlab.InputError, match="is empty"):
        spanlab.load([])
