"""What a checkpoint name refers to, and what is recorded about it. Nothing here imports torch."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from spanlab.checkpoints.bundle import FACTS_DIRECTORY_NAME, READER_DIRECTORY_NAME, is_bundle
from spanlab.errors import require
from spanlab.features.featurizer import TOKENIZER_FILENAME
from spanlab.features.vectors import VECTOR_TABLE_FILENAME, WORD_INDEX_FILENAME
from spanlab.io.files import read_json
from spanlab.io.paths import PathLike
from spanlab.registry.builtin import PRETRAINED_MODEL_SPEC
from spanlab.registry.models import get_model_spec
from spanlab.registry.spec import ModelSpec

MODEL_FORMAT = 4
WEIGHTS_FILENAME = "model.safetensors"
MODEL_DIRECTORY_NAME, MODEL_CONFIG_FILENAME = "model", "model.json"
QUESTION_HASHES_FILENAME = "training_questions.npy"
CHECKSUMMED_FILENAMES = (VECTOR_TABLE_FILENAME, WORD_INDEX_FILENAME, TOKENIZER_FILENAME)
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def find_model_directory(checkpoint: PathLike) -> Path | None:
    """The saved model in a run's directory, or the directory itself."""
    path = Path(checkpoint).expanduser().absolute()
    return next(
        (
            directory
            for directory in (path / MODEL_DIRECTORY_NAME, path)
            if (directory / MODEL_CONFIG_FILENAME).is_file()
        ),
        None,
    )


def resolve_checkpoint(checkpoint: PathLike) -> str:
    """The absolute path of a saved model or a transformers directory, or else a hub name as it was given."""
    name = checkpoint.as_posix() if isinstance(checkpoint, PurePath) else os.fspath(checkpoint)
    path = Path(name).expanduser()
    if find_model_directory(path) or (path / "config.json").is_file():
        return str(path.absolute())
    require(
        not is_bundle(path),
        f"{name} is a pipeline, and this needs one model: name {Path(name, READER_DIRECTORY_NAME)} "
        f"or {Path(name, FACTS_DIRECTORY_NAME)}",
    )
    require(not path.is_dir() or os.access(path, os.R_OK | os.X_OK), f"cannot read {name}: Permission denied")
    require(
        HUB_NAME.fullmatch(name) and not path.exists() and path.parts[0] != "runs",
        f"{name} holds no saved model: "
        f"expected {MODEL_DIRECTORY_NAME}/{MODEL_CONFIG_FILENAME}, {MODEL_CONFIG_FILENAME} or config.json in it",
    )
    return name


def read_model_card(directory: Path) -> dict[str, Any]:
    card = read_json(directory / MODEL_CONFIG_FILENAME)
    is_card = isinstance(card, dict) and isinstance(card.get("format"), int) and isinstance(card.get("model"), dict)
    require(is_card, f"{directory / MODEL_CONFIG_FILENAME} is not a spanlab model card: it lacks 'format' or 'model'")
    require(
        card["format"] <= MODEL_FORMAT,
        f"{directory} is in model format {card['format']}; expected at most {MODEL_FORMAT}: upgrade spanlab",
    )
    return card


def find_checkpoint_spec(checkpoint: PathLike) -> ModelSpec:
    directory = find_model_directory(checkpoint)
    return get_model_spec(read_model_card(directory)["model"].get("name")) if directory else PRETRAINED_MODEL_SPEC


def list_saved_model_names(checkpoints: Iterable[PathLike]) -> list[str]:
    """The distinct model names of those `checkpoints` that are saved models."""
    directories = filter(None, map(find_model_directory, checkpoints))
    return list(dict.fromkeys(str(read_model_card(directory)["model"].get("name")) for directory in directories))
