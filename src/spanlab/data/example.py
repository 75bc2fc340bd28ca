"""The representation of a question that all file layouts are parsed into."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spanlab.io.terminal import escape_line

TAG_NAMES = ("type", "level")

Fact = tuple[str, int]  # a paragraph's title and a sentence's index in it


class Span(NamedTuple):
    """Character offsets: the text is `context[start:end]`."""

    start: int
    end: int


class Paragraph(NamedTuple):
    title: str
    sentences: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Example:
    """A question about one passage (`context`) or, when multi-hop, about titled `paragraphs`."""

    id: str
    question: str
    context: str = ""
    title: str = ""
    answers: tuple[str, ...] | None = None  # () if unanswerable, None if unlabelled
    spans: tuple[Span, ...] = ()  # of the gold answers that occur in `context`
    paragraphs: tuple[Paragraph, ...] | None = None
    facts: tuple[Fact, ...] | None = None
    tags: tuple[tuple[str, str], ...] = ()  # values of TAG_NAMES
    boundaries: tuple[int, ...] = ()  # offsets in `context` that no answer may cross

    @property
    def span(self) -> Span | None:
        return self.spans[0] if self.spans else None

    @property
    def is_multi_hop(self) -> bool:
        return self.paragraphs is not None

    @property
    def is_labelled(self) -> bool:
        return self.answers is not None or self.facts is not None

    def get_paragraphs(self) -> tuple[Paragraph, ...]:
        """A single passage is one untitled paragraph of one sentence."""
        return (Paragraph("", (self.context,)),) if self.paragraphs is None else self.paragraphs

    def list_passage_texts(self) -> list[str]:
        """The passage, or each paragraph without its title."""
        return [" ".join(paragraph.sentences) for paragraph in self.get_paragraphs()]


class ParsedRecord(NamedTuple):
    example: Example
    warnings: list[str]
    is_marked_unanswerable: bool = False  # as opposed to merely having no answer


DataWarnings = dict[str, list[str]]  # from a kind of repair, truncation or omission to the affected ids


@dataclass
class Dataset:
    examples: list[Example]
    warnings: DataWarnings = field(default_factory=dict)


def normalize_yes_no(answer: str) -> str | None:
    """The word "yes" or "no", or None for any other answer."""
    word = answer.strip().rstrip(".!").lower()
    return word if word in ("yes", "no") else None


def is_yes_or_no(answer: str) -> bool:
    return normalize_yes_no(answer) is not None


def format_warnings(warnings: DataWarnings) -> str:
    """One line that counts each kind of warning and names its first ids."""
    line = "; ".join(
        f"{len(ids):,} {kind} ({', '.join(ids[:3])}{', ...' if len(ids) > 3 else ''})"
        for kind, ids in warnings.items()
        if ids
    )
    return escape_line(line)


def format_warning_suffix(warnings: DataWarnings) -> str:
    """For an error about data that has no usable label, which the warnings may explain."""
    return f". It has {format_warnings(warnings)}" if warnings else ""
