"""Subword tokenization. Each text is tokenized once, and windows are sliced from the ids."""

from array import array
from collections.abc import Collection, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import batched

import numpy as np
import tokenizers

from spanlab.features.tokens import Tokens
from spanlab.io.hashing import hash_values

ENCODING_BATCH_SIZE = 2048


class SubwordTokenizer:
    def __init__(self, definition: str) -> None:
        """`definition` is the content of a `tokenizer.json`."""
        self.definition = definition
        self.backend = tokenizers.Tokenizer.from_str(definition)
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True  # "[SEP]" in a passage is text

    @cached_property
    def key(self) -> str:
        return hash_values(self.definition, version("tokenizers"))

    def __call__(self, texts: Sequence[str]) -> Tokens:
        ids, offsets, counts = array("i"), array("i"), [0]
        for chunk in batched(texts, ENCODING_BATCH_SIZE, strict=False):
            encodings = self.backend.encode_batch(list(chunk), add_special_tokens=False)
            token_counts = [len(encoding) for encoding in encodings]
            spans = np.array([span for encoding in encodings for span in encoding.offsets], np.int64).reshape(-1, 2)
            text_offsets = np.repeat(np.cumsum([0, *map(len, chunk[:-1])]), token_counts)[:, None]
            offsets.frombytes(
                (_trim_whitespace(spans + text_offsets, "".join(chunk)) - text_offsets).astype(np.int32).tobytes()
            )
            for encoding in encodings:
                ids.extend(encoding.ids)
            counts += token_counts
        return Tokens(np.cumsum(counts), np.asarray(ids), np.asarray(offsets).reshape(-1, 2), np.empty(0))

    def find_word_offsets(self, texts: Collection[str]) -> dict[str, np.ndarray]:
        """For each text, [tokens, 2]: the offsets of each token's whole word, as the tokenizer splits words."""
        word_offsets = {}
        for text, encoding in zip(texts, self.backend.encode_batch(list(texts), add_special_tokens=False), strict=True):
            offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)
            word_ids = np.array(encoding.word_ids, np.int64)  # ascending
            first_tokens, end_tokens = word_ids.searchsorted(word_ids), word_ids.searchsorted(word_ids, "right")
            word_offsets[text] = _trim_whitespace(
                np.stack([offsets[first_tokens, 0], offsets[end_tokens - 1, 1]], 1), text
            )
        return word_offsets


def _trim_whitespace(spans: np.ndarray, text: str) -> np.ndarray:
    """Exclude outer whitespace, which some tokenizers include. A whitespace-only span becomes empty."""
    nonspace_offsets = np.append(np.flatnonzero(~np.strings.isspace(np.frombuffer(text.encode("utf-32-le"), "<U1"))), 0)
    start, end = np.searchsorted(nonspace_offsets[:-1], spans.T)
    return np.where(
        (start < end)[:, None], np.stack([nonspace_offsets[start], nonspace_offsets[end - 1] + 1], axis=1), spans[:, :1]
    )
