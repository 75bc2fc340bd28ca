"""No run harms another, and nothing stale is reused."""

import csv
import shutil
import subprocess
import sys

import pytest
from support import CASES_DIRECTORY, read_json_file, run_cli

from spanlab.features.cache import load_or_build_arrays
from spanlab.io import hashing
from spanlab.training.trainer import Trainer

SHORT_RUN_ARGS = ["trainer.steps=4", "trainer.validations=2", "data.dev_limit=4"]
PLUGIN = """
from dataclasses import dataclass
import helper
import spanlab
from spanlab.models.configs import QANetConfig
from spanlab.models.qanet import QANet

@dataclass
class Config(QANetConfig):
    name: str = "scaled"

class Scaled(QANet):
    def forward(self, batch):
        logits = super().forward(batch)
        return logits._replace(start=helper.SCALE * logits.start, end=helper.SCALE * logits.end)

spanlab.register(Config, Scaled)
"""


def run_process(*arguments):
    command = [sys.executable, "-m", "spanlab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_live_sweep_and_its_job_refuse_a_second_process(get_tiny_model_args, tmp_path, monkeypatch):
    command, update, processes = (
        ["train", "-m", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"],
        Trainer.run_step,
        [],
    )

    def update_beside_other_processes(trainer, batch):
        if trainer.state.step == 3:
            processes.extend([run_process("train", f"resume={tmp_path / '0'}"), run_process(*command)])
        update(trainer, batch)

    monkeypatch.setattr(Trainer, "run_step", update_beside_other_processes)
    run_cli(*command)
    assert [(process.returncode, "locked by another" in process.stderr) for process in processes] == [(1, True)] * 2
    assert read_json_file(tmp_path / "0/run.json")["steps"] == 4 and not list(tmp_path.rglob(".lock"))


def test_restart_without_a_resume_point_refuses_other_vectors(
    get_tiny_model_args, tmp_path, crash_at_step, run_cli_expecting_error
):
    vectors, out = shutil.copy(CASES_DIRECTORY / "edge-case-vectors.txt", tmp_path / "vectors.txt"), tmp_path / "run"
    with crash_at_step(3):
        run_cli("train", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"vectors={vectors}", f"out={out}")
    (out / "resume.pt").unlink()
    vectors.write_text("the 3 2 1\n")
    assert "content of vectors differs" in run_cli_expecting_error("train", f"resume={out}")


def test_restart_without_a_resume_point_replaces_the_whole_model(get_tiny_model_args, tmp_path, crash_at_step):
    with crash_at_step(3):
        run_cli(
            "train",
            *get_tiny_model_args("qanet"),
            *SHORT_RUN_ARGS,
            f"vectors={CASES_DIRECTORY / 'edge-case-vectors.txt'}",
            f"out={tmp_path}",
        )
    table_path = tmp_path / "model/vectors.f16"
    expected = table_path.read_bytes()
    table_path.write_bytes(bytes(len(expected)))
    (tmp_path / "resume.pt").unlink()
    run_cli("train", f"resume={tmp_path}")
    assert table_path.read_bytes() == expected


def test_edit_to_a_module_that_a_plugin_imports_invalidates_scores_and_sweeps(get_tiny_model_args, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "helper.py").write_text("SCALE = 1")
    plugin = f"plugins={tmp_path / 'plugin.py'}"
    sweep = [
        "train",
        "-m",
        plugin,
        "model=scaled",
        *get_tiny_model_args("qanet")[1:],
        *SHORT_RUN_ARGS,
        f"out={tmp_path / 'sweep'}",
    ]
    assert run_process(*sweep).returncode == 0
    scores = []
    for scale in (1, 2):
        (tmp_path / "helper.py").write_text(f"SCALE = {scale}")
        out = tmp_path / f"scale{scale}"
        run_process("evaluate", plugin, f"checkpoint={tmp_path / 'sweep/0'}", "precision=fp32", f"out={out}")
        scores.append(read_json_file(out / "details.jsonl")[0]["no_answer_score"])
    assert scores[1] == pytest.approx(2 * scores[0], abs=1e-4)
    assert "other source code" in run_process(*sweep).stderr


def test_edit_to_the_tasks_package_invalidates_cached_labels(tmp_path, monkeypatch):
    package = shutil.copytree(hashing.PACKAGE_DIRECTORY / "tasks", tmp_path / "tasks").parent
    monkeypatch.setattr(hashing, "PACKAGE_DIRECTORY", package)
    monkeypatch.setattr("spanlab.features.cache.hash_source_code", hashing.hash_source_code.__wrapped__)
    assert (
        load_or_build_arrays("labels", lambda: {"label": 1})["label"]
        == load_or_build_arrays("labels", lambda: {"label": 2})["label"]
    )
    (package / "tasks/supporting_facts.py").write_text("# edited")
    assert load_or_build_arrays("labels", lambda: {"label": 2})["label"] == 2


def test_job_resumed_with_a_smaller_micro_batch_counts_as_finished(get_tiny_model_args, tmp_path, crash_at_step):
    command = ["train", "-m", *get_tiny_model_args("qanet"), *SHORT_RUN_ARGS, f"out={tmp_path}"]
    with crash_at_step(3):
        run_cli(*command)
    run_cli("train", f"resume={tmp_path / '0'}", "trainer.micro_tokens=256")
    for arguments in (["summary", tmp_path], command, [*command, "trainer.micro_tokens=256"]):
        run_cli(*arguments)
        (row,) = csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
        assert (row["status"], row["n"]) == ("ok", "1")


def test_commands_print_no_warnings(get_tiny_model_args, tmp_path):
    training = run_process("train", "-m", *get_tiny_model_args("reader"), *SHORT_RUN_ARGS, f"out={tmp_path / 'sweep'}")
    evaluation = run_process("evaluate", f"checkpoint={tmp_path / 'sweep/0'}", f"out={tmp_path / 'out'}")
    assert [(process.returncode, process.stderr) for process in (training, evaluation)] == [(0, "")] * 2
