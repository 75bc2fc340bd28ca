"""One-line causes for the errors that transformers, tokenizers and safetensors raise on a bad checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanlab.errors import InputError, summarize_exception
from spanlab.io.hub import describe_hub_refusal

LFS_POINTER_PREFIX = b"version https://git-lfs"
MAX_LFS_POINTER_BYTES = 1024


@contextmanager
def translate_checkpoint_errors(name: str, component: str) -> Iterator[None]:
    """Raise InputError for any failure to load `component` of the directory or hub model `name`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # tokenizers raises plain Exception, and the others share no base class
        summary = f"{summarize_exception(error):.200}"
        if Path(name).is_dir():
            cause = _describe_lfs_pointers(Path(name)) or f"it is corrupted, missing or unsupported ({summary})"
            raise InputError(f"cannot load the {component} of {name}: {cause}") from error
        cause = describe_hub_refusal(error) or summary
        raise InputError(
            f"{name} is not a local directory, and its {component} did not load from the hub: {cause}"
        ) from error


def _describe_lfs_pointers(directory: Path) -> str | None:
    small_files = [
        path for path in directory.iterdir() if path.is_file() and path.stat().st_size < MAX_LFS_POINTER_BYTES
    ]
    names = sorted(path.name for path in small_files if path.read_bytes().startswith(LFS_POINTER_PREFIX))
    return f"{', '.join(names)} is a Git LFS pointer: run `git lfs pull` there" if names else None
