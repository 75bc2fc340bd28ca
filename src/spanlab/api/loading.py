"""`spanlab.load`"""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

from spanlab.checkpoints.bundle import expand_bundle
from spanlab.checkpoints.layout import resolve_checkpoint
from spanlab.errors import require
from spanlab.io.paths import PathLike
from spanlab.models.configs import DecodingOverrides
from spanlab.registry.plugins import load_plugins
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.predictions import FACT_THRESHOLD_NAMES, Thresholds

if TYPE_CHECKING:
    from spanlab.inference.pipeline import Pipeline
    from spanlab.inference.predictor import Predictor


@overload
def load(checkpoint: PathLike | Sequence[PathLike], *, facts: None = None, **options: Any) -> Any: ...
@overload
def load(checkpoint: PathLike | Sequence[PathLike], *, facts: PathLike, **options: Any) -> Pipeline: ...
@preserve_process_state()  # type: ignore[misc]
def load(
    checkpoint: PathLike | Sequence[PathLike],
    *,
    facts: PathLike | None = None,
    thresholds: Thresholds | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    plugins: Iterable[PathLike] = (),
    max_answer: int | None = None,
    window: int | None = None,
    overlap: int | None = None,
) -> Predictor | Pipeline:
    """Open a run, a saved model or a published reader. With a facts model's run, open the two as a pipeline.

    A bundle opens as its pipeline, and a list of span models as an ensemble.
    `max_answer`, `window` and `overlap` replace the reader's own values, in its tokens.
    """
    checkpoints = [checkpoint] if isinstance(checkpoint, str | os.PathLike) else list(checkpoint)
    require(checkpoints, "checkpoint=[] is empty: give it a run, a saved model or a hub name")
    if len(checkpoints) == 1:
        checkpoints[0], facts = expand_bundle(checkpoints[0], facts)
    for name in checkpoints:
        resolve_checkpoint(name)  # before the slow imports
    if thresholds and facts is None:
        for name in thresholds.get_explicit_values():
            require(name not in FACT_THRESHOLD_NAMES, f"thresholds.{name} has no effect without facts=RUN")

    from spanlab.inference.ensemble import Ensemble
    from spanlab.inference.pipeline import Pipeline, get_facts_precision
    from spanlab.inference.predictor import Predictor

    load_plugins([plugins] if isinstance(plugins, str | os.PathLike) else plugins, reload=True)
    overrides = DecodingOverrides(max_answer, window, overlap)
    members = [
        Predictor.from_checkpoint(name, device, precision, batch_tokens, overrides, thresholds) for name in checkpoints
    ]
    reader = members[0] if len(members) == 1 else Ensemble(members, thresholds)
    if facts is None:
        return reader
    return Pipeline(reader, Predictor.from_checkpoint(facts, device, get_facts_precision(precision), batch_tokens))
