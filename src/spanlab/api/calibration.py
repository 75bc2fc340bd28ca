"""`calibrate_model`"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanlab.api.loading import load
from spanlab.checkpoints.layout import resolve_checkpoint
from spanlab.data.columns import ColumnConfig
from spanlab.data.example import Example, format_warning_suffix, format_warnings
from spanlab.data.files import read_dataset, require_mapped_columns
from spanlab.data.passages import sample_training_passage
from spanlab.errors import require
from spanlab.io.files import atomic_directory
from spanlab.io.paths import PathLike, resolve_existing_file
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.predictions import FITTED, Thresholds
from spanlab.tasks.scoring import format_metrics_summary

log = logging.getLogger(__name__)


@preserve_process_state()
def calibrate_model(
    checkpoint: PathLike,
    *,
    dev: PathLike,
    out: PathLike,
    columns: Mapping[str, str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    plugins: Iterable[PathLike] = (),
) -> Path:
    """Fit a span model's temperature and no-answer threshold on `dev`, and save a copy that has them in `out`."""
    from spanlab.checkpoints.loading import load_model
    from spanlab.checkpoints.saving import save_model
    from spanlab.tasks.leakage import count_training_questions
    from spanlab.tasks.threshold_search import MIN_CALIBRATION_QUESTIONS

    paths, column_config = [resolve_existing_file(Path(dev), "dev")], ColumnConfig.from_mapping(columns or {})
    require_mapped_columns(paths, column_config)
    dataset, directory = read_dataset(paths, column_config), Path(out).expanduser()
    examples = [example for example in dataset.examples if example.answers is not None]
    require(
        len(examples) >= MIN_CALIBRATION_QUESTIONS,
        f"{dev} has {len(examples)} labelled questions; expected at least {MIN_CALIBRATION_QUESTIONS}"
        f"{format_warning_suffix(dataset.warnings)}",
    )
    with atomic_directory(directory) as temporary_directory:
        predictor = load(resolve_checkpoint(checkpoint), device=device, precision=precision, plugins=plugins)
        task = predictor.get_span_task()
        task.decoding_config = replace(task.decoding_config, no_answer=None, fitted_on=[])
        scores = predictor.compute_scores(list(map(sample_training_passage, examples)))

        def get_scores(_: Sequence[Example]) -> list[Any]:
            return scores

        task.calibrate(examples, get_scores)
        model = load_model(checkpoint)  # the predictor's weights may have been cast
        model.task.decoding_config = fitted = task.decoding_config
        save_model(model, temporary_directory)

    if dataset.warnings:
        log.warning("In the data: %s.", format_warnings(dataset.warnings))

    def format_scores(thresholds: Thresholds) -> str:
        result = task.evaluate(examples, get_scores, thresholds)
        if trained_on := count_training_questions(examples, model.question_hashes):
            result.diagnostics["trained_on"] = trained_on
        return format_metrics_summary(result.metrics, result.diagnostics, paths[0].name)

    log.info("Temperature %.2f, which always applies: %s.", fitted.temperature, format_scores(model.thresholds))
    if fitted.no_answer is None:
        log.info("No threshold was fitted, since that needs unanswerable questions about single passages.")
    else:
        message = "No-answer threshold %.2f, which applies with thresholds.no_answer=fitted or --no-answer fitted: %s."
        log.info(message, fitted.no_answer, format_scores(Thresholds(FITTED)))
    log.info("Saved in %s", directory)
    return directory
