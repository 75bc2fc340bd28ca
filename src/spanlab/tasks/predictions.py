"""A model's prediction for one question, and the thresholds that decode it."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from spanlab.errors import require, require_fraction, require_positive

FITTED = "fitted"
DEFAULT_SCORE_THRESHOLD = 0.49
DEFAULT_READ_THRESHOLD = 0.2
FACT_THRESHOLD_NAMES = ("score", "read", "paragraphs", "fill", "min_paragraphs", "cite_answer")


@dataclass
class Thresholds:
    """A field left at None takes the value saved with the model, or else its default."""

    no_answer: Any = None  # a number, or "fitted". For a file of scores, the default is the official script's 1.
    score: float | None = None  # report sentences above this probability
    read: float | None = None  # read sentences above this probability
    paragraphs: int | None = None  # report facts from this many of the best paragraphs only
    fill: bool | None = None  # fill the reader's window with the next-best sentences
    min_paragraphs: int | None = None  # also report the best sentence of this many of the best paragraphs
    cite_answer: bool | None = None  # also report the sentence that holds the answer

    def __post_init__(self) -> None:
        require_fraction("thresholds", self, "score", "read")
        is_number = isinstance(self.no_answer, Real) and not math.isnan(self.no_answer)
        require(
            is_number or self.no_answer in (None, FITTED),
            f"thresholds.no_answer={self.no_answer} is not a number or fitted",
        )
        require_positive("thresholds", self, "paragraphs", "min_paragraphs")

    def get_explicit_values(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def with_defaults(self, *defaults: Thresholds) -> Thresholds:
        """Take each unset field from the first of `defaults` that sets it."""
        values: dict[str, Any] = {}
        for thresholds in (self, *defaults):
            values = thresholds.get_explicit_values() | values
        return Thresholds(**values)


@dataclass(frozen=True)
class Candidate:
    """`text` is `context[start:end]`. For "yes", "no" and no answer (empty text), the offsets are None."""

    text: str
    start: int | None = None
    end: int | None = None
    probability: float | None = None


@dataclass(frozen=True)
class Sentence:
    title: str
    index: int
    text: str = ""
    probability: float | None = None


@dataclass(frozen=True)
class Answer(Candidate):
    no_answer_score: float | None = None  # the log-odds of "no answer" against the best candidate
    n_best: tuple[Candidate, ...] = ()  # distinct non-empty answers, best first, even when the model abstains
    facts: tuple[Sentence, ...] | None = None  # the supporting sentences, if a facts model selected them
    passage: str | None = None  # the text that the offsets index, if it was joined from paragraphs
    question_cut: bool = False
