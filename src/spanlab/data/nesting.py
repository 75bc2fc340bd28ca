"""Flattening a file's nested objects to one record for each question."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from spanlab.data.columns import ColumnMapper
from spanlab.data.fields import NESTED_KEY, parse_list, parse_object

CONTAINER_KEYS = ("data", "paragraphs", "qas")
INHERITED_KEYS = ("title", "context")


class FlatRecord(NamedTuple):
    record: dict[str, Any]  # with standard keys
    original: dict[str, Any]  # with the file's own


def flatten_record(
    value: Any, mapper: ColumnMapper, parent: FlatRecord | None = None, name: str = "each record"
) -> Iterator[FlatRecord]:
    """The questions in a whole file, an article, a paragraph or a flat record. `parent` has the keys to inherit."""
    original = fields = parse_object(value, name)
    if isinstance(original.get("data"), dict):  # a Label Studio task
        fields = original["data"] | {key: item for key, item in original.items() if key != "data"}
    record = mapper.rename_keys(fields)
    if parent:
        record, original = parent.record | record, parent.original | original
    container_keys = [] if "question" in record else [key for key in CONTAINER_KEYS if key in record]
    if not container_keys:
        if record.keys() != {"header"}:  # the first line of an MRQA file
            yield FlatRecord(record, original)
        return
    container_key, inherited = container_keys[0], {key: record[key] for key in INHERITED_KEYS if key in record}
    parent = FlatRecord(inherited | {NESTED_KEY: True} if container_key == "qas" else inherited, inherited)
    for child in parse_list(record[container_key], f"'{container_key}'"):
        yield from flatten_record(child, mapper, parent, f"each item of '{container_key}'")
