"""The two titled paragraphs that an English comparison question names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spanlab.data.example import Example

FUNCTION_WORDS = re.compile(
    r"an?|and|are|as|be|both|by|can|considered|did|do|does|for|from|has|have|in|is|kinds?|known|located|of|on|the|to"
    r"|types?|was|were"
)
TITLE_QUALIFIER = re.compile(r" \(.*")
SUFFIX = re.compile(r"(?:ies|es|s|e|y)$")
STEM_LENGTH = 6
MIN_TITLE_SHARE = 0.5  # of a title's stems that are in the question
MIN_QUESTION_COUNT = 20  # the training comparisons of one kind that a reader needs to use features for that kind


class Subject(NamedTuple):
    start: int  # of its title in the passage
    end: int  # of its last sentence
    title_stems: set[str]
    text: str


def find_stems(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    return {SUFFIX.sub("", word)[:STEM_LENGTH] for word in words if not FUNCTION_WORDS.fullmatch(word)}


def find_subjects(passage: Example) -> Sequence[Subject]:
    """For a passage from `join_sentences`: the two paragraphs whose titles best match the question, or none."""
    context, starts, title_ends = passage.context, passage.boundaries[::3], passage.boundaries[1::3]
    question, matches = find_stems(passage.question) if starts else set(), []
    for start, title_end, end in zip(starts, title_ends, (*starts[1:], len(context)), strict=False):
        title = find_stems(TITLE_QUALIFIER.sub("", context[start:title_end]))
        if title and (share := len(title & question) / len(title)) >= MIN_TITLE_SHARE:
            matches.append(((share, len(title)), Subject(start, end, title, context[start:end])))
    matches.sort(key=lambda match: match[0], reverse=True)
    return [subject for _, subject in matches[:2]] if len(matches) > 1 else []
