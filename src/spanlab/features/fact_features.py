"""Lexical match features for the facts model. With few training questions, they provide most of its accuracy.

For one question: N tokens, S sentences, P paragraphs, U distinct stems of the question and the titles. A stem's IDF is
scaled to be near 1 when it occurs in one of the question's paragraphs, and near 0 when it occurs in all.
"""

from dataclasses import dataclass

import numpy as np

from spanlab.features.words import hash_words

WORD_FEATURE_COUNT = 11
# Saved weights depend on this order. "Coverage" is the IDF-weighted share of the question's stems that a text contains,
# and "relative" divides by the maximum over the question's sentences, paragraphs or pairs of paragraphs.
SENTENCE_FEATURE_NAMES = (
    "is_first_sentence",
    "is_second_sentence",
    "is_third_sentence",
    "inverse_sentence_count",
    "log_token_count",
    "sentence_coverage",
    "relative_sentence_coverage",
    "coverage_within_paragraph",
    "relative_exclusive_coverage",
    "paragraph_coverage",
    "relative_paragraph_coverage",
    "is_title_in_question",
    "title_share_in_question",
    "relative_title_coverage",
    "question_title_count",
    "best_pair_coverage",
    "paragraph_hop_pair_coverage",
    # Links from the sentence to another paragraph's title:
    "outgoing_hop",
    "outgoing_link_target_coverage",
    "outgoing_link_to_question_title",
    "outgoing_hop_pair_coverage",
    "outgoing_partial_link",
    "outgoing_partial_link_target_coverage",
    # Links from other paragraphs to the sentence's title:
    "incoming_hop",
    "incoming_hop_sentence_coverage",
    "incoming_hop_from_question_title",
    "incoming_hop_pair_coverage",
    "incoming_link_paragraph_coverage",
    "incoming_partial_link_sentence_coverage",
    "incoming_partial_link_from_question_title",
)
SENTENCE_FEATURE_COUNT = len(SENTENCE_FEATURE_NAMES)
OPENING_PARENTHESIS_HASH = hash_words(["("])[0]
EPSILON = 1e-6

Columns = dict[str, np.ndarray]  # [S] each


@dataclass
class StemIndex:
    """Where each stem of one multi-hop question and its paragraphs occurs."""

    question: np.ndarray  # lexicon entries
    words: np.ndarray  # [N] lexicon entries of the titles and sentences
    word_paragraph: np.ndarray  # [N] paragraph indices
    word_sentence: np.ndarray  # [N] sentence indices, or -1 in a title
    sentence_counts: list[int]  # [P]

    def __post_init__(self) -> None:
        self.paragraph_count = count = len(self.sentence_counts)
        self.sentence_paragraph = np.repeat(np.arange(count), self.sentence_counts)  # [S] paragraph indices
        self.is_same_paragraph = np.arange(count)[:, None] == self.sentence_paragraph  # [P, S]
        self.is_title_word, is_word = self.word_sentence < 0, self.words["alphanumeric"]
        stems, inverse = np.unique(np.concatenate([self.words["stem"], self.question["stem"]]), return_inverse=True)
        word_stem, question_stem = inverse[: len(self.words)], inverse[len(self.words) :]
        stem_paragraph_pairs = np.unique(word_stem[is_word] * count + self.word_paragraph[is_word])
        frequency = np.bincount(stem_paragraph_pairs // max(count, 1), minlength=len(stems)).astype(np.float32)
        idf = np.log((count + 1) / np.maximum(frequency, 1)) / np.log(max(count, 1) + 1) * (frequency > 0)
        self.word_idf, self.question_idf = idf[word_stem], idf[question_stem]  # [N], and for each question token
        self.is_question_stem_in_paragraphs = frequency[question_stem] > 0

        # No feature matches any other stem, so they all share a last column. The matrices then grow linearly.
        column_stems = np.union1d(question_stem, word_stem[self.is_title_word])
        columns = np.full(len(stems), len(column_stems))
        columns[column_stems] = np.arange(len(column_stems))
        self.word_stem, self.question_stem = columns[word_stem], columns[question_stem]
        self.idf = np.append(idf[column_stems], 0)  # [U]

        def build_incidence(row_indices: np.ndarray, row_count: int, word_mask: np.ndarray) -> np.ndarray:
            matrix = np.zeros((row_count, len(self.idf)), np.float32)
            matrix[row_indices[word_mask], self.word_stem[word_mask]] = 1
            return matrix

        sentence_count = len(self.sentence_paragraph)
        self.in_sentence = build_incidence(self.word_sentence, sentence_count, is_word & ~self.is_title_word)  # [S, U]
        self.in_title = build_incidence(self.word_paragraph, count, is_word & self.is_title_word)  # [P, U]
        self.in_paragraph = build_incidence(self.word_paragraph, count, is_word)  # [P, U]
        self.in_question = np.bincount(self.question_stem, minlength=len(self.idf)) > 0  # [U]


def compute_word_features(index: StemIndex) -> tuple[np.ndarray, np.ndarray]:
    """For the paragraphs' words [N] and the question's: eight flags in the low byte, and the IDF in the high byte."""

    def pack_features(
        words: np.ndarray,
        other_words: np.ndarray,
        idf: np.ndarray,
        is_stem_shared: np.ndarray,
        *title_flags: np.ndarray,
    ) -> np.ndarray:
        flags = [
            np.isin(words["lower"], other_words["lower"]),
            is_stem_shared,
            _find_shared_bigrams(words, other_words),
        ]
        flags += [*title_flags, words["capitalised"], words["number"]]
        return (np.packbits(np.stack(flags, 1), 1)[:, 0] + 256 * np.rint(255 * idf)).astype(np.uint16)

    title_frequency, in_own_title = index.in_title.sum(0), index.in_title[index.word_paragraph, index.word_stem]
    stems = index.word_stem
    title_flags = index.is_title_word, in_own_title > 0, title_frequency[stems] > in_own_title
    word_features = pack_features(index.words, index.question, index.word_idf, index.in_question[stems], *title_flags)

    stems, all_false = index.question_stem, np.zeros(len(index.question), bool)
    title_flags = all_false, all_false, title_frequency[stems] > 0
    is_in_paragraphs = index.is_question_stem_in_paragraphs
    return word_features, pack_features(index.question, index.words, index.question_idf, is_in_paragraphs, *title_flags)


def unpack_word_features(packed: np.ndarray) -> np.ndarray:
    """[...] -> [..., WORD_FEATURE_COUNT]: the eight flags, and the three match flags weighted by the IDF."""
    flags = np.unpackbits(packed.astype(np.uint8)[..., None], axis=-1).astype(np.float32)
    return np.concatenate([flags, flags[..., :3] * (packed[..., None] >> 8).astype(np.float32) / 128], axis=-1)


def compute_sentence_features(index: StemIndex) -> np.ndarray:
    """[S, SENTENCE_FEATURE_COUNT], in the order of SENTENCE_FEATURE_NAMES."""
    paragraph, in_paragraph = index.sentence_paragraph, index.in_paragraph
    weights = index.in_question * index.idf / max((index.in_question * index.idf).sum(), EPSILON)
    paragraph_coverage = in_paragraph @ weights
    pair_coverage = paragraph_coverage[:, None] + paragraph_coverage - (in_paragraph * weights) @ in_paragraph.T
    columns = _compute_position_columns(index) | _compute_coverage_columns(index, weights)
    columns |= _compute_link_columns(
        index,
        sentence_coverage=columns["relative_sentence_coverage"][:, None],
        paragraph_coverage=_divide_by_max(paragraph_coverage),
        pair_coverage=_divide_by_max(pair_coverage)[paragraph],
    )
    return np.stack([columns[name] for name in SENTENCE_FEATURE_NAMES], 1).astype(np.float16)


def _compute_position_columns(index: StemIndex) -> Columns:
    paragraph = index.sentence_paragraph
    position = np.arange(len(paragraph)) - np.searchsorted(paragraph, paragraph)
    token_counts = np.bincount(index.word_sentence[~index.is_title_word], minlength=len(paragraph))
    return {
        "is_first_sentence": position == 0,
        "is_second_sentence": position == 1,
        "is_third_sentence": position == 2,
        "inverse_sentence_count": 1 / np.take(index.sentence_counts, paragraph),
        "log_token_count": np.log1p(token_counts) / 4,
    }


def _compute_coverage_columns(index: StemIndex, weights: np.ndarray) -> Columns:
    """`weights` [U] are the normalized IDFs of the question's stems."""
    paragraph, in_sentence, in_title = index.sentence_paragraph, index.in_sentence, index.in_title
    sentence_coverage, paragraph_coverage = in_sentence @ weights, index.in_paragraph @ weights
    is_exclusive = (index.is_same_paragraph @ in_sentence == 1) * (1 - in_title)  # [P, U] in just one sentence
    best_in_paragraph = (index.is_same_paragraph * sentence_coverage).max(1, initial=EPSILON)
    return {
        "sentence_coverage": sentence_coverage,
        "relative_sentence_coverage": _divide_by_max(sentence_coverage),
        "coverage_within_paragraph": sentence_coverage / best_in_paragraph[paragraph],
        "relative_exclusive_coverage": _divide_by_max((in_sentence * is_exclusive[paragraph]) @ weights),
        "paragraph_coverage": paragraph_coverage[paragraph],
        "relative_paragraph_coverage": _divide_by_max(paragraph_coverage)[paragraph],
        "title_share_in_question": (in_title @ index.in_question / np.maximum(in_title.sum(1), 1))[paragraph],
        "relative_title_coverage": _divide_by_max(in_title @ weights)[paragraph],
    }


def _compute_link_columns(
    index: StemIndex, sentence_coverage: np.ndarray, paragraph_coverage: np.ndarray, pair_coverage: np.ndarray
) -> Columns:
    """The coverages are relative, with shapes [S, 1], [P] and [S, P].

    A sentence links to a paragraph whose title it contains. A hop is a link to a title that is not in the question.
    A partial link is the IDF-weighted share of a title's stems that the sentence contains and the question does not.
    """
    paragraph, in_title = index.sentence_paragraph, index.in_title
    is_in_question, links = _find_title_mentions(index)
    hops = links * (1 - is_in_question)
    new_title_weights = in_title * index.idf * ~index.in_question
    title_totals = np.maximum((in_title * index.idf).sum(1), EPSILON)
    partial_links = (index.in_sentence * (1 - in_title[paragraph])) @ new_title_weights.T / title_totals

    def reduce_outgoing(matrix: np.ndarray) -> np.ndarray:
        return matrix.max(1, initial=0)

    def reduce_incoming(matrix: np.ndarray) -> np.ndarray:
        return matrix.max(0, initial=0)[paragraph]

    hop_pair_coverage = reduce_outgoing(hops * pair_coverage)
    return {
        "is_title_in_question": is_in_question[paragraph],
        "question_title_count": np.full(len(paragraph), min(is_in_question.sum(), 3) / 3),
        "best_pair_coverage": reduce_outgoing(pair_coverage) ** 4,
        "paragraph_hop_pair_coverage": (index.is_same_paragraph * hop_pair_coverage).max(1, initial=0)[paragraph],
        "outgoing_hop": reduce_outgoing(hops),
        "outgoing_link_target_coverage": reduce_outgoing(links * paragraph_coverage),
        "outgoing_link_to_question_title": reduce_outgoing(links * is_in_question),
        "outgoing_hop_pair_coverage": hop_pair_coverage,
        "outgoing_partial_link": reduce_outgoing(partial_links),
        "outgoing_partial_link_target_coverage": reduce_outgoing(partial_links * paragraph_coverage),
        "incoming_hop": reduce_incoming(hops),
        "incoming_hop_sentence_coverage": reduce_incoming(hops * sentence_coverage),
        "incoming_hop_from_question_title": reduce_incoming(hops * is_in_question[paragraph, None]),
        "incoming_hop_pair_coverage": reduce_incoming(hops * pair_coverage),
        "incoming_link_paragraph_coverage": reduce_incoming(links * paragraph_coverage[paragraph, None]),
        "incoming_partial_link_sentence_coverage": reduce_incoming(partial_links * sentence_coverage),
        "incoming_partial_link_from_question_title": reduce_incoming(partial_links * is_in_question[paragraph, None]),
    }


def _find_title_mentions(index: StemIndex) -> tuple[np.ndarray, np.ndarray]:
    """Whether each title occurs in the question [P], and in each sentence of another paragraph [S, P]."""
    words, sentence_count = index.words["lower"], len(index.sentence_paragraph)
    is_in_question, links = np.zeros(index.paragraph_count), np.zeros((sentence_count, index.paragraph_count))
    for paragraph_index in range(index.paragraph_count):
        title = words[index.is_title_word & (index.word_paragraph == paragraph_index)]
        # "Ida Marlow (editor)" is matched as "Ida Marlow".
        title = title[: np.argmax(np.append(title == OPENING_PARENTHESIS_HASH, True)) or None]
        is_in_question[paragraph_index] = len(_find_occurrences(title, index.question["lower"])) > 0
        sentence_indices = index.word_sentence[_find_occurrences(title, words)]
        links[sentence_indices[sentence_indices >= 0], paragraph_index] = 1
    links[np.arange(sentence_count), index.sentence_paragraph] = 0
    return is_in_question, links


def _divide_by_max(values: np.ndarray) -> np.ndarray:
    return values / values.max(initial=EPSILON)


def _find_shared_bigrams(words: np.ndarray, other_words: np.ndarray) -> np.ndarray:
    """For each of `words`, whether it is part of a bigram that also occurs in `other_words`."""
    bigrams, other_bigrams = (text["lower"][:-1] * np.uint64(31) + text["lower"][1:] for text in (words, other_words))
    is_shared, flags = np.isin(bigrams, other_bigrams), np.zeros(len(words), bool)
    flags[:-1] |= is_shared
    flags[1:] |= is_shared
    return flags


def _find_occurrences(phrase: np.ndarray, text: np.ndarray) -> np.ndarray:
    starts = np.arange(len(text) - len(phrase) + 1 if len(phrase) else 0)
    for offset, word in enumerate(phrase):
        starts = starts[text[starts + offset] == word]
    return starts
