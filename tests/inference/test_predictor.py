import json
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_DIRECTORY, SPAN_MODELS, read_json_file, run_cli

import spanlab
from spanlab.data.files import read_dataset
from spanlab.metrics.text import normalize_answer

PASSAGE = "Ida Marlow keeps bees in Tarvik. Ida Marlow sells the honey."


@pytest.fixture(scope="module")
def get_loaded_model(get_trained_run):
    models = {}
    return lambda name: (
        models.get(name) or models.setdefault(name, spanlab.load(get_trained_run(name), precision="fp32"))
    )


@pytest.mark.parametrize("name", SPAN_MODELS)
@given(question=st.text(max_size=20), context=st.text() | st.text("a🧣é \u0301\xa0\r\n[SEP]"))
def test_answer_is_a_slice_of_any_passage(name, question, context, get_loaded_model):
    for answer in get_loaded_model(name).answer(question, context, n_best=3).n_best:
        assert answer.text == context[answer.start : answer.end] == answer.text.strip() != ""


@pytest.mark.parametrize("name", ["qanet", "reader"])
def test_n_best_answers_are_distinct(name, get_loaded_model):
    answer = get_loaded_model(name).answer("Who keeps bees?", PASSAGE, n_best=8, no_answer=1e3)
    probabilities = [item.probability for item in answer.n_best]
    assert len({normalize_answer(item.text) for item in answer.n_best}) == 8
    assert min(probabilities) >= 0 and sum(probabilities) <= 1
    single = get_loaded_model(name).answer("Who keeps bees?", PASSAGE, no_answer=1e3)
    assert (
        (single.text, single.probability)
        == (answer.text, answer.probability)
        == (answer.n_best[0].text, probabilities[0])
    )


def test_single_batched_and_validated_answers_agree(get_loaded_model, get_trained_run):
    examples = read_dataset([SAMPLE_DIRECTORY / "squad-dev.json"]).examples
    batched = get_loaded_model("bidaf").answer([e.question for e in examples], [e.context for e in examples])
    details = read_json_file(get_trained_run("bidaf") / "details.jsonl")
    for example, answer, detail in list(zip(examples, batched, details, strict=True))[::7]:
        single = get_loaded_model("bidaf").answer(example.question, example.context)
        assert single.text == answer.text == detail["text"]
        assert [single.probability, answer.probability] == pytest.approx([detail["probability"]] * 2, abs=1e-4)


def test_threaded_inference_equals_sequential(get_trained_run, request):
    examples = read_dataset([SAMPLE_DIRECTORY / "squad-dev.json"]).examples
    model = spanlab.load(get_trained_run("qanet"), device="cpu", precision="fp32", batch_tokens=256)
    single = model.compute_scores(examples)
    request.getfixturevalue("use_two_threads")
    assert model.compute_scores(examples) == single and torch.get_num_threads() == 2


def test_answer_pairs_one_string_with_each_item_of_a_list(get_loaded_model):
    model = get_loaded_model("qanet")
    assert model.answer([], []) == []
    assert model.answer(["Who?", "Where?"], PASSAGE) == model.answer(["Who?", "Where?"], [PASSAGE, PASSAGE])


@pytest.mark.parametrize(
    ("name", "question", "context", "message"),
    [
        ("qanet", ["a", "b"], ["c"], "2 questions do not pair with 1 contexts"),
        ("qanet", "a", None, "context, if not text, should be a list, not missing"),
        ("qanet", "a", ["b", float("nan")], "context 1 should be text, not float nan"),
        ("qanet", "a", "\ud800", "context 0 holds half of a surrogate pair at character 0"),
        ("qanet", "a", "b" * 2_000_001, "2,000,001 characters in the passage are over the limit"),
        ("facts", "Who?", PASSAGE, "a facts model gives no answers"),
    ],
    ids=["lengths", "none", "nan", "surrogate", "limit", "facts"],
)
def test_answer_refuses_invalid_arguments_with_the_cause(name, question, context, message, get_loaded_model):
    with pytest.raises(spanlab.InputError, match=message):
        get_loaded_model(name).answer(question, context)


def test_predict_offsets_count_original_line_endings(get_trained_run, tmp_path, capsys):
    text = "Notice:\r\n\r\nIda's bees (Tarvik), 1911=ok.\r\n"
    (tmp_path / "page.txt").write_bytes(text.encode("utf-8-sig"))
    directory = get_trained_run("qanet")
    capsys.readouterr()
    run_cli(
        "predict",
        directory,
        "--question",
        "Who's that, (a=b)?",
        "--context-file",
        tmp_path / "page.txt",
        "--json",
        "--n-best",
        9,
    )
    candidates = json.loads(capsys.readouterr().out)["n_best"]
    assert len(candidates) == 9 and all(text[item["start"] : item["end"]] == item["text"] for item in candidates)


def test_fitted_threshold_applies_on_request_with_caveat(get_trained_run, tmp_path, capsys, get_loaded_model):
    directory = get_trained_run("qanet")
    metrics, decoding_config = (
        read_json_file(directory / "metrics.json"),
        read_json_file(directory / "model/model.json")["traits"],
    )
    articles = (
        read_json_file(SAMPLE_DIRECTORY / "squad-dev.json")["data"]
        + read_json_file(SAMPLE_DIRECTORY / "squad-train.json")["data"]
    )
    (tmp_path / "both.json").write_text(json.dumps({"data": articles}))
    fitted = ["evaluate", f"checkpoint={directory}", "precision=fp32", "device=cpu", "thresholds.no_answer=fitted"]
    run_cli(*fitted, f"out={tmp_path / 'dev'}")
    assert read_json_file(tmp_path / "dev/metrics.json")["f1"] == pytest.approx(metrics["best_f1"])
    run_cli(*fitted, f"data.dev={tmp_path / 'both.json'}", f"out={tmp_path / 'both'}")
    assert "on 322 questions, with a threshold fitted on 70 of them" in capsys.readouterr().out
    model = get_loaded_model("qanet")
    assert model.answer("Who?", PASSAGE, no_answer="fitted") == model.answer(
        "Who?", PASSAGE, no_answer=decoding_config["no_answer"]
    )


@pytest.mark.parametrize(
    ("file", "corrupt", "message"),
    [
        ("model.json", lambda text: text.replace(b'"format": 4', b'"format": 99'), "model format 99"),
        ("model.json", lambda text: text.replace(b'"qanet"', b'"os.system"'), "no model is called 'os.system'"),
        ("model.json", lambda text: b"{}", "not a spanlab model card"),
        ("model.safetensors", lambda content: content[:100], "corrupted"),
        ("words.npy", lambda content: b"", "incomplete"),
    ],
)
def test_invalid_model_directory_is_refused_with_cause(file, corrupt, message, get_trained_run, tmp_path):
    directory = shutil.copytree(get_trained_run("qanet") / "model", tmp_path / "model")
    (directory / file).write_bytes(corrupt((directory / file).read_bytes()))
    with pytest.raises(spanlab.InputError, match=message):
        spanlab.load(directory)


@pytest.mark.parametrize("saved_by", ["spanlab", "transformers"])
def test_reader_checkpoint_cannot_run_custom_code(saved_by, get_tiny_model_args, get_trained_run, tmp_path):
    (encoder_directory,) = (
        setting.partition("=")[2] for setting in get_tiny_model_args("reader") if setting.startswith("model.encoder=")
    )
    original, name = (
        (get_trained_run("reader") / "model", "encoder.json")
        if saved_by == "spanlab"
        else (encoder_directory, "config.json")
    )
    directory = shutil.copytree(original, tmp_path / "model")
    (directory / "own.py").write_text("raise SystemError")
    classes = dict.fromkeys(["AutoConfig", "AutoModelForQuestionAnswering"], "own.Thing")
    settings = read_json_file(directory / name) | {"auto_map": classes, "attn_implementation": "no such kernel"}
    (directory / name).write_text(json.dumps(settings))
    assert spanlab.load(directory).answer("Who?", PASSAGE) == spanlab.load(original).answer("Who?", PASSAGE)
    (directory / name).write_text(json.dumps(settings | {"model_type": "own"}))
    with pytest.raises(spanlab.InputError, match="model_type=own|custom code"):
        spanlab.load(directory)
