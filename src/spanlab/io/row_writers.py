"""Writing rows as CSV, TSV, JSON Lines or Parquet, one batch at a time."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from spanlab.errors import InputError, require, summarize_exception
from spanlab.io.files import convert_to_json_value
from spanlab.io.tables import TableRow, escape_formula

RowBatches = Iterable[Sequence[TableRow]]


@dataclass
class RowSchema:
    """What a writer must know before the first row."""

    names: dict[str, None] = field(default_factory=dict)  # in order
    arrow_types: dict[str, Any] = field(default_factory=dict)  # for Parquet. None where a column has no one type.
    verbatim_names: set[str] = field(default_factory=set)  # of the columns that come from a table, as they are

    def add_rows(self, rows: Sequence[TableRow], infers_types: bool) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        self.names |= names
        for name in names if infers_types else ():
            self.arrow_types[name] = self._infer_type(name, [row.get(name) for row in rows])

    def _infer_type(self, name: str, values: list[Any]) -> Any:
        import pyarrow

        previous_type = self.arrow_types.get(name, pyarrow.null())
        if previous_type is None:
            return None
        try:
            schemas = [pyarrow.schema({name: value_type}) for value_type in (previous_type, pyarrow.array(values).type)]
            return pyarrow.unify_schemas(schemas, promote_options="permissive").field(name).type
        except pyarrow.ArrowException, OverflowError:
            return None


RowWriter = Callable[[Path, RowSchema, RowBatches], None]


def select_row_writer(path: Path) -> RowWriter:
    require(path.suffix.lower() in ROW_WRITERS, f"{path} must end in one of {', '.join(ROW_WRITERS)}")
    return ROW_WRITERS[path.suffix.lower()]


def write_parquet(path: Path, schema: RowSchema, batches: RowBatches) -> None:
    """A column that has values of several types is written as text."""
    import pyarrow
    import pyarrow.parquet

    text_names = [name for name in schema.names if schema.arrow_types[name] is None]
    arrow_schema = pyarrow.schema(
        {name: pyarrow.string() if name in text_names else schema.arrow_types[name] for name in schema.names}
    )
    try:
        with pyarrow.parquet.ParquetWriter(path, arrow_schema) as writer:
            for rows in batches:
                converted = [row | {name: _convert_to_text(row.get(name)) for name in text_names} for row in rows]
                writer.write_table(pyarrow.Table.from_pylist(converted, arrow_schema))
    except pyarrow.ArrowException as error:
        raise InputError(
            f"the rows cannot be stored as Parquet, so use .jsonl: {summarize_exception(error)}"
        ) from error


def _write_json_lines(path: Path, schema: RowSchema, batches: RowBatches) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for rows in batches:
            file.writelines(f"{_encode_json(row)}\n" for row in rows)


def _write_table(path: Path, schema: RowSchema, batches: RowBatches, separator: str) -> None:
    def format_cell(name: str, value: Any) -> object:
        text = _convert_to_text(value)
        return text if name in schema.verbatim_names else escape_formula(text)

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(format_cell(name, name) for name in schema.names)
        for rows in batches:
            writer.writerows([format_cell(name, row.get(name)) for name in schema.names] for row in rows)


def _convert_to_text(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict | bool):
        return _encode_json(value)
    return None if value is None else str(value)


def _encode_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=convert_to_json_value)


ROW_WRITERS: dict[str, RowWriter] = {
    ".csv": partial(_write_table, separator=","),
    ".tsv": partial(_write_table, separator="\t"),
    ".jsonl": _write_json_lines,
    ".parquet": write_parquet,
}
