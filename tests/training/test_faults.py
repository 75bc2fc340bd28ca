"""Fault injection: after each fault, the run must resume without loss."""

import errno
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import SAMPLE_DIRECTORY, load_resume_weights, read_json_file, run_cli

import spanlab
from spanlab.cli.main import main
from spanlab.models.qanet import QANet
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.training.history import HistoryWriter
from spanlab.training.trainer import Trainer
from spanlab.training.validation import Validator

SHORT_RUN_ARGS = ["trainer.steps=12", "trainer.validations=2"]


def assert_same_run(directory, reference_run):
    torch.testing.assert_close(load_resume_weights(directory), load_resume_weights(reference_run), atol=0, rtol=0)
    torch.testing.assert_close(
        *(load_file(f / "model/model.safetensors") for f in (directory, reference_run)), atol=0, rtol=0
    )
    for name in ("metrics.json", "model/model.json"):
        assert read_json_file(directory / name) == read_json_file(reference_run / name)
    assert not list(directory.rglob("*.part"))


def test_run_resumes_after_kill_during_any_write(get_tiny_model_args, get_trained_run, tmp_path, monkeypatch):
    """A copy of the directory in the middle of each write simulates a kill at that point."""
    reference_run, out, snapshots, replace = get_trained_run("qanet"), tmp_path / "run", [], Path.replace

    def snapshot_and_replace(temporary_path, path):
        if out in path.parents:
            snapshots.append(shutil.copytree(out, tmp_path / f"{len(snapshots)}-{path.name}"))
            os.truncate(snapshots[-1] / temporary_path.relative_to(out), temporary_path.stat().st_size // 2)
        return replace(temporary_path, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_and_replace)
        run_cli("train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={out}")
    assert {"resume.pt", "model.safetensors", "metrics.json"} < {path.name.partition("-")[2] for path in snapshots}
    for directory in snapshots:
        if (directory / "model/model.json").exists():
            assert spanlab.load(directory).answer("Who?", "Ida keeps bees.").n_best
        has_started = (directory / "config.yaml").exists()
        run_cli(
            "train",
            *(
                [f"resume={directory}"]
                if has_started
                else [*get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={directory}"]
            ),
        )
        assert_same_run(directory, reference_run)


def test_process_killed_while_it_saves_resumes(get_tiny_model_args, get_trained_run, tmp_path):
    script = """
import os, signal, sys, torch
from spanlab.cli.main import main

def save(state, file, whole=torch.save):
    whole(state, file)
    if state["progress"]["step"] == 12:
        file.truncate(1000)
        os.kill(os.getpid(), signal.SIGKILL)

torch.save = save
main(sys.argv[1:])
"""
    process = subprocess.run(
        [sys.executable, "-c", script, "train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"]
    )
    assert process.returncode == -signal.SIGKILL and list(tmp_path.glob(".resume.pt.*.part"))
    run_cli("train", f"resume={tmp_path}")
    assert_same_run(tmp_path, get_trained_run("qanet"))
    assert read_json_file(tmp_path / "run.json")["hardware"][-1]["step"] == 6


@contextmanager
def restore_file_size_limit():
    """Yields a function that makes the system refuse to grow any file past a size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("owner", "method", "step", "file"),
    [
        (Trainer, "_save_resume_point", 12, "resume.pt"),
        (Validator, "validate", 6, "model.safetensors"),
        (Validator, "calibrate_best_model", 12, "details.jsonl"),
    ],
)
def test_full_disk_does_not_corrupt_last_save(
    owner, method, step, file, get_tiny_model_args, get_trained_run, tmp_path, monkeypatch, run_cli_expecting_error
):
    reference_run, original = get_trained_run("qanet"), getattr(owner, method)
    with restore_file_size_limit() as set_limit, monkeypatch.context() as patch:

        def call_with_full_disk(trainer, *arguments):
            if trainer.state.step == step:
                set_limit(20_000)
            return original(trainer, *arguments)

        patch.setattr(owner, method, call_with_full_disk)
        line = run_cli_expecting_error("train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}")
    assert file in line and line.endswith(f"Free some space, then run: train resume={tmp_path}")
    run_cli("train", f"resume={tmp_path}")
    assert_same_run(tmp_path, reference_run)
    assert read_json_file(tmp_path / "run.json")["hardware"][-1]["step"] >= 6


def test_write_error_triggers_resume_point(
    get_tiny_model_args, get_trained_run, tmp_path, monkeypatch, run_cli_expecting_error
):
    reference_run, append_entry = get_trained_run("qanet"), HistoryWriter.append_entry

    def append_and_fail(trainer, values):
        append_entry(trainer, values)
        if trainer.state.step == 8:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(HistoryWriter, "append_entry", append_and_fail)
        assert "No space left" in run_cli_expecting_error(
            "train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"
        )
    run_cli("train", f"resume={tmp_path}")
    assert_same_run(tmp_path, reference_run)
    assert read_json_file(tmp_path / "run.json")["hardware"][-1]["step"] == 8


def test_weights_that_overflow_are_never_saved(get_tiny_model_args, tmp_path, monkeypatch, run_cli_expecting_error):
    run_step = Trainer.run_step

    def overflow_and_step(trainer, batch):
        if trainer.state.step == 8:
            trainer.train_step.parameters[0].data.fill_(torch.inf)
        run_step(trainer, batch)

    monkeypatch.setattr(Trainer, "run_step", overflow_and_step)
    assert "not finite at step 12" in run_cli_expecting_error(
        "train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"
    )
    for saved in (load_resume_weights(tmp_path), load_file(tmp_path / "model/model.safetensors")):
        assert all(value.isfinite().all() for value in saved.values())


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "adadelta"])
def test_non_finite_gradient_changes_neither_weights_nor_optimizer_state(
    optimizer, get_tiny_model_args, tmp_path, monkeypatch
):
    compute_loss = SpanExtractionTask.compute_loss

    def train_with_loss_factors(name, *factors):
        remaining = iter(factors)
        monkeypatch.setattr(SpanExtractionTask, "compute_loss", lambda *values: compute_loss(*values) * next(remaining))
        arguments = [f"trainer.steps={len(factors)}", "trainer.validations=1", f"trainer.optimizer={optimizer}"]
        arguments += ["trainer.weight_decay=0.1", "trainer.warmup=0", "trainer.decay=0", "trainer.crop=null"]
        run_cli("train", *get_tiny_model_args("qanet"), *arguments, f"out={tmp_path / name}")
        parts = torch.load(tmp_path / name / "resume.pt")["parts"]
        return parts["network"], parts["optimizer"]["state"]

    actual = train_with_loss_factors("non-finite", 1, 1, torch.nan, torch.inf)
    torch.testing.assert_close(actual, train_with_loss_factors("finite", 1, 1), atol=0, rtol=0)
    assert read_json_file(tmp_path / "non-finite/run.json")["skipped_steps"] == 2


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_running_out_of_memory_names_the_setting(
    device, get_tiny_model_args, get_trained_run, run_cli_expecting_error, monkeypatch
):
    directory, forward = get_trained_run("qanet"), QANet.forward

    def raise_oom(network, batch):
        if network.training == training:
            if device == "cuda":
                raise torch.OutOfMemoryError
            torch.empty(1 << 60, dtype=torch.uint8)
        return forward(network, batch)

    monkeypatch.setattr(QANet, "forward", raise_oom)
    for training in (True, False):  # noqa: B007
        assert "lower trainer.micro_tokens" in run_cli_expecting_error(
            "train", *get_tiny_model_args("qanet"), "trainer.steps=1"
        )
    assert "lower batch_tokens" in run_cli_expecting_error("evaluate", f"checkpoint={directory}", "batch_tokens=999")


@pytest.mark.parametrize("stage", [(Trainer, "fit"), (Validator, "calibrate_best_model")])
def test_sigterm_outside_training_loop_prints_valid_resume_command(
    stage, get_tiny_model_args, get_trained_run, tmp_path, capsys
):
    out = tmp_path / "Ida's runs, día (2)"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*stage, lambda *_: signal.raise_signal(signal.SIGTERM))
        assert main(["train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f'out="{out}"']) == 130
    run_cli(*shlex.split(capsys.readouterr().err.partition("Resume with: ")[2]))
    assert_same_run(out, get_trained_run("qanet"))


def test_two_runs_share_a_cold_cache(get_tiny_model_args, tmp_path):
    (tmp_path / "vectors.txt").write_text("".join(f"w{number} {number} 1\n" for number in range(50_000)) + "the 1 2\n")
    command = [
        sys.executable,
        "-m",
        "spanlab",
        "train",
        *get_tiny_model_args("qanet"),
        *SHORT_RUN_ARGS,
        f"vectors={tmp_path / 'vectors.txt'}",
    ]
    environment = os.environ | {"SPANLAB_CACHE": str(tmp_path / "cache")}
    runs = [subprocess.Popen([*command, f"out={tmp_path / name}"], env=environment) for name in "ab"]
    assert [process.wait() for process in runs] == [0, 0]
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert len(list((tmp_path / "cache/features").iterdir())) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_signal_saves_and_prints_resume_command(
    number, get_tiny_model_args, get_trained_run, tmp_path, monkeypatch, capsys
):
    run_step = Trainer.run_step

    def step_and_signal(trainer, batch):
        run_step(trainer, batch)
        if trainer.state.step == 5:
            signal.raise_signal(number)

    monkeypatch.setattr(Trainer, "run_step", step_and_signal)
    assert (
        main(["train", *get_tiny_model_args("qanet"), "trainer.steps=12", "trainer.validations=2", f"out={tmp_path}"])
        == 130
    )
    assert capsys.readouterr().err == f"Saved at step 5. Resume with: train resume={tmp_path}\n"
    run_cli("train", f"resume={tmp_path}")
    torch.testing.assert_close(
        load_resume_weights(tmp_path), load_resume_weights(get_trained_run("qanet")), atol=0, rtol=0
    )


def test_signal_does_not_wait_for_a_validation(get_tiny_model_args, get_trained_run, tmp_path, capsys):
    def signal_and_fail(*_):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the signal was deferred")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Validator, "validate", signal_and_fail)
        assert main(["train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"]) == 130
    assert capsys.readouterr().err.startswith("Saved at step 6.")
    run_cli("train", f"resume={tmp_path}")
    assert_same_run(tmp_path, get_trained_run("qanet"))


@pytest.mark.parametrize("out", [[], ["out=runs/a"]], ids=["generated", "explicit"])
def test_requeued_slurm_job_resumes_its_run(
    out, get_tiny_model_args, get_trained_run, tmp_path, monkeypatch, crash_at_step
):
    reference_run, command = get_trained_run("qanet"), ["train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, *out]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with crash_at_step(8):
        run_cli(*command)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    run_cli(*command)
    run_cli(*command)  # a later requeue finds it finished
    (directory,) = (tmp_path / "runs").iterdir()
    assert [segment["step"] for segment in read_json_file(directory / "run.json")["hardware"]] == [0, 6]
    assert_same_run(directory, reference_run)
    if not out:
        run_cli(*command, "seed=2")
        assert len(list((tmp_path / "runs").iterdir())) == 2


def test_resume_after_crash_reproduces_weights(get_tiny_model_args, get_trained_run, tmp_path, crash_at_step):
    with crash_at_step(8):
        run_cli("train", *get_tiny_model_args("qanet"), "trainer.steps=12", "trainer.validations=2", f"out={tmp_path}")
    run_cli("train", f"resume={tmp_path}")
    torch.testing.assert_close(
        load_resume_weights(tmp_path), load_resume_weights(get_trained_run("qanet")), atol=0, rtol=0
    )


def test_resume_refuses_other_settings_or_data_but_follows_moved_files(
    get_tiny_model_args, tmp_path, crash_at_step, run_cli_expecting_error
):
    data, out = shutil.copy(SAMPLE_DIRECTORY / "squad-train.json", tmp_path / "data.json"), tmp_path / "run"
    with crash_at_step(3):
        run_cli(
            "train",
            *get_tiny_model_args("qanet"),
            f"data.train={data}",
            "vectors=none",
            "trainer.steps=4",
            "trainer.save_every=2",
            f"out={out}",
        )
    assert "model.heads=4: it started with model.heads=2" in run_cli_expecting_error(
        "train", f"resume={out}", "model.heads=4"
    )
    assert "model.name=bidaf" in run_cli_expecting_error("train", f"resume={out}", "model=bidaf")
    assert "content of data.train" in run_cli_expecting_error(
        "train", f"resume={out}", f"data.train={SAMPLE_DIRECTORY / 'squad-dev.json'}"
    )
    moved = data.rename(tmp_path / "moved.json")
    run_cli("train", f"resume={out}", f"data.train={moved}", "trainer.micro_tokens=256", "precision=bf16")
    assert [segment["precision"] for segment in read_json_file(out / "run.json")["hardware"]] == ["fp32", "bf16"]
