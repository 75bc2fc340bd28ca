from support import CASES_DIRECTORY, SAMPLE_DIRECTORY, build_record, run_cli

from spanlab.cli.main import main


def test_reports_layout_counts_lengths_and_each_problem(capsys):
    run_cli(
        "check",
        CASES_DIRECTORY / "edge-case-squad.json",
        CASES_DIRECTORY / "edge-case-hotpot.json",
        SAMPLE_DIRECTORY / "squad-dev.json",
    )
    squad, hotpot, get_sample_path = capsys.readouterr().out.split(".json: ")[1:]
    assert squad.startswith("SQuAD in the official nesting as JSON\n12 questions on ")
    assert "10 with an answer, 2 unanswerable" in squad and "| passage, words" in squad
    assert "Answers moved to the nearest true occurrence (2): offset-counted-without-cr, answer-in-other-case" in squad
    assert "Answers that are not in their passage (1): answer-not-in-passage" in squad
    assert "Empty passages (1): empty-passage" in squad
    assert hotpot.startswith("HotpotQA records as JSON\n5 questions") and "fact-index-out-of-range" in hotpot
    assert "No problems." in get_sample_path and get_sample_path.count("No overlap.") == 3


def test_overlap_ignores_case_and_layout(write_json_file, tmp_path, capsys):
    (tmp_path / "b.tsv").write_text("id\tquestion\tcontext\nx\tWHO keeps  bees?\tOther.\ny\tWhy?\tida keeps bees. \n")
    run_cli("check", write_json_file([build_record(id="y")]), tmp_path / "b.tsv")
    output = capsys.readouterr().out
    assert "flat SQuAD records as a table" in output
    assert output.strip().splitlines()[-3:] == [
        "Questions with the same text (1): x",
        "Questions about a shared passage (1): y",
        "Shared ids (1): y",
    ]


def test_lists_every_parse_error_and_continues_after_invalid_file(write_json_file, tmp_path, capsys):
    (tmp_path / "empty.json").touch()
    path = write_json_file([build_record(id="a", context=None), build_record(), build_record(id="c", start="far")])
    assert main(["check", str(tmp_path / "empty.json"), str(path), str(write_json_file([{}], "none.json"))]) == 1
    output = capsys.readouterr()
    assert "Unreadable: question 1 (id 'a'): 'context'" in output.out and "question 3 (id 'c')" in output.out
    assert "empty.json holds no questions" in output.err and len(output.err.splitlines()) == 1
