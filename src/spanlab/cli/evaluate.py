"""`evaluate`"""

import json
import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from spanlab.api.evaluation import run_evaluate_request
from spanlab.api.sweep_evaluation import evaluate_sweep, is_sweep_directory
from spanlab.cli.launch import launch_command
from spanlab.config.composition import RunRequest
from spanlab.runtime.distributed import is_under_torchrun

if TYPE_CHECKING:
    from spanlab.inference.evaluation import OpenModels

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    launch_command("evaluate", partial(_run_job, {}), arguments, allows_sweeps=not is_under_torchrun())


def _run_job(open_models: OpenModels, request: RunRequest) -> None:
    if is_sweep_directory(request.settings["checkpoint"]):
        evaluate_sweep(request, partial(run_evaluate_request, open_models=open_models))
        return
    run = run_evaluate_request(request, open_models)
    metrics = run.metrics
    diagnostics = metrics.pop("diagnostics")
    if metrics:
        log.info(json.dumps(metrics, indent=1))
    if (survival := diagnostics.get("answer_survival")) is not None:
        log.info("The reader's passage contained the answer for %.1f%% of the span questions.", 100 * survival)
    if (error := diagnostics.get("fact_calibration_error")) is not None:
        log.info("The facts' probabilities have a calibration error of %.3f.", error)
    log.info("Result: %s. Saved in %s", run.format_summary(), request.settings["out"])
