"""Prepared arrays on disk, keyed by content, settings and the code that made them."""

import json
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from spanlab.io.files import atomic_write
from spanlab.io.hashing import hash_source_code, hash_values
from spanlab.io.paths import get_cache_directory

Arrays = dict[str, np.ndarray]


def load_or_build_arrays(key: object, build: Callable[[], Arrays]) -> Arrays:
    """Entries are written atomically, so concurrent runs may share the cache. A corrupted entry is rebuilt."""
    path = get_cache_directory("features") / f"{hash_values(key, hash_source_code('data', 'features', 'tasks'))}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return dict(stored)
    except OSError, ValueError, EOFError, zipfile.BadZipFile:
        pass
    arrays = build()
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as output_file:
        np.savez(output_file, **arrays)  # type: ignore[arg-type]
    return arrays


def encode_json_array(value: object) -> np.ndarray:
    """JSON-serializable values as a byte array, for storing in a cache entry."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def decode_json_array(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())
