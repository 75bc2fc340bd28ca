"""A transformers checkpoint loads whole and answers as stock transformers does, or is refused with the cause."""

import json
import shutil
from pathlib import PureWindowsPath

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import build_untrained_state, get_tiny_encoder, read_json_file, run_cli
from tiny_families import write_tiny_checkpoint
from transformers.models.auto.modeling_auto import MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES

import spanlab
from spanlab.checkpoints.layout import resolve_checkpoint

QUESTION, CONTEXT = "Who keeps bees?", "Ida keeps bees in the town, and the town is old."
REFUSED_FAMILIES = {"layoutlmv3", "lilt", "lxmert"}  # they read images or page layouts
UNBUILDABLE_FAMILIES = {"layoutlmv2"}  # it needs detectron2
SHORT_TRAINING = ["model=reader", "trainer.steps=2", "data.train_limit=4", "data.dev_limit=2", "device=cpu"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def checkpoint(get_tiny_model_args, tmp_path):
    return shutil.copytree(get_tiny_encoder(get_tiny_model_args), tmp_path / "checkpoint")


def edit_config(directory, **changes):
    (directory / "config.json").write_text(json.dumps(read_json_file(directory / "config.json") | changes))


def compute_reference_score(directory, uses_types):
    """The no-answer score of stock transformers."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    pair = tokenizer(QUESTION, CONTEXT, return_tensors="pt", return_token_type_ids=uses_types)
    with torch.no_grad():
        output = transformers.AutoModelForQuestionAnswering.from_pretrained(directory)(**pair)
    indices = [index for index, sequence in enumerate(pair.sequence_ids()) if sequence == 1]
    scores = output.start_logits[0, :, None] + output.end_logits[0]
    return (scores[0, 0] - max(scores[first, last] for first in indices for last in indices if first <= last)).item()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", sorted(MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES.keys() - UNBUILDABLE_FAMILIES))
def test_family_matches_stock_transformers_in_any_batch_or_is_refused(family, get_tiny_model_args, tmp_path):
    needs_byte_pairs = family in ("longformer", "qwen2")
    tokenizer_directory = get_tiny_encoder(get_tiny_model_args, "reader-roberta" if needs_byte_pairs else "reader")
    write_tiny_checkpoint(tmp_path, family, tokenizer_directory)
    if family in REFUSED_FAMILIES:
        with pytest.raises(spanlab.InputError, match=f"model_type={family} is not supported"):
            spanlab.load(tmp_path)
        return
    model = spanlab.load(tmp_path, device="cpu", precision="fp32", max_answer=100)
    answers = [model.answer(QUESTION, CONTEXT), model.answer(QUESTION, [CONTEXT, CONTEXT * 40])[0]]
    reference = compute_reference_score(tmp_path, model.model.network.uses_types)
    assert [answer.no_answer_score for answer in answers] == pytest.approx([reference] * 2, abs=1e-3, rel=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["bart", "convbert", "deberta", "splinter"])
def test_family_trains_and_reloads_where_bf16_is_native(family, get_tiny_model_args, tmp_path, monkeypatch):
    monkeypatch.setattr("spanlab.runtime.device.get_native_precision", lambda device: "bf16")
    directory = write_tiny_checkpoint(tmp_path / family, family, get_tiny_encoder(get_tiny_model_args))
    run_cli("train", *SHORT_TRAINING, f"model.encoder={directory}", f"out={tmp_path / 'run'}")
    run_cli("evaluate", f"checkpoint={tmp_path / 'run'}", "device=cpu", f"out={tmp_path / 'again'}")
    assert read_json_file(tmp_path / "again/details.jsonl") == read_json_file(tmp_path / "run/details.jsonl")
    assert read_json_file(tmp_path / "run/run.json")["hardware"][0]["precision"] == (
        "fp32" if family == "deberta" else "bf16"
    )


@pytest.mark.parametrize(("family", "label_count"), [("bert", 1), ("bert", 3), ("modernbert", 2), ("modernbert", 3)])
def test_classifier_is_refused_for_inference_but_trains(
    family, label_count, get_tiny_model_args, tmp_path, run_cli_expecting_error
):
    classifier = transformers.AutoModelForSequenceClassification
    directory = write_tiny_checkpoint(
        tmp_path / family, family, get_tiny_encoder(get_tiny_model_args), classifier, num_labels=label_count
    )
    assert "has not been trained to answer" in run_cli_expecting_error("evaluate", f"checkpoint={directory}")
    run_cli("train", *SHORT_TRAINING, f"model.encoder={directory}", f"out={tmp_path / 'run'}")
    assert read_json_file(tmp_path / "run/history.jsonl")[0]["step"] == 1


@pytest.mark.parametrize("family", ["bart", "distilbert", "funnel", "gpt2", "mt5"])
@pytest.mark.parametrize("dropout", [0, 0.5])
def test_dropout_setting_replaces_the_familys_own_rates(family, dropout, get_tiny_model_args, tmp_path):
    directory = write_tiny_checkpoint(tmp_path, family, get_tiny_encoder(get_tiny_model_args))
    model, rows, _ = build_untrained_state(["model=reader", f"model.encoder={directory}", f"model.dropout={dropout}"])
    batch, _ = rows.collate(np.arange(2), None)
    first, second = (model.network.train()(batch).start for _ in range(2))
    assert torch.equal(first, second) == (dropout == 0)


def test_return_dict_false_changes_nothing(checkpoint):
    expected = spanlab.load(checkpoint).answer(QUESTION, CONTEXT)
    edit_config(checkpoint, return_dict=False)
    assert spanlab.load(checkpoint).answer(QUESTION, CONTEXT) == expected


def remove_tokenizer(directory):
    for path in directory.glob("tokenizer*"):
        path.unlink()


def prefix_weights(directory):
    path = directory / "model.safetensors"
    save_file({f"module.{name}": value.clone() for name, value in load_file(path).items()}, path)


def truncate_weights(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (remove_tokenizer, "has no tokenizer files"),
        (prefix_weights, "it has module.bert."),
        (truncate_weights, "cannot load the weights"),
        (lambda directory: (directory / "model.safetensors").write_bytes(LFS_POINTER), "is a Git LFS pointer"),
        (lambda directory: (directory / "model.safetensors").unlink(), "cannot load the weights"),
        (lambda directory: (directory / "tokenizer.json").write_text("{}"), "cannot load the tokenizer"),
        (lambda directory: edit_config(directory, num_hidden_layers=1), "more layers than its config.json"),
        (lambda directory: edit_config(directory, num_hidden_layers=3), "layer.2"),
        (lambda directory: edit_config(directory, intermediate_size=8), "has another shape"),
        (lambda directory: edit_config(directory, vocab_size=10), "another model's tokenizer"),
    ],
)
def test_incomplete_checkpoint_is_refused_with_the_cause(corrupt, cause, checkpoint, run_cli_expecting_error):
    corrupt(checkpoint)
    assert cause in run_cli_expecting_error("evaluate", f"checkpoint={checkpoint}")
    assert cause in run_cli_expecting_error("train", *SHORT_TRAINING, f"model.encoder={checkpoint}")


def test_hub_name_survives_windows_paths_and_a_local_directory_named_like_its_owner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deepset").mkdir()
    assert (
        resolve_checkpoint("deepset/roberta")
        == resolve_checkpoint(PureWindowsPath("deepset/roberta"))
        == "deepset/roberta"
    )
