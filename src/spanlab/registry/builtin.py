"""The built-in featurizers, tasks and models. Their modules import torch, so each is imported when it is called."""

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import yaml

from spanlab.features.vector_files import VectorSource
from spanlab.io.hub import HubCommits
from spanlab.io.paths import get_resource_path
from spanlab.models.configs import (
    BiDAFConfig,
    EncoderConfig,
    FactEncoderConfig,
    FactsConfig,
    ModelConfig,
    QANetConfig,
    ReaderConfig,
)
from spanlab.registry.spec import FeaturizerSpec, ModelSpec, TaskSpec
from spanlab.tasks.predictions import FACT_THRESHOLD_NAMES

FACT_THRESHOLD_KEYS = tuple(f"thresholds.{name}" for name in FACT_THRESHOLD_NAMES)
SPAN_TASK_KEYS = ("thresholds.no_answer", "trainer.crop", "trainer.crop_share")
# The settings that only some tasks implement, and what each requires.
TASK_SPECIFIC_KEYS = {
    **dict.fromkeys(SPAN_TASK_KEYS, "a span model, such as model=reader"),
    **dict.fromkeys(FACT_THRESHOLD_KEYS, "model=facts or model=fact_encoder"),
}


def _import_on_call(name: str) -> Callable[..., Any]:
    return lambda *arguments: pkgutil.resolve_name(name)(*arguments)


def _read_recipe(model_name: str) -> dict[str, Any]:
    return yaml.safe_load((get_resource_path("configs") / "model" / f"{model_name}.yaml").read_bytes())["trainer"]


def _create_word_featurizer(config: ModelConfig, vectors: VectorSource | None, hub_commits: HubCommits) -> Any:
    from spanlab.features.word_inputs import WordInputs

    return WordInputs(vectors.open() if vectors else None)


def _create_subword_featurizer(config: EncoderConfig, vectors: VectorSource | None, hub_commits: HubCommits) -> Any:
    from spanlab.features.piece_inputs import SubwordFeaturizer

    return SubwordFeaturizer.from_pretrained(config.encoder, hub_commits)


def _create_fact_encoder_featurizer(
    config: FactEncoderConfig, vectors: VectorSource | None, hub_commits: HubCommits
) -> Any:
    from spanlab.features.sentence_inputs import FactEncoderInputs

    words = _create_word_featurizer(config, vectors, hub_commits) if config.uses_first_stage else None
    return FactEncoderInputs(_create_subword_featurizer(config, vectors, hub_commits), words)


def _limit_default_window(config: EncoderConfig, featurizer: Any, explicit_keys: Collection[str]) -> EncoderConfig:
    if "model.window" in explicit_keys or config.window != type(config).window:
        return config
    return replace(config, window=min(config.window, featurizer.max_window))


WORD_FEATURIZER = FeaturizerSpec(
    create=_create_word_featurizer,
    load=_import_on_call("spanlab.features.word_inputs:WordInputs.load"),
    uses_word_vectors=True,
)
SUBWORD_FEATURIZER = FeaturizerSpec(
    create=_create_subword_featurizer,
    load=_import_on_call("spanlab.features.piece_inputs:SubwordFeaturizer.load"),
    pretrained_field="encoder",
    adapt_config=_limit_default_window,
)
SPAN_TASK = TaskSpec(
    create=_import_on_call("spanlab.tasks.span_extraction:SpanExtractionTask"), supported_keys=SPAN_TASK_KEYS
)
FACT_TASK = TaskSpec(
    create=_import_on_call("spanlab.tasks.word_facts:WordFactTask"),
    label_field="facts",
    default_data="hotpot_sample",
    supported_keys=FACT_THRESHOLD_KEYS,
)

BUILT_IN_SPECS = {
    "bidaf": ModelSpec(
        config_class=BiDAFConfig,
        build_network=_import_on_call("spanlab.models.bidaf:BiDAF"),
        featurizer=WORD_FEATURIZER,
        task=SPAN_TASK,
        recipe=_read_recipe("bidaf"),
    ),
    "qanet": ModelSpec(
        config_class=QANetConfig,
        build_network=_import_on_call("spanlab.models.qanet:QANet"),
        featurizer=WORD_FEATURIZER,
        task=SPAN_TASK,
        recipe=_read_recipe("qanet"),
    ),
    "facts": ModelSpec(
        config_class=FactsConfig,
        build_network=_import_on_call("spanlab.models.facts:Facts"),
        featurizer=WORD_FEATURIZER,
        task=FACT_TASK,
        recipe=_read_recipe("facts"),
    ),
    "fact_encoder": ModelSpec(
        config_class=FactEncoderConfig,
        build_network=_import_on_call("spanlab.models.fact_encoder:FactEncoder"),
        featurizer=replace(
            SUBWORD_FEATURIZER,
            create=_create_fact_encoder_featurizer,
            load=_import_on_call("spanlab.features.sentence_inputs:FactEncoderInputs.load"),
        ),
        task=replace(FACT_TASK, create=_import_on_call("spanlab.tasks.encoder_facts:EncoderFactTask")),
        recipe=_read_recipe("fact_encoder"),
    ),
    "reader": ModelSpec(
        config_class=ReaderConfig,
        build_network=_import_on_call("spanlab.models.reader:Reader"),
        featurizer=SUBWORD_FEATURIZER,
        task=SPAN_TASK,
        recipe=_read_recipe("reader"),
        supports_int8=True,
        precasts_weights=True,
    ),
}
PRETRAINED_MODEL_SPEC = BUILT_IN_SPECS["reader"]  # opens a transformers checkpoint
