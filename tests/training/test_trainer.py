import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import get_tiny_encoder, load_resume_weights, read_json_file, run_cli
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_families import write_tiny_checkpoint

from spanlab.tasks.span_extraction import SpanExtractionTask

DETERMINISTIC_ARGS = [
    "model.dropout=0",
    "trainer.optimizer=adadelta",
    "trainer.lr=1",
    "trainer.steps=6",
    "trainer.validations=1",
]


def run_torchrun(*arguments, command="train", options=()):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    process = subprocess.run(
        [*launcher, *options, "--nproc-per-node=2", "-m", "spanlab", command, *arguments],
        env=loopback,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_run_writes_metadata_and_tensorboard_events(get_trained_run):
    directory = get_trained_run("qanet")
    metadata = read_json_file(directory / "run.json")
    assert (metadata["seed"], metadata["steps"], metadata["hardware"][0]["device"]) == (1, 12, "cpu")
    assert len(metadata["data"]["train"]["sha256"][0]) == 64
    curves = EventAccumulator(str(directory / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("dev/f1")] == [6, 12] and len(curves.Scalars("train/loss")) == 12


def test_accumulation_gives_the_same_update(get_trained_run):
    torch.testing.assert_close(
        load_resume_weights(get_trained_run("qanet", *DETERMINISTIC_ARGS, "trainer.micro_tokens=200")),
        load_resume_weights(get_trained_run("qanet", *DETERMINISTIC_ARGS)),
    )


def test_two_processes_match_single_process_update(get_tiny_model_args, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Three rows a batch: the processes get unequal shares, and different numbers of micro-batches.
    settings = [*DETERMINISTIC_ARGS, "trainer.batch_size=3", "trainer.micro_tokens=100", "data.train_limit=7"]
    settings += [
        argument for argument in get_tiny_model_args("qanet") if not argument.startswith(("trainer.", "model.dropout"))
    ]
    output = run_torchrun(*settings)
    (directory,) = (tmp_path / "runs").iterdir()
    single_process = tmp_path / "alone"
    run_cli("train", *settings, f"out={single_process}")
    torch.testing.assert_close(load_resume_weights(directory), load_resume_weights(single_process))
    assert read_json_file(directory / "predictions.json") == read_json_file(single_process / "predictions.json")
    assert read_json_file(directory / "metrics.json")["total"] == 70 and output.count("Best model") == 1


def test_run_resumes_with_another_number_of_processes(get_tiny_model_args, get_trained_run, tmp_path, crash_at_step):
    with crash_at_step(4):
        run_cli("train", *get_tiny_model_args("bidaf"), *DETERMINISTIC_ARGS, "trainer.save_every=3", f"out={tmp_path}")
    run_torchrun(f"resume={tmp_path}")
    torch.testing.assert_close(
        load_resume_weights(tmp_path), load_resume_weights(get_trained_run("bidaf", *DETERMINISTIC_ARGS))
    )
    assert [
        (segment["step"], segment["processes"]) for segment in read_json_file(tmp_path / "run.json")["hardware"]
    ] == [(0, 1), (3, 2)]


def test_evaluate_under_torchrun_equals_one_process(get_trained_run, tmp_path):
    directory = get_trained_run("qanet")
    output = run_torchrun(
        f"checkpoint={directory}", "device=cpu", "precision=fp32", f"out={tmp_path}", command="evaluate"
    )
    assert read_json_file(tmp_path / "predictions.json") == read_json_file(directory / "predictions.json")
    assert read_json_file(tmp_path / "run.json")["hardware"][0]["processes"] == 2 and output.count("Result:") == 1


def test_encoder_with_unused_weights_trains_under_torchrun(get_tiny_model_args, tmp_path):
    encoder = write_tiny_checkpoint(tmp_path / "encoder", "fnet", get_tiny_encoder(get_tiny_model_args))
    settings = [f"model.encoder={encoder}", "trainer.steps=3", "trainer.validations=1", "data.dev_limit=2"]
    run_torchrun(*get_tiny_model_args("reader"), *settings, f"out={tmp_path / 'run'}")
    assert read_json_file(tmp_path / "run/run.json")["steps"] == 3


CRASHING_PLUGIN = """
import os
from dataclasses import dataclass
import torch
import spanlab
from spanlab.models.configs import QANetConfig
from spanlab.models.qanet import QANet

@dataclass
class Config(QANetConfig):
    name: str = "crashing"

class Crashing(QANet):
    calls = 0
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unused = torch.nn.Linear(2, 2)

    def forward(self, batch):
        self.calls += self.training
        if self.calls == 5 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            os._exit(1)
        return super().forward(batch)

spanlab.register(Config, Crashing)
"""


def test_torchrun_restart_resumes_a_model_with_unused_weights(get_tiny_model_args, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crashing.py").write_text(CRASHING_PLUGIN)
    settings = ["plugins=crashing.py", "model=crashing", *get_tiny_model_args("qanet")[1:], *DETERMINISTIC_ARGS]
    run_torchrun(*settings, "trainer.save_every=3", options=["--max-restarts=1"])
    (directory,) = (tmp_path / "runs").iterdir()
    assert [segment["step"] for segment in read_json_file(directory / "run.json")["hardware"]] == [0, 3]


@pytest.fixture
def train_with_scores(get_tiny_model_args, tmp_path, monkeypatch):
    """Trains with the given (F1, share abstained) at each validation, and returns the run's metadata."""

    def train(scores, name="qanet", crop="null", patience=("trainer.patience=2",)):
        remaining, evaluate = list(scores), SpanExtractionTask.evaluate

        def evaluate_with_scores(*arguments):
            result = evaluate(*arguments)
            if remaining:
                result.metrics["f1"], result.diagnostics["abstained"] = remaining.pop(0)
            return result

        monkeypatch.setattr(SpanExtractionTask, "evaluate", evaluate_with_scores)
        run_cli(
            "train",
            *get_tiny_model_args(name),
            "trainer.steps=6",
            "trainer.validations=6",
            *patience,
            f"trainer.crop={crop}",
            f"out={tmp_path}",
        )
        return read_json_file(tmp_path / "run.json")

    return train


def test_stops_early_and_keeps_the_best(train_with_scores):
    metadata = train_with_scores([(50, 0.5), (60, 0.5), (59, 0.5), (58, 0.5), (70, 0.5)])
    assert (metadata["steps"], metadata["best_step"]) == (4, 2)


@pytest.mark.parametrize(("fourth_score", "expected"), [(57, (4, 1)), (65, (6, 4))])
def test_plateau_while_cropping_gets_one_validation_on_whole_passages(
    fourth_score, expected, train_with_scores, capsys
):
    metadata = train_with_scores([(score, 0.5) for score in (60, 59, 58, fourth_score, 56, 55)], crop=48)
    assert (metadata["steps"], metadata["best_step"]) == expected
    assert capsys.readouterr().out.count("cropping ends early") == 1


def test_default_settings_stop_early(train_with_scores):
    assert train_with_scores([(60 - index, 0.5) for index in range(6)], crop=48, patience=())["steps"] == 5


def test_early_stopping_is_inactive_while_always_abstaining(train_with_scores):
    metadata = train_with_scores([(52, 1), (52, 1), (50, 0.9), (49, 0.6), (51, 0.5), (55, 0.5)])
    assert (metadata["steps"], metadata["best_step"]) == (6, 6)


def test_initial_weights_can_be_best_model(train_with_scores, get_tiny_model_args, tmp_path):
    assert train_with_scores([(90, 0.5), (80, 0.5), (70, 0.5)], "reader")["best_step"] == 0
    published = load_file(get_tiny_model_args("reader")[-3].partition("=")[2] + "/model.safetensors")
    saved = load_file(tmp_path / "model/model.safetensors")
    assert all(torch.equal(saved[f"pointers.{name}"], value) for name, value in published.items())


def test_reader_initializes_from_saved_run(get_tiny_model_args, get_trained_run, tmp_path):
    initial_run = get_trained_run("reader")
    run_cli(
        "train", *get_tiny_model_args("reader"), f"model.encoder={initial_run}", "trainer.steps=1", f"out={tmp_path}"
    )
    first = read_json_file(tmp_path / "history.jsonl")[0]
    assert (first["step"], first["dev/best_f1"]) == (0, read_json_file(initial_run / "metrics.json")["best_f1"])


def test_tie_with_initial_weights_keeps_trained_weights(train_with_scores, capsys):
    assert train_with_scores([(80, 0.5), (80, 0.5), (80, 0.5), (70, 0.5)], "reader")["best_step"] == 1
    assert "80.00 before fine-tuning, 80.00 after. Kept the trained weights." in capsys.readouterr().out
