"""The data that `evaluate` scores by default, and the settings that it cannot apply. Nothing here imports torch."""

from dataclasses import asdict, replace
from pathlib import Path

from spanlab.checkpoints.bundle import expand_bundle
from spanlab.checkpoints.layout import find_checkpoint_spec, resolve_checkpoint
from spanlab.checkpoints.provenance import find_training_run
from spanlab.config.keys import flatten_settings
from spanlab.config.parsing import parse_config
from spanlab.config.schema import EvaluateConfig
from spanlab.config.unused_settings import find_unused_data_settings
from spanlab.data.splits import DataConfig
from spanlab.errors import InputError, require
from spanlab.registry.builtin import FACT_TASK, FACT_THRESHOLD_KEYS
from spanlab.runs.config_file import read_config
from spanlab.runs.metadata import RunMetadata, read_run_metadata

FACT_BOUNDS = ("gold", "all")  # values of `facts` that are not checkpoints


def is_facts_file(facts: str) -> bool:
    return facts not in FACT_BOUNDS and Path(facts).expanduser().is_file()


def is_facts_model(facts: str | None) -> bool:
    return facts is not None and facts not in FACT_BOUNDS and not is_facts_file(facts)


def resolve_evaluation_data(config: EvaluateConfig) -> tuple[DataConfig, RunMetadata | None]:
    """The data to score. If that is the checkpoint's own dev set, also the metadata of its training run.

    An ensemble's own dev set is that of its first member.
    """
    if config.data.is_specified:
        return config.data, None
    if config.checkpoint is None:
        raise InputError("predictions= needs the questions: pass data.dev=FILE or a named set such as data=squad2")
    if directory := find_training_run(config.checkpoints[0]):
        data = parse_config(DataConfig, read_config(directory).get("data", {}))
        data.dev_limit = config.data.dev_limit or data.dev_limit
        return data, read_run_metadata(directory)
    task = FACT_TASK if config.facts else find_checkpoint_spec(config.checkpoints[0]).task
    return replace(config.data, name=task.default_data), None


def resolve_checkpoint_paths(config: EvaluateConfig) -> EvaluateConfig:
    """A copy whose checkpoints do not depend on the working directory, and are not bundles."""
    checkpoints, facts = config.checkpoints, config.facts
    if len(checkpoints) == 1:
        reader, facts = expand_bundle(checkpoints[0], facts)
        checkpoints = [str(reader)]
    if facts and is_facts_file(facts):
        facts = str(Path(facts).expanduser().absolute())
    elif facts and is_facts_model(facts):
        require(not facts.endswith(".json"), f"facts={facts}: no such file")
        facts = resolve_checkpoint(facts)
    checkpoints = list(map(resolve_checkpoint, checkpoints))
    return replace(
        config, checkpoint=checkpoints if len(checkpoints) > 1 else next(iter(checkpoints), None), facts=facts
    )


def find_unused_evaluation_settings(config: EvaluateConfig) -> dict[str, str]:
    """Each key that can have no effect, and what it requires."""
    requirements = find_unused_data_settings(config) | {"data.train_limit": "the train command"}
    if config.data.dev or config.data.name:
        requirements["data.train"] = "data.dev=null, to score its held-out passages"
    if config.checkpoint is None:
        keys = [*FACT_THRESHOLD_KEYS, "batch_tokens", *flatten_settings({"model": asdict(config.model)})]
        if config.device not in ("auto", "cpu"):
            keys.append("device")
        if config.precision not in ("auto", "fp32"):
            keys.append("precision")
        return requirements | dict.fromkeys(keys, "checkpoint=, not predictions=")
    task = find_checkpoint_spec(config.checkpoints[0]).task
    if task.label_field == "facts":
        keys = ["thresholds.read", "thresholds.fill", "thresholds.cite_answer", "thresholds.no_answer"]
        return requirements | dict.fromkeys(keys, "a reader as checkpoint=, with this run as facts=")
    if "thresholds.no_answer" not in task.supported_keys:
        requirements["thresholds.no_answer"] = "a span model"
    if config.facts == "gold":
        return requirements | dict.fromkeys(
            [f"thresholds.{name}" for name in ("score", "read", "min_paragraphs", "cite_answer")],
            "facts=RUN, not facts=gold",
        )
    if not is_facts_model(config.facts):
        return requirements | dict.fromkeys(FACT_THRESHOLD_KEYS, "facts=RUN")
    return requirements
