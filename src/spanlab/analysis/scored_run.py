"""A finished run, read from its output directory for analysis."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spanlab.checkpoints.layout import find_model_directory
from spanlab.checkpoints.provenance import describe_checkpoint, read_result_settings
from spanlab.errors import require
from spanlab.io.hashing import hash_file
from spanlab.io.typed_json import read_typed_json_lines
from spanlab.metrics.characters import CHARACTER_F1_KEY
from spanlab.runs.layout import HISTORY_FILENAME, RECORDS_FILENAME
from spanlab.runs.metadata import CheckpointMetadata, get_dev_name, read_run_metadata
from spanlab.runs.records_file import read_records
from spanlab.runs.results import read_metrics
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.suites import identify_suite
from spanlab.tasks.threshold_search import MIN_CALIBRATION_QUESTIONS

MAIN_METRICS = (CHARACTER_F1_KEY, "f1", "sp_f1")  # the first that a run has


class ScoredRun:
    def __init__(self, directory: Path, name: str = "") -> None:
        self.directory, self.name = directory, name or directory.resolve().name
        self.metrics, self.diagnostics = read_metrics(directory)
        self.metadata = read_run_metadata(directory)
        self.suite = identify_suite(self.metrics)
        self.data_name = get_dev_name(self.metadata)
        self.is_training_run = "seed" in self.metadata
        self.main_metric = next((key for key in MAIN_METRICS if key in self.metrics), "f1")

    @cached_property
    def records(self) -> list[PredictionRecord]:
        """Those of the questions that were scored."""
        require(self.metrics, f"{self.directory} has no scores to analyze: its data had no labels")
        records = read_records(self.directory, self.metrics, self.diagnostics)
        return [record for record in records if self.main_metric in record.scores]

    @cached_property
    def history(self) -> list[dict[str, float]]:
        path = self.directory / HISTORY_FILENAME
        history = read_typed_json_lines(path, dict[str, float]) if path.exists() else []
        require(all("examples" in entry for entry in history), f"{path} was edited: a line lacks 'examples'")
        return history

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that determines the result except the seed. For `evaluate`, that includes how its models were trained."""
        settings = read_result_settings(self.directory)
        checkpoints = self._describe_checkpoints(settings)
        for key in ("predictions", "no_answer_scores", *checkpoints):
            if key in settings:
                settings[key] = "set" if settings[key] else None
        for key, description in checkpoints.items():
            settings |= {f"{key}'s {name}": value for name, value in (description["settings"] or {}).items()}
        return settings

    @property
    def has_known_training(self) -> bool:
        return self.is_training_run or "checkpoint's model.name" in self.settings

    @cached_property
    def replicate_id(self) -> object:
        """Among runs with the same `settings`, equal for a copy or a repeat and different for another seed."""
        if self.is_training_run:
            return self.metadata["seed"]
        if "checkpoints" in self.metadata:
            return tuple(description["weights"] for description in self.metadata["checkpoints"].values())
        return hash_file(self.directory / RECORDS_FILENAME)

    def get_scores(self, key: str) -> np.ndarray:
        """The metric `key` of each of `records`, from 0 to 1, or NaN where it is absent."""
        return np.array([record.scores.get(key, np.nan) for record in self.records])

    def assign_passage_indices(self) -> np.ndarray:
        """A cluster index for each of `records`, shared by questions about one passage."""
        indices: dict[str, int] = {}
        keys = (self.suite.get_cluster_key(record.example) for record in self.records)
        return np.array([indices.setdefault(key, len(indices)) for key in keys])

    def count_temperature_questions(self) -> int:
        """How many of the scored questions its temperature was fitted on."""
        question_count = self.diagnostics["questions"]
        if self.metadata["format"] < 3 and self.is_training_run and question_count >= MIN_CALIBRATION_QUESTIONS:
            return question_count  # those formats do not record it
        return self.diagnostics.get("temperature_fitted_on", 0)

    def convert_to_percent(self, value: float) -> float:
        return 100 * value / self.suite.scale

    def find_differences(self, other: ScoredRun) -> list[str]:
        """The settings in which `other` differs, as "key is A and B". A key that only one of them has is skipped."""
        differences = [
            f"{key} is {value} and {other.settings[key]}"
            for key, value in self.settings.items()
            if other.settings.get(key, value) != value
        ]
        if self.is_training_run != other.is_training_run:
            differences.append("one was written by train and one by evaluate")
        return differences

    def _describe_checkpoints(self, settings: dict[str, Any]) -> dict[str, CheckpointMetadata]:
        if "checkpoints" in self.metadata:
            return self.metadata["checkpoints"]
        # Run format 1 does not record them. They may still be at the paths in config.yaml.
        names = {key: settings.get(key) for key in ("checkpoint", "facts")}
        return {key: describe_checkpoint(name) for key, name in names.items() if name and find_model_directory(name)}
