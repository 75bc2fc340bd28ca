"""CSV and TSV: a header that names the columns, then one question a row."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from spanlab.data.columns import ColumnConfig
from spanlab.data.fields import CRLF_OFFSETS_KEY
from spanlab.data.table_header import MAX_HEADER_LINE, SEPARATORS, find_header_line, match_header
from spanlab.data.table_rows import describe_cell_count, is_annotation_row, require_aligned_row, require_intended_quotes
from spanlab.errors import InputError

EMPTY_LINE = re.compile(rf'[\s"{SEPARATORS}]*|"?sep=.[\s"{SEPARATORS}]*')  # or Excel's hint of the separator
MAX_NAME_CHARACTERS = 200
MAX_CELL_CHARACTERS = 2**31 - 1


class TableReader:
    """Each row's first line number and its record. `skipped_lines` lists the non-empty rows that hold no question.

    With `keeps_cells`, a record has the table's own column names and line ends.
    """

    def __init__(self, file: TextIO, columns: ColumnConfig, keeps_cells: bool) -> None:
        self.mapping, self.keeps_cells = columns.get_mapping(), keeps_cells
        lines = (line.removeprefix("\ufeff") for line in file)  # each concatenated file may have a byte-order mark
        first_lines = list(islice(lines, MAX_HEADER_LINE))
        self.header_line, self.header = find_header_line(first_lines, columns)
        self._lines = chain(first_lines[self.header_line.line_number :], lines)
        title_lines = enumerate(first_lines[: self.header_line.line_number - 1], 1)
        self.skipped_lines = [line_number for line_number, line in title_lines if not EMPTY_LINE.fullmatch(line)]
        self._first_line_by_width: dict[int, int] = {}  # of the rows under the current header

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        follows_header, follows_gap = True, False
        for line_number, cells, lines in self._iterate_rows():
            if not any(map(str.strip, cells)):
                follows_gap = True
                continue
            try:
                is_header = self._adopt_header(cells)
                is_question = not is_header and not is_annotation_row(cells, self.header, follows_header, follows_gap)
                if is_question:
                    self._validate_row(cells, lines)
            except InputError as error:
                raise InputError(f"line {line_number}: {error}") from error
            if is_question:
                self._require_consistent_width(line_number, len(cells))
                yield line_number, self._copy_cells(cells) if self.keeps_cells else self._build_record(cells)
                follows_gap = False
            else:
                self.skipped_lines.append(line_number)
            follows_header = is_header

    def _iterate_rows(self) -> Iterator[tuple[int, list[str], list[str]]]:
        """The first line number, cells and lines of each row below the header."""
        header_line, row_lines = self.header_line, []

        def collect_lines() -> Iterator[str]:
            for line in self._lines:
                row_lines.append(line)
                yield line

        reader = csv.reader(
            collect_lines(), delimiter=header_line.separator, skipinitialspace=header_line.has_padding, strict=True
        )
        while True:
            line_number = header_line.line_number + reader.line_num + 1
            previous_limit = csv.field_size_limit(MAX_CELL_CHARACTERS)  # it is process-wide, so it is restored
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise InputError(
                    f"line {line_number}: the file is truncated, or a cell starts with an unmatched quotation mark "
                    f"({error}). Put such a cell in quotes, and double those inside"
                ) from error
            finally:
                csv.field_size_limit(previous_limit)
            if cells is None:
                return
            yield line_number, cells, row_lines.copy()
            row_lines.clear()

    def _adopt_header(self, cells: list[str]) -> bool:
        """Whether `cells` are the header of a concatenated file, whose columns then apply."""
        if any(len(cell) > MAX_NAME_CHARACTERS for cell in cells):
            return False
        header = match_header(cells, self.mapping)
        if header:
            self.header = header
            self._first_line_by_width.clear()
        return header is not None

    def _validate_row(self, cells: list[str], lines: list[str]) -> None:
        separator = self.header_line.separator
        if len(lines) > 1:
            require_intended_quotes(lines, self.header, separator)
        require_aligned_row(cells, self.header, is_comma_separated=separator == ",")

    def _require_consistent_width(self, line_number: int, cell_count: int) -> None:
        """Extra blank cells are trailing separators if every row has them. Otherwise that row's cells have shifted."""
        self._first_line_by_width.setdefault(cell_count, line_number)
        if len(self._first_line_by_width) > 1:
            width, first_line = max(self._first_line_by_width.items())
            raise InputError(f"line {first_line}: {describe_cell_count(width, len(self.header.names))}")

    def _copy_cells(self, cells: list[str]) -> dict[str, Any]:
        """A repeated column name gets a suffix, so that no cell is lost."""
        record: dict[str, Any] = {}
        for index, (name, cell) in enumerate(zip(self.header.cells, cells, strict=False), 1):
            record[f"{name} ({index})" if name in record else name] = cell
        return record

    def _build_record(self, cells: list[str]) -> dict[str, Any]:
        """Line ends become LF, so that converting a file's line ends changes no question."""
        values = (cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells)
        record: dict[str, Any] = dict(zip(self.header.names, values, strict=False))
        if "\r\n" in (context := cells[self.header.context_index]):
            record[CRLF_OFFSETS_KEY] = [match.start() for match in re.finditer("\r\n", context)]
        return record
