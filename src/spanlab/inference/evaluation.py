"""Running a checkpoint, an ensemble, or a reader and a facts model, on a dev set."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from spanlab.checkpoints.model import Model
from spanlab.checkpoints.provenance import describe_checkpoint, find_training_run
from spanlab.config.schema import EvaluateConfig
from spanlab.data.example import Example
from spanlab.data.splits import DatasetSplit
from spanlab.inference.ensemble import Ensemble
from spanlab.inference.evaluation_settings import is_facts_file, is_facts_model
from spanlab.inference.output_cache import OutputCache
from spanlab.inference.pipeline import get_facts_precision, require_facts_model
from spanlab.inference.pipeline_evaluation import FactSource, evaluate_pipeline
from spanlab.inference.predictor import Predictor
from spanlab.io.hashing import hash_file
from spanlab.models.configs import DecodingOverrides
from spanlab.runs.metadata import RunMetadata, read_run_metadata
from spanlab.runtime.distributed import DistributedContext
from spanlab.tasks.leakage import count_training_questions, hash_questions
from spanlab.tasks.prediction_files import read_predicted_facts
from spanlab.tasks.scoring import EvaluationResult
from spanlab.tasks.span_ensemble import MIN_MEMBER_ANSWERS
from spanlab.tasks.span_extraction import SpanExtractionTask
from spanlab.tasks.task import Scorer

OpenModels = dict[tuple[Any, ...], OutputCache]  # those last used, which a sweep's next job is likely to need


def evaluate_checkpoint(
    config: EvaluateConfig,
    split: DatasetSplit,
    examples: Sequence[Example],
    metadata: RunMetadata,
    open_models: OpenModels,
    distributed: DistributedContext,
) -> EvaluationResult:
    """Run the models on `examples`, and record in `metadata` what was used."""
    facts: FactSource = config.facts or "all"
    metadata["checkpoints"] = {
        f"checkpoint {number}" if number > 1 else "checkpoint": describe_checkpoint(checkpoint)
        for number, checkpoint in enumerate(config.checkpoints, 1)
    }
    if config.facts and is_facts_file(config.facts):
        facts = read_predicted_facts(Path(config.facts), examples)
        metadata["checkpoints"]["facts"] = {"settings": None, "weights": hash_file(Path(config.facts))}
    with distributed.main_process_first():  # which downloads the models
        caches, facts_cache = _open_models(open_models, config, distributed)
    predictor, scorer = _combine_models(caches, split)
    model, thresholds = predictor.model, config.thresholds.with_defaults(predictor.thresholds)
    facts_trained_on = 0
    if facts_cache:
        require_facts_model(facts_cache.predictor)
        thresholds = thresholds.with_defaults(facts_cache.predictor.thresholds)
        metadata["checkpoints"]["facts"] = describe_checkpoint(str(config.facts))
        facts_trained_on = _count_leaked_questions([str(config.facts)], facts_cache.predictor.model, split, examples)
        facts = partial(facts_cache.compute_scores, split.key)
    if config.facts or (examples[0].is_multi_hop and isinstance(model.task, SpanExtractionTask)):
        result = evaluate_pipeline(examples, facts, predictor.get_span_task(), scorer, thresholds)
    else:
        result = model.task.evaluate(examples, scorer, thresholds)

    if trained_on := _count_leaked_questions(config.checkpoints, model, split, examples):
        result.diagnostics["trained_on"] = trained_on
    if facts_trained_on:
        result.diagnostics["facts_trained_on"] = facts_trained_on
    result.warnings |= model.task.find_data_warnings(examples)
    for cache in caches:
        metadata["hub_commits"] |= cache.predictor.model.hub_commits
    metadata["thresholds"] = thresholds.get_explicit_values()
    metadata["hardware"] = [predictor.runtime.describe() | {"processes": distributed.world_size}]
    return result


def _open_models(
    open_models: OpenModels, config: EvaluateConfig, distributed: DistributedContext
) -> tuple[list[OutputCache], OutputCache | None]:
    """Those of `checkpoint`, and that of `facts`, to which `model.*` and int8 do not apply. Others are closed."""
    n_best = MIN_MEMBER_ANSWERS if len(config.checkpoints) > 1 else 1
    requests = [(checkpoint, config.precision, config.model, n_best) for checkpoint in config.checkpoints]
    if is_facts_model(config.facts):
        requests.append((str(config.facts), get_facts_precision(config.precision), DecodingOverrides(), 1))
    keys = [(*map(repr, request), config.device, config.batch_tokens) for request in requests]
    for key in open_models.keys() - keys:
        del open_models[key]
    for key, (checkpoint, precision, overrides, n_best) in zip(keys, requests, strict=True):
        if key not in open_models:
            predictor = Predictor.from_checkpoint(checkpoint, config.device, precision, config.batch_tokens, overrides)
            is_persistent = predictor.model.is_built_in and not config.plugins
            open_models[key] = OutputCache(predictor, is_persistent, n_best, distributed)
    caches = [open_models[key] for key in keys]
    return (caches[:-1], caches[-1]) if is_facts_model(config.facts) else (caches, None)


def _combine_models(caches: Sequence[OutputCache], split: DatasetSplit) -> tuple[Predictor, Scorer]:
    if len(caches) == 1:
        return caches[0].predictor, partial(caches[0].compute_scores, split.key)
    ensemble = Ensemble([cache.predictor for cache in caches])

    def compute_scores(examples: Sequence[Example]) -> list[Any]:
        return ensemble.combine_scores([cache.compute_scores(split.key, examples) for cache in caches])

    return ensemble, compute_scores


def _count_leaked_questions(
    checkpoints: Sequence[str], model: Model, split: DatasetSplit, examples: Sequence[Example]
) -> int:
    hashes = model.question_hashes
    # Model formats 1 and 2 store no hashes, so only the training file itself is recognized.
    for directory in filter(None, map(find_training_run, checkpoints)):
        is_training_file = read_run_metadata(directory)["data"]["train"]["key"] == DatasetSplit(split.paths).key
        if is_training_file and not len(model.question_hashes):
            hashes = hash_questions(examples)
    return count_training_questions(examples, hashes)
