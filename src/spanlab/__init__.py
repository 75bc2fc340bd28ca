"""Train, evaluate and compare reading-comprehension models."""

import importlib
from typing import TYPE_CHECKING, Any

from spanlab.version import __version__ as __version__

if TYPE_CHECKING:
    from spanlab.api.analysis import compare_runs as compare_runs
    from spanlab.api.analysis import write_report as write_report
    from spanlab.api.bundling import bundle_pipeline as bundle_pipeline
    from spanlab.api.calibration import calibrate_model as calibrate_model
    from spanlab.api.evaluation import evaluate_model as evaluate_model
    from spanlab.api.exporting import export_model as export_model
    from spanlab.api.loading import load as load
    from spanlab.api.run import Run as Run
    from spanlab.api.training import train_model as train_model
    from spanlab.api.transformers_pipeline import pipeline as pipeline
    from spanlab.errors import InputError as InputError
    from spanlab.inference.retrieval import build_index as build_index
    from spanlab.registry.models import register as register
    from spanlab.registry.spec import ModelSpec as ModelSpec
    from spanlab.tasks.predictions import Answer as Answer
    from spanlab.tasks.predictions import Thresholds as Thresholds

_MODULES = {
    "Answer": "tasks.predictions",
    "InputError": "errors",
    "ModelSpec": "registry.spec",
    "Run": "api.run",
    "Thresholds": "tasks.predictions",
    "build_index": "inference.retrieval",
    "bundle_pipeline": "api.bundling",
    "calibrate_model": "api.calibration",
    "compare_runs": "api.analysis",
    "evaluate_model": "api.evaluation",
    "export_model": "api.exporting",
    "load": "api.loading",
    "pipeline": "api.transformers_pipeline",
    "register": "registry.models",
    "train_model": "api.training",
    "write_report": "api.analysis",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Imports each public name at its first use."""
    if name not in _MODULES:
        raise AttributeError(f"module 'spanlab' has no attribute {name!r}")

    from spanlab.runtime.process_state import preserve_process_state

    with preserve_process_state():
        return getattr(importlib.import_module(f"spanlab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
