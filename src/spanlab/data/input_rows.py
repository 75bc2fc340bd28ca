"""A file's rows as the user wrote them, each with its question. Labels are not read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from spanlab.data.columns import ColumnMapper
from spanlab.data.example import Example
from spanlab.data.files import describe_location, iterate_flat_records
from spanlab.data.labels import ANSWER_KEYS, OFFSET_KEYS
from spanlab.data.layouts import select_layout
from spanlab.data.records import RecordReader
from spanlab.errors import InputError

LABEL_KEYS = {*ANSWER_KEYS, *OFFSET_KEYS, "is_impossible"}


class InputRow(NamedTuple):
    values: dict[str, Any]  # a nested question also has its paragraph's title and context
    example: Example


def iterate_input_rows(reader: RecordReader) -> Iterator[InputRow]:
    for record_number, (record, values) in enumerate(iterate_flat_records(reader, ColumnMapper(reader.columns)), 1):
        try:
            parsed = select_layout(record).parse({key: value for key, value in record.items() if key not in LABEL_KEYS})
        except InputError as error:
            location = describe_location(record, record_number, reader.line_number)
            raise InputError(f"{reader.path}, {location}: {error}") from error
        yield InputRow(values, parsed.example)
