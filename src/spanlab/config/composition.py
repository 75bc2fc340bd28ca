"""Composing a command's settings from the YAML files in `configs/`, without disturbing a caller's use of Hydra."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from spanlab.config.overrides import list_override_keys
from spanlab.config.parsing import describe_validation_error, get_default_settings
from spanlab.config.schema import EvaluateConfig, TrainConfig
from spanlab.errors import InputError, require, summarize_exception
from spanlab.io.paths import get_resource_path
from spanlab.registry.builtin import BUILT_IN_SPECS
from spanlab.registry.models import MODEL_SPECS

SCHEMAS = {"train": TrainConfig, "evaluate": EvaluateConfig}


@dataclass
class RunRequest:
    """A command's settings, composed but not yet validated."""

    settings: dict[str, Any]
    explicit_keys: list[str]  # those that the user passed
    is_sweep_job: bool = False
    input_files: dict[Path, bytes] = field(default_factory=dict)  # in-memory data, by the path that `settings` names


def compose_request(
    command: str,
    overrides: Sequence[str],
    values: Mapping[str, Any] | None = None,
    config_directory: str | None = None,
) -> RunRequest:
    """`overrides` are in Hydra's syntax. `values` are Python values under dotted keys, and are applied after them."""
    directories, values = [get_resource_path("configs")], values or {}
    if config_directory is not None:
        directories.append(Path(config_directory).expanduser().absolute())
        require(directories[-1].is_dir(), f"the config directory {config_directory} does not exist")
    with translate_hydra_errors(command), _isolate_hydra(), register_schemas(command):
        with hydra.initialize_config_search_path([f"file://{directory}" for directory in directories], command):
            config = hydra.compose(command, list(overrides), return_hydra_config=True)
        for key, value in values.items():
            OmegaConf.update(config, key, value)
        HydraConfig.instance().set_config(config)  # for a YAML file that interpolates ${hydra:...}
        with open_dict(config):
            del config["hydra"]
        return RunRequest(resolve_settings(config), [*list_override_keys(overrides), *values])


def resolve_settings(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


@contextmanager
def register_schemas(command: str) -> Iterator[None]:
    """Put the defaults in Hydra's ConfigStore for the duration of the block.

    They are untyped, and `parse_config` validates them later: a cluster job unpickles them before it loads plug-ins.
    """
    store, names = ConfigStore.instance(), (f"{command}_schema.yaml", "schema", "model")
    previous_entries = {name: store.repo.pop(name) for name in names if name in store.repo}
    try:
        store.store(f"{command}_schema", get_default_settings(SCHEMAS[command]))
        for name, spec in MODEL_SPECS.items():
            defaults = get_default_settings(spec.config_class)
            if name in BUILT_IN_SPECS:  # its file in configs/model/ adds the recipe
                store.store(name, defaults, group="schema")
            else:
                store.store(name, {"model": defaults, "trainer": dict(spec.recipe)}, group="model", package="_global_")
        yield
    finally:
        for name in names:
            store.repo.pop(name, None)
        store.repo.update(previous_entries)


@contextmanager
def translate_hydra_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_describe_hydra_error(error, SCHEMAS[command])) from error


def _describe_hydra_error(error: Exception, schema: type) -> str:
    if isinstance(error, OverrideParseException):
        return f"cannot parse {error.override}: write key=value, and quote unusual values twice, as key=\"'a, b'\""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={option} is not known: choose from {', '.join(error.options)}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OmegaConfBaseException):
            return describe_validation_error(cause, schema)
        cause = cause.__cause__
    return summarize_exception(error)


@contextmanager
def _isolate_hydra() -> Iterator[None]:
    """Hide and then restore the singletons of a Hydra application that is calling spanlab."""
    global_hydra, job_runtime, hydra_config = GlobalHydra.instance(), JobRuntime(), HydraConfig.instance()
    previous_job, previous_config = copy.deepcopy(job_runtime.conf), hydra_config.cfg
    previous_hydra = global_hydra.hydra
    global_hydra.clear()
    try:
        yield
    finally:
        GlobalHydra.set_instance(global_hydra)
        global_hydra.hydra = previous_hydra
        job_runtime.conf, hydra_config.cfg = previous_job, previous_config
