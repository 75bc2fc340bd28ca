"""spaCy tokenization, and the lexicon: the attributes of each distinct word."""

import hashlib
import re
from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from itertools import batched, pairwise
from typing import Any

import numpy as np

from spanlab.features.tokens import Tokens
from spanlab.progress import create_progress_bar

MAX_WORD_CHARACTERS = 16
ALPHABET_SIZE = 512  # 0 pads, Latin letters have their own ids, and other characters share the top 128
DEDICATED_CHARACTER_COUNT = 384
NULL_WORD = "\x02"  # word 0 of every lexicon: the token that represents "no answer"

# Words are identified by 64-bit hashes, so that no step after tokenization handles strings.
LEXICON_DTYPE = np.dtype(
    [
        ("exact", "u8"),
        ("lower", "u8"),
        ("title", "u8"),
        ("stem", "u8"),
        ("chars", "i2", MAX_WORD_CHARACTERS),
        ("capitalised", "?"),
        ("number", "?"),
        ("alphanumeric", "?"),
        ("stop_word", "?"),
    ]
)
SUFFIX = re.compile(r"(?<=\w{3})(ations?|ings?|ions?|ers?|ors?|ies|ied|ed|es|ly|al|s|e|y)$")
# spaCy keeps "1914–18", "war[3]" and unspaced Chinese whole, which would put answers inside tokens.
INFIXES = (r"[–—\[\]()\"“”;]", r"[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")
# spaCy's suffix rules take quadratic time on a long run without spaces, such as a URL or an encoded blob.
LONG_NONSPACE_RUN = re.compile(r"(?<!\S)\S{200,}")


def hash_words(words: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words), "<u8")


class WordTokenizer:
    """English rules. Whitespace is dropped."""

    @property
    def key(self) -> str:
        return f"spacy {version('spacy')}"

    def __call__(self, texts: Sequence[str], with_offsets: bool = True) -> Tokens:
        from spacy.attrs import IDX, IS_SPACE, LENGTH, ORTH

        tokenize = _get_spacy_tokenizer(is_shared=len(texts) < 1000)
        columns = np.array([ORTH, IDX, LENGTH, IS_SPACE], np.uint64)
        rows: dict[int, int] = {}
        ids, offsets, counts = array("i"), array("i"), array("q", [0])
        with create_progress_bar("tokenizing", "text", total=len(texts)) as bar:
            for chunk in batched(texts, 4096, strict=False):
                tables = [_tokenize_to_array(tokenize, text, columns) for text in chunk]
                table = np.concatenate(tables)
                is_word = table[:, 3] == 0
                text_indices = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
                counts.extend(np.bincount(text_indices[is_word], minlength=len(tables)).tolist())
                distinct, inverse = np.unique(table[is_word, 0], return_inverse=True)
                word_ids = np.array([rows.setdefault(word, len(rows) + 1) for word in distinct.tolist()], np.int32)
                ids.frombytes(word_ids[inverse].tobytes())
                if with_offsets:
                    offsets.frombytes(table[is_word, 1:3].cumsum(1).astype(np.int32).tobytes())
                bar.update(len(tables))
        lexicon = build_lexicon([NULL_WORD, *(tokenize.vocab.strings[word] for word in rows)])
        return Tokens(np.cumsum(counts), np.asarray(ids), np.asarray(offsets).reshape(-1, 2), lexicon)


def split_sentences(text: str) -> list[str]:
    from spacy.pipeline import Sentencizer
    from spacy.tokens import Doc

    tokenize = _get_spacy_tokenizer(is_shared=True)
    tokens = [token for _, part in _split_long_runs(text) for token in tokenize(part)]
    document = Doc(tokenize.vocab, [token.text for token in tokens], [bool(token.whitespace_) for token in tokens])
    return [sentence.text for sentence in Sentencizer()(document).sents]


def _split_long_runs(text: str) -> list[tuple[int, str]]:
    """The parts of `text` to tokenize separately, with their offsets."""
    split_offsets = [
        offset for run in LONG_NONSPACE_RUN.finditer(text) for offset in range(run.start() + 100, run.end(), 100)
    ]
    return [(start, text[start:end]) for start, end in pairwise([0, *split_offsets, len(text)])]


def _tokenize_to_array(tokenize: Any, text: str, columns: np.ndarray) -> np.ndarray:
    parts = _split_long_runs(text)
    if len(parts) == 1:
        return tokenize(text).to_array(columns)
    tables = []
    for start, part in parts:
        tables.append(tokenize(part).to_array(columns))
        tables[-1][:, 1] += start
    return np.concatenate(tables)


def _get_spacy_tokenizer(is_shared: bool) -> Any:
    """A tokenizer caches every word, so a large job uses a private one that is freed afterwards."""
    return _build_spacy_tokenizer() if is_shared else _build_spacy_tokenizer.__wrapped__()


@cache
def _build_spacy_tokenizer() -> Any:
    import spacy
    from spacy.attrs import IS_PUNCT, IS_SPACE
    from spacy.lang.lex_attrs import is_punct
    from spacy.tokenizer import Tokenizer
    from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex
    from spacy.vocab import Vocab

    english: Any = spacy.util.get_lang_class("en").Defaults
    return Tokenizer(
        Vocab(
            lex_attr_getters={IS_SPACE: str.isspace, IS_PUNCT: is_punct}
        ),  # the other attributes cost more than tokenizing
        rules=english.tokenizer_exceptions,
        prefix_search=compile_prefix_regex(english.prefixes).search,
        suffix_search=compile_suffix_regex(english.suffixes).search,
        infix_finditer=compile_infix_regex([*english.infixes, *INFIXES]).finditer,
        max_cache_size=1_000_000,
    )


def build_lexicon(words: list[str]) -> np.ndarray:
    from spacy.lang.en.stop_words import STOP_WORDS

    lexicon = np.zeros(len(words), LEXICON_DTYPE)
    lower = [word.lower() for word in words]
    lexicon["exact"] = hash_words(words)
    lexicon["lower"] = hash_words(lower)
    lexicon["title"] = hash_words(word.capitalize() for word in words)
    lexicon["stem"] = hash_words(SUFFIX.sub("", word) for word in lower)
    code_points = np.array(words, f"U{MAX_WORD_CHARACTERS}").view(np.uint32).reshape(-1, MAX_WORD_CHARACTERS)
    lexicon["chars"] = np.where(
        code_points < DEDICATED_CHARACTER_COUNT,
        code_points,
        DEDICATED_CHARACTER_COUNT + code_points % (ALPHABET_SIZE - DEDICATED_CHARACTER_COUNT),
    )
    lexicon["capitalised"] = [word[0].isupper() for word in words]
    lexicon["number"] = [word[0].isdigit() for word in words]
    lexicon["alphanumeric"] = [word[0].isalnum() for word in words]
    lexicon["stop_word"] = [word in STOP_WORDS for word in lower]
    return lexicon
