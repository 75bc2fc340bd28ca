"""Pretrained vectors from GloVe's text format or a spaCy pipeline, converted once into the cache."""

import gzip
import importlib.util
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched, chain, islice, takewhile
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from spanlab.errors import InputError, require, summarize_exception
from spanlab.features.vectors import VECTOR_HEADER_FILENAME, VECTOR_TABLE_FILENAME, WORD_INDEX_FILENAME, Vocabulary
from spanlab.features.words import hash_words
from spanlab.io.files import atomic_write
from spanlab.io.hashing import has_valid_checksum, hash_file, hash_values, write_checksum
from spanlab.io.hub import HubCommits, download_file
from spanlab.io.paths import get_cache_directory
from spanlab.progress import create_progress_bar

log = logging.getLogger(__name__)

DEFAULT_VECTORS = "glove.840B.300d"
GLOVE_ARCHIVES = {
    DEFAULT_VECTORS: "glove.840B.300d.zip",
    "glove.42B.300d": "glove.42B.300d.zip",
    **{f"glove.6B.{width}d": "glove.6B.zip" for width in (50, 100, 200, 300)},
}
CONVERSION_VERSION = 3  # increment it when the converted files change
BLOCK_LINE_COUNT = 10_000

# Words, each one's row in the block, and the block of vectors.
VectorBlocks = Iterator[tuple[list[str], np.ndarray, np.ndarray]]


@dataclass
class VectorSource:
    name: str
    key: str
    read_blocks: Callable[[], VectorBlocks]
    archive_checksum: str | None = None  # for named vectors, whose `key` is their name

    def open(self) -> Vocabulary:
        directory = get_cache_directory("vectors") / hash_values(self.key, self.archive_checksum, CONVERSION_VERSION)
        paths = [directory / name for name in (VECTOR_TABLE_FILENAME, WORD_INDEX_FILENAME, VECTOR_HEADER_FILENAME)]
        if all(map(has_valid_checksum, paths)):
            return Vocabulary.load(directory)
        log.info("Converting the vectors in %s. This happens once.", self.name)
        hashes, rows, row_count = [], [], 1
        with atomic_write(directory / VECTOR_TABLE_FILENAME) as temporary_path, temporary_path.open("wb") as file:
            for words, block_rows, block in self.read_blocks():
                require(np.abs(block).max() < 65504, f"{self.name} holds a number that is not finite, or is too large")
                if row_count == 1:
                    file.write(bytes(2 * block.shape[1]))
                file.write(block.astype("<f2").tobytes())
                hashes.append(hash_words(words))
                rows.append(block_rows + row_count)
                row_count += len(block)
        vectors = Vocabulary.from_words(
            np.concatenate(hashes), np.concatenate(rows), block.shape[1], directory / VECTOR_TABLE_FILENAME
        )
        vectors.row_count = row_count
        vectors.save(directory)
        for path in paths:
            write_checksum(path)
        return vectors


def resolve_vectors_path(name: str) -> tuple[str, Path | None]:
    """The `vectors` setting independent of the working directory, and its file or directory, if local."""
    if name == "none" or name in GLOVE_ARCHIVES:
        return name, None
    path = Path(name).expanduser().absolute()
    if path.exists():
        return str(path), path
    if name.isidentifier() and (package := importlib.util.find_spec(name)) and package.origin:
        return name, Path(package.origin).parent
    raise InputError(
        f"vectors={name} is not a file, an installed spaCy pipeline, none, or one of {', '.join(GLOVE_ARCHIVES)}"
    )


def find_vectors(name: str, commits: HubCommits | None = None) -> VectorSource | None:
    """Hash the vectors without converting them. Returns None for `none`."""
    name, path = resolve_vectors_path(name)
    if name == "none":
        return None
    if path is None:
        alternative = "vectors=FILE, a spaCy pipeline such as vectors=en_core_web_lg, or vectors=none"
        archive = download_file("stanfordnlp/glove", GLOVE_ARCHIVES[name], "model", alternative, commits)
        return VectorSource(name, name, lambda: _read_text_blocks(archive, f"{name}.txt"), hash_file(archive))
    if path.is_file():
        return VectorSource(name, hash_file(path), lambda: _read_text_blocks(path))
    tables = [*path.glob("vocab/vectors"), *path.glob("*/vocab/vectors")]
    require(len(tables) == 1, f"vectors={name} should hold one spaCy pipeline, with a file vocab/vectors")
    vocab = tables[0].parent
    key = hash_values([hash_file(file) for file in (vocab / "vectors", vocab / "key2row") if file.is_file()])
    return VectorSource(name, key, lambda: _read_spacy_blocks(vocab))


def _read_spacy_blocks(directory: Path) -> VectorBlocks:
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(directory)
    rows = vocab.vectors.key2row
    require(rows, f"the spaCy pipeline in {directory.parent} has no table of word vectors: use an _md or _lg one")
    yield [vocab.strings[key] for key in rows], np.array(list(rows.values())), np.asarray(vocab.vectors.data)


def _read_text_blocks(path: Path, member: str | None = None) -> VectorBlocks:
    lines = (
        (line_number, _normalize_separators(line))
        for line_number, line in enumerate(_read_lines(path, member), 1)
        if line.strip()
    )
    first_lines = list(islice(lines, 100))
    if first_lines and len(sizes := first_lines[0][1].split()) == 2 and all(map(str.isdecimal, sizes)):
        del first_lines[0]  # word2vec and fastText start with "rows width"
    require(first_lines, f"{path} holds no vectors")
    # A word may hold spaces or be a number, so the width is the mode over the first lines.
    width = mode(sum(1 for _ in takewhile(_is_number, line.split(" ")[:0:-1])) for _, line in first_lines)
    require(width, f"{path}, line {first_lines[0][0]}: expected a word and its numbers, separated by spaces")
    for chunk in batched(
        create_progress_bar("vectors", "word", chain(first_lines, lines)), BLOCK_LINE_COUNT, strict=False
    ):
        words, vector_texts = [], []
        for line_number, line in chunk:
            *word_parts, vector_text = line.split(" ", max(line.count(" ") - width + 1, 0))
            if not word_parts or (len(word_parts) > 1 and _is_number(word_parts[-1]) and "." in word_parts[-1]):
                raise InputError(f"{path}, line {line_number}: expected a word and {width} numbers")
            words.append(" ".join(word_parts))
            vector_texts.append(vector_text)
        try:
            block = np.loadtxt(vector_texts, np.float32, comments=None, delimiter=" ", ndmin=2)
        except ValueError as error:
            raise InputError(f"{path}, lines {chunk[0][0]} to {chunk[-1][0]}: {summarize_exception(error)}") from error
        yield words, np.arange(len(words)), block


def _normalize_separators(line: str) -> str:
    """Other whitespace, such as a no-break space, may be part of a word."""
    if "\t" in line or "  " in line:  # a regular expression is slow on a 5 GB file
        line = re.sub(r"[ \t]+", " ", line)
    return line.rstrip(" \n")


def _read_lines(path: Path, member: str | None) -> Iterator[str]:
    try:
        with ExitStack() as stack:
            if path.suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
                require(member or len(names) == 1, f"{path} holds {len(names)} files: extract one and pass its path")
                file: Any = archive.open(member or names[0])
            else:
                file = (gzip.open if path.suffix == ".gz" else open)(path, "rb")
            yield from stack.enter_context(io.TextIOWrapper(file, "utf-8-sig"))
    except (OSError, EOFError, KeyError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as vectors in UTF-8 text: {summarize_exception(error)}") from error


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
