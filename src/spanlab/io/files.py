"""Atomic writes, and JSON files."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanlab.errors import InputError, require, summarize_exception

TEMPORARY_SUFFIX = ".part"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _generate_temporary_path(path)
    try:
        yield temporary_path
        with temporary_path.open("ab") as file:  # without fsync, a power failure could leave `path` empty
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def atomic_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `directory`, which must be absent or empty."""
    is_unused = not directory.exists() or (directory.is_dir() and not any(directory.iterdir()))
    require(is_unused, f"{directory} is in use, and results are never overwritten: choose another directory")
    directory = directory.resolve()
    temporary_directory = _generate_temporary_path(directory)
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_directory
        if directory.exists():  # Windows cannot rename onto it
            directory.rmdir()
        temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _generate_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{TEMPORARY_SUFFIX}")


def remove_temporary_files(directory: Path) -> None:
    """Delete the files that a killed `atomic_write` left. The caller must hold the lock on `directory`."""
    for path in directory.rglob(f".*{TEMPORARY_SUFFIX}"):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_json_lines(path: Path, values: Iterable[object]) -> None:
    with atomic_write(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(value) + "\n" for value in values)


def read_text(path: Path) -> str:
    """Line ends are kept, so that offsets count the file's own characters."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}, byte {error.start}: not UTF-8 text. Save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {summarize_exception(error)}") from error


def convert_to_json_value(value: Any) -> Any:
    """For `json.dumps(default=)`. A value with no JSON form, such as a timestamp, becomes its text."""
    if hasattr(value, "tolist"):  # a NumPy array or scalar, or a Series
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
