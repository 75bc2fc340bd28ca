"""Validating plain settings against a schema, and describing the errors."""

import difflib
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from spanlab.config.keys import flatten_settings
from spanlab.errors import InputError, require, summarize_exception
from spanlab.registry.models import MODEL_SPECS, get_model_spec
from spanlab.registry.plugins import load_plugins


def parse_config[Config](schema: type[Config], settings: dict[str, Any]) -> Config:
    """Merges onto a fresh schema, which also catches a misspelled key that was added with `+`."""
    for key, value in flatten_settings(settings).items():
        require("${" not in str(value), f"{key}={value} holds an interpolation, which saved settings may not")
    load_plugins(settings.get("plugins") or ())
    structured = OmegaConf.structured(schema)
    if "trainer" in structured:
        structured.model = get_model_spec(settings["model"]["name"]).config_class
    try:
        return cast(Config, OmegaConf.to_object(OmegaConf.merge(structured, settings)))
    except OmegaConfBaseException as error:
        raise InputError(describe_validation_error(error, schema)) from error


def get_default_settings(schema: Any) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.structured(schema)))


def find_changed_settings(config: Any) -> dict[str, Any]:
    """The fields of a dataclass instance that differ from its class's defaults."""
    values, defaults = get_default_settings(config), get_default_settings(type(config))
    return {name: value for name, value in values.items() if value != defaults[name]}


def describe_validation_error(error: OmegaConfBaseException, schema: type) -> str:
    if isinstance(error, ConfigKeyError | ConfigAttributeError):
        return _describe_unknown_key(str(error.full_key), schema)
    return f"{error.full_key}: {summarize_exception(error)}" if error.full_key else summarize_exception(error)


def _describe_unknown_key(key: str, schema: type) -> str:
    known_keys = set(flatten_settings(get_default_settings(schema)))
    if "model.name" in known_keys:
        keys_by_model = {
            name: flatten_settings({"model": get_default_settings(spec.config_class)})
            for name, spec in MODEL_SPECS.items()
        }
        if model_names := [name for name, keys in keys_by_model.items() if key in keys]:
            return f"{key} is not a setting of this model, only of {' and '.join(model_names)}"
        known_keys.update(*keys_by_model.values(), ["model", "data", "experiment"])
    suggestions = difflib.get_close_matches(key, known_keys, 1)
    suggestions += [name for name in sorted(known_keys) if name.endswith(f".{key}")]
    return f"{key} is not a setting: " + (f"did you mean {suggestions[0]}?" if suggestions else "--help lists them")
