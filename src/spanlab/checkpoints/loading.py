"""Loading a saved model or a transformers checkpoint. No code from either is run."""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from spanlab.checkpoints.layout import (
    CHECKSUMMED_FILENAMES,
    MODEL_CONFIG_FILENAME,
    QUESTION_HASHES_FILENAME,
    WEIGHTS_FILENAME,
    find_model_directory,
    read_model_card,
    resolve_checkpoint,
)
from spanlab.checkpoints.model import Model
from spanlab.checkpoints.published import load_published_reader
from spanlab.errors import InputError, require
from spanlab.io.checkpoint_errors import translate_checkpoint_errors
from spanlab.io.hashing import hash_file
from spanlab.io.paths import PathLike
from spanlab.io.typed_json import parse_typed_json
from spanlab.models.configs import DecodingOverrides
from spanlab.registry.models import get_model_spec
from spanlab.runtime.rng import preserve_rng_states
from spanlab.tasks.predictions import Thresholds
from spanlab.tasks.task import DecodingConfig


def load_model(checkpoint: PathLike, overrides: DecodingOverrides | None = None) -> Model:
    name, overrides = resolve_checkpoint(checkpoint), overrides or DecodingOverrides()
    directory = find_model_directory(name)
    with preserve_rng_states(torch.device("cpu")):
        return _load_saved_model(directory, overrides) if directory else load_published_reader(name, overrides)


def _load_saved_model(directory: Path, overrides: DecodingOverrides) -> Model:
    card = read_model_card(directory)
    spec, card_path = get_model_spec(card["model"].get("name")), str(directory / MODEL_CONFIG_FILENAME)
    try:
        config = spec.config_class(**card["model"])
        traits = card["traits"] | {"abstains": card["traits"]["abstains"] or False}  # formats 1 and 2 may have null
        decoding_config, thresholds = DecodingConfig(**traits), Thresholds(**card.get("thresholds", {}))
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"{card_path} is not a spanlab model card: {error!r}") from error
    parse_typed_json(json.dumps(card["model"]), spec.config_class, card_path)
    parse_typed_json(json.dumps(traits), DecodingConfig, card_path)
    config = overrides.apply(config)
    task = spec.task.create(config, spec.featurizer.load(directory))
    for filename in card.get("sha256", {}).keys() & CHECKSUMMED_FILENAMES:
        path = directory / filename
        require(hash_file(path) == card["sha256"][filename], f"{path} is corrupted, or is another model's")
    task.decoding_config = decoding_config
    model = Model.build(spec, config, task)
    model.thresholds = thresholds
    with translate_checkpoint_errors(str(directory), WEIGHTS_FILENAME):
        weights = load_file(directory / WEIGHTS_FILENAME)
        if card["format"] == 1:
            weights = _migrate_weights_from_format_1(weights, model.network)
        model.network.load_state_dict(weights)
    if card["format"] >= 3:
        with translate_checkpoint_errors(str(directory), QUESTION_HASHES_FILENAME):
            model.question_hashes = np.load(directory / QUESTION_HASHES_FILENAME)
    return model


def _migrate_weights_from_format_1(weights: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """It has only the first five match features. The others get a weight of zero, which leaves the output unchanged."""
    return weights | {
        name: F.pad(weights[name], (0, parameter.size(1) - weights[name].size(1)))
        for name, parameter in network.named_parameters()
        if name.endswith("match.weight") and name in weights
    }
