"""`spanlab export` and `spanlab calibrate`"""

import pytest
import torch
import transformers
from support import SAMPLE_DIRECTORY, build_record, read_json_file, run_cli

import spanlab
from spanlab.checkpoints.loading import load_model
from spanlab.data.example import Example

DEV_PATH = SAMPLE_DIRECTORY / "squad-dev.json"
QUESTIONS, CONTEXTS = ["Who keeps BEES?", "Where?"], ["Ida Marlow keeps bees at Café Noël, in Tarvik.", "Here."]


def assert_logits_equal_ours(checkpoint, encoding, start_logits, end_logits):
    model = load_model(checkpoint)
    corpus, windows, _, _ = model.task.featurize(
        list(map(Example, "ab", QUESTIONS, CONTEXTS, strict=True)), use_cache=False
    )
    batch = model.task.featurizer.build_collator(corpus.tokens)(windows)
    assert batch.ids[batch.mask].tolist() == encoding["input_ids"][encoding["attention_mask"] == 1].tolist()
    with torch.no_grad():
        expected = model.network.eval()(batch)
    for actual, reference in ((start_logits, expected.start), (end_logits, expected.end)):
        actual = torch.as_tensor(actual).gather(1, batch.pointable)
        torch.testing.assert_close(actual[batch.pointable_mask], reference[batch.pointable_mask], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["reader", "reader-distilbert", "reader-roberta", "reader-modernbert"])
def test_transformers_loads_the_export_with_our_logits(name, get_trained_run, tmp_path):
    run_cli("export", get_trained_run(name), "--out", tmp_path)
    encoding = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        QUESTIONS, CONTEXTS, padding=True, return_tensors="pt"
    )
    output = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path)(**encoding)
    assert_logits_equal_ours(get_trained_run(name), encoding, output.start_logits, output.end_logits)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert f"F1 {read_json_file(get_trained_run(name) / 'metrics.json')['f1']:.2f}" in card and "yes or no" in card
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_onnx_runtime_runs_the_export_with_our_logits(get_trained_run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run_cli("export", get_trained_run("reader"), "--out", tmp_path, "--format", "onnx")
    encoding = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        QUESTIONS, CONTEXTS, padding=True, return_tensors="np"
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_logits_equal_ours(get_trained_run("reader"), encoding, *session.run(None, dict(encoding)))
    assert session.run(None, {key: value[:1] for key, value in encoding.items()})[0].shape[0] == 1
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_export_refuses_a_word_model_and_a_used_directory(get_trained_run, tmp_path, run_cli_expecting_error):
    assert "is a qanet model" in run_cli_expecting_error("export", get_trained_run("qanet"), "--out", tmp_path / "new")
    (tmp_path / "notes.txt").touch()
    assert "is in use" in run_cli_expecting_error("export", get_trained_run("reader"), "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_calibrate_reproduces_what_training_fitted(get_trained_run, tmp_path):
    directory = get_trained_run("qanet")
    run_cli("calibrate", directory, "--dev", DEV_PATH, "--out", tmp_path, "--precision", "fp32")
    actual, expected = (read_json_file(path / "model.json")["traits"] for path in (tmp_path, directory / "model"))
    assert actual == expected | {"no_answer": pytest.approx(expected["no_answer"], abs=1e-4)}


def test_calibrated_published_reader_has_the_best_threshold_and_its_own_weights(get_published_reader, tmp_path):
    source = get_published_reader(abstains=False)
    directory = spanlab.calibrate_model(source, dev=DEV_PATH, out=tmp_path / "calibrated", precision="bf16")
    assert load_model(directory).hash_weights() == load_model(source).hash_weights()
    settings = {"checkpoint": directory, "data": {"dev": DEV_PATH}, "precision": "bf16"}
    metrics = spanlab.evaluate_model(**settings, thresholds={"no_answer": "fitted"}).metrics
    assert (
        metrics["f1"] == pytest.approx(metrics["best_f1"]) and metrics["diagnostics"]["fitted_on"] == metrics["total"]
    )


def test_calibrate_refuses_too_few_questions(get_trained_run, write_json_file, tmp_path, run_cli_expecting_error):
    command = [
        "calibrate",
        get_trained_run("qanet"),
        "--dev",
        write_json_file([build_record()]),
        "--out",
        tmp_path / "new",
    ]
    assert "expected at least 50" in run_cli_expecting_error(*command) and not (tmp_path / "new").exists()
