"""`train_model`, and the functions that it shares with the `train` and `prepare` commands."""

import errno
import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from spanlab.api.run import Run
from spanlab.api.settings import build_request
from spanlab.config.composition import RunRequest
from spanlab.config.parsing import parse_config
from spanlab.config.schema import TrainConfig
from spanlab.config.unused_settings import require_effective_settings
from spanlab.io.paths import PathLike, get_cache_directory
from spanlab.runs.input_files import write_input_files
from spanlab.runs.locking import lock_directory, reserve_output_directory
from spanlab.runs.restarts import compute_launch_key, find_launched_run, is_restart
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.process_state import preserve_process_state
from spanlab.runtime.signals import TrainingInterrupted
from spanlab.training.defaults import resolve_defaults, resolve_paths
from spanlab.training.resume_config import build_resume_config
from spanlab.training.run import load_training_inputs, prepare_training, run_training

log = logging.getLogger(__name__)

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@preserve_process_state()
def train_model(*, config_dir: PathLike | None = None, **settings: Any) -> Run:
    """Train a model. The keyword arguments are the settings of the `train` command, with a dict for each group.

        train_model(model={"name": "qanet", "heads": 4}, data={"train": rows}, trainer={"steps": 50}, out="runs/a")

    `model`, `data` and `experiment` also take a name. `data["train"]` and `data["dev"]` take a path, a list of dicts, a
    DataFrame, a `datasets.Dataset`, or a list of those. `config_dir` is the command's `--config-dir`.
    """
    return Run(run_train_request(build_request("train", settings, config_dir), _format_resume_call).out)


def build_train_config(request: RunRequest) -> TrainConfig:
    if request.settings["resume"] is not None:
        return resolve_paths(build_resume_config(request))
    config = resolve_defaults(parse_config(TrainConfig, request.settings), request.explicit_keys)
    require_effective_settings(config, request.explicit_keys)
    return config


def run_train_request(request: RunRequest, format_resume_call: Callable[[TrainConfig], str]) -> TrainConfig:
    """Returns the resolved config. After an interrupt or a full disk, the error ends with `format_resume_call`."""
    config, launch_key = build_train_config(request), compute_launch_key(request.settings)
    distributed = DistributedContext.initialize(config.device)
    has_restarted = any(distributed.all_gather(is_restart()))  # only the node that failed may count it
    if has_restarted and (earlier_run := distributed.all_gather(_find_restarted_run(request, launch_key))[0]):
        request = RunRequest(request.settings | {"resume": str(earlier_run)}, ["resume"])
        config = build_train_config(request)
    config.out = distributed.all_gather(config.out)[0]  # each process has generated its own default
    if request.input_files:  # their paths are in that directory
        config.data = distributed.all_gather(config.data)[0]
    directory = Path(config.out)
    with ExitStack() as stack:
        if distributed.is_main_process:
            if request.settings["resume"] is not None:
                stack.enter_context(lock_directory(directory))
            else:
                stack.enter_context(
                    reserve_output_directory(directory, config, may_repeat=request.is_sweep_job or has_restarted)
                )
            stack.enter_context(write_input_files(directory, request.input_files))
        distributed.barrier()  # no other process reads the directory before it is reserved
        try:
            run_training(config, distributed, request.explicit_keys, launch_key)
        except KeyboardInterrupt as interrupt:
            message = f"{str(interrupt) or 'Interrupted.'} Resume with: {format_resume_call(config)}"
            raise TrainingInterrupted(message) from None
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS:
                raise
            message = f"{error}. Earlier saves are intact. Free some space, then run: {format_resume_call(config)}"
            raise OSError(message) from error
    return config


def run_prepare_request(request: RunRequest) -> None:
    """Fill the cache, so that training with the same settings needs no network."""
    config = build_train_config(request)
    inputs = load_training_inputs(config)
    model, dataset, _ = prepare_training(config, inputs, request.explicit_keys)
    model.task.cache_features(inputs.dev.examples)
    counts = f"{dataset.question_count:,} training and {len(inputs.dev.examples):,} dev questions"
    log.info("Prepared %s in %s", counts, get_cache_directory(""))


def _find_restarted_run(request: RunRequest, launch_key: str | None) -> Path | None:
    """The directory that an earlier start of this command generated."""
    has_directory = request.is_sweep_job or {"out", "resume"} & set(request.explicit_keys)
    if has_directory or not launch_key:
        return None
    return find_launched_run(Path(request.settings["out"]).parent, launch_key)


def _format_resume_call(config: TrainConfig) -> str:
    plugins = f", plugins={config.plugins!r}" if config.plugins else ""
    return f"spanlab.train_model(resume={config.out!r}{plugins})"
