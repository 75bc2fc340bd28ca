import math
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanlab.metrics.checksums import compute_prefix_checksums
from spanlab.metrics.text import normalize_answer
from spanlab.models.layers import SpanLogits
from spanlab.tasks.span_calibration import fit_temperature
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.span_search import find_best_spans


@given(
    segments=st.lists(st.integers(0, 2), min_size=1, max_size=12),
    max_answer_length=st.integers(1, 14),
    seed=st.integers(0, 99),
)
def test_band_search_equals_brute_force(segments, max_answer_length, seed):
    size = len(segments)
    start, end = torch.randn(2, 1, size + 1, generator=torch.Generator().manual_seed(seed))
    best = find_best_spans(
        SpanLogits(start, end),
        torch.tensor([segments]),
        torch.tensor([1]),
        torch.tensor([2 * size]),
        max_answer_length,
        5,
    )
    margins = {
        (first, last): (start[0, first + 1] + end[0, last + 1] - start[0, 0] - end[0, 0]).item()
        for first in range(size)
        for last in range(first, min(first + max_answer_length, size))
        if segments[first] == segments[last] > 0 and first + last >= 1
    }
    is_valid = best.margins[0].isfinite()
    actual = list(zip(best.first[0, is_valid].tolist(), best.last[0, is_valid].tolist(), strict=True))
    assert actual == sorted(margins, key=margins.get, reverse=True)[:5]
    assert best.margins[0, is_valid].tolist() == pytest.approx([margins[span] for span in actual], abs=1e-5)


def build_scores(*odds, yes_no_probabilities=(0.0, 0.0)):
    spans = [ScoredSpan(f"span {index}", 0, 1, math.log(value), [math.log(value)]) for index, value in enumerate(odds)]
    return SpanScores(spans, [span.margin for span in spans], yes_no_probabilities)


def test_probability_is_shared_with_no_answer_only_if_the_model_may_abstain():
    assert [item.probability for item in build_scores(6, 3).decode_answer(True, 0, 1).n_best] == pytest.approx(
        [0.6, 0.3]
    )
    assert build_scores(6, 3).decode_answer(False, 0, 1).probability == pytest.approx(2 / 3)
    assert build_scores(9, 4).decode_answer(True, 0, temperature=2).probability == pytest.approx(3 / 6)


def test_abstains_only_above_the_threshold():
    unlikely_span = build_scores(0.25)
    answer = unlikely_span.decode_answer(True, 0, 1)
    assert (answer.text, answer.start, answer.end, answer.probability) == ("", None, None, pytest.approx(0.8))
    assert answer.no_answer_score == pytest.approx(math.log(4))
    assert (
        unlikely_span.decode_answer(True, answer.no_answer_score, 1).text
        == unlikely_span.decode_answer(False, None, 1).text
        == "span 0"
    )
    assert unlikely_span.decode_answer(False, 0, 1).text == ""


def test_yes_and_no_have_no_offsets():
    answer = build_scores(5, yes_no_probabilities=(0.2, 0.7)).decode_answer(False, None, 1)
    assert (answer.text, answer.start, answer.probability) == ("no", None, pytest.approx(0.7))


def test_fitted_temperature_corrects_overconfidence():
    generator = np.random.default_rng(0)
    margins = generator.uniform(0, 4, 2000)
    is_correct = generator.random(2000) < 1 / (1 + np.exp(-margins))
    assert fit_temperature(
        [build_scores(math.exp(3 * margin)) for margin in margins], is_correct, True
    ) == pytest.approx(3, rel=0.12)


@given(st.text("aAnthe .,-x1\u212a\u0130kié", max_size=12))
def test_equal_normalized_texts_have_equal_checksums(text):
    checksums, checksums_by_text = compute_prefix_checksums(text), {}
    for start, end in combinations(range(len(text) + 1), 2):
        checksum = (int(checksums[end]) - int(checksums[start])) % 2**16
        assert checksums_by_text.setdefault(normalize_answer(text[start:end]), checksum) == checksum
