"""`init=RUN` starts any model from a saved one."""

import shutil

import pytest
import torch
from support import (
    CASES_DIRECTORY,
    FACT_MODELS,
    build_record,
    get_sample_path,
    load_resume_weights,
    read_json_file,
    run_cli,
)

import spanlab
from spanlab.api.training import build_train_config
from spanlab.config.composition import compose_request

ONE_STEP_ARGS = ["trainer.steps=1", "trainer.validations=1", "device=cpu", "precision=fp32"]
VECTORS_PATH = CASES_DIRECTORY / "edge-case-vectors.txt"


@pytest.mark.parametrize("name", ["bidaf-attention", "qanet-deep", "facts", "fact_encoder", "reader"])
def test_init_starts_with_the_saved_models_settings_and_scores(name, get_trained_run, tmp_path):
    initial_run = get_trained_run(name)
    run_cli("train", f"init={initial_run}", *ONE_STEP_ARGS, f"out={tmp_path}")
    first_entry, expected = read_json_file(tmp_path / "history.jsonl")[0], read_json_file(initial_run / "metrics.json")
    keys = ["sp_f1", "sp_prec"] if name in FACT_MODELS else ["f1", "best_f1"]
    assert [first_entry["step"], *(first_entry[f"dev/{key}"] for key in keys)] == [0, *(expected[key] for key in keys)]
    actual_card, expected_card = (read_json_file(path / "model/model.json") for path in (tmp_path, initial_run))
    assert actual_card["model"] == expected_card["model"]


@pytest.mark.parametrize("vectors", ["none", VECTORS_PATH])
def test_init_keeps_the_weights_and_vocabulary_on_other_data(vectors, get_trained_run, tmp_path):
    initial_run = spanlab.Run(get_trained_run("bidaf", f"vectors={vectors}"))
    rows = [build_record(context="Ida keeps zebus.")]
    trainer = {"steps": 1, "lr": 1e-12}
    run = spanlab.train_model(init=initial_run, data={"train": rows, "dev": rows}, trainer=trainer, out=tmp_path)
    expected, actual = (
        item.load_model(precision="fp32").answer("Who?", "The null 1932.") for item in (initial_run, run)
    )
    assert actual.no_answer_score == pytest.approx(expected.no_answer_score, abs=1e-5)
    evaluation = spanlab.evaluate_model(checkpoint=run, data={"dev": get_sample_path("bidaf", "train"), "dev_limit": 5})
    assert evaluation.metrics["diagnostics"]["trained_on"] == 5


@pytest.mark.parametrize(
    ("name", "argument", "message"),
    [
        ("qanet", "model=bidaf", "holds a qanet model, not a bidaf model: pass model=qanet"),
        ("qanet", "model.hidden=32", "do not fit model.hidden=32 (saved: 16)"),
        ("qanet", "model.blocks=2", "do not fit model.blocks=2 (saved: 1)"),
        ("qanet", f"vectors={VECTORS_PATH}", "differs from the vectors of init="),
        ("reader", "model.encoder=other", "model.encoder has no effect with init="),
        ("qanet", "init=absent", "init=absent is not a run or a saved model"),
    ],
)
def test_incompatible_setting_is_refused(name, argument, message, get_trained_run, run_cli_expecting_error, tmp_path):
    arguments = [f"init={get_trained_run(name)}", argument, *ONE_STEP_ARGS, f"out={tmp_path / 'run'}"]
    assert message in run_cli_expecting_error("train", *arguments)
    assert not list(tmp_path.iterdir())


def test_resume_follows_a_moved_init_and_refuses_a_different_one(
    get_trained_run, crash_at_step, run_cli_expecting_error, tmp_path
):
    initial_model = shutil.copytree(get_trained_run("qanet") / "model", tmp_path / "initial")
    arguments = [f"init={initial_model}", "vectors=none", *ONE_STEP_ARGS, "trainer.steps=4", "trainer.save_every=2"]
    run_cli("train", *arguments, f"out={tmp_path / 'expected'}")
    with crash_at_step(3):
        run_cli("train", *arguments, f"out={tmp_path / 'actual'}")
    resume = ["train", f"resume={tmp_path / 'actual'}"]
    assert "content of init differs" in run_cli_expecting_error(*resume, f"init={get_trained_run('qanet', 'seed=2')}")
    run_cli(*resume, f"init={initial_model.rename(tmp_path / 'moved')}")
    actual, expected = (load_resume_weights(tmp_path / name) for name in ("actual", "expected"))
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.parametrize("key", ["init", "model.encoder"])
def test_explicit_overlap_is_not_extended_by_the_saved_models_setting(key, get_trained_run):
    request = compose_request("train", ["model=reader", f"{key}={get_trained_run('reader')}", "model.overlap=8"])
    config = build_train_config(request)
    assert (config.model.overlap, config.model.extend_overlap) == (8, False)
