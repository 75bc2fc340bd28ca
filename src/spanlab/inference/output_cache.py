"""A cache of a model's scores, so that a threshold sweep runs the network once for each distinct input."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from spanlab.data.example import Example
from spanlab.errors import InputError
from spanlab.inference.predictor import Predictor
from spanlab.io.files import read_json, write_text
from spanlab.io.hashing import hash_values
from spanlab.io.paths import get_cache_directory
from spanlab.runs.metadata import hash_runnable_code
from spanlab.runtime.distributed import DistributedContext


class OutputCache:
    """Scores are keyed by all that could change them: weights, vocabulary, settings, hardware, code and data.

    No key can cover all that a plug-in imports or reads, so without `is_persistent` scores stay in memory.
    """

    def __init__(self, predictor: Predictor, is_persistent: bool, n_best: int, distributed: DistributedContext) -> None:
        self.predictor, self.is_persistent = predictor, is_persistent
        self.n_best, self.distributed = n_best, distributed
        self.scores: dict[str, dict[str, Any]] = {}  # by data key, then by example key

    def compute_scores(self, data_key: str, examples: Sequence[Example]) -> list[Any]:
        if data_key not in self.scores:
            saved_scores = self._read_scores(data_key) if self._uses_disk else {}
            self.scores[data_key] = self.distributed.all_gather(saved_scores)[0]
        scores = self.scores[data_key]
        keys = [hash_values(item.question, item.context, item.boundaries, item.paragraphs) for item in examples]
        if missing_indices := [index for index, key in enumerate(keys) if key not in scores]:
            compute_scores = partial(self.predictor.compute_scores, use_cache=True, n_best=self.n_best)
            new_scores = self.distributed.map_shards(compute_scores, [examples[index] for index in missing_indices])
            scores.update(zip((keys[index] for index in missing_indices), new_scores, strict=True))
            if self._uses_disk:
                write_text(self._get_path(data_key), json.dumps(scores, default=vars))
        return [scores[key] for key in keys]

    @property
    def _uses_disk(self) -> bool:
        return self.is_persistent and self.distributed.is_main_process

    @cached_property
    def _model_key(self) -> str:
        model = self.predictor.model
        code = hash_runnable_code(), version("transformers")
        settings = asdict(model.config), asdict(model.task.decoding_config), self.predictor.runtime.describe()
        batching = self.predictor.batch_tokens, self.distributed.world_size
        return hash_values(model.hash_weights(), model.task.featurizer.key, settings, batching, self.n_best, code)

    def _get_path(self, data_key: str) -> Path:
        return get_cache_directory("scores") / f"{hash_values(self._model_key, data_key)}.json"

    def _read_scores(self, data_key: str) -> dict[str, Any]:
        try:
            values = read_json(self._get_path(data_key))
        except InputError:  # absent or corrupted
            return {}
        return {key: self.predictor.model.task.deserialize_scores(value) for key, value in values.items()}
