"""Models, runs and sweeps written by version 0.1.0 open, resume and reproduce."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import SAMPLE_DIRECTORY, build_record, read_json_file, run_cli

import spanlab
from spanlab.checkpoints.loading import load_model
from spanlab.checkpoints.saving import save_model
from spanlab.data.files import read_dataset
from spanlab.data.splits import DataConfig, resolve_split
from spanlab.data.word_boundaries import expand_to_words
from spanlab.runs.config_file import read_config
from spanlab.tasks.suites import identify_suite

RELEASE_DIRECTORY = Path(__file__).parent / "v0_1_0"


@pytest.fixture(autouse=True)
def enter_release_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release"))


def read_losses(directory):
    return [entry["train/loss"] for entry in read_json_file(f"{directory}/history.jsonl") if "train/loss" in entry]


@pytest.mark.parametrize("name", ["bidaf", "facts", "reader"])
def test_released_model_reproduces_its_predictions(name):
    run_cli("evaluate", f"checkpoint={name}", "device=cpu", "precision=fp32", "out=actual")
    for actual, expected in zip(
        read_json_file("actual/details.jsonl"), read_json_file(f"{name}/details.jsonl"), strict=True
    ):
        if name == "reader" and expected["text"]:  # version 0.1.0 returned parts of words
            offsets = expand_to_words(expected["context"], expected["start"], expected["end"])
            assert (actual["start"], actual["end"]) == offsets
        else:
            assert (actual["text"], actual.get("facts")) == (expected["text"], expected.get("facts"))
        assert actual["no_answer_score"] == pytest.approx(expected["no_answer_score"], abs=1e-4)


@pytest.mark.parametrize("name", ["bidaf", "qanet", "facts", "reader"])
def test_training_reproduces_released_losses(name):
    expected = read_json_file("losses.json")[name]
    if name == "qanet":
        expected = read_json_file("qanet_losses_without_dropout.json")
    released_defaults = ["model.fact_weight=2", "model.paragraph_prior=false"] if name == "facts" else []
    run_cli("train", *expected["arguments"].split(), *released_defaults, "out=actual")
    assert read_losses("actual") == pytest.approx(expected["losses"], rel=1e-3)


@pytest.mark.parametrize("name", ["bidaf", "reader"])
def test_interrupted_released_run_resumes_to_the_released_result(name):
    run_cli("train", f"resume=interrupted_{name}")
    assert [segment["step"] for segment in read_json_file(f"interrupted_{name}/run.json")["hardware"]] == [0, 8]
    assert read_losses(f"interrupted_{name}") == pytest.approx(read_losses(name), rel=1e-3)
    actual, expected = (load_file(f"{path}/model/model.safetensors") for path in (f"interrupted_{name}", name))
    torch.testing.assert_close(actual, expected, atol=5e-3, rtol=0)


def test_released_sweep_is_summarized_compared_and_reported(capsys):
    run_cli("summary", "sweep")
    assert "| 1           | 0 1  | 2   | 3.33 | 4.71 " in capsys.readouterr().out
    run_cli("compare", "sweep/0,sweep/1", "sweep/2,sweep/3")
    assert "| 3.33 | 0.00 | -3.33 " in capsys.readouterr().out
    run_cli("report", "sweep", "bidaf", "--out", "report.html")
    assert "<td>3.33</td>" in Path("report.html").read_text()


def test_holdout_split_has_the_released_ids():
    data = [f"data.train={SAMPLE_DIRECTORY / 'squad-train.json'}", "vectors=none"]
    run_cli("train", *data, "model.hidden=8", "trainer.steps=1", "device=cpu", "out=actual")
    assert list(read_json_file("actual/predictions.json")) == read_json_file("holdout_ids.json")


def test_released_run_keeps_its_unbounded_holdout_split(write_json_file):
    """Scoring it on the bounded split would score training questions."""
    path = write_json_file([build_record(context="Ida 2")] * 99 + [build_record(context="Ida 1")])
    released = DataConfig(**read_config(Path("bidaf"))["data"] | {"name": None, "dev_limit": None, "train": str(path)})
    assert len(resolve_split(released, "dev").read().examples) == 99
    assert len(resolve_split(DataConfig(train=str(path)), "dev").read().examples) == 1


def test_released_model_reports_being_scored_on_its_training_file():
    run_cli(
        "evaluate",
        "checkpoint=facts",
        f"data.dev={SAMPLE_DIRECTORY / 'hotpot-train.json'}",
        "data.dev_limit=4",
        "out=actual",
    )
    assert read_json_file("actual/metrics.json")["diagnostics"]["trained_on"] == 4


@pytest.mark.parametrize("name", ["bidaf", "facts", "reader"])
def test_released_prediction_records_round_trip(name):
    suite = identify_suite(read_json_file(f"{name}/metrics.json"))
    for values in read_json_file(f"{name}/details.jsonl"):
        assert json.loads(json.dumps(suite.serialize_record(suite.parse_record(values)))) == values


@pytest.mark.parametrize("name", ["bidaf", "facts", "reader"])
def test_released_run_opens_in_python_and_initializes_training(name):
    released = spanlab.Run(name)
    trainer, data = {"steps": 1}, {"dev_limit": 3}
    run = spanlab.train_model(init=released, trainer=trainer, data=data, device="cpu", precision="fp32")
    key = "sp_f1" if name == "facts" else "exact"
    assert read_json_file(run.output_directory / "history.jsonl")[0][f"dev/{key}"] == released.metrics[key]
    assert released.load_model().model.config.name == name


@pytest.mark.parametrize("name", ["bidaf", "facts", "reader"])
def test_saving_a_released_model_keeps_its_weight_keys(name):
    save_model(load_model(name), Path("actual"))
    actual, expected = (load_file(f"{path}/model.safetensors") for path in ("actual", f"{name}/model"))
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_run_in_format_2_is_compared_and_reported():
    directory = RELEASE_DIRECTORY.parent / "v0_3_0" / "evaluation"
    assert spanlab.compare_runs(directory, directory).test.differences["f1"].a == 50
    run_cli("report", directory, "--out", "report.html")
    assert "The hives stand in a row." in Path("report.html").read_text()


def test_facts_run_in_format_3_predicts_as_it_did_and_resumes():
    directory = shutil.copytree(RELEASE_DIRECTORY.parent / "v0_4_0", Path("v0_4_0"))
    model, examples = (
        spanlab.load(directory / "facts", precision="fp32"),
        read_dataset([SAMPLE_DIRECTORY / "hotpot-dev.json"]).examples,
    )
    assert model.compute_scores(examples[:1])[0] == pytest.approx(
        read_json_file(directory / "probabilities.json"), abs=1e-5
    )
    run_cli("train", f"resume={directory / 'interrupted_facts'}")
    assert read_losses(directory / "interrupted_facts") == pytest.approx(read_losses(directory / "facts"), rel=1e-3)


def test_released_facts_model_has_no_prior_and_no_offset():
    decoding_config = load_model("facts").task.decoding_config
    assert (decoding_config.fact_logit_offset, decoding_config.paragraph_counts) == (0, [])
