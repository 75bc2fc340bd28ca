"""Invariants of every architecture."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import (
    ALL_MODELS,
    CASES_DIRECTORY,
    FACT_MODELS,
    MAIN_MODELS,
    build_untrained_state,
    get_sample_path,
    read_json_file,
    run_cli,
)

import spanlab
from spanlab.checkpoints.saving import save_model
from spanlab.data.files import read_dataset
from spanlab.inference.predictor import Predictor
from spanlab.models.layers import MASKED
from spanlab.runtime.device import Runtime


def select_unmasked_logits(output, row):
    output = getattr(output, "facts", output)
    parts = [output] if isinstance(output, torch.Tensor) else [part for part in output if part is not None]
    return torch.cat([part[row][part[row] > MASKED / 2] for part in parts])


@pytest.mark.parametrize("uses_edge_cases", [False, True])
@pytest.mark.parametrize("name", ALL_MODELS)
def test_logits_are_invariant_to_padding_and_batch_composition(name, uses_edge_cases, get_tiny_model_args):
    file = (
        CASES_DIRECTORY / f"edge-case-{'hotpot' if name in FACT_MODELS else 'squad'}.json" if uses_edge_cases else None
    )
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name), file)
    row_indices = np.argsort(dataset.lengths)[:: max(len(dataset.lengths) // 8, 1)]
    with torch.no_grad():
        batched = model.network.eval()(dataset.collate(row_indices, None)[0])
        for index, row in enumerate(row_indices):
            single = select_unmasked_logits(model.network(dataset.collate(np.array([row]), None)[0]), 0)
            assert len(single)
            torch.testing.assert_close(select_unmasked_logits(batched, index), single, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_overfits_a_few_examples(name, get_tiny_model_args, tmp_path):
    file = get_sample_path(name, "train")
    data = [f"data.train={file}", f"data.dev={file}", "data.train_limit=6", "data.dev_limit=6"]
    # A first stage scores the training questions out of fold, so that nothing can memorize them.
    data.append("model.candidates=null" if name == "fact_encoder" else "vectors=none")
    run_cli(
        "train",
        *get_tiny_model_args(name),
        *data,
        "trainer.steps=100",
        "trainer.validations=1",
        f"out={tmp_path}",
    )
    metrics = read_json_file(tmp_path / "metrics.json")
    assert metrics["sp_em"] == 1 if name in FACT_MODELS else metrics["exact"] == 100


@pytest.mark.parametrize("name", ALL_MODELS)
def test_save_and_load_round_trip_preserves_scores(name, get_tiny_model_args, tmp_path):
    model = build_untrained_state(get_tiny_model_args(name)).model
    save_model(model, tmp_path / "saved")
    moved = shutil.move(tmp_path / "saved", tmp_path / "moved")
    examples = read_dataset([get_sample_path(name, "dev")]).examples
    before = Predictor(model, Runtime.select("cpu", "fp32")).compute_scores(examples, n_best=3)
    assert spanlab.load(moved, device="cpu", precision="fp32").compute_scores(examples, n_best=3) == before
    assert not any(str(tmp_path.parent).encode() in file.read_bytes() for file in moved.iterdir())


@pytest.mark.parametrize(("name", "precision"), [(n, "fp32") for n in ALL_MODELS] + [(n, "bf16") for n in MAIN_MODELS])
def test_evaluate_reproduces_validation(name, precision, get_trained_run, tmp_path):
    directory = get_trained_run(name, *(["precision=bf16"] if precision == "bf16" else []))
    run_cli("evaluate", f"checkpoint={directory}", "device=cpu", f"precision={precision}", f"out={tmp_path}")
    for file in ("metrics.json", "predictions.json", "details.jsonl"):
        assert read_json_file(tmp_path / file) == read_json_file(directory / file)


@pytest.mark.parametrize(
    ("name", "extra"),
    [(name, []) for name in ALL_MODELS]
    + [("qanet", ["precision=bf16"]), ("bidaf-rows", ["trainer.optimizer=adadelta"])],
)
def test_resumed_run_ends_with_the_same_weights(
    name, extra, get_tiny_model_args, get_trained_run, tmp_path, crash_at_step
):
    reference_run = get_trained_run(name, *extra)
    with crash_at_step(9):  # the save at step 7 is in mid-epoch, and after the first validation
        run_cli(
            "train",
            *get_tiny_model_args(name),
            *extra,
            "trainer.steps=12",
            "trainer.validations=2",
            "trainer.save_every=7",
            f"out={tmp_path}",
        )
    run_cli("train", f"resume={tmp_path}")

    assert read_json_file(tmp_path / "run.json")["hardware"][-1]["step"] == 7
    actual, reference = (torch.load(directory / "resume.pt")["parts"] for directory in (tmp_path, reference_run))
    for part in ("network", "average"):
        torch.testing.assert_close(actual[part], reference[part], atol=0, rtol=0)
    torch.testing.assert_close(
        *(load_file(f / "model/model.safetensors") for f in (tmp_path, reference_run)), atol=0, rtol=0
    )
    assert read_json_file(tmp_path / "metrics.json") == read_json_file(reference_run / "metrics.json")
    losses = [
        [entry.get("train/loss") for entry in read_json_file(directory / "history.jsonl")]
        for directory in (tmp_path, reference_run)
    ]
    assert losses[0] == losses[1]
