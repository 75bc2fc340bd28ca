"""`spanlab predict --input`"""

import csv
import json
from datetime import date

import pyarrow
import pyarrow.parquet
import pytest
from support import SAMPLE_DIRECTORY, read_json_file, run_cli

import spanlab
from spanlab.inference import bulk
from spanlab.inference.predictor import Predictor

HEADER = ["", "ID", "Query", "context", "start", "answer", "note", "note"]
ROWS = [
    ["0", "007", "Who keeps bees?", "=1+1\r\nIda keeps bees.", "2020-01-01", "1932.0", "-a", "b"],
    ["1", "007", "Where?", "In Tarvik, Oda has goats.", "", "", "", "c"],
    ["2", "1e3", "When?", "", "x", "", "", ""],
]


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def run_bulk(get_trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_CHUNK_ROWS", 2)

    def predict_file(input_path, output_name, *arguments):
        options = ["--output", tmp_path / output_name, "--no-answer", "1e4", "--precision", "fp32", *arguments]
        run_cli("predict", get_trained_run("qanet"), "--input", input_path, *options)
        return tmp_path / output_name

    return predict_file


def test_table_keeps_every_cell_and_gains_the_answers(run_bulk, get_trained_run, tmp_path):
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *ROWS])
    header, *rows = read_table(run_bulk(tmp_path / "in.csv", "out.csv", "--columns", "question=query"))
    assert header == [*HEADER[:-1], "note (8)", "prediction", "spanlab_start", "end", "probability"]
    assert [row[:8] for row in rows] == ROWS and rows[2][8:11] == ["", "", ""]
    model = spanlab.load(get_trained_run("qanet"), precision="fp32")
    for row in rows[:2]:
        expected = model.answer(row[2], row[3], no_answer=1e4)
        assert (row[8].removeprefix("'"), int(row[9]), int(row[10])) == (expected.text, expected.start, expected.end)
        assert float(row[11]) == pytest.approx(expected.probability, rel=1e-3)


def test_json_values_keep_their_types_in_each_format(run_bulk, write_json_file):
    records = [
        {"question": "Who?", "context": "=Ida", "id": 7, "meta": {"tags": ["é"]}},
        {"question": "Who?", "context": "Oda", "id": 8, "meta": None},
        {"question": "Who?", "context": "Eva", "id": "x", "late": 1.5},
    ]
    path = write_json_file(records)
    lines = read_json_file(run_bulk(path, "out.jsonl", "--n-best", "2"))
    assert [{key: line[key] for key in record} for line, record in zip(lines, records, strict=True)] == records
    assert lines[1]["n_best"][0]["text"] == lines[1]["prediction"] == "Oda"
    table = pyarrow.parquet.read_table(run_bulk(path, "out.parquet")).to_pydict()
    assert (table["id"], table["late"], table["meta"][0]) == (["7", "8", "x"], [None, None, 1.5], {"tags": ["é"]})
    assert read_table(run_bulk(path, "out.csv"))[1][:5] == ["Who?", "'=Ida", "7", '{"tags": ["é"]}', ""]


def test_parquet_keeps_its_schema(run_bulk, tmp_path):
    columns = {"question": ["Who?"], "context": ["Ida"], "day": [date(2027, 1, 7)], "size": pyarrow.array([1], "int8")}
    pyarrow.parquet.write_table(expected := pyarrow.table(columns), tmp_path / "in.parquet")
    assert (
        pyarrow.parquet.read_table(run_bulk(tmp_path / "in.parquet", "out.parquet")).select(list(columns)) == expected
    )


def test_nested_file_gives_the_predictions_of_evaluate(get_trained_run, tmp_path):
    directory = get_trained_run("qanet")
    files = ["--input", SAMPLE_DIRECTORY / "squad-dev.json", "--output", tmp_path / "out.jsonl"]
    run_cli("predict", directory, *files, "--precision", "fp32")
    actual = [(line["id"], line["prediction"]) for line in read_json_file(tmp_path / "out.jsonl")]
    assert actual == list(read_json_file(directory / "predictions.json").items())


def test_multi_hop_file_gains_facts_and_the_passage(run_bulk, get_trained_run):
    path = run_bulk(
        SAMPLE_DIRECTORY / "hotpot-dev.json", "out.parquet", "--facts", get_trained_run("facts"), "--score", "0"
    )
    for row in pyarrow.parquet.read_table(path).to_pylist():
        assert row["facts"] and row["passage"][row["start"] : row["end"]] == row["prediction"]


def test_input_is_never_overwritten_and_output_is_never_partial(
    run_bulk, get_trained_run, write_json_file, tmp_path, monkeypatch, run_cli_expecting_error
):
    path = write_json_file([{"question": "Who?", "context": "Ida"}] * 3, "in.jsonl")
    (tmp_path / "link.jsonl").symlink_to(path)
    command = ["predict", get_trained_run("qanet"), "--input", path, "--output"]
    assert "is the input file" in run_cli_expecting_error(*command, tmp_path / "link.jsonl")
    assert "must end in one of" in run_cli_expecting_error(*command, tmp_path / "out.txt")

    def fail_on_last_chunk(self, examples, **options):
        if len(examples) == 1:
            raise OSError("disk full")
        return [spanlab.Answer("")] * len(examples)

    (tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(Predictor, "answer_examples", fail_on_last_chunk)
    assert "disk full" in run_cli_expecting_error(*command, tmp_path / "out.csv")
    path.write_text(json.dumps([{"question": "Who?", "context": "Ida"}, {"question": 1, "context": ""}]))
    assert "question 2: 'question' should be text" in run_cli_expecting_error(*command, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 3
