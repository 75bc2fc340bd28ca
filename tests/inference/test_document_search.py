"""Searching documents, and n-best answers that do not overlap."""

import json
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli

import spanlab
from spanlab.inference.document_search import rank_document_answers
from spanlab.inference.retrieval import EXCERPT_CHARACTERS, Excerpt
from spanlab.tasks.span_scores import ScoredSpan, SpanScores
from spanlab.tasks.task import DecodingConfig

FILLER = "The crates are stored in the bay. " * 100
DOCUMENTS = {
    "a.txt": FILLER,
    "sub/b.md": f"{FILLER}\r\nIda Marlow keeps bees. {FILLER}",
    "c.txt": "青石橋由林木工會修建。",
}


@given(st.lists(st.tuples(st.sampled_from(["a", "word ", "End. ", "林。", "\n\n"]), st.integers(1, 700)), max_size=6))
def test_excerpts_overlap_and_cover_the_text(runs):
    text = "Start " + "".join(part * count for part, count in runs)
    is_covered = [character.isspace() for character in text]
    excerpts = spanlab.build_index([text]).excerpts
    for _, start, excerpt_text in excerpts:
        assert text.startswith(excerpt_text, start) and len(excerpt_text) <= EXCERPT_CHARACTERS
        is_covered[start : start + len(excerpt_text)] = [True] * len(excerpt_text)
    assert all(is_covered) and all(first.start < second.start for first, second in pairwise(excerpts))


@pytest.mark.parametrize(("question", "name"), [("Who is keeping a BEE?", "sub/b.md"), ("誰修建青石橋？", "c.txt")])
def test_search_reads_the_matching_excerpt(question, name, get_trained_run):
    model = spanlab.load(get_trained_run("qanet"))
    answers = model.search_documents(question, DOCUMENTS, n_best=3, excerpt_count=1)
    assert answers == model.search_documents(question, spanlab.build_index(DOCUMENTS), n_best=3, excerpt_count=1)
    assert [answer.document for answer in answers] == [name] * len(answers) and answers
    assert all(DOCUMENTS[name][answer.start : answer.end] == answer.text for answer in answers)
    assert model.search_documents(question, DOCUMENTS, no_answer=-1e4) == []


def test_ranking_joins_equal_texts_and_drops_overlaps():
    def build_scores(*spans):
        return SpanScores([ScoredSpan(*span, [span[3]]) for span in spans], [span[3] for span in spans])

    excerpts = dict.fromkeys([Excerpt("a", 0, ""), Excerpt("a", 10, ""), Excerpt("b", 0, "")], 1.0)
    scores = [
        build_scores(("Ida", 10, 13, 2.0)),
        build_scores(("Ida Marlow", 0, 10, 1.0)),
        build_scores(("ida", 0, 3, 2.0), ("Oda", 10, 13, 1.0)),
    ]
    first, second = rank_document_answers(excerpts, scores, DecodingConfig())
    assert [(item.text, item.document, item.start) for item in (first, second)] == [("Ida", "a", 10), ("Oda", "b", 10)]
    assert first.probability == pytest.approx(0.7311, abs=1e-4) and first.no_answer_score == -2
    excerpts[Excerpt("b", 0, "")] = 5.0
    assert [item.document for item in rank_document_answers(excerpts, scores, DecodingConfig())[:2]] == ["b", "b"]


def test_command_searches_a_directory(get_trained_run, tmp_path, capsys, run_cli_expecting_error):
    for name, text in (DOCUMENTS | {".git/d.txt": "bees", "e.pdf": "bees"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    command = ["predict", get_trained_run("qanet"), "--question", "Who keeps bees?", "--documents", tmp_path]
    capsys.readouterr()
    run_cli(*command, "--json", "--n-best", "2", "--excerpts", "1")
    output = capsys.readouterr()
    assert "(e.pdf)" in output.err
    for answer in json.loads(output.out):
        assert DOCUMENTS["sub/b.md"][answer["start"] : answer["end"]] == answer["text"]
    (tmp_path / "f.txt").write_bytes(b"Caf\xe9")
    assert "f.txt, byte 3: not UTF-8" in run_cli_expecting_error(*command)


@pytest.mark.parametrize("name", ["qanet", "reader"])
def test_disjoint_answers_do_not_overlap_and_keep_the_best(name, get_trained_run):
    model = spanlab.load(get_trained_run(name), max_answer=4, window=32)
    context = " ".join(f"Hive {number} holds {7 * number} bees." for number in range(12))
    actual, expected = (model.answer("How many?", context, n_best=5, disjoint=disjoint) for disjoint in (True, False))
    assert len(actual.n_best) == 5 and actual.n_best[0] == expected.n_best[0]
    assert all(
        first.end <= second.start or second.end <= first.start for first, second in combinations(actual.n_best, 2)
    )
