"""The table from model names to specs, and `register`, which extends it."""

import annotationlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from spanlab.errors import InputError, require
from spanlab.models.configs import ModelConfig, SpanConfig
from spanlab.registry.builtin import BUILT_IN_SPECS, SPAN_TASK, WORD_FEATURIZER
from spanlab.registry.spec import ModelSpec

MODEL_SPECS = dict(BUILT_IN_SPECS)


def get_model_spec(name: str) -> ModelSpec:
    require(
        name in MODEL_SPECS,
        f"no model is called {name!r}: choose from {', '.join(MODEL_SPECS)}, or pass its file in plugins",
    )
    return MODEL_SPECS[name]


def register(
    config: type[ModelConfig] | ModelSpec,
    network: Callable[..., Any] | None = None,
    *,
    recipe: Mapping[str, Any] | None = None,
) -> None:
    """Make `model=NAME` available, where NAME is the default of the config class's `name` field.

    Pass a config class and a network class, which inherit the rest from the nearest registered base class of the
    config, or pass a whole ModelSpec. `recipe` overrides defaults of `trainer.*`. Registering a name again replaces
    the earlier model, unless that is built in.
    """
    if isinstance(config, ModelSpec):
        _require_named_dataclass(config.config_class)
        require(network is None, "register takes a ModelSpec alone: its build_network is the network")
        spec = config
    else:
        _require_named_dataclass(config)
        if not callable(network):
            raise InputError(f"register({config.__name__}, network) needs a network class, not {network!r:.60}")
        spec = _derive_spec(config, network)
    require(
        spec.name not in BUILT_IN_SPECS,
        f"{spec.config_class.__name__}.name={spec.name!r} is the name of a built-in model: choose another",
    )
    MODEL_SPECS[spec.name] = replace(spec, recipe={**spec.recipe, **(recipe or {})})


def _derive_spec(config_class: type[ModelConfig], network: Callable[..., Any]) -> ModelSpec:
    specs_by_class = {spec.config_class: spec for spec in MODEL_SPECS.values()}
    for base_class in config_class.__mro__[1:]:
        # By name, since a notebook cell may have registered a newer definition of the base class.
        parent = specs_by_class.get(base_class) or MODEL_SPECS.get(vars(base_class).get("name", ""))
        if parent:
            return replace(parent, config_class=config_class, build_network=network)
    require(
        issubclass(config_class, SpanConfig),
        f"{config_class.__name__} must extend WordSpanConfig, ReaderConfig or FactsConfig, or come in a ModelSpec",
    )
    return ModelSpec(config_class=config_class, build_network=network, featurizer=WORD_FEATURIZER, task=SPAN_TASK)


def _require_named_dataclass(config_class: Any) -> None:
    """Otherwise the class would have its parent's fields or name, and `model=NAME` would train the parent."""
    require(
        isinstance(config_class, type) and issubclass(config_class, ModelConfig),
        f"register needs a subclass of a class in spanlab.models.configs, or a ModelSpec, not {config_class!r:.80}",
    )
    class_name = config_class.__name__
    require(
        "__dataclass_fields__" in vars(config_class),
        f"{class_name} needs the @dataclass decorator: without it, its settings would be its parent's",
    )
    name = config_class.__dataclass_fields__["name"].default
    annotations = annotationlib.get_annotations(config_class, format=annotationlib.Format.FORWARDREF)
    require(
        "name" in annotations and isinstance(name, str) and name,
        f'{class_name} needs a name of its own, with a type annotation, as in name: str = "my_model"',
    )
