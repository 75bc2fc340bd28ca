"""One timing for benchmark.py: `timings.py JOB SYSTEM SECONDS SETTING...` prints a line of JSON."""

import itertools
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from host_costs import count_operations, iterate_decoding_steps, iterate_loader_steps
from reference_layers import convert_to_reference
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from spanlab.config.composition import compose_request
from spanlab.config.parsing import parse_config
from spanlab.config.schema import TrainConfig
from spanlab.inference.predictor import Predictor
from spanlab.runtime.device import HALF_DTYPES, Runtime, get_native_precision
from spanlab.runtime.distributed import DistributedContext
from spanlab.training.defaults import resolve_defaults
from spanlab.training.initial_state import InitialState
from spanlab.training.run import load_training_inputs, prepare_training
from spanlab.training.trainer import Trainer
from spanlab.training.validation import DevSet

HAS_CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if HAS_CUDA else "cpu")
NATIVE_DTYPE = HALF_DTYPES.get(get_native_precision(DEVICE.type), torch.float32)
BASELINE_BATCH_SIZES = {"bidaf": 64, "qanet": 32, "facts": 16, "reader": 12}
READER_QUESTIONS = 4096 if HAS_CUDA else 160  # evaluated in one call, so that they are sorted by length

Steps = Iterator[float]  # yields the number of questions after each unit of work


def measure_speed(steps: Steps, seconds: float, warm_up: float) -> float:
    for duration in (warm_up, seconds):
        start_time, questions = time.perf_counter(), 0.0
        while time.perf_counter() - start_time < duration:
            questions += next(steps)
        torch.get_device_module(DEVICE).synchronize()
    return questions / (time.perf_counter() - start_time)


def measure_matrix_rate(runtime: Runtime, seconds: float) -> float:
    """Operations a second in a large linear layer, at the precision and through the library that the models use."""
    size = 8192 if HAS_CUDA else 2048
    layer, x = runtime.prepare_network(torch.nn.Linear(size, size)), torch.randn(size, size, device=runtime.device)
    half = HALF_DTYPES.get(runtime.precision, torch.float32)
    layer, x = layer.to(half).requires_grad_(False), x.to(half)
    return 2 * size**3 * measure_speed((len(layer(x)) // size for _ in itertools.count()), seconds, seconds / 2)


def count_flops(job: str, initial: InitialState) -> float:
    """In the matrix products for one question of the mean length. Training counts as three forward passes."""
    lengths, network = initial.dataset.lengths, initial.model.network
    row_indices = np.argsort(abs(lengths - lengths.mean()))[:2]
    # The counter knows neither oneDNN's LSTM nor the CPU's fused attention.
    without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), without_onednn, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(initial.dataset.collate(row_indices, None)[0])
    forward_flops = counter.get_total_flops() / len(row_indices) * len(lengths) / initial.dataset.question_count
    return 3 * forward_flops if job == "train" else forward_flops


def iterate_spanlab_steps(job: str, config: TrainConfig, initial: InitialState, runtime: Runtime) -> Steps:
    """Evaluation includes decoding, and for the reader tokenizing too. No baseline's does."""
    if job == "train":
        trainer = Trainer(config, initial, DevSet([], ""), runtime, DistributedContext())
        # A few batches of short passages would hold more questions than the mean, so the count goes by tokens.
        questions_per_token = initial.dataset.question_count / initial.dataset.lengths.sum()
        for row_indices, batch in zip(
            trainer.loader.iterate_row_indices(0), trainer.loader.iterate_batches(0, runtime.device), strict=True
        ):
            trainer.run_step(batch)
            yield initial.dataset.lengths[row_indices].sum() * questions_per_token
    predictor, examples = Predictor(initial.model, runtime), load_training_inputs(config).dev.examples
    is_reader = config.model.name == "reader"
    predictor.compute_scores(examples[:8])
    predictor.model.task.cache_features(examples)
    yield 0
    while True:
        yield len(
            predictor.compute_scores(
                sample_reader_examples(examples) if is_reader else examples, use_cache=not is_reader
            )
        )


def iterate_reference_steps(job: str, config: TrainConfig) -> Steps:
    model, dataset, _ = prepare_training(config, load_training_inputs(config))
    network = convert_to_reference(model.network).to(DEVICE).train(job == "train")
    optimizer, generator = torch.optim.AdamW(network.parameters()), np.random.default_rng(0)
    while True:
        row_indices = generator.integers(len(dataset.lengths), size=BASELINE_BATCH_SIZES[config.model.name])
        inputs, labels = tree_map_only(
            torch.Tensor, lambda tensor: tensor.to(DEVICE), dataset.collate(row_indices, None)
        )
        with torch.set_grad_enabled(job == "train"):
            loss = model.task.compute_loss(network(inputs), labels) / len(row_indices)
        if job == "train":
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        yield len(row_indices)


def sample_reader_examples(examples: list) -> list:
    return random.Random(0).choices(examples, k=READER_QUESTIONS)


def load_stock_reader(config: TrainConfig, padding: str | bool) -> tuple:
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    examples = sample_reader_examples(load_training_inputs(config).dev.examples)
    tokenizer = AutoTokenizer.from_pretrained(config.model.encoder)
    dataset = [
        tokenizer(e.question, e.context, truncation="only_second", max_length=384, padding=padding) for e in examples
    ]
    return AutoModelForQuestionAnswering.from_pretrained(config.model.encoder).to(DEVICE), tokenizer, dataset


def iterate_stock_steps(config: TrainConfig, by_length: bool) -> Steps:
    model, tokenizer, dataset = load_stock_reader(config, False if by_length else "max_length")
    size = 128 if HAS_CUDA else 16
    if by_length:
        model.to(NATIVE_DTYPE)
        dataset.sort(key=lambda row: len(row["input_ids"]))
    batches = [
        tokenizer.pad(dataset[offset : offset + size], return_tensors="pt") for offset in range(0, len(dataset), size)
    ]
    # Sorted batches differ in cost, so they are timed as a whole.
    for group in itertools.chain(
        [batches[:1]], itertools.cycle([batches] if by_length else [[batch] for batch in batches])
    ):
        with torch.inference_mode():
            yield sum(len(model(**batch.to(DEVICE)).start_logits.cpu()) for batch in group)


def measure_stock_trainer_speed(config: TrainConfig, seconds: float) -> float:
    """As transformers' own question-answering example: padded to 384, 12 to a batch, in half precision."""
    from transformers import Trainer, TrainerCallback, TrainingArguments

    model, _, dataset = load_stock_reader(config, "max_length")
    times = []

    class TimerCallback(TrainerCallback):
        def on_step_end(self, arguments, state, control, **_):
            times.append(time.perf_counter())
            control.should_training_stop = times[-1] - times[0] > seconds

    with tempfile.TemporaryDirectory() as directory:
        precision_options = {
            "bf16": NATIVE_DTYPE is torch.bfloat16,
            "fp16": NATIVE_DTYPE is torch.float16,
            "use_cpu": not HAS_CUDA,
        }
        output_options = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        arguments = TrainingArguments(
            directory, per_device_train_batch_size=12, max_steps=10**6, **precision_options, **output_options
        )
        labelled = [{**row, "start_positions": 0, "end_positions": 0} for row in dataset]
        Trainer(model, arguments, train_dataset=labelled, callbacks=[TimerCallback()]).train()
    return 12 * (len(times) - 1) / (times[-1] - times[0])


def measure_host_cost(system: str, seconds: float, config: TrainConfig, runtime: Runtime) -> float:
    inputs = load_training_inputs(config)
    initial = prepare_training(config, inputs)
    if system == "decoding":
        steps = iterate_decoding_steps(Predictor(initial.model, runtime), inputs.dev.examples)
    else:
        trainer = Trainer(config, initial, DevSet([], ""), runtime, DistributedContext())
        if system == "operations":
            return count_operations(trainer.train_step)
        steps = iterate_loader_steps(trainer.loader)
    next(steps)
    return measure_speed(steps, seconds, warm_up=0)


def measure_system(
    job: str, system: str, seconds: float, config: TrainConfig, runtime: Runtime | None
) -> tuple[float, float]:
    """The speed, and for spanlab the FLOPs per question."""
    flop_count = 0.0
    if job == "machine":
        result = measure_matrix_rate(runtime, seconds)
    elif job == "host":
        result = measure_host_cost(system, seconds, config, runtime)
    elif system == "stock-trainer":
        result = measure_stock_trainer_speed(config, seconds)
    else:
        if system.startswith("stock"):
            steps = iterate_stock_steps(config, by_length=system == "stock-sorted")
        elif system == "reference":
            steps = iterate_reference_steps(job, config)
        else:
            initial = prepare_training(config, load_training_inputs(config))
            flop_count, steps = count_flops(job, initial), iterate_spanlab_steps(job, config, initial, runtime)
        next(steps)
        times_whole_passes = job == "evaluate" and system in ("spanlab", "int8", "stock-sorted") and not HAS_CUDA
        result = measure_speed(steps, seconds, warm_up=0 if times_whole_passes else seconds / 2)
    return result, flop_count


def main(job: str, system: str, duration: str, *settings: str) -> None:
    request = compose_request("train", ["trainer.steps=1000000", *settings])
    config, seconds = resolve_defaults(parse_config(TrainConfig, request.settings)), float(duration)
    # Selecting a runtime also tunes the allocator, which no baseline does.
    is_spanlab = job == "host" or system in ("spanlab", "int8")
    runtime = Runtime.select(config.device, "int8" if system == "int8" else config.precision) if is_spanlab else None
    with runtime.activate() if runtime else nullcontext():
        result, flop_count = measure_system(job, system, seconds, config, runtime)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    hardware = runtime and ", ".join(f"{key} {value}" for key, value in runtime.describe().items())
    print(json.dumps({"speed": result, "peak": peak, "operations": flop_count, "hardware": hardware}))


if __name__ == "__main__":
    main(*sys.argv[1:])
