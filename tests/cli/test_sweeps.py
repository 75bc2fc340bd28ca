import csv
import statistics
import subprocess
import sys

import pytest
from support import read_json_file, run_cli


def read_summary(directory):
    return list(csv.DictReader((directory / "summary.csv").read_text().splitlines()))


def test_sweep_groups_seeds_and_marks_failures(get_tiny_model_args, tmp_path, capsys, run_cli_expecting_error):
    settings = [argument for argument in get_tiny_model_args("qanet") if "heads" not in argument]
    assert "does not divide" in run_cli_expecting_error(
        "train", "-m", *settings, "trainer.steps=2", "model.heads=3,2", "seed=1,2", f"out={tmp_path}"
    )
    failed, succeeded = read_summary(tmp_path)
    scores = [read_json_file(tmp_path / job / "metrics.json")["f1"] for job in "23"]
    assert (failed["n"], failed["f1"]) == ("0", "") and "job 0 failed: model.heads=3" in failed["status"]
    assert list(succeeded)[:4] == ["model.heads", "jobs", "n", "f1"] and (succeeded["n"], succeeded["questions"]) == (
        "2",
        "70",
    )
    assert [float(succeeded["f1"]), float(succeeded["f1_std"])] == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores)]
    )

    for suffix in ("csv", "md", "tex"):
        (tmp_path / f"summary.{suffix}").unlink()
    run_cli("summary", tmp_path)
    assert capsys.readouterr().out == (tmp_path / "summary.md").read_text()
    assert r"f1\_std" in (tmp_path / "summary.tex").read_text()


def test_repeated_sweep_resumes_unless_settings_or_code_changed(
    get_tiny_model_args, tmp_path, crash_at_step, run_cli_expecting_error, monkeypatch, capsys
):
    command = [
        "train",
        "-m",
        *get_tiny_model_args("qanet"),
        "trainer.save_every=2",
        "trainer.steps=2,6",
        f"out={tmp_path}",
    ]
    with crash_at_step(5):
        run_cli(*command)
    finish_time = (tmp_path / "0/metrics.json").stat().st_mtime_ns
    assert "other settings" in run_cli_expecting_error(*command, "seed=2")
    with monkeypatch.context() as patch:
        patch.setattr("spanlab.api.sweeps.hash_runnable_code", lambda: "edited")
        assert "other source code" in run_cli_expecting_error(*command)

    run_cli(*command)
    assert (tmp_path / "0/metrics.json").stat().st_mtime_ns == finish_time
    assert [segment["step"] for segment in read_json_file(tmp_path / "1/run.json")["hardware"]] == [0, 5]
    assert [row["status"] for row in read_summary(tmp_path)] == ["ok", "ok"]
    assert (tmp_path / "summary.md").read_text() in capsys.readouterr().out


def test_no_answer_threshold_can_be_swept(get_trained_run, tmp_path):
    command = [
        "evaluate",
        "-m",
        f"checkpoint={get_trained_run('qanet')}",
        "thresholds.no_answer=-1000,1000",
        f"out={tmp_path}",
    ]
    for _ in range(2):
        run_cli(*command)
        assert [read_json_file(tmp_path / job / "metrics.json")["diagnostics"]["abstained"] for job in "01"] == [1, 0]
    assert [row["thresholds.no_answer"] for row in read_summary(tmp_path)] == ["-1000", "1000"]


PREEMPTED_PLUGIN = """
import os, signal
from dataclasses import dataclass
import spanlab
from spanlab.models.configs import QANetConfig
from spanlab.models.qanet import QANet

@dataclass
class Config(QANetConfig):
    name: str = "preempted"

class Preempted(QANet):
    calls = 0
    def forward(self, batch):
        self.calls += self.training
        if self.calls == 3 and not os.path.exists(__file__ + ".once"):
            open(__file__ + ".once", "w").close()
            signal.raise_signal(signal.SIGUSR2)
        return super().forward(batch)

spanlab.register(Config, Preempted)
"""


def submit_sweep(*arguments):
    return subprocess.run([sys.executable, "-m", "spanlab", "train", "-m", *arguments], capture_output=True, text=True)


def test_preempted_cluster_job_saves_and_resumes_when_requeued(get_tiny_model_args, tmp_path):
    (tmp_path / "preempted.py").write_text(PREEMPTED_PLUGIN)
    model = [f"plugins={tmp_path / 'preempted.py'}", "model=preempted", *get_tiny_model_args("qanet")[1:]]
    process = submit_sweep("hydra/launcher=submitit_local", *model, "trainer.steps=6", f"out={tmp_path / 'sweep'}")
    assert process.returncode == 0, process.stderr
    assert [segment["step"] for segment in read_json_file(tmp_path / "sweep/0/run.json")["hardware"]] == [0, 3]
    assert read_summary(tmp_path / "sweep")[0]["status"] == "ok"


def test_killed_job_leaves_a_complete_table(get_tiny_model_args, tmp_path):
    plugin = PREEMPTED_PLUGIN.replace("SIGUSR2", "SIGKILL")
    (tmp_path / "killed.py").write_text(plugin)
    model = [f"plugins={tmp_path / 'killed.py'}", "model=preempted", *get_tiny_model_args("qanet")[1:]]
    process = submit_sweep("hydra/launcher=submitit_local", *model, "trainer.steps=6,2", f"out={tmp_path / 'sweep'}")
    assert process.returncode == 1 and process.stderr.startswith("error: job 0 failed: it ended without a result")
    assert [row["status"][:12] for row in read_summary(tmp_path / "sweep")] == ["job 0 failed", "ok"]


def test_slurm_preset_without_srun_fails_in_one_line(tmp_path, monkeypatch, run_cli_expecting_error):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "srun is not on the PATH" in run_cli_expecting_error(
        "train", "-m", "cluster=slurm_gpu", f"out={tmp_path / 'a'}"
    )


def test_slurm_preset_requests_gpu_and_timeout_signal(tmp_path, monkeypatch):
    for name in ("srun", "sbatch"):  # stand-ins that keep the job script and refuse it
        (tmp_path / name).write_text(f'#!/bin/sh\ncat "$1" > {tmp_path}/script\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert submit_sweep("cluster=slurm_gpu", f"out={tmp_path / 'sweep'}").stderr.startswith("error: the jobs could not")
    assert {"#SBATCH --gres=gpu:1", "#SBATCH --requeue", "#SBATCH --signal=USR2@180"} <= set(
        (tmp_path / "script").read_text().splitlines()
    )


def test_slurm_preset_fails_without_gpu(run_cli_expecting_error, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "device=cuda, but torch" in run_cli_expecting_error("train", "cluster=slurm_gpu")


def test_sweep_with_only_invalid_jobs_leaves_directory_reusable(get_trained_run, tmp_path, run_cli_expecting_error):
    command = ["evaluate", "-m", "thresholds.no_answer=0,1", f"out={tmp_path}"]
    assert "job 0 failed" in run_cli_expecting_error(*command, "checkpoint=runs/absent")
    run_cli(*command, f"checkpoint={get_trained_run('qanet')}")
    assert [row["status"] for row in read_summary(tmp_path)] == ["ok", "ok"]
