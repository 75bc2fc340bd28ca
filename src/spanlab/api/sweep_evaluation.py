"""`evaluate checkpoint=SWEEP`: scoring every job of a sweep, into a directory with the same jobs and tables."""

import copy
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from spanlab.analysis.sweeps import Job, read_jobs
from spanlab.api.run import Run
from spanlab.api.sweeps import finalize_sweep, initialize_sweep, record_job
from spanlab.checkpoints.layout import find_model_directory
from spanlab.config.composition import RunRequest
from spanlab.config.keys import flatten_settings, set_nested_value
from spanlab.config.parsing import parse_config
from spanlab.data.splits import DataConfig
from spanlab.errors import InputError, require
from spanlab.runs.config_file import read_config
from spanlab.runs.layout import JOB_FILENAME
from spanlab.runs.locking import lock_directory
from spanlab.runtime.distributed import is_under_torchrun

# The settings that an `evaluate` job passes on, with their subkeys.
INHERITED_GROUPS = ("checkpoint", "facts", "thresholds", "model")


def is_sweep_directory(checkpoint: object) -> bool:
    return isinstance(checkpoint, str) and any(Path(checkpoint).expanduser().glob(f"*/{JOB_FILENAME}"))


def evaluate_sweep(request: RunRequest, run_job: Callable[[RunRequest], Run]) -> list[Run]:
    """As with -m, the other jobs still run after one fails, and the first error is raised at the end."""
    require(not is_under_torchrun(), "checkpoint= is a sweep, which runs as one process: start it without torchrun")
    require(not request.is_sweep_job, "checkpoint= is a sweep, whose jobs are all scored: drop -m")
    settings, directory = flatten_settings(request.settings), Path(request.settings["out"]).expanduser()
    jobs, runs = read_jobs(Path(settings["checkpoint"]).expanduser()), []
    with lock_directory(directory):
        initialize_sweep(directory, [f"{key}={settings[key]}" for key in request.explicit_keys if key in settings])
        for job in jobs:
            job_directory = directory / job.directory.name
            overrides = [f"{key}={value}" for key, value in job.settings.items()]
            with suppress(InputError), record_job(job_directory, job.number, overrides):
                runs.append(run_job(_build_job_request(request, job, job_directory)))
        errors = finalize_sweep(directory)
    if errors:
        raise errors[0]
    return runs


def _build_job_request(request: RunRequest, job: Job, directory: Path) -> RunRequest:
    require(job.run, f"{job.directory} has not finished")
    settings = copy.deepcopy(request.settings)
    settings |= {"checkpoint": str(job.directory), "out": str(directory)}
    if not find_model_directory(job.directory):
        job_config = read_config(job.directory)
        require(job_config.get("checkpoint"), f"{job.directory} has no model: it has only predictions")
        settings["checkpoint"] = job_config["checkpoint"]
        for key, value in flatten_settings(job_config).items():
            if key.partition(".")[0] in INHERITED_GROUPS and key not in request.explicit_keys:
                set_nested_value(settings, key, value)
        if not parse_config(DataConfig, settings["data"]).is_specified:
            settings["data"] = job_config["data"] | {
                "dev_limit": settings["data"]["dev_limit"] or job_config["data"]["dev_limit"]
            }
    return RunRequest(settings, request.explicit_keys, is_sweep_job=True, input_files=request.input_files)
