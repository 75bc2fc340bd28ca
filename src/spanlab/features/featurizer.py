"""What a task, and a saved model, require of a featurizer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from spanlab.features.tokens import Tokenizer, Tokens
from spanlab.features.windows import Windows

TOKENIZER_FILENAME = "tokenizer.json"


class Featurizer(Protocol):
    """Converts text to a network's input. The network is built from it, and it is saved with the weights."""

    @property
    def key(self) -> str:
        """A cache key that changes whenever the features do, including with the version of a library."""

    def hash_vocabulary(self) -> str:
        """A hash of the mapping from tokens to embedding rows, which a resumed run must reproduce."""

    def save(self, directory: Path) -> None: ...


class SpanFeaturizer(Featurizer, Protocol):
    splits_words: ClassVar[bool]  # whether a token may be part of a word

    @property
    def tokenizer(self) -> Tokenizer: ...

    def fit_vocabulary(self, tokens: Tokens) -> None:
        """Build the vocabulary from the training tokens, unless there is one already."""

    def count_non_context_tokens(self, question_length: np.ndarray) -> np.ndarray:
        """The number of tokens in a window that are not the passage's."""

    def build_collator(self, tokens: Tokens) -> Callable[[Windows], Any]: ...
