"""A BM25 index of overlapping excerpts of documents. It does not depend on any model."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanlab.data.example import Span, format_warnings
from spanlab.data.fields import parse_list, parse_text
from spanlab.data.word_boundaries import UNSPACED_CHARACTERS
from spanlab.errors import require
from spanlab.features.words import SUFFIX
from spanlab.io.files import read_text
from spanlab.io.paths import PathLike
from spanlab.progress import create_progress_bar
from spanlab.runtime.process_state import preserve_process_state

log = logging.getLogger(__name__)

DOCUMENT_SUFFIXES = (".txt", ".md", ".rst", ".text", ".markdown")
EXCERPT_CHARACTERS = 1200  # with a question, about one of a reader's windows
OVERLAP_CHARACTERS = 250
# Where an excerpt may start or end, best first: between sentences or paragraphs, or else between words.
BREAK_PATTERNS = (re.compile(r"[.!?][\"')\]]*\s+|[。！？]|\n\s*\n"), re.compile(r"\s+"))
TERM = re.compile(rf"[{UNSPACED_CHARACTERS}]|[^\W_{UNSPACED_CHARACTERS}]+")

Documents = Mapping[str, str] | Sequence[str] | PathLike


class Excerpt(NamedTuple):
    document: str
    start: int
    text: str


class DocumentIndex:
    def __init__(self, texts_by_name: Mapping[str, str]) -> None:
        import bm25s

        self.excerpts = [
            Excerpt(name, start, text[start:end])
            for name, text in texts_by_name.items()
            for start, end in _split_excerpts(text)
            if text[start:end].strip()
        ]
        require(self.excerpts, "the documents hold no text")
        self.term_ids = {"": 0}  # each excerpt has this term, since bm25s needs one
        stem_ids: dict[str, int] = {}  # by word

        def get_term_id(word: str) -> int:
            if word not in stem_ids:
                stem_ids[word] = self.term_ids.setdefault(SUFFIX.sub("", word), len(self.term_ids))
            return stem_ids[word]

        excerpts = create_progress_bar("indexing", "excerpt", self.excerpts)
        ids = [[0, *map(get_term_id, TERM.findall(excerpt.text.casefold()))] for excerpt in excerpts]
        self.retriever = bm25s.BM25()
        self.retriever.index((ids, self.term_ids), show_progress=False)

    def find_excerpts(self, question: str, count: int) -> dict[Excerpt, float]:
        """The best `count` with their BM25 scores, best first."""
        stems = dict.fromkeys(SUFFIX.sub("", word) for word in TERM.findall(question.casefold()))
        term_ids = [self.term_ids[stem] for stem in stems if stem in self.term_ids]
        scores = self.retriever.get_scores(term_ids) if term_ids else np.zeros(len(self.excerpts))
        return {self.excerpts[index]: float(scores[index]) for index in np.argsort(-scores, kind="stable")[:count]}


@preserve_process_state()
def build_index(documents: Documents) -> DocumentIndex:
    """`documents` maps names to texts, lists texts, which are named "0", "1" and so on, or is a directory of them."""
    if isinstance(documents, str | os.PathLike):
        return DocumentIndex(_read_directory(Path(documents).expanduser()))
    items = documents.items() if hasattr(documents, "items") else enumerate(parse_list(documents, "documents"))
    return DocumentIndex({str(name): parse_text(text, f"document {name!r:.60}") for name, text in items})


def _read_directory(directory: Path) -> dict[str, str]:
    require(directory.is_dir(), f"{str(directory)!r:.80} is not a directory of documents")
    texts, skipped_names = {}, []
    for path in sorted(directory.rglob("*")):
        relative_path = path.relative_to(directory)
        if path.is_dir() or any(part.startswith(".") for part in relative_path.parts):
            continue
        if path.suffix.lower() in DOCUMENT_SUFFIXES:
            texts[relative_path.as_posix()] = read_text(path)
        else:
            skipped_names.append(relative_path.as_posix())
    suffixes = ", ".join(DOCUMENT_SUFFIXES)
    require(texts, f"{directory} has no document: expected files that end in {suffixes}")
    if skipped_names:
        log.warning("Not read: %s.", format_warnings({f"files that do not end in {suffixes}": skipped_names}))
    return texts


def _split_excerpts(text: str) -> Iterator[Span]:
    start = 0
    while len(text) - start > EXCERPT_CHARACTERS:
        end = _find_break(text, start + EXCERPT_CHARACTERS)
        yield Span(start, end)
        start = _find_break(text, end - OVERLAP_CHARACTERS // 2)
    yield Span(start, len(text))


def _find_break(text: str, offset: int) -> int:
    """The best break in the OVERLAP_CHARACTERS before `offset`."""
    for pattern in BREAK_PATTERNS:
        if matches := list(pattern.finditer(text, offset - OVERLAP_CHARACTERS, offset)):
            return matches[-1].end()
    return offset
