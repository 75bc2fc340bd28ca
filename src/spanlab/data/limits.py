"""Size limits for one example. Each limit is many times the largest in any public data set."""

from spanlab.data.example import Example
from spanlab.errors import InputError

MAX_QUESTION_CHARACTERS = 20_000  # characters
MAX_PASSAGE_CHARACTERS = 2_000_000  # characters, also over all of a multi-hop question's paragraphs
MAX_PARAGRAPH_COUNT = 500
MAX_SENTENCE_COUNT = 2_000  # over all the paragraphs
MAX_LABEL_COUNT = 1_000  # answers, or supporting facts


def _require_at_most(count: int, max_count: int, unit: str) -> None:
    if count > max_count:
        raise InputError(f"{count:,} {unit} are over the limit of {max_count:,}")


def require_paragraph_limits(paragraph_count: int, character_count: int) -> None:
    _require_at_most(paragraph_count, MAX_PARAGRAPH_COUNT, "paragraphs")
    _require_at_most(character_count, MAX_PASSAGE_CHARACTERS, "characters in the paragraphs")


def require_within_limits(example: Example) -> Example:
    # One SQuAD training question is padded to 25,651 characters. Outer whitespace produces no tokens.
    _require_at_most(len(example.question.strip()), MAX_QUESTION_CHARACTERS, "characters in the question")
    _require_at_most(len(example.context), MAX_PASSAGE_CHARACTERS, "characters in the passage")
    if example.answers:
        _require_at_most(len(example.answers), MAX_LABEL_COUNT, "answers")
        _require_at_most(sum(map(len, example.answers)), MAX_PASSAGE_CHARACTERS, "characters in the answers")
    if paragraphs := example.paragraphs:
        _require_at_most(sum(len(sentences) for _, sentences in paragraphs), MAX_SENTENCE_COUNT, "sentences")
        character_count = sum(len(title) + sum(map(len, sentences)) for title, sentences in paragraphs)
        require_paragraph_limits(len(paragraphs), character_count)
    _require_at_most(len(example.facts or ()), MAX_LABEL_COUNT, "supporting facts")
    return example
