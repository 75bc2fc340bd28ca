"""Locations of the package, its resources, the cache and input files."""

import os
import stat
from pathlib import Path

from spanlab.errors import InputError, require

type PathLike = str | os.PathLike[str]

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_resource_path(name: str) -> Path:
    """The top-level project directory `name`: the wheel's copy, or else the checkout's."""
    installed = PACKAGE_DIRECTORY / "bundled" / name
    return installed if installed.is_dir() else PACKAGE_DIRECTORY.parents[1] / name


def get_cache_directory(subdirectory: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "spanlab"
    return Path(os.environ.get("SPANLAB_CACHE") or default).expanduser() / subdirectory


def resolve_existing_file(name: str | Path, setting: str) -> Path:
    path = Path(name).expanduser().absolute()
    try:
        mode = path.stat().st_mode  # Path.is_file would also be false for a file in an unreadable directory
    except FileNotFoundError, NotADirectoryError:
        raise InputError(f"{setting}: no file {name}") from None
    except OSError as error:
        raise InputError(f"{setting}: cannot read {name}: {error.strerror}") from error
    require(stat.S_ISREG(mode), f"{setting}: {name} is a directory or a stream, not a regular file")
    return path
