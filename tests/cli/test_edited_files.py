"""A truncated or edited file of a run gets one line that names it."""

import json
import shutil
from pathlib import Path

import pytest

RELEASE_DIRECTORY = Path(__file__).parents[1] / "released" / "v0_1_0"
PREDICT = "predict reader --question Who --context Ida"


def replace_text(old, new):
    def edit_text(text):
        assert old in text
        return text.replace(old, new, 1)

    return edit_text


def truncate_text(text):
    return text[: len(text) // 2]


def remove_last_line(text):
    return "".join(text.splitlines(keepends=True)[:-1])


@pytest.mark.parametrize(
    ("filename", "command", "edits"),
    [
        ("bidaf/run.json", "report bidaf", [replace_text('"dev"', '"x"'), replace_text('"seconds"', '"x"')]),
        ("interrupted_bidaf/run.json", "train resume=interrupted_bidaf", [replace_text('"hardware"', '"x"')]),
        ("bidaf/metrics.json", "report bidaf", [replace_text('"exact"', '"x"'), replace_text('"questions"', '"x"')]),
        ("bidaf/history.jsonl", "report bidaf", [replace_text('"examples"', '"x"')]),
        ("sweep/0/job.json", "summary sweep", [replace_text('"number": 0', '"number": "0"')]),
        (
            "bidaf/details.jsonl",
            "report bidaf",
            [
                remove_last_line,
                lambda text: "",
                lambda text: text + text,
                replace_text('"text"', '"x"'),
                replace_text('"context"', '"x"'),
                replace_text('"f1": 0.0', '"f1": 0.5'),
            ],
        ),
        ("facts/details.jsonl", "compare facts facts", [remove_last_line, replace_text('"gold_facts"', '"x"')]),
        (
            "reader/model/tokenizer.json",
            PREDICT,
            [lambda text: json.dumps(json.loads(text) | {"post_processor": None})],
        ),
        ("reader/model/encoder.json", PREDICT, [replace_text('"model_type"', '"x"')]),
        ("reader/model/model.json", PREDICT, [replace_text('"max_question": 64', '"max_question": null')]),
    ],
)
def test_error_names_the_file(filename, command, edits, tmp_path, monkeypatch, run_cli_expecting_error):
    monkeypatch.chdir(shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release"))
    path = Path(filename)
    text = path.read_text(encoding="utf-8")
    for edit in (truncate_text, lambda text: "[]", lambda text: "{}", *edits):
        path.write_text(edit(text), encoding="utf-8")
        assert path.name in run_cli_expecting_error(*command.split())
    assert not list(Path().rglob("*.html"))


def test_edited_tokenizer_fails_its_checksum(get_trained_run, tmp_path, run_cli_expecting_error):
    path = shutil.copytree(get_trained_run("reader"), tmp_path / "run") / "model" / "tokenizer.json"
    path.write_text(replace_text('"the"', '"thee"')(path.read_text(encoding="utf-8")), encoding="utf-8")
    assert "tokenizer.json is corrupted" in run_cli_expecting_error("predict", path.parent, *PREDICT.split()[2:])
