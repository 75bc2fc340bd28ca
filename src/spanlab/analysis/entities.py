"""The entity category of each gold answer, tagged in its passage."""

import importlib.util
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanlab.data.example import Example, Span
from spanlab.data.passages import build_passage, list_gold_indices
from spanlab.errors import InputError, summarize_exception

log = logging.getLogger(__name__)

DEFAULT_TAGGER = "en_core_web_sm"
CATEGORIES = {
    "GPE": "countries and cities",
    "DATE": "dates",
    "PERSON": "people",
    "NORP": "nationalities",
    "CARDINAL": "numerals",
    "ORG": "companies",
    "LOC": "other locations",
    "ORDINAL": "ordinals",
    "MONEY": "money",
    "PERCENT": "percentages",
}
NO_ANSWER, OTHER = "no answer", "other"
CONTEXT_CHARACTERS = 1000  # characters of a long document that are tagged on each side of an answer


class EntityTagger:
    def __init__(self, name: str) -> None:
        import spacy

        try:
            self.nlp: Any = spacy.load(name, exclude=["tagger", "parser", "senter", "attribute_ruler", "lemmatizer"])
        except OSError as error:
            raise InputError(f"--tagger {name} is not a spaCy pipeline: {summarize_exception(error)}") from error
        if "tok2vec" in self.nlp.pipe_names and not getattr(self.nlp.get_pipe("tok2vec"), "listening_components", True):
            self.nlp.remove_pipe("tok2vec")  # only the excluded components use it
        self.entities: dict[str, list[tuple[int, int, str]]] = {}

    @classmethod
    def load_if_available(cls, name: str | None) -> EntityTagger | None:
        if name is None and not importlib.util.find_spec(DEFAULT_TAGGER):
            log.info("For F1 by entity category, install the tagger: python -m spacy download %s", DEFAULT_TAGGER)
            return None
        return cls(str(Path(name).expanduser()) if name else DEFAULT_TAGGER)

    def categorize_answers(self, examples: Sequence[Example]) -> list[str]:
        """An answer has the category of the entity that covers at least half of it."""
        gold_spans = [_find_gold_span(example) for example in examples]
        new_texts = list(dict.fromkeys(text for text, span in gold_spans if span and text not in self.entities))
        for text, document in zip(new_texts, self.nlp.pipe(new_texts, batch_size=64), strict=True):
            self.entities[text] = [(entity.start_char, entity.end_char, entity.label_) for entity in document.ents]
        return [
            NO_ANSWER if example.answers == () else self._categorize_span(text, span)
            for example, (text, span) in zip(examples, gold_spans, strict=True)
        ]

    def _categorize_span(self, text: str, span: Span | None) -> str:
        if span is None:
            return OTHER
        overlaps = ((min(end, span.end) - max(start, span.start), label) for start, end, label in self.entities[text])
        overlap_length, label = max(overlaps, default=(0, ""))
        return CATEGORIES.get(label, OTHER) if 2 * overlap_length >= span.end - span.start else OTHER


def _find_gold_span(example: Example) -> tuple[str, Span | None]:
    """The text to tag, and the gold answer's span in it."""
    passage = build_passage(example, list_gold_indices(example))
    if passage.span is None or len(passage.context) <= 4 * CONTEXT_CHARACTERS:
        return passage.context, passage.span
    start, end = passage.span
    offset = max(start - CONTEXT_CHARACTERS, 0)
    return passage.context[offset : end + CONTEXT_CHARACTERS], Span(start - offset, end - offset)
