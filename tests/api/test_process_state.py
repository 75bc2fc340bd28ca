"""A library call leaves the caller's process as it was. Each test uses a new process, where imports count too."""

import subprocess
import sys

from support import EXAMPLE_DIRECTORY, get_tiny_encoder

STATE_SCRIPT = """
import csv, logging, os, random, signal, sys, threading, warnings
import numpy as np, torch, transformers

def get_state():
    loggers = [logging.getLogger(name) for name in (None, "spanlab", "transformers")]
    return {
        "loggers": [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
        "warning filters": list(warnings.filters),
        "transformers bars": transformers.utils.logging.is_progress_bar_enabled(),
        "threads": (torch.get_num_threads(), threading.active_count()),
        "torch flags": (torch.backends.cuda.cudnn_sdp_enabled(), torch.is_grad_enabled()),
        "random": (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
        "csv": csv.field_size_limit(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "sys": (list(sys.path), list(sys.argv), sys.dont_write_bytecode, os.getcwd()),
        "environment": [os.environ.get(name) for name in ("LRU_CACHE_CAPACITY", "TRANSFORMERS_VERBOSITY")],
    }

encoder, table, plugin = sys.argv[1:]
torch.set_num_threads(2)
torch.set_grad_enabled(False)
csv.field_size_limit(1000)
expected = get_state()

import spanlab

def check(result):
    changed = [name for name, value in get_state().items() if value != expected[name]]
    assert not changed, changed
    return result

trainer = {"steps": 2, "validations": 1}
a = check(spanlab.train_model(model={"name": "tiny_reader", "hidden": 8}, plugins=plugin, trainer=trainer))
b = check(spanlab.train_model(model={"name": "reader", "encoder": encoder}, trainer=trainer))
check(spanlab.evaluate_model(checkpoint=a, data={"dev": table}, batch_tokens=400))
model = check(a.load_model())
check(model.answer("Who?", "Ida keeps bees. " * 2000))
check(model.compute_attention("Who?", "Ida keeps bees.").plot_heatmap())
check(spanlab.compare_runs(a, b))
check(spanlab.write_report(a, b))
print("unchanged")
"""
HYDRA_SCRIPT = """
import hydra, spanlab
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

store = ConfigStore.instance()
store.store("mine", {"width": 3}, group="model")
store.store("app", {"defaults": [{"model": "mine"}, "_self_"], "seed": 0})

@hydra.main(config_name="app")
def main(config):
    trainer = {"steps": 1, "validations": 1}
    run = spanlab.train_model(model={"hidden": 8}, trainer=trainer, data={"dev_limit": 2}, seed=config.seed)
    composed = hydra.compose("app", return_hydra_config=True)
    names = HydraConfig.get().job.name, composed.hydra.job.name
    print("RESULT", run.config["seed"], composed.model.width, *names, *store.list("model"))

main()
"""


def run_script(source, directory, *arguments):
    (directory / "app.py").write_text(source)
    process = subprocess.run([sys.executable, "app.py", *arguments], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_library_calls_restore_process_state(get_tiny_model_args, tmp_path):
    (tmp_path / "data.csv").write_text(f"question,context,answer\nWho?,{'Ida keeps bees. ' * 300},Ida\n")
    arguments = [get_tiny_encoder(get_tiny_model_args), "data.csv", EXAMPLE_DIRECTORY / "tiny_reader.py"]
    assert run_script(STATE_SCRIPT, tmp_path, *arguments) == "unchanged\n"


def test_train_model_runs_inside_a_callers_hydra_sweep(tmp_path):
    lines = run_script(HYDRA_SCRIPT, tmp_path, "-m", "seed=4,5").splitlines()
    assert [line for line in lines if line.startswith("RESULT")] == [
        f"RESULT {seed} 3 app app mine.yaml" for seed in (4, 5)
    ]
