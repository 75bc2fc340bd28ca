"""In-memory data as JSON Lines, so that it is parsed by the same code as a file. pandas and datasets are optional."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from spanlab.errors import InputError, require
from spanlab.io.files import convert_to_json_value

ROW_TYPES = "a list of dicts, a DataFrame or a datasets.Dataset"


def is_row_list(value: object) -> bool:
    """As opposed to a list of several data sources, each of which is a path or a table."""
    return isinstance(value, list | tuple) and (not value or isinstance(value[0], Mapping))


def serialize_rows(rows: Any, setting_name: str) -> bytes:
    records = _list_records(rows, setting_name)
    require(records, f"{setting_name} holds no questions")
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise InputError(f"{setting_name}, row {number}: expected a dict, not {type(record).__name__}")
    text_columns = {name for record in records for name, value in record.items() if isinstance(value, str)}
    nan_columns = {name for record in records for name, value in record.items() if _is_nan(value)}
    encode = json.JSONEncoder(default=convert_to_json_value).encode
    lines = (encode(_restore_empty_cells(record, nan_columns, text_columns)) + "\n" for record in records)
    return "".join(lines).encode()


def _list_records(rows: Any, setting_name: str) -> list[Any]:
    if isinstance(rows, Mapping):
        require(
            "data" in rows,
            f"{setting_name} is a mapping with the keys {list(rows)!r:.80}; expected a path, {ROW_TYPES}. "
            "For a DatasetDict, pass one split",
        )
        return [rows]  # the content of a SQuAD file
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):  # pandas
        require(rows.columns.is_unique, f"{setting_name} has two columns with the same name")
        return rows.to_dict("records")
    for method_name in ("to_list", "to_pylist", "to_dicts"):  # datasets, pyarrow and polars
        if hasattr(rows, method_name):
            return getattr(rows, method_name)()
    if isinstance(rows, bytes) or not isinstance(rows, Iterable):
        raise InputError(f"{setting_name} has type {type(rows).__name__}; expected a path, {ROW_TYPES}")
    return list(rows)


def _restore_empty_cells(record: Mapping[Any, Any], nan_columns: set[Any], text_columns: set[Any]) -> dict[str, Any]:
    """pandas reads an empty cell as NaN, and converts the integers of its column to floats. This undoes both."""
    restored = {}
    for name, value in record.items():
        if name in nan_columns and isinstance(value, float):
            if math.isnan(value):
                value = "" if name in text_columns else None
            elif value.is_integer():
                value = int(value)
        restored[str(name)] = value
    return restored


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)
