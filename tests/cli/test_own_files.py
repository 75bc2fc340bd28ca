"""Users' own files through `check`, `train` and `evaluate`."""

import csv
import json

import pytest
from support import CASES_DIRECTORY, SAMPLE_DIRECTORY, build_record, read_json_file, run_cli

import spanlab
from spanlab.io.tables import format_markdown

FILE_DIRECTORY = CASES_DIRECTORY / "files"
OWN_FILE = FILE_DIRECTORY / "own-columns.csv"
COLUMN_SETTINGS = ["data.columns.question=query", "data.columns.context=review"]


def test_mapped_columns_train_resume_and_evaluate(get_tiny_model_args, tmp_path, crash_at_step):
    data = [f"data.train=[{OWN_FILE},{SAMPLE_DIRECTORY / 'squad-dev.json'}]", f"data.dev={OWN_FILE}"]
    settings = [
        *COLUMN_SETTINGS,
        "data.columns.answer=label",
        "vectors=none",
        "trainer.steps=3",
        "trainer.save_every=1",
    ]
    with crash_at_step(2):
        run_cli("train", *get_tiny_model_args("qanet"), *data, *settings, f"out={tmp_path / 'run'}")
    run_cli("train", f"resume={tmp_path / 'run'}")
    run_cli("evaluate", f"checkpoint={tmp_path / 'run'}", f"out={tmp_path / 'scored'}")
    assert [line["gold"] for line in read_json_file(tmp_path / "scored/details.jsonl")] == [["noon"], []]
    notes = read_json_file(tmp_path / "run/run.json")["notes"]
    assert notes["train"]["blank answers taken as unanswerable"] == ["question-2"]


def test_mapped_columns_apply_to_rows_in_memory():
    rows = [{"q": "Who?", "c": "Ida keeps bees.", "a": "Ida"}]
    data = {"dev": rows, "columns": {"question": "q", "context": "c", "answer": "a"}}
    assert spanlab.evaluate_model(predictions={"question-1": "Ida"}, data=data).metrics["f1"] == 100


def test_unused_columns_are_named_when_labels_are_missing(run_cli_expecting_error, capsys):
    run_cli("check", OWN_FILE, "--columns", "question=query,context=review")
    output = capsys.readouterr().out
    assert "unused columns ticket, label" in output and "No problems" not in output
    arguments = ["train", "vectors=none", f"data.train={OWN_FILE}", *COLUMN_SETTINGS]
    assert "unused columns ticket, label" in run_cli_expecting_error(*arguments, f"data.dev={OWN_FILE}")
    dev = SAMPLE_DIRECTORY / "squad-dev.json"
    assert "unused columns ticket, label" in run_cli_expecting_error(*arguments, f"data.dev={dev}")


def test_column_that_no_file_has_is_refused(run_cli_expecting_error, write_json_file):
    path, expected = write_json_file([build_record(label="bees")]), "'lable', which is not in data.json"
    assert expected in run_cli_expecting_error("check", path, "--columns", "answer=lable")
    settings = [f"data.dev={path}", "data.columns.answer=lable"]
    assert expected in run_cli_expecting_error("evaluate", f"predictions={path}", *settings)
    assert expected in run_cli_expecting_error("train", f"data.train={path}", "vectors=none", *settings)
    assert "needs your own data" in run_cli_expecting_error("train", "data.columns.answer=label")
    assert "choose from question, context" in run_cli_expecting_error("check", path, "--columns", "label=answer")


def test_predictions_from_pandas_are_scored_as_meant():
    rows = [build_record(context="In 1932.", text="1932", start=3), build_record(text="")]
    run = spanlab.evaluate_model(predictions={"question-1": 1932.0, "question-2": float("nan")}, data={"dev": rows})
    assert run.predictions == {"question-1": "1932", "question-2": ""} and run.metrics["exact"] == 100


def test_character_f1_is_added_for_chinese_only():
    predictions = {"partial": "由林木工會", "full-width-comma": "一九二三年，"}
    run = spanlab.evaluate_model(predictions=predictions, data={"dev": FILE_DIRECTORY / "chinese-f1.jsonl"})
    assert run.metrics["f1"] == 0 and run.metrics["char_f1"] == pytest.approx(94.44, abs=0.005)
    assert "character F1 94.44" in run.format_summary() and "char_f1" in str(spanlab.compare_runs(run, run))
    english = spanlab.evaluate_model(predictions={"question-1": "Ida"}, data={"dev": [build_record()]})
    assert "char_f1" not in english.metrics


def test_character_f1_selects_the_checkpoint(get_tiny_model_args, tmp_path, monkeypatch):
    from spanlab.tasks.predictions import Answer
    from spanlab.tasks.span_extraction import SpanExtractionTask

    def decode_answers(self, examples, scores, thresholds):
        return [Answer(text) for text in next(texts, ["", ""])]

    texts = iter([["林木工會", "全長"], ["由林木工會", "九二三年"]])  # F1 50 then 0, and character F1 50 then 89
    monkeypatch.setattr(SpanExtractionTask, "decode_answers", decode_answers)
    path = FILE_DIRECTORY / "chinese-f1.jsonl"
    settings = [f"data.train={path}", f"data.dev={path}", "vectors=none", "trainer.steps=2", "trainer.validations=2"]
    run_cli("train", *get_tiny_model_args("qanet"), *settings, f"out={tmp_path}")
    assert read_json_file(tmp_path / "run.json")["best_step"] == 2


def test_submission_keeps_ids_and_order_and_runs_no_formula(tmp_path, capsys):
    cells = {
        "question-2": ("-5 degrees", "-5 degrees"),
        "question-10": ("=1+1", "'=1+1"),
        "-a3_f": ("-2+cmd|x", "'-2+cmd|x"),
        "@ida": (" =A1", "' =A1"),
        "007": ("+x", "'+x"),
        "=NOW()": ("", ""),
    }
    (tmp_path / "data.json").write_text(json.dumps([build_record(id=name) for name in cells]))
    (tmp_path / "answers.json").write_text(json.dumps({name: text for name, (text, _) in cells.items()}))
    files = [f"data.dev={tmp_path / 'data.json'}", f"predictions={tmp_path / 'answers.json'}"]
    run_cli("evaluate", *files, f"out={tmp_path / 'run'}")
    with (tmp_path / "run/submission.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    assert rows == [[name.replace("=", "'="), expected] for name, (_, expected) in cells.items()]
    assert "leading apostrophe (=NOW())" in capsys.readouterr().out


def test_escape_sequences_in_data_do_not_reach_the_terminal(get_trained_run, write_json_file, tmp_path, capsys):
    from spanlab.cli.main import main

    text = "\x1b[2J\x9b\x07\u202e"
    path = write_json_file([build_record(text, text * 2, "absent", id=text), {text: 1, "question": "", "context": ""}])
    for name, answer in (("a", "absent"), ("b", text)):
        run_cli(
            "evaluate",
            f"data.dev={path}",
            f"predictions={write_json_file({text: answer}, name)}",
            f"out={tmp_path}/{name}.run",
        )
    run_cli("compare", tmp_path / "a.run", tmp_path / "b.run")
    run_cli("check", path)
    run_cli("predict", get_trained_run("qanet"), "--question", "?", "--context", text, "--n-best", "2")
    assert main(["check", str(write_json_file([{text: 1}]))]) == 1
    output = "".join(capsys.readouterr())
    assert output.count(r"\x1b[2") > 6 and not set(output) & set("\x1b\x9b\x07\u202e")


def test_markdown_escapes_underscores_that_could_mark_emphasis():
    assert format_markdown([{"sp_f1": "__a__ _b_ ~c~"}]).splitlines()[::2] == [
        "| sp_f1                 |",
        r"| \_\_a\_\_ \_b\_ \~c\~ |",
    ]


def test_details_hold_a_long_passage_once():
    from spanlab.analysis.scored_run import ScoredRun

    context = "Ida keeps bees. " * 1000
    rows = [build_record(id=str(number), context=context) for number in range(20)]
    run = spanlab.evaluate_model(predictions={"0": "Ida"}, data={"dev": rows})
    assert (run.output_directory / "details.jsonl").stat().st_size < 2 * len(context)
    assert [record.example.context for record in ScoredRun(run.output_directory).records] == [context] * 20
