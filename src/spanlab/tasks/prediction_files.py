"""Reading predictions that another system wrote, in either leaderboard's format."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanlab.data.example import Example
from spanlab.data.fields import parse_object
from spanlab.errors import InputError, require
from spanlab.io.files import read_json
from spanlab.tasks.predictions import FITTED, Answer, Candidate, Sentence
from spanlab.tasks.suites import select_suite

OFFICIAL_THRESHOLD = 1.0


def read_predictions(
    path: Path, examples: Sequence[Example], scores_path: Path | None, threshold: float | None
) -> list[Answer | None]:
    """One for each example, None where the file has none."""
    require(scores_path or threshold is None, "thresholds.no_answer needs no_answer_scores=FILE beside predictions=")
    require(threshold != FITTED, "thresholds.no_answer=fitted needs checkpoint=, where that threshold is saved")
    content = read_json(path)
    try:
        content = parse_object(content, "the file")
        suite = select_suite(examples[0])
        answers = [suite.parse_prediction(content, example.id) for example in examples]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    require(any(answers), f"{path} has no prediction for any question of the data, such as {examples[0].id!r}")
    if scores_path is None:
        return answers
    scores = parse_object(read_json(scores_path), str(scores_path))
    for index, (example, answer) in enumerate(zip(examples, answers, strict=True)):
        if answer:
            value: Any = scores.get(example.id)
            require(
                type(value) in (int, float) and not math.isnan(value), f"{scores_path} has no number for {example.id!r}"
            )
            text = "" if value > (OFFICIAL_THRESHOLD if threshold is None else threshold) else answer.text
            answers[index] = Answer(text, no_answer_score=value, n_best=(Candidate(answer.text),), facts=answer.facts)
    return answers


def read_predicted_facts(path: Path, examples: Sequence[Example]) -> list[tuple[Sentence, ...]]:
    """The "sp" predictions for each example, which are empty where the file has none."""
    require(examples[0].is_multi_hop, f"facts={path} needs multi-hop questions, but the data has plain passages")
    facts = [(answer.facts or ()) if answer else () for answer in read_predictions(path, examples, None, None)]
    require(any(facts), f"{path} has no supporting facts under 'sp' for any question of the data")
    return facts


def has_only_facts(answers: Sequence[Answer | None]) -> bool:
    return all(answer is None or (answer.facts is not None and not answer.text) for answer in answers)
