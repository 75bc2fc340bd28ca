"""HotpotQA's twelve official metrics, from 0 to 1."""

from collections.abc import Collection, Sequence

from spanlab.data.example import Fact
from spanlab.metrics.text import Overlap, compute_word_overlap, normalize_answer

EXACT_MATCH_ONLY_ANSWERS = ("yes", "no", "noanswer")


def score_answer(predicted: str | None, gold: str) -> dict[str, float]:
    """The answer metrics of one question. A missing prediction (None) scores 0."""
    if predicted is None:
        return _build_metrics("", False, Overlap(0.0, 0.0))
    predicted, gold = normalize_answer(predicted), normalize_answer(gold)
    if predicted != gold and (predicted in EXACT_MATCH_ONLY_ANSWERS or gold in EXACT_MATCH_ONLY_ANSWERS):
        return _build_metrics("", False, Overlap(0.0, 0.0))
    return _build_metrics("", predicted == gold, compute_word_overlap(predicted, gold))


def score_facts(predicted: Collection[Fact], gold: Collection[Fact]) -> dict[str, float]:
    predicted_facts, gold_facts = set(predicted), set(gold)
    shared_count = len(predicted_facts & gold_facts)
    return _build_metrics(
        "sp_",
        predicted_facts == gold_facts,
        Overlap(shared_count / max(len(predicted_facts), 1), shared_count / max(len(gold_facts), 1)),
    )


def score_joint(scores: dict[str, float]) -> dict[str, float]:
    """From one question's answer and fact scores."""
    overlap = Overlap(scores["prec"] * scores["sp_prec"], scores["recall"] * scores["sp_recall"])
    return _build_metrics("joint_", bool(scores["em"] and scores["sp_em"]), overlap)


def aggregate_scores(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each key's mean over the questions that have it."""
    columns: dict[str, list[float]] = {}
    for item in scores:
        for key, value in item.items():
            columns.setdefault(key, []).append(value)
    return {key: sum(values) / len(values) for key, values in columns.items()}


def _build_metrics(prefix: str, is_exact: bool, overlap: Overlap) -> dict[str, float]:
    values = {"em": float(is_exact), "f1": overlap.f1, "prec": overlap.precision, "recall": overlap.recall}
    return {prefix + key: value for key, value in values.items()}
