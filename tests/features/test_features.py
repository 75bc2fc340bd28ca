from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build_record, build_untrained_state

from spanlab.features.batches import batch_by_length, round_up
from spanlab.features.cache import load_or_build_arrays
from spanlab.features.fact_features import SENTENCE_FEATURE_NAMES
from spanlab.features.windows import split_into_windows
from spanlab.features.words import WordTokenizer, split_sentences
from spanlab.io.paths import get_cache_directory


def split_words(text):
    return [text[start:end] for start, end in WordTokenizer()([text]).offsets]


def test_tokenizer_splits_at_dashes_brackets_and_cjk():
    assert split_words(" It ran 1914–18[3]\n在联赛 don't") == [
        "It",
        "ran",
        "1914",
        "–",
        "18",
        "[",
        "3",
        "]",
        "在",
        "联",
        "赛",
        "do",
        "n't",
    ]


@given(st.text() | st.text("a.) ", min_size=300))
def test_tokenizer_keeps_every_nonspace_character(text):
    assert "".join(split_words(text)) == "".join(text.split())


@given(length=st.integers(0, 80), max_context_tokens=st.integers(1, 30), overlap=st.integers(1, 20))
def test_windows_cover_every_token_and_own_each_short_span_once(length, max_context_tokens, overlap):
    corpus = SimpleNamespace(passages=np.array([[0, length]]), questions=np.zeros((1, 2), int))
    windows = split_into_windows(corpus, np.array([0]), np.array([max_context_tokens]), overlap)
    assert (
        len(windows) and windows.length.max() <= max_context_tokens and (windows.start + windows.length).max() == length
    )
    for first in range(length):
        for last in range(first, min(first + max(min(overlap, max_context_tokens // 2), 1), length)):
            contains_span = (windows.start <= first) & (last < windows.start + windows.length)
            index_sum = first + last - 2 * windows.start
            assert (contains_span & (windows.owned_start <= index_sum) & (index_sum < windows.owned_end)).sum() == 1


@given(st.lists(st.integers(0, 300), min_size=1), st.integers(1, 1000))
def test_batches_partition_rows_within_token_limit(lengths, max_tokens):
    lengths = np.array(lengths)
    batches, other_batches = (
        batch_by_length(lengths, max_tokens, generator=np.random.default_rng(seed)) for seed in (0, 1)
    )
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * round_up(lengths[batch].max()) <= max_tokens for batch in batches)
    assert len(batches) == len(other_batches)


def test_match_features(get_tiny_model_args, write_json_file):
    file = write_json_file([build_record("Who keeps the Bees?", "Ida kept bees, keeping the hives.")])
    batch = build_untrained_state(get_tiny_model_args("qanet"), file).dataset.collate(np.array([0]), None)[0]
    # The null word, Ida, kept, bees, the comma, keeping, the: exactly, in lower case, by stem.
    assert batch.passage.match[0, :7, :3].tolist() == [[0, 0, 0]] * 3 + [[0, 1, 1], [0, 0, 0], [0, 0, 1], [1, 1, 1]]
    assert not batch.passage.match[~batch.passage.mask][:, :5].any()


def test_rarity_and_phrase_features(get_tiny_model_args, write_json_file):
    file = write_json_file([build_record("Who keeps bees", "Ida keeps bees and sells bees")])
    batch, _ = build_untrained_state(get_tiny_model_args("qanet"), file).dataset.collate(np.array([0]), None)
    assert batch.passage.match[0, :8, 3:5].T.tolist() == [[0, 0, 1, 0.5, 0, 0, 0.5, 0], [0, 0, 1, 1, 0, 0, 0, 0]]
    assert batch.question.match[0, :5, 3:5].T.tolist() == [[0, 0, 1, 0.5, 0], [0, 0, 1, 1, 0]]


def test_sentence_features(get_tiny_model_args, write_json_file):
    file = write_json_file([build_record("Who keeps red bees?", "Ida keeps bees. Red is 1 colour.")])
    batch, _ = build_untrained_state(get_tiny_model_args("qanet"), file).dataset.collate(np.array([0]), None)
    coverage, best, capitalised, number = batch.passage.match[0, 1:10, 5:].T.tolist()
    assert coverage == pytest.approx([2 * 16 / 26] * 4 + [2 * 8 / 26] * 5)
    assert (best, capitalised, number) == ([1] * 4 + [0] * 5, [1, 0, 0, 0, 1, 0, 0, 0, 0], [0] * 6 + [1, 0, 0])
    assert batch.question.match[0, 1:6, 5].tolist() == [0, 1, 0, 1, 0]


def test_cache_is_keyed_by_content_not_path(get_tiny_model_args, write_json_file):
    assert (
        build_untrained_state(get_tiny_model_args("qanet"), write_json_file([build_record()])).dataset.question_count
        == 1
    )
    assert (
        build_untrained_state(
            get_tiny_model_args("qanet"), write_json_file([build_record(), build_record()])
        ).dataset.question_count
        == 2
    )


@pytest.mark.parametrize(
    "corrupt", [lambda content: content[:50], lambda content: b"", lambda c: c.replace(b"\x07" * 8, b"\x08" * 8)]
)
def test_corrupted_cache_entry_is_rebuilt(corrupt, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANLAB_CACHE", str(tmp_path))
    builds = []

    def load_array():
        return load_or_build_arrays("key", lambda: builds.append(1) or {"x": np.full(64, 7, np.uint8)})["x"]

    load_array(), load_array()
    (entry,) = get_cache_directory("features").iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert (load_array() == 7).all() and len(builds) == 2


def test_sentence_feature_columns_match_their_names(get_tiny_model_args, write_json_file):
    paragraphs = [["Lantern Press", ["Ida Marlow founded it.", "It prints maps."]], ["Ida Marlow", ["She sails."]]]
    record = {"question": "Who founded Lantern Press?", "context": paragraphs, "supporting_facts": [["Ida Marlow", 0]]}
    dataset = build_untrained_state(get_tiny_model_args("facts"), write_json_file([record])).dataset
    features = dataset.collate(np.array([0]), None)[0].sentence_features[0, :3]
    columns = dict(zip(SENTENCE_FEATURE_NAMES, features.T.tolist(), strict=True))
    assert (columns["is_second_sentence"], columns["inverse_sentence_count"]) == ([0, 1, 0], [0.5, 0.5, 1])
    assert (columns["is_title_in_question"], columns["relative_sentence_coverage"]) == ([1, 1, 0], [1, 0, 0])
    assert (columns["outgoing_hop"], columns["incoming_hop_from_question_title"]) == ([1, 0, 0], [0, 0, 1])


def test_facts_model_truncates_and_counts_a_long_question(get_tiny_model_args, write_json_file):
    record = {"_id": "long", "question": "who " * 300, "context": [["T", ["Ida."]]], "supporting_facts": [["T", 0]]}
    _, dataset, _ = build_untrained_state(get_tiny_model_args("facts"), write_json_file([record]))
    assert dataset.collate(np.array([0]), None)[0].question.mask.sum() == 256
    assert dataset.warnings == {"questions cut to model.max_question tokens": ["long"]}


def test_split_sentences_keeps_a_long_run_whole():
    assert split_sentences(f"It is {'=' * 8000} long.  Is it?\nYes.") == [
        f"It is {'=' * 8000} long.",
        " Is it?",
        "\nYes.",
    ]
