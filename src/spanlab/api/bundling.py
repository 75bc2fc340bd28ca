"""`bundle_pipeline`"""

import os
from collections.abc import Iterable
from pathlib import Path

from spanlab.checkpoints.bundle import BUNDLE_FILENAME, BUNDLE_FORMAT, FACTS_DIRECTORY_NAME, READER_DIRECTORY_NAME
from spanlab.checkpoints.layout import find_checkpoint_spec, resolve_checkpoint
from spanlab.errors import require
from spanlab.io.files import atomic_directory, write_json
from spanlab.io.paths import PathLike
from spanlab.registry.plugins import load_plugins
from spanlab.runtime.process_state import preserve_process_state
from spanlab.tasks.predictions import DEFAULT_READ_THRESHOLD, DEFAULT_SCORE_THRESHOLD, Thresholds

DEFAULT_THRESHOLDS = Thresholds(score=DEFAULT_SCORE_THRESHOLD, read=DEFAULT_READ_THRESHOLD)


@preserve_process_state()
def bundle_pipeline(
    checkpoint: PathLike,
    *,
    facts: PathLike,
    out: PathLike,
    thresholds: Thresholds | None = None,
    plugins: Iterable[PathLike] = (),
) -> Path:
    """Save the reader `checkpoint`, the facts model and their thresholds in `out`, which is then a checkpoint."""
    load_plugins([plugins] if isinstance(plugins, str | os.PathLike) else plugins, reload=True)
    for name, label_field, expected in ((checkpoint, "answers", "a reader"), (facts, "facts", "a facts model")):
        spec = find_checkpoint_spec(resolve_checkpoint(name))
        require(spec.task.label_field == label_field, f"{os.fspath(name)} is a {spec.name} model; expected {expected}")

    from spanlab.checkpoints.loading import load_model
    from spanlab.checkpoints.saving import save_model

    directory, thresholds = Path(out).expanduser(), thresholds or Thresholds()
    with atomic_directory(directory) as temporary_directory:
        reader, facts_model = load_model(checkpoint), load_model(facts)
        reader.thresholds = Thresholds(thresholds.no_answer).with_defaults(reader.thresholds)
        facts_model.thresholds = thresholds.with_defaults(facts_model.thresholds, DEFAULT_THRESHOLDS)
        facts_model.thresholds.no_answer = None
        save_model(reader, temporary_directory / READER_DIRECTORY_NAME)
        save_model(facts_model, temporary_directory / FACTS_DIRECTORY_NAME)
        write_json(temporary_directory / BUNDLE_FILENAME, {"format": BUNDLE_FORMAT})
    return directory
