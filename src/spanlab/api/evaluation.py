"""`evaluate_model`, and the functions that it shares with the `evaluate` command."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanlab.api.run import Run
from spanlab.api.settings import build_request
from spanlab.api.sweep_evaluation import evaluate_sweep, is_sweep_directory
from spanlab.config.composition import RunRequest
from spanlab.config.parsing import parse_config
from spanlab.config.schema import EvaluateConfig
from spanlab.config.unused_settings import refuse_unused_settings
from spanlab.data.example import format_warnings
from spanlab.data.named_sets import SAMPLE_NOTICE, SAMPLES
from spanlab.data.splits import require_columns_in_splits, resolve_split
from spanlab.errors import require
from spanlab.inference.evaluation_settings import (
    find_unused_evaluation_settings,
    resolve_checkpoint_paths,
    resolve_evaluation_data,
)
from spanlab.io.paths import PathLike, resolve_existing_file
from spanlab.runs.input_files import write_input_files
from spanlab.runs.locking import reserve_output_directory
from spanlab.runs.metadata import RunMetadata, build_run_metadata
from spanlab.runs.restarts import is_restart
from spanlab.runs.results import is_finished, read_metrics, write_result
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.prediction_files import has_only_facts, read_predictions
from spanlab.tasks.scoring import EvaluationResult, score_answers

if TYPE_CHECKING:
    from spanlab.inference.evaluation import OpenModels

log = logging.getLogger(__name__)


@preserve_process_state()
def evaluate_model(*, config_dir: PathLike | None = None, **settings: Any) -> Any:
    """Score a checkpoint or predictions. The keyword arguments are the settings of the `evaluate` command.

        evaluate_model(checkpoint=run, data={"dev": "test.json"}, thresholds={"no_answer": 1})

    Data is passed as in `train_model`. `predictions` and `no_answer_scores` take a path or a dict.
    Returns a `Run`, or a list of them if `checkpoint` is a sweep's directory.
    """
    request = build_request("evaluate", settings, config_dir)
    run_job = partial(run_evaluate_request, open_models={})
    return evaluate_sweep(request, run_job) if is_sweep_directory(request.settings["checkpoint"]) else run_job(request)


def run_evaluate_request(request: RunRequest, open_models: OpenModels) -> Run:
    """The jobs of a sweep share `open_models`."""
    start_time, config = time.perf_counter(), resolve_checkpoint_paths(parse_config(EvaluateConfig, request.settings))
    refuse_unused_settings(config, request.explicit_keys, find_unused_evaluation_settings(config))
    data, training_metadata = resolve_evaluation_data(config)
    distributed = DistributedContext.initialize(config.device)
    config = distributed.all_gather(replace(config, data=data.resolve_paths()))[0]  # `out` may be generated
    directory = Path(config.out).expanduser()
    with ExitStack() as stack:
        if distributed.is_main_process:
            may_repeat = request.is_sweep_job or is_restart() or not is_finished(directory)
            stack.enter_context(reserve_output_directory(directory, config, may_repeat))
            stack.enter_context(write_input_files(directory, request.input_files))
        distributed.barrier()
        result, metadata = _evaluate(config, training_metadata, open_models, distributed)
        metadata["seconds"] = time.perf_counter() - start_time
        if distributed.is_main_process:
            _write_or_verify_result(directory, result, metadata)
    distributed.barrier()
    if warnings := metadata["notes"]["dev"]:
        log.warning("In the data: %s.", format_warnings(warnings))
    return Run(directory)


def _write_or_verify_result(directory: Path, result: EvaluationResult, metadata: RunMetadata) -> None:
    if not is_finished(directory):
        write_result(directory, result, metadata)
        return
    require(  # a sweep that is run again, or a restarted job
        read_metrics(directory) == (result.metrics, result.diagnostics),
        f"{directory} holds the result of another model or other data, and is never overwritten",
    )


def _evaluate(
    config: EvaluateConfig,
    training_metadata: RunMetadata | None,
    open_models: OpenModels,
    distributed: DistributedContext,
) -> tuple[EvaluationResult, RunMetadata]:
    if config.data.name in SAMPLES:
        log.info(SAMPLE_NOTICE)
    hub_commits = dict(training_metadata.get("hub_commits", {})) if training_metadata else {}
    with distributed.main_process_first():
        split = resolve_split(config.data, "dev", hub_commits)
    require(
        training_metadata is None or training_metadata["data"]["dev"]["sha256"] == split.hashes,
        f"{split} has changed since training: to score it anyway, pass data.dev=",
    )
    if training_metadata is None:  # otherwise, training has checked them, and a name may be in its training file only
        require_columns_in_splits(config.data.columns, split)
    dataset, metadata = split.read(), build_run_metadata(hub_commits, dev=split)
    if config.predictions:
        path, scores_path = resolve_existing_file(config.predictions, "predictions"), None
        if config.no_answer_scores:
            scores_path = resolve_existing_file(config.no_answer_scores, "no_answer_scores")
        answers = read_predictions(path, dataset.examples, scores_path, config.thresholds.no_answer)
        result = score_answers(dataset.examples, answers, with_answers=not has_only_facts(answers))
    else:
        from spanlab.inference.evaluation import evaluate_checkpoint

        result = evaluate_checkpoint(config, split, dataset.examples, metadata, open_models, distributed)
    metadata["notes"] = {"dev": dataset.warnings | result.warnings}
    return result, metadata
