"""Opening a transformers question-answering model as a reader."""

from typing import Any

import torch

from spanlab.checkpoints.abstention import detect_abstention
from spanlab.checkpoints.model import Model
from spanlab.errors import require
from spanlab.features.piece_inputs import SubwordFeaturizer, load_tokenizer
from spanlab.io.hub import HubCommits
from spanlab.models.configs import DecodingOverrides
from spanlab.registry.builtin import PRETRAINED_MODEL_SPEC
from spanlab.runtime.rng import preserve_rng_states


def load_published_reader(
    name: str, overrides: DecodingOverrides | None = None, tokenizer: Any = None, revision: str | None = None
) -> Model:
    """`name` is a directory or a hub name. `tokenizer`, a name or a loaded one, replaces the checkpoint's."""
    spec, hub_commits = PRETRAINED_MODEL_SPEC, HubCommits({name: revision} if revision else {})
    model = _build_reader(name, SubwordFeaturizer.from_pretrained(name, hub_commits, tokenizer), overrides)
    require(
        model.network.is_pretrained_reader,
        f"{name} has not been trained to answer: "
        f"train model={spec.name} model.{spec.featurizer.pretrained_field}={name}",
    )
    model.hub_commits = hub_commits
    model.task.decoding_config.abstains = detect_abstention(model)
    return model


def copy_transformers_model(source: Any, tokenizer: Any) -> Model:
    """A reader with a copy of the weights of `source`, so that preparing it for a device leaves `source` as it is."""
    class_names = [model_class.__name__ for model_class in type(source).__mro__]
    require(
        any("ForQuestionAnswering" in name for name in class_names),
        f"model is a {class_names[0]}; expected a name, a path, or a model from AutoModelForQuestionAnswering",
    )
    require(tokenizer is not None, "a loaded model needs its tokenizer: pass tokenizer=")
    featurizer = SubwordFeaturizer.from_transformers(source.config, load_tokenizer(tokenizer))
    model = _build_reader(class_names[0], featurizer, None)
    pointers: Any = model.network.pointers
    weights = source.state_dict()
    shapes, expected_shapes = (
        {key: value.shape for key, value in item.items()} for item in (weights, pointers.state_dict())
    )
    require(
        shapes == expected_shapes,
        f"model has other weights than a plain {type(pointers).__name__}, as after quantization",
    )
    pointers.load_state_dict(weights)
    return model


def _build_reader(name: str, featurizer: SubwordFeaturizer, overrides: DecodingOverrides | None) -> Model:
    spec = PRETRAINED_MODEL_SPEC
    config = spec.replace_pretrained_checkpoint(spec.config_class(), name)
    config = (overrides or DecodingOverrides()).apply(spec.featurizer.adapt_config(config, featurizer, ()))
    with preserve_rng_states(torch.device("cpu")):
        return Model.build(spec, config, spec.task.create(config, featurizer))
