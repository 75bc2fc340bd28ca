"""Streaming JSON, JSON Lines, Parquet, CSV and TSV, gzipped or not. The format is detected from the content."""

import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from spanlab.data.columns import ColumnConfig
from spanlab.data.csv_reader import TableReader
from spanlab.data.json_reader import JsonReader
from spanlab.errors import InputError, require, summarize_exception

TABLE_FORMAT = "a table"
PREFIX_BYTES = 4096


@dataclass
class RecordReader:
    """Each row, JSON line or item of a top-level JSON list. The fields after `keeps_cells` are set during iteration."""

    path: Path
    columns: ColumnConfig = field(default_factory=ColumnConfig)  # for recognizing a table's header
    keeps_cells: bool = False  # as in `TableReader`
    file_format: str = ""
    is_gzipped: bool = False
    line_number: int | None = None  # in CSV and TSV, the first line of the latest record
    skipped_lines: list[int] = field(default_factory=list)  # in CSV and TSV, the rows that hold no question
    arrow_schema: Any = None  # of a Parquet file

    def __iter__(self) -> Iterator[Any]:
        path = self.path
        try:
            with path.open("rb") as file:
                self.is_gzipped = file.peek(2).startswith(b"\x1f\x8b")
                yield from self._read_stream(gzip.GzipFile(fileobj=file) if self.is_gzipped else file)
        except InputError as error:
            raise InputError(f"{path}, {error}") from error
        except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
            raise InputError(f"{path} is corrupted or unreadable: {summarize_exception(error)}") from error

    def _read_stream(self, file: Any) -> Iterator[Any]:
        prefix = file.read(PREFIX_BYTES)
        file.seek(0)
        if prefix.startswith(b"PAR1"):
            yield from self._read_parquet(io.BytesIO(file.read()) if self.is_gzipped else file)
            return
        require(not prefix.startswith(b"PK\3\4"), "byte 0: a ZIP archive or a workbook. Unpack it, or save it as CSV")
        require(b"\0" not in prefix[:100], "byte 0: not UTF-8 text. Save it as UTF-8")
        is_json = prefix.decode("utf-8-sig", "replace").lstrip()[:1] in ("[", "{", "")
        with io.TextIOWrapper(file, "utf-8-sig", newline="") as text_file:
            try:
                yield from self._read_json(text_file) if is_json else self._read_table(text_file)
            except UnicodeDecodeError as error:
                offset = file.tell() - len(error.object) + error.start
                raise InputError(f"byte {offset}: not UTF-8 text. Save it as UTF-8") from error

    def _read_parquet(self, file: BinaryIO) -> Iterator[Any]:
        import pyarrow
        import pyarrow.parquet

        self.file_format = "Parquet"
        try:
            parquet_file = pyarrow.parquet.ParquetFile(file)
            self.arrow_schema = parquet_file.schema_arrow
            for batch in parquet_file.iter_batches(2048):
                yield from batch.to_pylist()
        except pyarrow.ArrowException as error:
            raise ValueError(summarize_exception(error)) from error

    def _read_table(self, file: TextIO) -> Iterator[Any]:
        self.file_format = TABLE_FORMAT
        table = TableReader(file, self.columns, self.keeps_cells)
        self.skipped_lines = table.skipped_lines
        for self.line_number, record in table:
            yield record

    def _read_json(self, file: TextIO) -> Iterator[Any]:
        for value in (values := JsonReader(file)):
            self.file_format = "JSON Lines" if values.top_level_count > 1 else "JSON"
            yield value
