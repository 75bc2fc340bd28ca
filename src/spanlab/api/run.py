"""A finished run, as the Python interface returns it."""

import html
from functools import cached_property
from pathlib import Path
from typing import Any

from spanlab.api.loading import load
from spanlab.checkpoints.layout import find_model_directory
from spanlab.errors import require
from spanlab.inference.evaluation_settings import is_facts_model
from spanlab.io.paths import PathLike
from spanlab.io.typed_json import read_typed_json
from spanlab.runs.config_file import read_config
from spanlab.runs.layout import PREDICTIONS_FILENAME
from spanlab.runs.metadata import get_dev_name, read_run_metadata
from spanlab.runs.results import read_metrics
from spanlab.tasks.predictions import Thresholds
from spanlab.tasks.scoring import format_metrics_summary


class Run:
    """The output directory of `train` or `evaluate`. It can be passed wherever that path can."""

    def __init__(self, output_directory: PathLike) -> None:
        self.output_directory = Path(output_directory).expanduser().absolute()
        self._scores, self._diagnostics = read_metrics(self.output_directory)
        self._data_name = get_dev_name(read_run_metadata(self.output_directory))

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json: the official script's keys, and "diagnostics"."""
        return self._scores | {"diagnostics": dict(self._diagnostics)}

    @cached_property
    def predictions(self) -> dict[str, Any]:
        """The content of predictions.json, in the leaderboard's format."""
        return read_typed_json(self.output_directory / PREDICTIONS_FILENAME, dict[str, Any])

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved settings."""
        return read_config(self.output_directory)

    def load_model(self, **options: Any) -> Any:
        """The model that was trained, or the model or pipeline that was evaluated. Takes the options of `load`."""
        if find_model_directory(self.output_directory):
            return load(self.output_directory, **self._get_precision_option() | options)
        config = self.config
        require(config.get("checkpoint"), f"{self.output_directory} has no model: it has only predictions")
        thresholds = Thresholds(**config["thresholds"])
        defaults = config.get("model", {}) | self._get_precision_option()
        if not is_facts_model(config["facts"]):
            defaults["thresholds"] = Thresholds(no_answer=thresholds.no_answer)
        else:
            defaults |= {"facts": config["facts"], "thresholds": thresholds}
        return load(config["checkpoint"], **defaults | options)

    def format_summary(self) -> str:
        """The main scores in percent, with the data and any caveat."""
        return format_metrics_summary(self._scores, self._diagnostics, self._data_name)

    def __fspath__(self) -> str:
        return str(self.output_directory)

    def __repr__(self) -> str:
        return f"<Run {self.output_directory}: {self.format_summary()}>"

    def _repr_html_(self) -> str:
        return f"<p><code>{html.escape(str(self.output_directory))}</code><br>{html.escape(self.format_summary())}</p>"

    def _get_precision_option(self) -> dict[str, str]:
        """The run's own precision reproduces its predictions. fp16 would need CUDA."""
        precision = self.config["precision"]
        return {} if precision == "fp16" else {"precision": precision}
