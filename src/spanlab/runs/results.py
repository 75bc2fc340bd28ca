"""Writing and reading a run's predictions and metrics."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from spanlab.data.example import format_warnings
from spanlab.errors import require
from spanlab.io.files import write_json, write_text
from spanlab.io.tables import escape_formula, join_csv_cells
from spanlab.io.typed_json import read_typed_json
from spanlab.runs.layout import (
    METRICS_FILENAME,
    NO_ANSWER_SCORES_FILENAME,
    PREDICTIONS_FILENAME,
    RUN_METADATA_FILENAME,
    SUBMISSION_FILENAME,
    UNTHRESHOLDED_PREDICTIONS_FILENAME,
)
from spanlab.runs.metadata import RunMetadata
from spanlab.runs.records_file import write_records
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.scoring import Diagnostics, EvaluationResult
from spanlab.tasks.suites import Metrics

log = logging.getLogger(__name__)

METRIC_KEY_SETS = ({"f1", "exact"}, {"f1", "em"}, {"sp_f1", "sp_em"})  # a run with scores has one of them


class MetricsFile(TypedDict):
    """Its other keys are the metrics."""

    diagnostics: Diagnostics


def write_result(directory: Path, result: EvaluationResult, metadata: RunMetadata) -> None:
    """metrics.json is written last: a directory that has it is finished."""
    predictions = result.suite.format_predictions(result.records)
    write_json(directory / PREDICTIONS_FILENAME, predictions)
    if result.suite.has_no_answer_label:
        _write_submission(directory / SUBMISSION_FILENAME, predictions)
        _write_no_answer_files(directory, result.records)
    write_records(directory, result)
    write_json(directory / RUN_METADATA_FILENAME, metadata)
    write_json(directory / METRICS_FILENAME, result.metrics | {"diagnostics": result.diagnostics})


def is_finished(directory: Path) -> bool:
    return (directory / METRICS_FILENAME).is_file()


def read_metrics(directory: Path) -> tuple[Metrics, Diagnostics]:
    require(is_finished(directory), f"{directory} is not a finished run: it has no {METRICS_FILENAME}")
    path = directory / METRICS_FILENAME
    metrics = read_typed_json(path, MetricsFile)
    diagnostics = metrics.pop("diagnostics")
    is_complete = any(metrics.keys() >= keys for keys in METRIC_KEY_SETS) or not (metrics or diagnostics["questions"])
    require(
        is_complete and all(type(value) in (int, float) for value in metrics.values()),
        f"{path} was edited: a score is missing, or is not a number",
    )
    return metrics, diagnostics


def _write_submission(path: Path, predictions: dict[str, str]) -> None:
    """Scoring ignores an answer's apostrophe, but not an id's, so only an id that could call a function gets one."""
    id_cells = {question_id: escape_formula(question_id, kept_signs="-+@") for question_id in predictions}
    rows = [(id_cells[question_id], escape_formula(text)) for question_id, text in predictions.items()]
    write_text(path, join_csv_cells([("Id", "Predicted"), *rows]))
    if escaped_ids := [question_id for question_id, cell in id_cells.items() if cell != question_id]:
        warnings = {"ids that a spreadsheet would run as a formula have a leading apostrophe": escaped_ids}
        log.warning("In %s, %s.", path.name, format_warnings(warnings))


def _write_no_answer_files(directory: Path, records: Sequence[PredictionRecord]) -> None:
    """The two inputs from which the official script computes `best_f1`. Only a model's answers have them."""
    records = [record for record in records if record.probability is not None and record.no_answer_score is not None]
    if records:
        scores = {record.example.id: record.exported_no_answer_score for record in records}
        write_json(directory / NO_ANSWER_SCORES_FILENAME, scores)
        texts = {record.example.id: record.unthresholded_text for record in records}
        write_json(directory / UNTHRESHOLDED_PREDICTIONS_FILENAME, texts)
