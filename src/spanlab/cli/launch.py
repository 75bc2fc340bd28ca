"""Parsing the arguments of `train`, `evaluate` and `prepare`."""

import argparse
from collections.abc import Callable, Sequence

from spanlab.checkpoints.layout import list_saved_model_names
from spanlab.cli.hydra_adapter import run_hydra_application
from spanlab.config.composition import RunRequest, compose_request, translate_hydra_errors
from spanlab.config.overrides import (
    list_override_keys,
    list_override_values,
    normalize_override,
    quote_value,
    require_group_names,
    require_single_values,
)
from spanlab.errors import require
from spanlab.registry.models import get_model_spec
from spanlab.registry.plugins import load_plugins


def launch_command(
    command: str, run_job: Callable[[RunRequest], None], arguments: Sequence[str], allows_sweeps: bool = True
) -> None:
    """A single run is composed directly. Hydra's own flags, and its `hydra.*` settings, go through the adapter."""
    parser = argparse.ArgumentParser(command, add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    options, arguments = parser.parse_known_args(arguments)
    with translate_hydra_errors(command):
        arguments = [normalize_override(argument) for argument in arguments]
        has_flags = any(argument.startswith("-") for argument in arguments)
        overrides = [argument for argument in arguments if not has_flags or _is_override(argument)]
        if {"-m", "--multirun"} & set(arguments) or list_override_values(overrides, "hydra.mode") == ["MULTIRUN"]:
            require(allows_sweeps, "this command takes one value for each setting: drop -m")
        else:
            require_single_values(overrides)
        require_group_names(overrides)
        load_plugins(list_override_values(overrides, "plugins"), reload=True)  # they add choices to model=
        if command == "train" and (model_overrides := _infer_model_overrides(overrides)):
            arguments, overrides = [*model_overrides, *arguments], [*model_overrides, *overrides]
    if has_flags or any(key.startswith("hydra") for key in list_override_keys(overrides)):
        config_arguments = ["--config-dir", options.config_dir] if options.config_dir else []
        run_hydra_application(command, run_job, [*config_arguments, *arguments])
    else:
        run_job(compose_request(command, overrides, config_directory=options.config_dir))


def _infer_model_overrides(overrides: Sequence[str]) -> list[str]:
    """`init=RUN` implies the run's model, which selects the settings and the recipe that Hydra composes."""
    names = list_saved_model_names(list_override_values(overrides, "init"))
    if len(names) != 1 or {"model", "experiment"} & set(list_override_keys(overrides)):
        return []
    return [f"model={quote_value(get_model_spec(names[0]).name)}"]


def _is_override(argument: str) -> bool:
    return "=" in argument and not argument.startswith("-")
