"""Everything that spanlab needs to know about one model. Building a spec does not import torch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from spanlab.io.hub import HubCommits
from spanlab.models.configs import ModelConfig

if TYPE_CHECKING:
    from torch import nn

    from spanlab.features.featurizer import Featurizer
    from spanlab.features.vector_files import VectorSource
    from spanlab.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class FeaturizerSpec:
    # Takes the model's config, the `vectors` setting's source, and the hub commits to use and extend.
    create: Callable[[Any, VectorSource | None, HubCommits], Featurizer]
    load: Callable[[Path], Featurizer]  # the inverse of `Featurizer.save`
    uses_word_vectors: bool = False  # if false, `vectors=` is refused
    pretrained_field: str | None = None  # the config field that names a pretrained checkpoint
    # Takes the config, the featurizer and the explicit keys, and fits the config's defaults to the featurizer.
    adapt_config: Callable[[Any, Any, Collection[str]], Any] = lambda config, featurizer, explicit_keys: config


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    create: Callable[[Any, Any], Task]  # takes the model's config and its featurizer
    label_field: Literal["answers", "facts"] = "answers"  # the field of `Example` that it predicts
    default_data: str = "squad_sample"  # the `data.name` when no data is specified
    supported_keys: Collection[str] = ()  # those of TASK_SPECIFIC_KEYS that it implements. The others are refused.


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    config_class: type[ModelConfig]
    build_network: Callable[[Any, Any], nn.Module]  # takes the config and the featurizer
    featurizer: FeaturizerSpec
    task: TaskSpec
    recipe: Mapping[str, Any] = field(default_factory=dict)  # defaults for `trainer.*`
    supports_int8: bool = False  # requires a network from PieceBatch to SpanLogits that exports to ONNX
    precasts_weights: bool = False  # in bf16 inference, cast the weights once rather than in every batch

    @property
    def name(self) -> str:
        return str(self.config_class.__dataclass_fields__["name"].default)

    def get_pretrained_checkpoint(self, config: ModelConfig) -> str | None:
        pretrained_field = self.featurizer.pretrained_field
        return getattr(config, pretrained_field) if pretrained_field else None

    def replace_pretrained_checkpoint[Config: ModelConfig](self, config: Config, checkpoint: str) -> Config:
        changes: dict[str, Any] = {str(self.featurizer.pretrained_field): checkpoint}
        return replace(config, **changes)
