"""Mapping a user's own column or key names to the standard ones."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from spanlab.data.fields import INTERNAL_KEYS, normalize_field_name
from spanlab.data.labels import ANSWER_KEYS, OFFSET_KEYS
from spanlab.errors import require_choice

MAX_LISTED_NAMES = 20
REPLACED_KEYS = {"id": ("id", "_id"), "answer": ANSWER_KEYS, "answer_start": OFFSET_KEYS}
# Parts of the names that people use, most telling first. They appear in suggestions, and are never applied.
NAME_HINTS = {
    "question": ("question_text", "question", "query", "prompt"),
    "context": ("context", "passage", "document_text", "paragraph", "article", "review", "document", "text"),
    "answer": ("answer", "label", "gold", "target", "response"),
}


@dataclass(unsafe_hash=True)
class ColumnConfig:
    """For each standard field, its name in the user's files."""

    question: str | None = None
    context: str | None = None
    answer: str | None = None
    answer_start: str | None = None
    is_impossible: str | None = None
    id: str | None = None
    title: str | None = None
    supporting_facts: str | None = None

    @classmethod
    def from_mapping(cls, names: Mapping[str, str]) -> ColumnConfig:
        for field_name in names:
            require_choice("columns field", field_name, [field.name for field in fields(cls)])
        return cls(**names)

    def get_mapping(self) -> dict[str, str]:
        """From each field that is set to its normalized name."""
        return {field: normalize_field_name(name) for field, name in asdict(self).items() if name is not None}


class ColumnMapper:
    """Renames the keys of one file's records. A name that the file lacks has no effect, so files may differ."""

    def __init__(self, columns: ColumnConfig) -> None:
        self.mapping = columns.get_mapping()
        self.found_fields: set[str] = set()

    def rename_keys(self, record: dict[str, Any]) -> dict[str, Any]:
        """Keys are normalized too. Of two that differ only in case, the one that is already normalized is kept."""
        renamed = {}
        for key, value in record.items():
            name = normalize_field_name(key)
            if name == key or name not in record:
                renamed[name] = value
        if not self.mapping:
            return renamed
        mapped = {field: renamed[name] for field, name in self.mapping.items() if name in renamed}
        self.found_fields.update(mapped)
        for field in self.found_fields:
            for key in (self.mapping[field], *REPLACED_KEYS.get(field, (field,))):
                renamed.pop(key, None)
        return renamed | mapped


def format_names(names: Iterable[str]) -> str:
    listed_names = [f"{name:.40}" for name in names if name and name not in INTERNAL_KEYS]
    suffix = ", ..." if len(listed_names) > MAX_LISTED_NAMES else ""
    return ", ".join(listed_names[:MAX_LISTED_NAMES]) + suffix


def guess_mapping(names: Sequence[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for field, hints in NAME_HINTS.items():
        candidates = [
            name for name in names if name not in mapping.values() and not name.endswith(("_id", "_candidates"))
        ]
        matches = [name for hint in hints for name in candidates if hint in name]
        if matches:
            mapping[field] = field if field in matches else matches[0]
    return mapping


def describe_mapping_hint(names: Sequence[str]) -> str:
    """The names that were found, and the settings that would map them."""
    mapping = {"question": "NAME", "context": "NAME"} | guess_mapping(names)
    pairs = [f"{field}={name:.40}" for field, name in mapping.items() if name != field and name not in ANSWER_KEYS]
    settings = shlex.join(f"data.columns.{pair}" for pair in pairs)
    return (
        f"Found {format_names(names) or 'no names'}. "
        f"Map your names, as in {settings} (for spanlab check: --columns {shlex.quote(','.join(pairs))})"
    )
