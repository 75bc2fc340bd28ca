"""Writing and reading details.jsonl."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanlab.errors import InputError, require
from spanlab.io.files import write_json_lines
from spanlab.io.typed_json import read_typed_json_lines
from spanlab.runs.layout import METRICS_FILENAME, RECORDS_FILENAME
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.scoring import Diagnostics, EvaluationResult
from spanlab.tasks.suites import PER_QUESTION_METRICS, Metrics, identify_suite

MAX_REPEATED_CHARACTERS = 5000  # more than in any of SQuAD's passages


def write_records(directory: Path, result: EvaluationResult) -> None:
    lines = map(result.suite.serialize_record, result.records)
    write_json_lines(directory / RECORDS_FILENAME, _replace_repeated_passages(lines))


def read_records(directory: Path, metrics: Metrics, diagnostics: Diagnostics) -> list[PredictionRecord]:
    """Raises InputError unless the records are those that `metrics` and `diagnostics` were computed from."""
    path, suite = directory / RECORDS_FILENAME, identify_suite(metrics)
    records: dict[str, PredictionRecord] = {}
    for values in read_typed_json_lines(path, suite.record_schema):
        require(values["id"] not in records, f"{path} was edited: it has two lines with the id {values['id']!r}")
        try:
            if "context_id" in values:
                values["context"] = records[values["context_id"]].example.context
            records[values["id"]] = suite.parse_record(values)
        except KeyError as error:
            raise InputError(f"{path} was edited: the line with the id {values['id']!r} needs {error}") from error

    scored = [record.scores for record in records.values() if record.scores]
    require(
        len(scored) == diagnostics["questions"],
        f"{path} is truncated or was edited: it has {len(scored):,} scored questions, "
        f"and {METRICS_FILENAME} has {diagnostics['questions']:,}",
    )
    for key in metrics.keys() & PER_QUESTION_METRICS:
        key_scores = [scores[key] for scores in scored if key in scores]
        require(
            key_scores and math.isclose(suite.scale * sum(key_scores) / len(key_scores), metrics[key], abs_tol=1e-6),
            f"{path} does not give the {key} in {METRICS_FILENAME}: one of them was edited",
        )
    return list(records.values())


def _replace_repeated_passages(lines: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A long passage is written once. Later lines have "context_id": the id of the line that holds it."""
    first_ids: dict[str, str] = {}
    for values in lines:
        # A multi-hop question's context is not its example's, but the text that the reader was given.
        if "paragraphs" not in values and len(values["context"]) > MAX_REPEATED_CHARACTERS:
            first_id = first_ids.setdefault(values["context"], values["id"])
            if first_id != values["id"]:
                del values["context"]
                values["context_id"] = first_id
        yield values
