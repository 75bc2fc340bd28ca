import pytest
from support import build_record, read_json_file, run_cli

from spanlab.metrics import hotpot, squad


@pytest.mark.parametrize(
    ("predicted", "golds", "expected"),
    [
        ("The  Cat!", ["cat"], (1, 1)),
        ("big red cat", ["dog", "red cat"], (0, 0.8)),
        ("", [], (1, 1)),
        ("cat", [], (0, 0)),
        ("", ["cat", "."], (0, 0)),
        (None, [], (0, 0)),
    ],
)
def test_squad_score(predicted, golds, expected):
    assert squad.score_answer(predicted, golds) == pytest.approx(expected)


def test_hotpot_gives_no_partial_credit_for_yes_and_no():
    assert hotpot.score_answer("yes it is", "yes")["f1"] == 0
    assert hotpot.score_answer("red cat", "cat") == pytest.approx({"em": 0, "f1": 2 / 3, "prec": 0.5, "recall": 1})


@pytest.fixture
def score_predictions(write_json_file, tmp_path):
    data = write_json_file(
        [build_record(id="a"), build_record(id="b"), build_record(id="c") | {"answers": []}, build_record(id="d")]
    )

    def evaluate(predictions, *arguments):
        out = tmp_path / f"out-{len(list(tmp_path.iterdir()))}"
        run_cli(
            "evaluate",
            f"predictions={write_json_file(predictions, 'p.json')}",
            f"data.dev={data}",
            *arguments,
            f"out={out}",
        )
        return read_json_file(out / "metrics.json")

    return evaluate


def test_missing_prediction_scores_zero(score_predictions, capsys):
    metrics = score_predictions({"a": "Ida", "b": "Ida", "d": "Ida"})
    assert (metrics["f1"], metrics["total"]) == (75, 4)
    assert "1 questions without a prediction, scored as wrong (c)" in capsys.readouterr().out


def test_f1_does_not_use_best_threshold(score_predictions, write_json_file):
    scores = f"no_answer_scores={write_json_file({'a': 0.1, 'b': 0.2, 'c': 0.9, 'd': 0.3}, 's.json')}"
    metrics = score_predictions(dict.fromkeys("abcd", "Ida"), scores)
    assert (metrics["f1"], metrics["best_f1"], metrics["best_f1_thresh"]) == (75, 100, 0.3)
    assert score_predictions(dict.fromkeys("abcd", "Ida"), scores, "thresholds.no_answer=0.15")["f1"] == 50


@pytest.mark.parametrize(
    ("kind", "dev", "name", "expected"),
    [
        ("squad", "dev-v2.0.json", "bert", "bert"),
        ("squad", "dev-v2.0.json", "bidaf-elmo", "bidaf-elmo"),
        ("squad", "dev-v2.0.json", "xlnet", "xlnet.with-na_prob"),
        ("hotpot", "dev.json.gz", "gru", "gru"),
    ],
)
def test_published_predictions_get_the_official_scripts_values(
    kind, dev, name, expected, real_data_directory, tmp_path
):
    directory = real_data_directory / kind / "scored"
    scores = [f"no_answer_scores={directory}/xlnet.na_prob.json"] if name == "xlnet" else []
    run_cli(
        "evaluate",
        f"predictions={directory}/{name}.pred.json",
        f"data.dev={real_data_directory / kind / dev}",
        *scores,
        f"out={tmp_path}",
    )
    metrics = read_json_file(tmp_path / "metrics.json")
    del metrics["diagnostics"]
    assert metrics == pytest.approx(read_json_file(directory / f"{expected}.expected.json"), abs=1e-9, rel=0)
