"""Keeping the keys of saved weights when a submodule's attribute has another name."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import nn


def set_stored_names(module: nn.Module, stored_names: Mapping[str, str]) -> None:
    """`stored_names` maps attributes of `module` to the names that they have in its state dict."""
    attribute_names = {stored_name: name for name, stored_name in stored_names.items()}
    module.register_state_dict_post_hook(partial(_rename_keys, stored_names))
    module.register_load_state_dict_pre_hook(partial(_rename_keys, attribute_names))


def _rename_keys(new_names: Mapping[str, str], module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        name, separator, suffix = key.removeprefix(prefix).partition(".")
        if name in new_names:
            state[f"{prefix}{new_names[name]}{separator}{suffix}"] = state.pop(key)
