"""`spanlab.pipeline`"""

import os
from typing import TYPE_CHECKING, Any

from spanlab.checkpoints.layout import find_model_directory, resolve_checkpoint
from spanlab.errors import require, require_choice
from spanlab.runtime.process_state import preserve_process_state

if TYPE_CHECKING:
    from spanlab.checkpoints.model import Model
    from spanlab.inference.transformers_pipeline import QuestionAnsweringPipeline

DEFAULT_MODEL = "distilbert/distilbert-base-cased-distilled-squad"  # that of transformers
PRECISIONS_BY_DTYPE = {"auto": "auto", "float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}


@preserve_process_state()
def pipeline(
    task: str = "question-answering",
    model: Any = None,
    *,
    tokenizer: Any = None,
    revision: str | None = None,
    device: Any = None,
    dtype: Any = None,
    precision: str | None = None,
    **options: Any,
) -> QuestionAnsweringPipeline:
    """A replacement for `transformers.pipeline("question-answering")`, which version 5.3 removed.

    `model` is anything that `load` opens, or a loaded transformers model, which is copied. `device` is a name, a
    `torch.device`, a GPU's index, or -1 for the CPU. `options` are the defaults for each call, such as `top_k`.
    """
    from spanlab.inference.predictor import Predictor
    from spanlab.inference.transformers_pipeline import PipelineOptions, QuestionAnsweringPipeline
    from spanlab.runtime.device import Runtime

    require_choice("task", task, ["question-answering"])
    pipeline_options = PipelineOptions().update(options)
    if dtype is not None:
        require(precision is None, "pass dtype or precision, not both")
        dtype_name = str(dtype).removeprefix("torch.")
        require_choice("dtype", dtype_name, PRECISIONS_BY_DTYPE)
        precision = PRECISIONS_BY_DTYPE[dtype_name]
    device_type, device_index = _parse_device(device)
    loaded_model = _load_model(DEFAULT_MODEL if model is None else model, tokenizer, revision)
    runtime = Runtime.select(device_type, precision or "auto", loaded_model.network, device_index)
    return QuestionAnsweringPipeline(Predictor(loaded_model, runtime), pipeline_options)


def _parse_device(device: Any) -> tuple[str, int | None]:
    if isinstance(device, int):
        return ("cpu", None) if device < 0 else ("cuda", device)
    device_type, _, index = str(device or "auto").partition(":")
    require(not index or index.isdecimal(), f"device={device} must be a name with an optional index, such as cuda:1")
    return device_type, int(index) if index else None


def _load_model(model: Any, tokenizer: Any, revision: str | None) -> Model:
    from spanlab.checkpoints.loading import load_model
    from spanlab.checkpoints.published import copy_transformers_model, load_published_reader

    if not isinstance(model, str | os.PathLike):
        require(revision is None, "revision has no effect on a model that is already loaded")
        return copy_transformers_model(model, tokenizer)
    if find_model_directory(model):
        require(tokenizer is None and revision is None, f"{model} is a saved model: drop tokenizer and revision")
        return load_model(model)
    return load_published_reader(resolve_checkpoint(model), tokenizer=tokenizer, revision=revision)
