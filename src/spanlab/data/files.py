"""Reading data files. Every question is kept, and gets a unique id."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from spanlab.data.columns import ColumnConfig, ColumnMapper, describe_mapping_hint, format_names
from spanlab.data.example import Dataset, Example, ParsedRecord
from spanlab.data.file_labels import resolve_file_labels
from spanlab.data.layouts import NO_CONTEXT_LAYOUT, select_layout
from spanlab.data.merging import merge_annotations
from spanlab.data.nesting import FlatRecord, flatten_record
from spanlab.data.records import RecordReader
from spanlab.errors import InputError, require

DUPLICATE_ID_WARNING = "repeated ids given a suffix"
UNLABELLED_WARNING = "questions without a label"
SKIPPED_ROW_WARNING = "rows left out as a title, a header, units, totals or a note"


class DataFile(NamedTuple):
    layout: str
    records: list[ParsedRecord]
    skipped_rows: list[str]  # as FILE:LINE


def read_dataset(paths: Sequence[Path], columns: ColumnConfig | None = None) -> Dataset:
    return join_data_files([read_data_file(path, columns) for path in paths])


def read_data_file(
    path: Path, columns: ColumnConfig | None = None, on_parse_error: Callable[[str], None] | None = None
) -> DataFile:
    """An invalid record raises InputError, or is reported to `on_parse_error` and skipped."""
    reader = RecordReader(path, columns or ColumnConfig())
    records_by_question: dict[object, list[ParsedRecord]] = {}
    layout_names: set[str] = set()
    unused_keys: dict[str, None] = {}
    messages = []
    for record_number, (record, _) in enumerate(iterate_flat_records(reader, ColumnMapper(reader.columns)), 1):
        try:
            layout = select_layout(record)
            layout_names.add(layout.name)
            parsed = layout.parse(record)
        except InputError as error:
            messages.append(f"{describe_location(record, record_number, reader.line_number)}: {error}")
            if on_parse_error is None:
                raise InputError(f"{path}, {messages[0]}") from error
            on_parse_error(messages[-1])
            continue
        example = parsed.example
        key = (example.id, example.question, example.context) if layout.has_row_per_answer else record_number
        records_by_question.setdefault(key, []).append(parsed)
        if not example.answers and not parsed.is_marked_unanswerable:
            unused_keys |= dict.fromkeys(layout.list_unused_keys(record))
    if not layout_names:
        raise InputError(f"{path}, {messages[0]}" if messages else f"{path} holds no questions")
    if layout_names == {NO_CONTEXT_LAYOUT.name}:
        raise InputError(f"{path}: no question has a 'context'. {describe_mapping_hint(list(record))}")
    records = [group[0] if len(group) == 1 else merge_annotations(group) for group in records_by_question.values()]
    require(
        has_one_kind(record.example for record in records),
        f"{path} mixes SQuAD and HotpotQA records: keep them in separate files",
    )
    description = f"{' and '.join(sorted(layout_names))} as {reader.file_format}"
    return DataFile(
        f"{description}, gzipped" if reader.is_gzipped else description,
        resolve_file_labels(records, list(unused_keys)),
        [f"{path.name}:{line_number}" for line_number in reader.skipped_lines],
    )


def require_mapped_columns(paths: Sequence[Path], columns: ColumnConfig) -> None:
    """Raise InputError unless each name in `columns` is in one of the files."""
    missing_fields, names = set(columns.get_mapping()), dict[str, None]()
    if not missing_fields:
        return
    for path in dict.fromkeys(paths):
        mapper = ColumnMapper(columns)
        for record, _ in iterate_flat_records(RecordReader(path, columns), mapper):
            missing_fields -= mapper.found_fields
            if not missing_fields:
                return
            names |= dict.fromkeys(key for key in record if key not in mapper.found_fields)
    field = min(missing_fields)
    raise InputError(
        f"the column for {field} is set to {getattr(columns, field)!r}, which is not in "
        f"{' or '.join(dict.fromkeys(path.name for path in paths))}. The unmapped columns are: {format_names(names)}"
    )


def has_one_kind(examples: Iterable[Example]) -> bool:
    """Whether the examples are all single-passage or all multi-hop."""
    return len({example.is_multi_hop for example in examples}) < 2


def join_data_files(files: Sequence[DataFile]) -> Dataset:
    """Generate the missing ids, add a suffix to duplicate ids, and index the warnings by the resulting ids."""
    records = [record for file in files for record in file.records]
    source_ids = {record.example.id for record in records}
    seen_ids: set[str] = set()
    suffix_counts: Counter[str] = Counter()
    dataset = Dataset([])
    for number, (example, warnings, _) in enumerate(records, 1):
        unique_id = base_id = example.id or f"question-{number}"
        if base_id in (seen_ids if example.id else source_ids):
            warnings = [*warnings, DUPLICATE_ID_WARNING]
            while unique_id in source_ids or unique_id == base_id:
                suffix_counts[base_id] += 1
                unique_id = f"{base_id}#{suffix_counts[base_id] + 1}"
        seen_ids.add(example.id)
        if not example.is_labelled:
            warnings = [*warnings, UNLABELLED_WARNING]
        for warning in warnings:
            dataset.warnings.setdefault(warning, []).append(unique_id)
        dataset.examples.append(example if unique_id == example.id else replace(example, id=unique_id))
    if skipped_rows := [row for file in files for row in file.skipped_rows]:
        dataset.warnings[SKIPPED_ROW_WARNING] = skipped_rows
    return dataset


def describe_location(record: dict[str, Any], record_number: int, line_number: int | None) -> str:
    location = f"line {line_number}" if line_number else f"question {record_number}"
    record_id = record.get("id", record.get("_id"))
    return location if record_id in (None, "") else f"{location} (id {record_id!r:.60})"


def iterate_flat_records(reader: RecordReader, mapper: ColumnMapper) -> Iterator[FlatRecord]:
    for number, record in enumerate(reader, 1):
        try:
            yield from flatten_record(record, mapper)
        except (InputError, RecursionError) as error:
            raise InputError(f"{reader.path}, record {number}: {error}") from error
