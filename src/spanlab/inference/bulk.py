"""Answering every question of a file, a chunk at a time, and writing its rows with the answers added."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spanlab.data.columns import ColumnConfig
from spanlab.data.example import DataWarnings, Example, format_warnings
from spanlab.data.files import SKIPPED_ROW_WARNING, require_mapped_columns
from spanlab.data.input_rows import InputRow, iterate_input_rows
from spanlab.data.records import TABLE_FORMAT, RecordReader
from spanlab.errors import require
from spanlab.io.files import atomic_write
from spanlab.io.row_writers import RowSchema, select_row_writer, write_parquet
from spanlab.io.tables import TableRow
from spanlab.progress import create_progress_bar
from spanlab.tasks.predictions import Answer, Candidate, Sentence
from spanlab.tasks.scoring import TRUNCATED_QUESTION_WARNING

log = logging.getLogger(__name__)

MAX_CHUNK_ROWS = 2048  # enough for batches of equal length
MAX_CHUNK_CHARACTERS = 4_000_000
COLUMN_PREFIX = "spanlab_"  # for an added column whose name the file has
SAMPLE_CANDIDATE = Candidate("", 0, 0, 0.0)
SAMPLE_ANSWER = Answer("", 0, 0, 0.0, n_best=(SAMPLE_CANDIDATE,), facts=(Sentence("", 0, "", 0.0),), passage="")

AnswerExamples = Callable[[Sequence[Example]], list[Answer]]


class BulkJob:
    """Construction reads the whole input once, so that an invalid row is refused before any prediction."""

    def __init__(
        self, input_path: Path, output_path: Path, columns: ColumnConfig, has_n_best: bool, has_facts: bool
    ) -> None:
        self.output_path, self.write_rows = output_path, select_row_writer(output_path)
        require(not output_path.is_dir(), f"--output {output_path} is a directory")
        is_input = output_path.exists() and output_path.samefile(input_path)
        require(not is_input, f"--output {output_path} is the input file: choose another")
        require_mapped_columns([input_path], columns)
        self.reader, self.schema = RecordReader(input_path, columns, keeps_cells=True), RowSchema()
        self.row_count, self.warnings = 0, DataWarnings()

        is_parquet, is_multi_hop = self.write_rows is write_parquet, False
        for rows in self._iterate_chunks():
            self.schema.add_rows([row.values for row in rows], is_parquet)
            self.row_count += len(rows)
            is_multi_hop |= any(row.example.is_multi_hop for row in rows)
        require(self.row_count, f"{input_path} holds no questions")
        self._adopt_input_format()

        fields = {"prediction": True, "start": True, "end": True, "probability": True}
        fields |= {"n_best": has_n_best, "facts": has_facts, "passage": is_multi_hop}
        self.added_names = {field: self._find_free_name(field) for field, is_added in fields.items() if is_added}
        self.schema.add_rows([self._format_answer(SAMPLE_ANSWER)], is_parquet)

    def run(self, answer_examples: AnswerExamples) -> None:
        with atomic_write(self.output_path) as temporary_path:
            self.write_rows(temporary_path, self.schema, self._answer_chunks(answer_examples))
        if self.warnings:
            log.warning("In %s: %s.", self.reader.path.name, format_warnings(self.warnings))
        names = ", ".join(self.added_names.values())
        log.info("Wrote %s rows to %s, adding %s.", f"{self.row_count:,}", self.output_path, names)

    def _iterate_chunks(self) -> Iterator[list[InputRow]]:
        rows, character_count = [], 0
        for row in iterate_input_rows(self.reader):
            rows.append(row)
            character_count += sum(map(len, row.example.list_passage_texts()))
            if len(rows) == MAX_CHUNK_ROWS or character_count > MAX_CHUNK_CHARACTERS:
                yield rows
                rows, character_count = [], 0
        if rows:
            yield rows

    def _adopt_input_format(self) -> None:
        reader = self.reader
        if reader.file_format == TABLE_FORMAT:
            self.schema.verbatim_names = set(self.schema.names)
        if reader.arrow_schema is not None:
            self.schema.arrow_types |= {field.name: field.type for field in reader.arrow_schema}
        if reader.skipped_lines:
            self.warnings[SKIPPED_ROW_WARNING] = [f"line {line_number}" for line_number in reader.skipped_lines]

    def _find_free_name(self, name: str) -> str:
        used_names = {used_name.strip().lower() for used_name in self.schema.names}
        while name in used_names:
            name = COLUMN_PREFIX + name
        return name

    def _answer_chunks(self, answer_examples: AnswerExamples) -> Iterator[list[TableRow]]:
        answered_count = 0
        with create_progress_bar("answering", "question", total=self.row_count) as bar:
            for rows in self._iterate_chunks():
                answers = answer_examples([row.example for row in rows])
                for number, (row, answer) in enumerate(zip(rows, answers, strict=True), answered_count + 1):
                    if answer.question_cut:
                        self.warnings.setdefault(TRUNCATED_QUESTION_WARNING, []).append(
                            row.example.id or f"row {number}"
                        )
                yield [row.values | self._format_answer(answer) for row, answer in zip(rows, answers, strict=True)]
                answered_count += len(rows)
                bar.update(len(rows))
                if bar.disable and answered_count < self.row_count:  # in a log file
                    log.info("Answered %s of %s questions.", f"{answered_count:,}", f"{self.row_count:,}")

    def _format_answer(self, answer: Answer) -> TableRow:
        values: dict[str, Any] = vars(answer) | {"prediction": answer.text}
        for field in self.added_names.keys() & {"n_best", "facts"}:
            values[field] = list(map(asdict, values[field]))
        return {name: values[field] for field, name in self.added_names.items()}
