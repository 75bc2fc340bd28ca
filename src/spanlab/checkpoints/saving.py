"""Saving a model as safetensors weights and a JSON card."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.torch import save

from spanlab.checkpoints.layout import (
    CHECKSUMMED_FILENAMES,
    MODEL_CONFIG_FILENAME,
    MODEL_FORMAT,
    QUESTION_HASHES_FILENAME,
    WEIGHTS_FILENAME,
)
from spanlab.checkpoints.model import Model
from spanlab.io.files import atomic_write, write_json
from spanlab.io.hashing import hash_file


def save_model(model: Model, directory: Path) -> None:
    """Each file is written atomically and the card is written last, so a directory with a card is complete."""
    (directory / MODEL_CONFIG_FILENAME).unlink(missing_ok=True)
    directory.mkdir(parents=True, exist_ok=True)
    model.task.featurizer.save(directory)
    update_saved_weights(model, directory)


def update_saved_weights(model: Model, directory: Path) -> None:
    """For a directory that `save_model` has written with the same featurizer."""
    weights = {name: value.cpu().contiguous() for name, value in model.network.state_dict().items()}
    # Tied weights share storage, which safetensors refuses.
    storage_counts = Counter(value.untyped_storage().data_ptr() for value in weights.values())
    for name, value in weights.items():
        if storage_counts[value.untyped_storage().data_ptr()] > 1:
            weights[name] = value.clone()
    with atomic_write(directory / WEIGHTS_FILENAME) as temporary_path:
        temporary_path.write_bytes(save(weights))  # save_file would replace a full disk's OSError with its own error
    save_model_card(model, directory)


def save_model_card(model: Model, directory: Path) -> None:
    """Write everything but the weights and the featurizer, in the current format."""
    config = model.config
    pretrained = model.spec.get_pretrained_checkpoint(config)
    if pretrained and Path(pretrained).is_absolute():  # a path would disclose the owner's directories
        config = model.spec.replace_pretrained_checkpoint(config, Path(pretrained).name)
    with atomic_write(directory / QUESTION_HASHES_FILENAME) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, model.question_hashes)
    card = {
        "format": MODEL_FORMAT,
        "model": asdict(config),
        "traits": asdict(model.task.decoding_config),
        "thresholds": model.thresholds.get_explicit_values(),
        "sha256": {name: hash_file(directory / name) for name in CHECKSUMMED_FILENAMES if (directory / name).exists()},
    }
    write_json(directory / MODEL_CONFIG_FILENAME, card)
