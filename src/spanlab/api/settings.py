"""Converting keyword arguments to the request that the same settings give on the command line."""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from spanlab.checkpoints.layout import list_saved_model_names
from spanlab.config.composition import RunRequest, compose_request
from spanlab.config.keys import CONFIG_GROUPS, PATH_KEYS, set_nested_value
from spanlab.config.overrides import quote_value
from spanlab.data.rows import is_row_list, serialize_rows
from spanlab.errors import require
from spanlab.io.files import convert_to_json_value
from spanlab.io.paths import PathLike
from spanlab.registry.models import get_model_spec
from spanlab.registry.plugins import load_plugins
from spanlab.runs.input_files import get_input_path
from spanlab.tasks.predictions import Thresholds

ROW_KEYS = ("data.train", "data.dev")
MAPPING_KEYS = ("predictions", "no_answer_scores")


class InMemoryFile(NamedTuple):
    content: bytes
    suffix: str


def build_request(command: str, arguments: Mapping[str, Any], config_dir: PathLike | None) -> RunRequest:
    """An argument that is None is unset. None inside a dict is `null`."""
    values = _flatten_arguments({key: value for key, value in arguments.items() if value is not None})
    if "plugins" in values and not isinstance(values["plugins"], list):
        values["plugins"] = [values["plugins"]]
    load_plugins(values.get("plugins", ()), reload=True)
    if command == "train" and "model.name" in values:
        values["model"] = values.pop("model.name")
    if command == "train" and isinstance(values.get("init"), str) and not values.keys() & {"model", "experiment"}:
        for name in list_saved_model_names([values["init"]]):
            values["model"] = get_model_spec(name).name
    overrides = []
    for group in CONFIG_GROUPS:
        if group in values:
            choice = values.pop(group)
            require(isinstance(choice, str), f"{group} must be a name or a dict of settings, not {choice!r:.60}")
            overrides.append(f"{group}={quote_value(choice)}")
    in_memory_values = {key: values.pop(key) for key in list(values) if _has_in_memory_file(values[key])}
    request = compose_request(command, overrides, values, os.fspath(config_dir) if config_dir else None)
    for key, value in in_memory_values.items():
        _add_in_memory_setting(request, key, value)
    return request


def _flatten_arguments(arguments: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in arguments.items():
        key = f"{prefix}{name}"
        if isinstance(value, Thresholds):
            value = value.get_explicit_values()
        if key in ROW_KEYS:
            values[key] = _convert_data_sources(value, key)
        elif key in MAPPING_KEYS and isinstance(value, Mapping):
            content = json.dumps({str(name): item for name, item in value.items()}, default=convert_to_json_value)
            values[key] = InMemoryFile(content.encode(), ".json")
        elif isinstance(value, Mapping):
            values |= _flatten_arguments(value, f"{key}.")
        else:
            values[key] = _convert_value(value, key)
    return values


def _convert_value(value: Any, key: str) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        require(key not in CONFIG_GROUPS, f'{key} must be a name or a dict of settings, as in data={{"train": rows}}')
        return [_convert_value(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return value.as_posix() if isinstance(value, PurePath) else os.fspath(value)
    require(key not in PATH_KEYS or not isinstance(value, str) or value.strip(), f"{key} is empty: give it a path")
    return value


def _convert_data_sources(value: Any, key: str) -> Any:
    if value is None or isinstance(value, str | os.PathLike):
        return _convert_value(value, key)
    if isinstance(value, list | tuple) and not is_row_list(value):
        return [_convert_data_sources(item, key) for item in value]
    return InMemoryFile(serialize_rows(value, key), ".jsonl")


def _has_in_memory_file(value: Any) -> bool:
    return any(isinstance(item, InMemoryFile) for item in (value if isinstance(value, list) else [value]))


def _add_in_memory_setting(request: RunRequest, key: str, value: Any) -> None:
    directory = Path(request.settings.get("resume") or request.settings["out"])

    def get_path(item: str | InMemoryFile) -> str:
        if not isinstance(item, InMemoryFile):
            return item
        path = get_input_path(directory, key, item.content, item.suffix)
        request.input_files[path] = item.content
        return str(path)

    set_nested_value(request.settings, key, list(map(get_path, value)) if isinstance(value, list) else get_path(value))
    request.explicit_keys.append(key)
