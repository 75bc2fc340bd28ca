"""`export_model`"""

from pathlib import Path

from spanlab.checkpoints.layout import find_checkpoint_spec, resolve_checkpoint
from spanlab.errors import require, require_choice
from spanlab.io.files import atomic_directory
from spanlab.io.paths import PathLike
from spanlab.registry.builtin import PRETRAINED_MODEL_SPEC
from spanlab.runtime.process_state import preserve_process_state

EXPORT_FORMATS = ("transformers", "onnx")


@preserve_process_state()
def export_model(checkpoint: PathLike, *, out: PathLike, format: str = "transformers") -> Path:
    """Write a reader, its tokenizer and a model card to the new directory `out`, for use without spanlab."""
    require_choice("format", format, EXPORT_FORMATS)
    name, directory = resolve_checkpoint(checkpoint), Path(out).expanduser()
    spec = find_checkpoint_spec(name)
    require(
        spec is PRETRAINED_MODEL_SPEC,
        f"{checkpoint} is a {spec.name} model, and only a {PRETRAINED_MODEL_SPEC.name} has a class in transformers",
    )
    with atomic_directory(directory) as temporary_directory:
        from spanlab.checkpoints.export import export_reader

        export_reader(name, temporary_directory, as_onnx=format == "onnx")
    return directory
