"""Comparisons and sweep tables combine only what belongs together, and their intervals hold."""

import csv
import json
import shutil

import numpy as np
import pytest
from support import SAMPLE_DIRECTORY, build_record, read_json_file, run_cli

from spanlab.analysis.compare import compute_difference


@pytest.fixture(scope="module")
def sweep(get_tiny_model_args, tmp_path_factory):
    """Jobs 0 and 2 have one head, and jobs 1 and 3 two."""
    out = tmp_path_factory.mktemp("sweep")
    settings = [argument for argument in get_tiny_model_args("qanet") if "heads" not in argument]
    run_cli("train", "-m", *settings, "trainer.steps=1", "seed=1,2", "model.heads=1,2", f"out={out}")
    return out


@pytest.fixture
def compare_json(capsys):
    def compare(a, b):
        capsys.readouterr()
        run_cli("compare", a, b, "--json")
        return json.loads(capsys.readouterr().out)

    return compare


def read_summary(directory):
    run_cli("summary", directory)
    return list(csv.DictReader((directory / "summary.csv").read_text().splitlines()))


def simulate_p_values(passage_sizes, seed_count=1, trial_count=1000):
    """Of two equally good systems, whose errors are correlated within a passage."""
    generator = np.random.default_rng(0)
    passage_indices = np.repeat(np.arange(len(passage_sizes)), passage_sizes)
    for _ in range(trial_count):
        difficulty, scores = generator.normal(size=len(passage_indices)), []
        for _ in "ab":
            passage_effect = generator.normal(size=len(passage_sizes))[passage_indices]
            seed_effect = 0.3 * generator.normal(size=(seed_count, 1)) if seed_count > 1 else 0
            noise = generator.normal(size=(seed_count, len(passage_indices)))
            scores.append((difficulty + passage_effect + seed_effect + noise > 0).astype(float))
        yield compute_difference(*scores, passage_indices).p


@pytest.mark.parametrize(
    ("passage_sizes", "seed_count"),
    [([10] * 10, 1), ([5] * 12, 1), ([1] * 20, 1), ([1, 2, 5, 20] * 10, 1), ([5] * 200, 1), ([10] * 30, 3)],
)
def test_false_positive_rate_is_near_5_percent(passage_sizes, seed_count):
    assert 0.03 < np.mean([p < 0.05 for p in simulate_p_values(passage_sizes, seed_count)]) < 0.07


@pytest.mark.parametrize("passage_sizes", [[50], [50] * 2, [20] * 5, [10] * 9, [500, 500, *[1] * 30]])
def test_too_few_passages_get_no_interval(passage_sizes):
    assert list(simulate_p_values(passage_sizes, trial_count=1)) == [None]


def test_side_selected_by_setting_has_its_seeds(sweep, compare_json):
    result = compare_json(f"{sweep}:model.heads=1", f"{sweep}:model.heads=2")
    assert result == compare_json(f"{sweep}/0,{sweep}/2", f"{sweep}/1,{sweep}/3")
    assert result["f1"]["a"] == pytest.approx(
        np.mean([read_json_file(sweep / job / "metrics.json")["f1"] for job in "02"])
    )
    assert (result["seeds"], result["data"]) == ([2, 2], "squad-dev.json")
    assert compare_json(f"{sweep}:model.heads=1,seed=2", f"{sweep}:model.heads=2,trainer.lr=1e-2")["seeds"] == [1, 2]


def test_side_that_is_not_seeds_of_one_configuration_is_refused(sweep, tmp_path, run_cli_expecting_error):
    copy = shutil.copytree(sweep / "0", tmp_path / "copy")
    assert "model.heads is 1 and 2" in run_cli_expecting_error("compare", f"{sweep}/0,{sweep}/3", sweep / "1")
    assert "repeats the seed" in run_cli_expecting_error("compare", f"{sweep}/0,{copy}", sweep / "1")
    assert f"{sweep}:model.heads=1" in run_cli_expecting_error("compare", sweep, sweep / "1")
    assert "choose from 1, 2" in run_cli_expecting_error("compare", f"{sweep}:model.heads=8", sweep / "1")


def test_evaluations_are_seeds_only_if_their_checkpoints_are(sweep, tmp_path, run_cli_expecting_error, compare_json):
    run_cli("evaluate", "-m", f"checkpoint={sweep}/0,{sweep}/1,{sweep}/2", f"out={tmp_path}")
    assert compare_json(f"{tmp_path}/0,{tmp_path}/2", tmp_path / "1")["seeds"] == [2, 1]
    assert "checkpoint's model.heads is 1 and 2" in run_cli_expecting_error(
        "compare", f"{tmp_path}/0,{tmp_path}/1", tmp_path / "2"
    )


def test_summary_does_not_count_a_copied_job(sweep, tmp_path):
    directory = shutil.copytree(sweep, tmp_path / "sweep")
    shutil.copytree(directory / "0", directory / "0 copy")
    expected, actual = read_summary(sweep)[0], read_summary(directory)[0]
    assert (actual["n"], actual["f1"]) == ("2", expected["f1"]) and "0 copy repeats" in actual["status"]


def test_summary_separates_jobs_scored_on_different_questions(sweep, get_tiny_model_args, write_json_file, tmp_path):
    directory = shutil.copytree(sweep, tmp_path / "sweep")
    shutil.rmtree(directory / "3")
    data = [
        f"data.train={SAMPLE_DIRECTORY / 'squad-train.json'}",
        f"data.dev={write_json_file([build_record()])}",
        "vectors=none",
    ]
    run_cli("train", *get_tiny_model_args("qanet"), "trainer.steps=1", "seed=2", *data, f"out={directory / '3'}")
    shutil.copy(sweep / "3/job.json", directory / "3")
    rows = [(row["jobs"], row["questions"], row["data"]) for row in read_summary(directory)]
    assert rows == [("0 2", "70", "squad-dev.json"), ("1", "70", "squad-dev.json"), ("3", "1", "data.json")]


def test_summary_shows_a_model_that_always_abstains(get_trained_run, tmp_path):
    run_cli(
        "evaluate", "-m", f"checkpoint={get_trained_run('qanet')}", "thresholds.no_answer=-1000,1000", f"out={tmp_path}"
    )
    rows = [(row["abstained_percent"], row["jobs_always_abstaining"]) for row in read_summary(tmp_path)]
    assert rows == [("100.0", "0"), ("0.0", "")]


def test_changes_are_counted_for_facts_too(write_json_file, tmp_path, compare_json):
    records = read_json_file(SAMPLE_DIRECTORY / "hotpot-dev.json")
    answers = {item["_id"]: item["answer"] for item in records}
    gold = {item["_id"]: item["supporting_facts"] for item in records}
    for name, facts in (("none", {}), ("one", {key: value[:1] for key, value in gold.items()}), ("all", gold)):
        predictions = write_json_file({"answer": answers, "sp": facts})
        run_cli("evaluate", f"predictions={predictions}", "data=hotpot_sample", f"out={tmp_path / name}")
    partial, complete = (compare_json(tmp_path / "none", tmp_path / name)["changes"] for name in ("one", "all"))
    assert (partial["facts"]["fixed"], partial["facts"]["improved_count"]) == ([], len(records))
    assert (complete["facts"]["fixed"], complete["answers"]["fixed"]) == (list(gold), [])


def test_scores_on_training_questions_have_caveat(get_trained_run, write_json_file, tmp_path, capsys):
    data = write_json_file(
        read_json_file(SAMPLE_DIRECTORY / "hotpot-train.json")[:3]
        + read_json_file(SAMPLE_DIRECTORY / "hotpot-dev.json")[:2]
    )
    models = [f"checkpoint={get_trained_run('reader')}", f"facts={get_trained_run('facts') / 'model'}"]
    run_cli("evaluate", *models, f"data.dev={data}", f"out={tmp_path / 'out'}")
    assert "on 5 questions, with the facts model trained on 3 of them (data.json)" in capsys.readouterr().out
    run_cli("compare", tmp_path / "out", tmp_path / "out")
    assert "with the facts model trained on 3 of them" in capsys.readouterr().out
