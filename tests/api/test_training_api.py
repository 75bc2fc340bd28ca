"""`train_model` and `evaluate_model` match the commands, on files and on in-memory data."""

import contextlib
import json
import re
import shutil
import signal
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from support import SAMPLE_DIRECTORY, build_hub_records, build_record, read_json_file, run_cli

import spanlab
from spanlab.training.trainer import Trainer

MODEL = {"name": "qanet", "hidden": 16, "heads": 2, "char_features": 8}
TRAINER = {"lr": 1e-2, "batch_tokens": 1024, "steps": 12, "validations": 2}
CPU = {"device": "cpu", "precision": "fp32"}
TRAIN_PATH, DEV_PATH = SAMPLE_DIRECTORY / "squad-train.json", SAMPLE_DIRECTORY / "squad-dev.json"
RESULT_FILES = ("model/model.safetensors", "model/model.json", "metrics.json", "predictions.json", "details.jsonl")


def train_tiny_model(out, **settings):
    defaults = {"model": MODEL, "trainer": TRAINER, "vectors": "none"}
    return spanlab.train_model(**defaults | CPU | settings, out=out)


def assert_same_results(actual_directory, expected_directory):
    for name in RESULT_FILES:
        assert Path(actual_directory, name).read_bytes() == Path(expected_directory, name).read_bytes(), name


def list_files(directory):
    return sorted(path.relative_to(directory) for path in directory.rglob("*") if path.parent.name != "tensorboard")


def test_train_model_writes_the_commands_files(get_trained_run, tmp_path):
    expected_directory = get_trained_run("qanet")
    run = train_tiny_model(tmp_path)
    assert_same_results(run, expected_directory)
    assert list_files(tmp_path) == list_files(expected_directory)
    assert run.config | {"out": ""} == spanlab.Run(expected_directory).config | {"out": ""}
    assert (run.output_directory, run.metrics) == (tmp_path, read_json_file(tmp_path / "metrics.json"))
    assert run.predictions == read_json_file(tmp_path / "predictions.json")


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        pd.DataFrame,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).to_pandas(),  # NumPy arrays inside the cells
        lambda rows: datasets.Dataset.from_list(rows[::-1]).select(range(len(rows) - 1, -1, -1)).with_format("numpy"),
        lambda rows: [rows[:20], pd.DataFrame(rows[20:])],
    ],
    ids=["list", "iterator", "dataframe", "dataset", "arrays", "selection", "several"],
)
def test_in_memory_data_gives_the_files_result(convert, get_trained_run, tmp_path):
    data = {split: convert(build_hub_records("squad", split)) for split in ("train", "dev")}
    assert_same_results(train_tiny_model(tmp_path, data=data), get_trained_run("qanet"))


@pytest.mark.parametrize(("column", "answer"), [("answers", "Ida"), ("answer", "Ida"), ("answer", "193")])
def test_dataframe_with_empty_cells_equals_its_csv_file(column, answer, tmp_path):
    path, context = tmp_path / "data.csv", f"{answer} and {answer}"
    path.write_text(f"id,question,context,{column},answer_start,title\n7,Who?,{context},{answer},8,\n,Why?,Ida,,,\n")
    predictions = {"7": answer, "question-2": ""}
    runs = [spanlab.evaluate_model(predictions=predictions, data={"dev": dev}) for dev in (path, pd.read_csv(path))]
    expected, actual = (read_json_file(run.output_directory / "details.jsonl") for run in runs)
    assert actual == expected and [record["gold_span"] for record in actual] == [[8, 11], None]
    assert (runs[1].metrics["f1"], runs[1].metrics["total"]) == (100, 2)


def test_moved_run_on_in_memory_data_resumes_and_evaluates(get_trained_run, crash_at_step, tmp_path):
    data = {split: build_hub_records("squad", split) for split in ("train", "dev")}
    with crash_at_step(8):
        train_tiny_model(tmp_path / "run", data=data)
    directory = shutil.move(tmp_path / "run", tmp_path / "moved")
    files = list_files(directory)
    with pytest.raises(spanlab.InputError, match="content of data.train differs"):
        spanlab.train_model(resume=directory, data={"train": data["train"][1:]})
    assert list_files(directory) == files
    run = spanlab.train_model(resume=directory)
    assert_same_results(run, get_trained_run("qanet"))
    assert spanlab.evaluate_model(checkpoint=run, **CPU).metrics == run.metrics


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainer": {"lrr": 1}}, "trainer.lrr is not a setting: did you mean trainer.lr"),
        ({"epochs": 1}, "did you mean trainer.epochs"),
        ({"model": "qnet"}, "model=qnet is not known"),
        ({"model": {"name": "bidaf", "heads": 4}}, "model.heads=4 has no effect"),
        ({"model": {"heads": [2, 4]}}, "model.heads"),
        ({"data": [build_record()]}, 'as in data={"train": rows}'),
        ({"data": {"train": []}}, "data.train holds no questions"),
        ({"data": {"train": [build_record(), 5]}}, "data.train, row 2: expected a dict, not int"),
        ({"data": {"train": {"train": [], "test": []}}}, "For a DatasetDict, pass one split"),
        ({"data": {"train": [{"question": "Who?"}]}}, "question 1: 'context' should be text"),
        ({"resume": ""}, "resume is empty"),
    ],
)
def test_invalid_setting_is_refused_and_writes_no_files(settings, message, tmp_path):
    with pytest.raises(spanlab.InputError, match=message):
        spanlab.train_model(**settings, vectors="none", out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_values_need_no_quoting_and_may_be_numpy_scalars(tmp_path):
    out = tmp_path / "Ida's runs, día (2)=[007]"
    run = train_tiny_model(out, seed=np.int64(3), trainer={"steps": 1, "lr": np.float32(0.5), "crop": None})
    assert (run.output_directory, run.config["seed"]) == (out, 3)
    assert (run.config["trainer"]["lr"], run.config["trainer"]["crop"]) == (0.5, None)


def test_interrupt_names_the_python_call_that_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "fit", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match=re.escape(f"spanlab.train_model(resume='{tmp_path}')")):
        train_tiny_model(tmp_path)


def test_evaluate_model_matches_the_command_and_loads_its_pipeline(get_trained_run, tmp_path, monkeypatch):
    reader, facts = get_trained_run("reader"), get_trained_run("facts")
    arguments = ["data=hotpot_sample", "thresholds.score=0.1", "model.max_answer=2", "device=cpu", "precision=fp32"]
    run_cli("evaluate", f"checkpoint={reader}", f"facts={facts}", *arguments, f"out={tmp_path / 'expected'}")
    with contextlib.chdir(reader.parent):
        run = spanlab.evaluate_model(
            checkpoint=reader.name,
            facts=spanlab.Run(facts),
            data="hotpot_sample",
            thresholds=spanlab.Thresholds(score=0.1),
            model={"max_answer": 2},
            out=tmp_path / "actual",
            **CPU,
        )
    assert run.metrics == read_json_file(tmp_path / "expected/metrics.json")
    assert run.predictions == read_json_file(tmp_path / "expected/predictions.json")
    record = read_json_file(SAMPLE_DIRECTORY / "hotpot-dev.json")[0]
    answer = run.load_model().answer(record["question"], record["context"])
    assert answer.text == run.predictions["answer"][record["_id"]]
    assert [[fact.title, fact.index] for fact in answer.facts] == run.predictions["sp"][record["_id"]]


def test_run_displays_its_scores_and_escapes_its_path(tmp_path):
    data = {"dev": [build_record(id=1), build_record(id=2)]}
    run = spanlab.evaluate_model(predictions={1: "Ida", 2: "bees"}, data=data, out=tmp_path / "<b>")
    assert "F1 50.00, EM 50.00" in repr(run) and "F1 50.00, EM 50.00" in run._repr_html_()
    assert "&lt;b&gt;" in run._repr_html_()
    with pytest.raises(spanlab.InputError, match="has only predictions"):
        run.load_model()


def test_compare_runs_and_write_report_match_the_commands(get_trained_run, tmp_path, capsys):
    a, b = spanlab.Run(get_trained_run("qanet")), spanlab.Run(get_trained_run("bidaf"))
    capsys.readouterr()
    run_cli("compare", a.output_directory, b.output_directory, "--json")
    assert spanlab.compare_runs(a, [b]).to_dict() == json.loads(capsys.readouterr().out)
    run_cli("report", a.output_directory, b.output_directory, "--out", tmp_path / "expected.html")
    paths = [spanlab.write_report(a, b, out=tmp_path / "actual.html"), tmp_path / "expected.html"]
    actual, expected = (re.sub(r"base64,[^\"]+", "", path.read_text()) for path in paths)  # figures have timestamps
    assert actual == expected and f"<td>{a.metrics['f1']:.2f}</td>" in actual


@pytest.mark.parametrize("convert", [np.array, lambda texts: pd.Series(texts, index=[7, 3]), tuple, pd.Index])
def test_answer_accepts_arrays_and_series(convert, get_trained_run):
    model = spanlab.Run(get_trained_run("qanet")).load_model()
    questions, contexts = ["Who?", "Where?"], ["Ida keeps bees.", "In Tarvik."]
    assert model.answer(convert(questions), convert(contexts)) == model.answer(questions, contexts)
    assert model.answer(np.str_("Who?"), convert(contexts)) == model.answer("Who?", contexts)


def test_several_training_files_equal_their_concatenation(get_tiny_model_args, get_trained_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = build_hub_records("squad", "train")
    Path("1").write_text(json.dumps(records[:100]))
    Path("b.jsonl").write_text("\n".join(map(json.dumps, records[100:])))
    settings = ["data.train=[1,b.jsonl]", f"data.dev={DEV_PATH}", "vectors=none", "trainer.validations=2"]
    run_cli("train", *get_tiny_model_args("qanet"), *settings, "trainer.steps=12", "out=run")
    assert_same_results("run", get_trained_run("qanet"))
    assert read_json_file("run/run.json")["data"]["train"]["files"] == ["1", "b.jsonl"]


def test_mixed_layouts_train_a_span_model_but_are_not_scored_together(tmp_path):
    paths = [TRAIN_PATH, SAMPLE_DIRECTORY / "hotpot-train.json"]
    with pytest.raises(spanlab.InputError, match="mix single-passage and multi-hop questions"):
        train_tiny_model(tmp_path, data={"train": paths})
    train_tiny_model(tmp_path, data={"train": paths, "dev": DEV_PATH}, trainer={"steps": 1})
    assert read_json_file(tmp_path / "run.json")["questions"] == 252 + 32 - 6  # QANet omits the yes/no questions
