"""A training run, from its config to its output directory. torch is imported after the inputs are validated."""

import logging
import time
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spanlab.checkpoints.provenance import describe_checkpoint
from spanlab.config.schema import TrainConfig
from spanlab.config.unused_settings import refuse_unused_settings
from spanlab.data.example import Dataset, format_warning_suffix, format_warnings
from spanlab.data.named_sets import SAMPLE_NOTICE, SAMPLES
from spanlab.data.splits import DatasetSplit, require_columns_in_splits, resolve_split
from spanlab.errors import require
from spanlab.features.vector_files import VectorSource, find_vectors
from spanlab.io.files import remove_temporary_files, write_json
from spanlab.io.hub import HubCommits
from spanlab.registry.models import get_model_spec
from spanlab.runs.config_file import write_config
from spanlab.runs.layout import METRICS_FILENAME, RESUME_STATE_FILENAME, RUN_METADATA_FILENAME
from spanlab.runs.metadata import RunMetadata, build_run_metadata, get_dev_name, read_run_metadata
from spanlab.runs.results import is_finished, write_result
from spanlab.runtime.distributed import DistributedContext
from spanlab.tasks.scoring import format_metrics_summary

if TYPE_CHECKING:
    from spanlab.training.initial_state import InitialState

log = logging.getLogger(__name__)

MIN_VECTOR_COVERAGE = 0.01


class TrainingInputs(NamedTuple):
    train_split: DatasetSplit
    vectors: VectorSource | None
    dev: Dataset
    metadata: RunMetadata


def load_training_inputs(config: TrainConfig, hub_commits: HubCommits | None = None) -> TrainingInputs:
    """Locate and hash the inputs, and read the dev set. `hub_commits` are those of the run being resumed."""
    if config.data.name in SAMPLES:
        log.info(SAMPLE_NOTICE)
    hub_commits = dict(hub_commits or {})
    train_split = resolve_split(config.data, "train", hub_commits)
    dev_split = resolve_split(config.data, "dev", hub_commits)
    require_columns_in_splits(config.data.columns, dev_split, train_split)
    dev = dev_split.read()
    label_field = get_model_spec(config.model.name).task.label_field
    require(
        any(getattr(example, label_field) is not None for example in dev.examples),
        f"{dev_split} has no labelled {label_field}, so it cannot select the best {config.model.name} model"
        f"{format_warning_suffix(dev.warnings)}",
    )
    vectors = find_vectors(config.vectors or "none", hub_commits)
    metadata = build_run_metadata(hub_commits, train=train_split, dev=dev_split)
    metadata |= {"seed": config.seed, "vectors": vectors.key if vectors else None}
    if config.init:
        metadata["init"] = describe_checkpoint(config.init)["weights"]
    return TrainingInputs(train_split, vectors, dev, metadata)


def prepare_training(config: TrainConfig, inputs: TrainingInputs, explicit_keys: Collection[str] = ()) -> InitialState:
    """Download, convert and tokenize whatever the cache lacks, and build the model."""
    from spanlab.training.initial_state import build_initial_state

    hub_commits = inputs.metadata["hub_commits"]
    initial = build_initial_state(config, inputs.vectors, inputs.train_split, hub_commits, explicit_keys)
    refuse_unused_settings(config, explicit_keys, initial.dataset.unused_settings)
    for split_name, warnings in (("train", initial.dataset.warnings), ("dev", inputs.dev.warnings)):
        if warnings:
            log.warning("In the %s data: %s.", split_name, format_warnings(warnings))
    if (coverage := getattr(initial.model.task.featurizer, "vector_coverage", None)) is not None:
        summary = f"{coverage:.1%} of the training tokens have a word vector"
        is_resumed = Path(config.out, RESUME_STATE_FILENAME).exists()
        require(
            coverage >= MIN_VECTOR_COVERAGE or is_resumed or config.init,
            f"only {summary} in vectors={config.vectors}: pass vectors for the data's language, or vectors=none",
        )
        log.info("%s.", summary)
        inputs.metadata["vector_coverage"] = coverage
    return initial


def run_training(
    config: TrainConfig, distributed: DistributedContext, explicit_keys: Collection[str], launch_key: str | None
) -> None:
    """Train into `config.out`, continuing from the resume point there if there is one."""
    start_time, directory = time.perf_counter(), Path(config.out)
    previous = read_run_metadata(directory) if (directory / RUN_METADATA_FILENAME).exists() else None
    with distributed.main_process_first():
        inputs = load_training_inputs(config, previous.get("hub_commits") if previous else None)
    if launch_key:
        inputs.metadata["launch"] = launch_key
    if previous:
        _require_same_inputs(previous, inputs.metadata, directory)
    if is_finished(directory):
        log.info("%s has finished already: its scores are in %s there.", directory, METRICS_FILENAME)
        return
    if not (directory / RESUME_STATE_FILENAME).exists():
        previous = None

    import torch

    from spanlab.runtime.device import Runtime
    from spanlab.runtime.rng import preserve_rng_states

    device = Runtime.select(config.device, config.precision).device  # fails before the data is prepared
    with preserve_rng_states(device), torch.enable_grad():
        with distributed.main_process_first():
            initial = prepare_training(config, inputs, explicit_keys)
        _fit_model(config, inputs, initial, previous, distributed, explicit_keys, start_time)


def _fit_model(
    config: TrainConfig,
    inputs: TrainingInputs,
    initial: InitialState,
    previous: RunMetadata | None,
    distributed: DistributedContext,
    explicit_keys: Collection[str],
    start_time: float,
) -> None:
    """`previous` is the metadata of the run being resumed."""
    from spanlab.runtime.device import Runtime
    from spanlab.training.trainer import Trainer
    from spanlab.training.validation import DevSet

    directory, metadata, model, dataset = Path(config.out), inputs.metadata, initial.model, initial.dataset
    runtime = Runtime.select(config.device, config.precision, model.network)
    metadata["vocabulary"] = model.task.featurizer.hash_vocabulary()
    require(
        previous is None or previous.get("vocabulary") in (None, metadata["vocabulary"]),
        f"cannot resume {directory}: the model's vocabulary differs from the one it started with",
    )
    dev = DevSet(inputs.dev.examples, get_dev_name(metadata))
    trainer = Trainer(config, initial, dev, runtime, distributed)
    refuse_unused_settings(config, explicit_keys, trainer.train_step.unused_settings)
    if config.trainer.graphs and (requirement := trainer.train_step.unused_settings.get("trainer.graphs")):
        log.warning("trainer.graphs=true is not in effect: it needs %s.", requirement)  # from a YAML file or a resume
    state = trainer.state
    segment_metadata = {"step": state.step, "processes": distributed.world_size, "code": metadata["code"]["digest"]}
    metadata |= {
        "hardware": [*(previous["hardware"] if previous else []), segment_metadata | runtime.describe()],
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "questions": dataset.question_count,
        "notes": {"train": dataset.warnings, "dev": inputs.dev.warnings},
    }
    if distributed.is_main_process:
        remove_temporary_files(directory)
        write_config(directory, config)
        write_json(directory / RUN_METADATA_FILENAME, metadata)
    hardware = f"{runtime}, {distributed.world_size} processes" if distributed.world_size > 1 else str(runtime)
    log.info(
        f"Training {config.model.name} ({metadata['parameters']:,} parameters) on {dataset.question_count:,} questions "
        f"from {inputs.train_split}: {trainer.total_steps:,} steps, "
        f"{trainer.total_steps / trainer.loader.steps_per_epoch:.3g} epochs, {hardware}."
    )

    previous_seconds = state.seconds
    result = trainer.fit()
    if state.skipped_step_count:
        log.warning("%d updates were skipped, since their gradient was not finite.", state.skipped_step_count)
    metadata["notes"]["dev"] |= result.warnings
    metadata |= {
        "steps": state.step,
        "best_step": state.best_step,
        "skipped_steps": state.skipped_step_count,
        "examples_per_second": state.row_count / state.seconds,
        "seconds": previous_seconds + time.perf_counter() - start_time,
    }
    if distributed.is_main_process:
        write_result(directory, result, metadata)
    distributed.barrier()
    summary = format_metrics_summary(result.metrics, result.diagnostics, dev.name)
    log.info("Best model: %s. Saved in %s", summary, directory)


def _require_same_inputs(previous: RunMetadata, current: RunMetadata, directory: Path) -> None:
    changed_keys = [
        f"data.{name}" for name, split in current["data"].items() if split["key"] != previous["data"][name]["key"]
    ]
    changed_keys += [key for key in ("vectors", "init") if previous.get(key) != current.get(key)]
    require(
        not changed_keys,
        f"cannot resume {directory}: the content of {' and '.join(changed_keys)} differs from what it started with",
    )
