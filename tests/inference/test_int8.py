import logging
from importlib.util import find_spec

import pytest
from support import SAMPLE_DIRECTORY, read_json_file, run_cli

import spanlab
from spanlab.data.files import read_dataset
from spanlab.io.paths import get_cache_directory

requires_onnxruntime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs onnxruntime")


@requires_onnxruntime
@pytest.mark.parametrize("name", ["reader", "reader-modernbert"])
def test_int8_is_close_to_fp32_and_batch_invariant(name, get_trained_run):
    examples = read_dataset([SAMPLE_DIRECTORY / "squad-dev.json"]).examples[::5]
    questions, contexts = [e.question for e in examples] + ["Who?"], [e.context for e in examples] + [""]
    fp32_model, int8_model = (
        spanlab.load(get_trained_run(name), device="cpu", precision=precision) for precision in ("fp32", "int8")
    )
    expected, actual = (
        [a.no_answer_score for a in model.answer(questions, contexts)] for model in (fp32_model, int8_model)
    )
    assert actual == pytest.approx(expected, abs=0.1) and actual != expected
    assert int8_model.answer(questions[3], contexts[3]).no_answer_score == actual[3]


@requires_onnxruntime
def test_pipeline_runs_in_int8_and_rebuilds_corrupted_conversion(get_trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root.manager, "disable", logging.DEBUG)
    spanlab.load(get_trained_run("reader"), precision="int8")
    for file in get_cache_directory("int8").glob("*"):
        file.write_bytes(file.read_bytes()[:1000])
    models = [f"checkpoint={get_trained_run('reader')}", f"facts={get_trained_run('facts')}"]
    run_cli("evaluate", *models, "data=hotpot_sample", "precision=int8", f"out={tmp_path}")
    assert read_json_file(tmp_path / "run.json")["hardware"][0]["precision"] == "int8"
    assert logging.root.manager.disable == logging.DEBUG
    assert "joint_f1" in read_json_file(tmp_path / "metrics.json")


def test_int8_is_refused_except_for_reader_inference(get_trained_run, run_cli_expecting_error):
    assert "not for qanet" in run_cli_expecting_error(
        "evaluate", f"checkpoint={get_trained_run('qanet')}", "precision=int8"
    )
    assert "is for evaluating a reader" in run_cli_expecting_error("train", "model=reader", "precision=int8")


def test_int8_without_onnxruntime_names_the_python_version_and_the_extra(
    get_trained_run, run_cli_expecting_error, monkeypatch
):
    monkeypatch.setattr("spanlab.inference.quantization.find_spec", lambda name: None)
    message = run_cli_expecting_error("evaluate", f"checkpoint={get_trained_run('reader')}", "precision=int8")
    assert "Python 3.14" in message and ".[int8]" in message
