"""A model's vocabulary, and its frozen vectors if it has any."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from spanlab.errors import InputError, require, summarize_exception
from spanlab.features.tokens import Tokens
from spanlab.io.files import atomic_write, write_json
from spanlab.io.hashing import hash_file, hash_values
from spanlab.io.typed_json import read_typed_json

VECTOR_TABLE_FILENAME, WORD_INDEX_FILENAME, VECTOR_HEADER_FILENAME = "vectors.f16", "words.npy", "vectors.json"
MAX_LEARNED_WORDS = 30_000


class VectorHeaderFile(TypedDict):
    rows: int
    width: int


@dataclass
class Vocabulary:
    """Row 0 is for unknown words. With no `table`, the model learns a vector for each row."""

    index: np.ndarray  # [2, words] ascending word hashes, and their rows
    row_count: int
    width: int = 0
    table: Path | None = None  # [rows, width] raw little-endian fp16

    @classmethod
    def from_words(cls, hashes: np.ndarray, rows: np.ndarray, width: int = 0, table: Path | None = None) -> Vocabulary:
        """A word that is listed twice keeps its first row."""
        sorted_hashes, first_indices = np.unique(hashes, return_index=True)
        index = np.stack([sorted_hashes, rows[first_indices].astype(np.uint64)])
        return cls(index, int(rows.max(initial=0)) + 1, width, table)

    @classmethod
    def from_frequent_words(cls, tokens: Tokens) -> Vocabulary:
        """The most frequent lowercase words. Those that occur once stay unknown, which trains the unknown row."""
        hashes, inverse = np.unique(tokens.lexicon["lower"], return_inverse=True)
        counts = np.bincount(inverse, np.bincount(tokens.ids, minlength=len(inverse)))
        frequent_indices = np.argsort(-counts, kind="stable")[: min(MAX_LEARNED_WORDS, int((counts > 1).sum()))]
        return cls.from_words(hashes[frequent_indices], np.arange(len(frequent_indices)) + 1)

    @property
    def key(self) -> str:
        return hash_values(hashlib.sha256(self.index.data).hexdigest(), self.table and hash_file(self.table))

    def find_rows(self, lexicon: np.ndarray) -> np.ndarray:
        """[words]: the row of the word as written, else in another case, else 0."""
        known_hashes, known_rows = self.index
        rows = np.zeros(len(lexicon), np.int64)
        for form in ("title", "lower", "exact") if len(known_hashes) else ():
            indices = np.searchsorted(known_hashes, lexicon[form]).clip(max=len(known_hashes) - 1)
            is_known = known_hashes[indices] == lexicon[form]
            rows[is_known] = known_rows[indices[is_known]]
        return rows

    def look_up_words(self, lexicon: np.ndarray) -> np.ndarray:
        """Frozen vectors [words, width], or rows [words] to learn."""
        rows = self.find_rows(lexicon)
        if self.table is None:
            return rows
        # The mapping is temporary, so that the pages read do not stay resident.
        return np.asarray(np.memmap(self.table, "<f2", "r", shape=(self.row_count, self.width))[rows])

    def save(self, directory: Path) -> None:
        if self.table is not None and self.table != directory / VECTOR_TABLE_FILENAME:
            with atomic_write(directory / VECTOR_TABLE_FILENAME) as temporary_path:
                self.table.copy(temporary_path)  # copy-on-write where supported. A hard link would share later writes.
        with atomic_write(directory / WORD_INDEX_FILENAME) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, self.index)
        write_json(directory / VECTOR_HEADER_FILENAME, {"rows": self.row_count, "width": self.width})

    @classmethod
    def load(cls, directory: Path) -> Vocabulary:
        header = read_typed_json(directory / VECTOR_HEADER_FILENAME, VectorHeaderFile)
        row_count, width = header["rows"], header["width"]
        table_path = directory / VECTOR_TABLE_FILENAME
        try:
            index = np.load(directory / WORD_INDEX_FILENAME)
            actual_size = table_path.stat().st_size if width else 0
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"the word vectors in {directory} are incomplete: {summarize_exception(error)}") from error
        expected_size = 2 * row_count * width
        require(
            actual_size == expected_size,
            f"{table_path} has {actual_size} bytes; "
            f"expected {expected_size} (rows={row_count}, width={width}, float16)",
        )
        return cls(index, row_count, width, table_path if width else None)
