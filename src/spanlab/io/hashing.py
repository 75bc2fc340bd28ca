"""Hashes of values, files and source code, and checksums of cache entries."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from spanlab.io.files import write_text
from spanlab.io.paths import PACKAGE_DIRECTORY, get_cache_directory

MIN_MEMOIZED_FILE_BYTES = 64 << 20
VALUE_ENCODER = json.JSONEncoder(sort_keys=True, default=repr)


def hash_values(*values: object) -> str:
    """A hash of JSON-serializable values. Hold-out splits and saved runs depend on its output."""
    return hashlib.sha256(VALUE_ENCODER.encode(values).encode()).hexdigest()[:32]


def hash_file(path: Path) -> str:
    """The file's SHA-256. That of a large file is memoized by path, inode, size and timestamps."""
    status = path.stat()
    identity = hash_values(str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cache_path = get_cache_directory("digests") / identity
    if cache_path.is_file() and re.fullmatch("[0-9a-f]{64}", cached := cache_path.read_text(errors="ignore")):
        return cached
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if status.st_size > MIN_MEMOIZED_FILE_BYTES:
        with suppress(OSError):  # loading a model must work with a read-only cache
            write_text(cache_path, checksum)
    return checksum


def get_checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def write_checksum(path: Path) -> None:
    """Record the SHA-256 of a complete cache file, beside it."""
    write_text(get_checksum_path(path), hash_file(path))


def has_valid_checksum(path: Path) -> bool:
    """Whether `path` exists and has the content that `write_checksum` recorded."""
    try:
        return get_checksum_path(path).read_bytes() == hash_file(path).encode()
    except FileNotFoundError:
        return False


@cache
def hash_source_code(*packages: str) -> str:
    """A hash of spanlab's source, or of the named subpackages."""
    files = [path for package in packages or ("",) for path in sorted((PACKAGE_DIRECTORY / package).rglob("*.py"))]
    return hash_values([hash_file(path) for path in files])
