"""The data of the report's error browser. To keep it small, a passage is stored once and a record is an array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.slices import Partition
from spanlab.data.answer_spans import find_answer_span
from spanlab.data.example import Example, Fact, Paragraph, is_yes_or_no
from spanlab.data.word_boundaries import expand_to_words
from spanlab.metrics.characters import CHARACTER_F1_KEY
from spanlab.tasks.records import PredictionRecord
from spanlab.tasks.suites import select_suite

EXACT_MATCH_ERRORS = {"answers": "any answer error", "facts": "any fact error"}  # by output, as in `compare`
TITLE_INDEX = -1

Passage = tuple[Paragraph, ...]
Mark = tuple[int, int, int, int]  # a paragraph, its sentence or TITLE_INDEX, and offsets in that text, in code points


class BrowserAnswer(NamedTuple):
    """cards.js reads these fields, and those of `BrowserQuestion`, by position."""

    text: str | None  # None if the run predicts no answers, or omits this question
    f1: int  # in percent, like the probability
    errors: list[int]  # indices into the page's error types
    mark: Mark | None
    probability: int | None
    facts: list[Fact] | None


class BrowserQuestion(NamedTuple):
    id: str
    question: str
    passage: int
    slices: list[int]  # in each partition, or -1
    gold: list[str]
    gold_marks: list[Mark]
    facts: tuple[Fact, ...] | None
    answers: list[list[Any] | None]  # for each run, a BrowserAnswer without its trailing nulls


@dataclass
class _Question:
    example: Example
    slices: dict[str, str] = field(default_factory=dict)  # by partition title
    records: dict[int, PredictionRecord] = field(default_factory=dict)  # by run index


def build_filter_url(run_index: int, error: str, other_run_index: int | None = None) -> str:
    """A link to the questions with `error` in one run, and not in the other."""
    filters = {"run": run_index, "error": error} | ({} if other_run_index is None else {"except": other_run_index})
    return f"#{urlencode(filters)}"


def list_errors(record: PredictionRecord) -> list[str]:
    """Empty for a correct prediction."""
    errors = []
    if not record.scores.get(select_suite(record.example).exact_match_key, 1):
        errors += [EXACT_MATCH_ERRORS["answers"], _classify_answer_error(record)]
    if not record.scores.get("sp_em", 1):
        predicted, gold = set(record.facts or ()), set(record.example.facts or ())
        errors.append(EXACT_MATCH_ERRORS["facts"])
        if gold - predicted:
            errors.append("missed a fact")
        if predicted - gold:
            errors.append("extra fact")
    return errors


def build_error_browser_data(runs: Sequence[ScoredRun], partitions: Sequence[dict[str, Partition]]) -> dict[str, Any]:
    slice_names: dict[str, list[str]] = {}
    for title, partition in (item for items in partitions for item in items.items()):
        slice_names[title] = list(dict.fromkeys([*slice_names.get(title, ()), *partition.order]))
    passage_indices: dict[Passage, int] = {}
    error_indices: dict[str, int] = {}
    entries = []
    for question in _collect_questions(runs, partitions):
        example, passage = question.example, _select_paragraphs(question)
        gold_marks = {text: _mark_text(text, example, passage, example.facts) for text in example.answers or ()}
        answers: list[list[Any] | None] = [None] * len(runs)
        for index, record in question.records.items():
            answer = BrowserAnswer(
                text=record.text if "f1" in record.scores else None,
                f1=round(100 * record.scores[runs[index].main_metric]),
                errors=[error_indices.setdefault(error, len(error_indices)) for error in list_errors(record)],
                mark=_mark_answer(record, passage, gold_marks),
                probability=None if record.probability is None else round(100 * record.probability),
                facts=record.facts,
            )
            answers[index] = _trim_nulls(answer)
        entries.append(
            BrowserQuestion(
                id=example.id,
                question=example.question.strip(),
                passage=passage_indices.setdefault(passage, len(passage_indices)),
                slices=[
                    names.index(question.slices[title]) if title in question.slices else -1
                    for title, names in slice_names.items()
                ],
                gold=list(gold_marks),
                gold_marks=[mark for mark in gold_marks.values() if mark],
                facts=example.facts,
                answers=answers,
            )
        )
    return {
        "runs": [run.name for run in runs],
        "errors": list(error_indices),
        "partitions": list(slice_names.items()),
        "passages": list(passage_indices),
        "questions": entries,
    }


def _collect_questions(runs: Sequence[ScoredRun], partitions: Sequence[dict[str, Partition]]) -> list[_Question]:
    questions: dict[tuple[object, ...], _Question] = {}
    for run_index, (run, run_partitions) in enumerate(zip(runs, partitions, strict=True)):
        for index, record in enumerate(run.records):
            example = record.example
            key = (example.id, example.question, example.context, example.answers)
            question = questions.setdefault(key, _Question(example))
            question.slices |= {title: partition.labels[index] for title, partition in run_partitions.items()}
            question.records[run_index] = record
    return list(questions.values())


def _trim_nulls(answer: BrowserAnswer) -> list[Any]:
    values = list(answer)
    while values[-1] is None:
        values.pop()
    return values


def _classify_answer_error(record: PredictionRecord) -> str:
    if record.answer is None:
        return "no prediction"
    if not record.example.answers:
        return "answered an unanswerable question"
    if not record.text:
        return "abstained wrongly"
    return "partly right" if record.scores.get(CHARACTER_F1_KEY, record.scores.get("f1")) else "wrong answer"


def _mark_answer(record: PredictionRecord, passage: Passage, gold_marks: dict[str, Mark | None]) -> Mark | None:
    answer, example = record.answer, record.example
    if answer is None or not answer.text:
        return None
    if answer.start is not None and answer.end is not None and answer.passage is None:
        return 0, 0, *expand_to_words(example.context, answer.start, answer.end)
    return gold_marks.get(answer.text) or _mark_text(answer.text, example, passage, record.facts)


def _mark_text(text: str, example: Example, passage: Passage, facts: Sequence[Fact] | None) -> Mark | None:
    """For a text without offsets: its occurrence nearest to the first gold span, or else first among `facts`."""
    if is_yes_or_no(text) and not example.span:
        return None
    expected_start = example.span.start if example.span else None
    if example.context.count(text) == 1:  # the usual case, which needs no search for the nearest
        expected_start = example.context.find(text)
    for paragraph_index, sentence_index, sentence in _iterate_texts(passage, facts or ()):
        span = find_answer_span(text, sentence, expected_start)
        if span:
            return paragraph_index, sentence_index, *expand_to_words(sentence, *span)
    return None


def _iterate_texts(passage: Passage, facts: Sequence[Fact]) -> Iterator[tuple[int, int, str]]:
    """The sentences that are `facts`, then the other sentences, then the titles."""
    for selects_facts in (True, False):
        for paragraph_index, (title, sentences) in enumerate(passage):
            for sentence_index, sentence in enumerate(sentences):
                if ((title, sentence_index) in facts) == selects_facts:
                    yield paragraph_index, sentence_index, sentence
    for paragraph_index, paragraph in enumerate(passage):
        yield paragraph_index, TITLE_INDEX, paragraph.title


def _select_paragraphs(question: _Question) -> Passage:
    """Of titled paragraphs, only those that contain a fact or a predicted answer."""
    example, records = question.example, question.records.values()
    if not example.is_multi_hop:
        return example.get_paragraphs()
    titles = {title for facts in (example.facts, *(record.facts for record in records)) for title, _ in facts or ()}
    texts = [(title, " ".join([title, *sentences])) for title, sentences in example.get_paragraphs()]
    for answer in (*(example.answers or ()), *(record.text for record in records)):
        if answer and not is_yes_or_no(answer):
            matching_titles = [title for title, text in texts if answer in text]
            if titles.isdisjoint(matching_titles):
                titles.update(matching_titles[:1])
    return tuple(paragraph for paragraph in example.get_paragraphs() if paragraph.title in titles)
