"""Reserving an output directory, so that no run overwrites or shares another's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spanlab.config.keys import CONTENT_CHECKED_KEYS, EXECUTION_KEYS, flatten_settings
from spanlab.errors import InputError, require
from spanlab.io.files import TEMPORARY_SUFFIX
from spanlab.runs.config_file import read_config, write_config
from spanlab.runs.layout import JOB_FILENAME, RUN_CONFIG_FILENAME, RUN_METADATA_FILENAME
from spanlab.runs.results import is_finished

LOCK_FILENAME = ".lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it, or raise InputError. The system releases the lock if the process is killed."""
    require(not directory.is_file(), f"out={directory} is a file, and results are never overwritten: choose another")
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / LOCK_FILENAME, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{directory} is locked by another running process: wait for it, or stop it") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file
            (directory / LOCK_FILENAME).unlink()
        lock.release()


def require_unused(directory: Path) -> None:
    is_unfinished = (directory / RUN_CONFIG_FILENAME).exists() and not is_finished(directory)
    alternative = f", or resume={directory}" if is_unfinished else ""
    require(
        not _list_contents(directory),
        f"out={directory} is in use, and results are never overwritten: choose another{alternative}",
    )


@contextmanager
def reserve_output_directory(directory: Path, config: Any, may_repeat: bool) -> Iterator[None]:
    """Lock `directory` and write config.yaml. On InputError, remove the directory if it contains only config.yaml.

    With `may_repeat`, a directory that holds the same settings is this run's own, from an earlier attempt.
    """
    try:
        with lock_directory(directory):
            if not (may_repeat and _has_same_settings(directory, config)):
                require_unused(directory)
            if not (directory / RUN_METADATA_FILENAME).exists():
                write_config(directory, config)
            try:
                yield
            except InputError:
                if _list_contents(directory) == [RUN_CONFIG_FILENAME]:
                    (directory / RUN_CONFIG_FILENAME).unlink()
                raise
    except InputError:
        with suppress(OSError):  # it is not empty
            directory.rmdir()
        raise


def _has_same_settings(directory: Path, config: Any) -> bool:
    """Apart from those that `train resume=` may have changed."""
    if not (directory / RUN_CONFIG_FILENAME).exists():
        return False
    saved, current = flatten_settings(read_config(directory)), flatten_settings(asdict(config))
    ignored_keys = {"out"}
    if "trainer.lr" in saved:
        ignored_keys |= {"plugins", *EXECUTION_KEYS, *CONTENT_CHECKED_KEYS}
    return all(saved.get(key) == current.get(key) for key in (saved.keys() | current.keys()) - ignored_keys)


def _list_contents(directory: Path) -> list[str]:
    return [
        path.name
        for path in directory.glob("*")
        if path.name not in (JOB_FILENAME, LOCK_FILENAME) and path.suffix != TEMPORARY_SUFFIX
    ]
