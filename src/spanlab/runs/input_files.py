"""In-memory inputs, saved in the output directory so that the run can be resumed and evaluated later."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from spanlab.errors import InputError
from spanlab.io.files import atomic_write
from spanlab.runs.layout import INPUT_DIRECTORY_NAME, RUN_METADATA_FILENAME
from spanlab.runs.metadata import read_run_metadata


def get_input_path(directory: Path, setting_name: str, content: bytes, suffix: str) -> Path:
    """The name has a hash of `content`, so other data passed to the same run never replaces the file."""
    name = f"{setting_name.rpartition('.')[2]}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    return directory.expanduser().absolute() / INPUT_DIRECTORY_NAME / name


@contextmanager
def write_input_files(directory: Path, contents: Mapping[Path, bytes]) -> Iterator[None]:
    """On InputError, the new files are deleted, unless the run has started with them."""
    new_paths = [path for path in contents if not path.exists()]
    for path in new_paths:
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(contents[path])
    try:
        yield
    except InputError:
        used_filenames = _list_data_filenames(directory)
        for path in new_paths:
            if path.name not in used_filenames:
                path.unlink()
        with suppress(OSError):  # it is absent or not empty
            (directory / INPUT_DIRECTORY_NAME).rmdir()
        raise


def _list_data_filenames(directory: Path) -> set[str]:
    if not (directory / RUN_METADATA_FILENAME).exists():
        return set()
    return {name for split in read_run_metadata(directory)["data"].values() for name in split["files"]}
