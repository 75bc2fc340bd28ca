"""`train`"""

import logging
import shlex
from collections.abc import Sequence

from spanlab.api.training import run_train_request
from spanlab.cli.launch import launch_command
from spanlab.config.composition import RunRequest
from spanlab.config.overrides import quote_value
from spanlab.config.schema import TrainConfig
from spanlab.data.named_sets import SAMPLES
from spanlab.runtime.distributed import is_under_torchrun

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    launch_command("train", _run_job, arguments, allows_sweeps=not is_under_torchrun())


def _run_job(request: RunRequest) -> None:
    config = run_train_request(request, _format_resume_command)
    if sample := SAMPLES.get(config.data.name or ""):
        message = "A score on the sample means little. For the full data set: train model=%s data=%s"
        log.info(message, config.model.name, sample.full_set_name)


def _format_resume_command(config: TrainConfig) -> str:
    arguments = ["train", f"resume={quote_value(config.out)}"]
    if config.plugins:
        arguments.append(f"plugins=[{','.join(map(quote_value, config.plugins))}]")
    return shlex.join(arguments)
