"""Running a command as a Hydra application, for -m, --help, --cfg and Hydra's other flags."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from spanlab.api.sweeps import finalize_sweep, initialize_sweep, record_job
from spanlab.cli.console import configure_console
from spanlab.config.composition import RunRequest, register_schemas, resolve_settings, translate_hydra_errors
from spanlab.config.overrides import list_override_keys
from spanlab.errors import InputError, require
from spanlab.io.paths import get_resource_path
from spanlab.runs.locking import lock_directory

EXECUTION_WHITELIST = ["spanlab.cli.hydra_adapter.SweepCallback"]


class SweepConflictError(BaseException):
    """Not an Exception, which Hydra would report as a warning before continuing."""


class SweepCallback(Callback):
    """Locks and initializes the sweep's directory. Hydra creates the instances, so the state is on the class."""

    directory: ClassVar[Path | None] = None
    resources: ClassVar[ExitStack] = ExitStack()

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        directory = Path(config.hydra.sweep.dir)
        launcher = str(config.hydra.launcher._target_)
        try:
            if launcher.endswith("SlurmLauncher"):
                require(
                    shutil.which("srun"), "srun is not on the PATH: submit Slurm jobs from the cluster's login node"
                )
            SweepCallback.resources.enter_context(lock_directory(directory))
            initialize_sweep(directory, config.hydra.overrides.task)
        except InputError as error:
            raise SweepConflictError(str(error)) from error
        SweepCallback.directory = directory
        if "submitit" in launcher:
            from spanlab.cli.submitit_jobs import supervise_jobs

            SweepCallback.resources.enter_context(supervise_jobs(directory))

    @classmethod
    def finish_sweep(cls) -> list[InputError]:
        """Write the tables, release the lock, and return the jobs' errors."""
        directory, cls.directory = cls.directory, None
        with cls.resources:
            return finalize_sweep(directory) if directory else []


def run_hydra_application(command: str, run_job: Callable[[RunRequest], None], arguments: Sequence[str]) -> None:
    errors: list[Exception] = []

    def run_task(config: DictConfig) -> None:
        configure_console()  # a cluster job starts here
        try:
            _run_hydra_job(run_job, resolve_settings(config))
        except (InputError, OSError) as error:  # Hydra would add a line of its own to the message
            errors.append(error)

    OmegaConf.register_resolver("expand_user", os.path.expanduser, replace=True, annotation_validation="off")
    application = hydra.main(str(get_resource_path("configs")), command, execution_whitelist=EXECUTION_WHITELIST)
    try:
        with translate_hydra_errors(command), register_schemas(command), _set_command_line([command, *arguments]):
            application(run_task)()
    except SweepConflictError as error:
        raise InputError(str(error)) from error
    except InputError as error:  # from the launcher
        errors.append(error)
    finally:
        errors[:0] = SweepCallback.finish_sweep()
    if errors:
        raise errors[0]


def _run_hydra_job(run_job: Callable[[RunRequest], None], settings: dict[str, Any]) -> None:
    hydra_config = HydraConfig.get()
    overrides = list(hydra_config.overrides.task)
    if hydra_config.mode != RunMode.MULTIRUN:
        run_job(RunRequest(settings, list_override_keys(overrides)))
        return
    directory = Path(hydra_config.sweep.dir) / str(hydra_config.sweep.subdir)
    with record_job(directory, hydra_config.job.num, overrides):
        run_job(RunRequest(settings | {"out": str(directory)}, list_override_keys(overrides), is_sweep_job=True))


@contextmanager
def _set_command_line(arguments: list[str]) -> Iterator[None]:
    """`hydra.main` reads sys.argv. With HYDRA_FULL_ERROR it raises its errors instead of printing them."""
    previous_arguments, sys.argv = sys.argv, arguments
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = previous_arguments
