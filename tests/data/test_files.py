import csv
import gzip
import io
import json

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES_DIRECTORY, SAMPLE_DIRECTORY, build_hub_records, build_record

from spanlab import InputError
from spanlab.data import json_reader, limits
from spanlab.data.answer_spans import find_answer_span
from spanlab.data.files import DUPLICATE_ID_WARNING, read_dataset
from spanlab.data.label_alignment import ABSENT_ANSWER_WARNING, MOVED_ANSWER_WARNING, WIDENED_ANSWER_WARNING
from spanlab.data.labels import BLANK_ANSWER_WARNING


def encode_parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), stream := pyarrow.BufferOutputStream())
    return stream.getvalue().to_pybytes()


JSON_FORMATS = {
    "list": lambda records: json.dumps(records, indent=1).encode(),
    "under data": lambda records: json.dumps({"data": records}).encode(),
    "lines": lambda records: "\n".join(map(json.dumps, records)).encode(),
    "windows lines": lambda records: "\r\n\r\n".join(json.dumps(r, ensure_ascii=False) for r in records).encode(
        "utf-8-sig"
    ),
    "parquet": encode_parquet,
}


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize("file_format", JSON_FORMATS)
@pytest.mark.parametrize("kind", ["squad", "hotpot"])
def test_every_format_equals_official_layout(kind, file_format, is_gzipped, tmp_path):
    content = JSON_FORMATS[file_format](build_hub_records(kind))
    (tmp_path / "any.name").write_bytes(gzip.compress(content) if is_gzipped else content)
    assert read_dataset([tmp_path / "any.name"]) == read_dataset([SAMPLE_DIRECTORY / f"{kind}-dev.json"])


def encode_csv(records, names=("id", "title", "context", "question", "answer", "answer_start"), **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerow(names)
    for item in records:
        answer = [values[0] if values else "" for values in item["answers"].values()]
        writer.writerow([item["id"], item["title"], item["context"], item["question"], *answer][: len(names)])
    return text.getvalue()


TABLE_FORMATS = {
    "csv": lambda records: encode_csv(records).encode(),
    "tsv": lambda records: encode_csv(records, delimiter="\t", lineterminator="\n").encode(),
    "excel": lambda records: ("sep=;\r\n" + encode_csv(records, delimiter=";") + ";;;;;\r\n\r\n").encode("utf-8-sig"),
    "all quoted": lambda records: encode_csv(records, delimiter="|", quoting=csv.QUOTE_ALL).encode(),
    "headings": lambda records: encode_csv(
        records, ("ID", "Title", " CONTEXT", "Question", "Answer", "Answer Start")
    ).encode(),
    "converted": lambda records: b"\r\n" + encode_csv(records, lineterminator="\n").replace("\n", "\r\n").encode(),
    "zipped": lambda records: gzip.compress(encode_csv(records).encode()),
    "as parquet": lambda records: encode_parquet(
        [
            {key.title(): value or None for key, value in row.items()}
            for row in pd.read_csv(io.StringIO(encode_csv(records)), dtype=str, na_filter=False).to_dict("records")
        ]
    ),
}


@pytest.mark.parametrize("file_format", TABLE_FORMATS)
def test_table_equals_same_records_in_json(file_format, write_json_file, tmp_path):
    records = [
        item | {"answers": {k: v[:1] for k, v in item["answers"].items()}} for item in build_hub_records("squad")
    ]
    records.append(
        build_record("Which, then?", 'He said:\n\n"no; NA|\tNA" ' + "x" * 200_000, "NA", 19, id="007", title="T")
    )
    (tmp_path / "any.name").write_bytes(TABLE_FORMATS[file_format](records))
    expected = read_dataset([write_json_file(records)])
    actual = read_dataset([tmp_path / "any.name"])
    assert actual.examples == expected.examples and not expected.warnings
    assert actual.warnings == {
        BLANK_ANSWER_WARNING: [example.id for example in expected.examples if not example.answers]
    }


@pytest.mark.parametrize(
    ("cell", "answers", "start"),
    [
        ("Ida", ("Ida",), 0),
        ("[1]", ("[1]",), 8),
        ("", (), None),
        ("[]", (), None),
        ('["Ida", "and Ida"]', ("Ida", "and Ida"), 0),
        ("['Ida' 'and Ida']", ("Ida", "and Ida"), 0),
        ("[{'text': 'Ida', 'answer_start': 16}]", ("Ida",), 16),
        ("{'text': array([], dtype=object), 'answer_start': array([], dtype=int32)}", (), None),
        (
            "{'text': array(['Ida', \"it's (a)\"], dtype=object), 'answer_start': array([16, 0])}",
            ("Ida", "it's (a)"),
            16,
        ),
    ],
)
def test_answer_cell_parses_as_text_or_list_repr(cell, answers, start, tmp_path):
    with (tmp_path / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["question", "context", "answers"], ["Who?", "Ida won [1] and Ida", cell], "abb"])
    example = read_dataset([tmp_path / "data.csv"]).examples[0]
    assert (example.answers, example.span and example.span.start) == (answers, start)


def test_table_without_answers_is_unlabelled(tmp_path):
    (tmp_path / "data.csv").write_text('question, context\nWho?, "Ida, then."\n')
    (example,) = read_dataset([tmp_path / "data.csv"]).examples
    assert (example.context, example.answers) == ("Ida, then.", None)


@pytest.mark.parametrize(
    ("build_sized_record", "limit", "unit"),
    [
        (lambda size: build_record(question="a" * size), limits.MAX_QUESTION_CHARACTERS, "characters in the question"),
        (lambda size: build_record(context="a" * size), limits.MAX_PASSAGE_CHARACTERS, "characters in the passage"),
        (lambda size: build_record() | {"answers": ["Ida"] * size}, limits.MAX_LABEL_COUNT, "answers"),
        (lambda size: {"question": "", "context": [["", []]] * size}, limits.MAX_PARAGRAPH_COUNT, "paragraphs"),
        (lambda size: {"question": "", "context": [["", ["a"] * size]]}, limits.MAX_SENTENCE_COUNT, "sentences"),
        (
            lambda size: {"question": "", "context": [["", ["a" * size]]]},
            limits.MAX_PASSAGE_CHARACTERS,
            "characters in the paragraphs",
        ),
    ],
)
def test_record_exceeding_limit_is_refused_with_id(build_sized_record, limit, unit, write_json_file):
    assert read_dataset([write_json_file([build_sized_record(limit)])]).examples
    with pytest.raises(InputError, match=f"id 'big'.*{limit + 1:,} {unit} are over the limit of {limit:,}"):
        read_dataset([write_json_file([build_sized_record(limit + 1) | {"id": "big"}])])


def test_question_limit_ignores_outer_whitespace(write_json_file):
    (example,) = read_dataset([write_json_file([build_record(question="Who?".rjust(25_651))])]).examples
    assert example.question.strip() == "Who?"


@pytest.mark.parametrize("file", sorted(SAMPLE_DIRECTORY.glob("*.json")), ids=lambda file: file.name)
def test_sample_has_no_warnings(file):
    assert read_dataset([file]).warnings == {}


def test_incorrect_offsets_are_corrected_and_counted():
    dataset = read_dataset([CASES_DIRECTORY / "edge-case-squad.json"])
    span_texts = {e.id: e.context[slice(*e.span)] for e in dataset.examples if e.span}
    assert dataset.warnings == {
        MOVED_ANSWER_WARNING: ["offset-counted-without-cr", "answer-in-other-case"],
        WIDENED_ANSWER_WARNING: ["inside-a-word"],
        ABSENT_ANSWER_WARNING: ["answer-not-in-passage"],
    }
    assert [span_texts[name] for name in dataset.warnings[MOVED_ANSWER_WARNING]] == ["Tuesday", "Kelmarsh"]
    assert "answer-not-in-passage" not in span_texts


@pytest.mark.parametrize(
    ("answer", "expected_start", "expected"),
    [("cat", 2, (2, 5)), ("cat", 20, (21, 24)), ("cat", None, (8, 11)), (" cat ", 7, (8, 11)), ("AND A", 0, (12, 20))],
)
def test_find_answer_span(answer, expected_start, expected):
    assert find_answer_span(answer, "locate: cat and  \r\na cat", expected_start) == expected


def test_duplicate_ids_get_suffixes(write_json_file):
    ids = [7, 7, "7#2", None, "question-4", 7]
    dataset = read_dataset([write_json_file([build_record(id=name) for name in ids])])
    assert [example.id for example in dataset.examples] == ["7", "7#3", "7#2", "question-4#2", "question-4", "7#4"]
    assert dataset.warnings[DUPLICATE_ID_WARNING] == ["7#3", "question-4#2", "7#4"]


def test_empty_answers_are_unanswerable_only_in_labelled_file(write_json_file):
    empty = build_record() | {"answers": []}

    def read_answers(*records):
        return [example.answers for example in read_dataset([write_json_file(records)]).examples]

    assert read_answers(empty, empty) == [None, None]
    assert read_answers(empty, build_record()) == [(), ("Ida",)]
    assert read_answers(empty | {"is_impossible": True}, empty | {"is_impossible": False}) == [(), None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no questions"),
        (b'[{"question": "a", "context": "b"}', "line 1, column 35"),
        (b"question,context\n", "holds no questions"),
        (b"Once upon a time\n", "line 1: not JSON, Parquet, or a table whose header names a question and a context"),
        (b"PK\3\4\xff", "a workbook"),
        (b"\x89PNG\r\n", "not UTF-8"),
        ("question,context".encode("utf-16-le"), "not UTF-8"),
        ("question,context\nWho?,Caf\xe9".encode("cp1252"), "byte 25: not UTF-8"),
        (b"question,context,Answer,answer\n", "two columns are called answer"),
        (b'question,context,answer\n\nWho?,"Ida\nkeeps', "line 3: the file is truncated"),
        (b"question,context,answer\nWho?,Ida keeps", "line 2: the row has 2 cells and the header 3"),
        (b"question,context,answer\nWho?,Ida, who keeps bees,Ida", "line 2: the row has 4 cells"),
        (b'id,question,context,answer,answer_start\n1,a,"b\nc",b,0\nx,a,b,b,far', r"line 4 \(id 'x'\): 'answer_start'"),
        (b"[" * 100_000, "corrupted"),
        (json.dumps([build_record()]).encode("utf-16"), "not UTF-8"),
        (gzip.compress(json.dumps([build_record()]).encode(), mtime=0)[:-9], "corrupted"),
        (b"PAR1 cut short", "corrupted"),
        (b'[{"id": "x", "question": "a"}]', r"question 1 \(id 'x'\): 'context' should be text, not missing"),
        (b'[{"question": "\\ud800", "context": ""}]', "surrogate"),
        (b'{"question": "a", "context": "b", "supporting_facts": []}', "one string"),
        (b"[1]", "record 1: each record should be an object"),
    ],
)
def test_invalid_file_error_has_path_and_cause(content, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_dataset([tmp_path / "bad.json"])


KEYS = "data paragraphs qas question context answers answer text answer_start is_impossible title supporting_facts"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=10,
)


@given(
    base=st.sampled_from([build_record(), build_hub_records("hotpot")[0]]),
    changes=st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2),
)
def test_mutated_record_is_read_or_refused_in_one_line(base, changes, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "mutated.json"
    path.write_text(json.dumps([base | changes]))
    try:
        assert read_dataset([path]).examples
    except InputError as error:
        assert str(path) in str(error) and "\n" not in str(error)


VALID_FILES = [
    file_format(build_hub_records("squad")[:2]) for file_format in (*JSON_FORMATS.values(), *TABLE_FORMATS.values())
]


@settings(max_examples=400)
@given(
    content=st.sampled_from(range(len(VALID_FILES))).map(VALID_FILES.__getitem__),
    fraction=st.floats(0, 1),
    deleted_count=st.sampled_from([0, 1, 10_000]),
    inserted_bytes=st.binary(max_size=2) | st.text(',"\n[{\0', max_size=3).map(str.encode),
)
def test_mutated_file_is_read_or_refused_in_one_line(
    content, fraction, deleted_count, inserted_bytes, tmp_path_factory
):
    path, offset = tmp_path_factory.getbasetemp() / "mutated", int(fraction * len(content))
    path.write_bytes(content[:offset] + inserted_bytes + content[offset + deleted_count :])
    try:
        assert read_dataset([path]).examples
    except InputError as error:
        assert str(path) in str(error) and "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "questions"),
    [
        ("squad/train.json.gz", 129_760),
        ("squad/wild/covidqa-200423.json", 1380),
        ("squad/wild/haystack-export-rustdocs.json", 380),
        ("squad/wild/hf-flat-400.json", 400),
        ("squad/wild/hf-transformers-sample.json", 11),
        ("squad/wild/cs224n-test-v2.0.no-answers.json", 5915),
        ("squad/wild/xquad.zh.json", 1190),
        ("hotpot/wild/hf_columns_dev_50.jsonl", 50),
        ("squad/wild/xquad.de.json", 1190),
        ("hotpot/wild/official_layout_train_50.jsonl", 50),
        ("hotpot/wild/dev_fullwiki_10.json", 10),
        ("hotpot/wild/2wikimultihopqa.jsonl", 200),
    ],
)
def test_real_files_keep_every_question(name, questions, real_data_directory):
    assert len({example.id for example in read_dataset([real_data_directory / name]).examples}) == questions


@pytest.mark.parametrize(("name", "questions"), [("covidqa-200423.json", 234), ("hf-flat-400.json", 8)])
def test_each_question_with_a_wrong_offset_in_a_real_file_is_counted(name, questions, real_data_directory):
    assert len(read_dataset([real_data_directory / "squad/wild" / name]).warnings[MOVED_ANSWER_WARNING]) == questions


@pytest.mark.parametrize("file_format", ["list", "under data", "lines"])
def test_result_does_not_depend_on_the_read_buffer(file_format, tmp_path, monkeypatch):
    path, content = tmp_path / "data.json", JSON_FORMATS[file_format](build_hub_records("squad"))
    results = []
    for chunk_size in (json_reader.CHUNK_CHARACTERS, 7):
        monkeypatch.setattr(json_reader, "CHUNK_CHARACTERS", chunk_size)
        path.write_bytes(content)
        dataset = read_dataset([path])
        path.write_bytes(content[:-9] + b"!")
        with pytest.raises(InputError, match="line .* not valid JSON") as error:
            read_dataset([path])
        results.append((dataset, str(error.value)))
    assert results[0] == results[1]
    path.write_bytes(content[:20_000] + b"\xe9" + content[20_000:])
    with pytest.raises(InputError, match="byte 20000: not UTF-8"):
        read_dataset([path])
