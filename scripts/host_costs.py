"""What the host adds to a GPU's time: dispatching operations, building batches and decoding. Used by timings.py."""

import itertools
from collections.abc import Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spanlab.data.example import Example
from spanlab.inference.predictor import DEFAULT_BATCH_TOKENS, Predictor
from spanlab.metrics.text import normalize_answer
from spanlab.tasks.predictions import Thresholds
from spanlab.training.data_loader import TrainDataLoader
from spanlab.training.train_step import TrainStep


class OperationCounter(TorchDispatchMode):
    """Counts all but views, which launch no kernel."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.count += not (function.is_view or function is torch.ops.aten._unsafe_view.default)
        return function(*arguments, **(keywords or {}))


def count_operations(train_step: TrainStep) -> int:
    """In one update, after a first one that creates the optimizer's state."""
    batch = next(train_step.loader.iterate_batches(0, train_step.runtime.device))
    train_step(batch, 0)
    with OperationCounter() as counter:
        train_step(batch, 1)
    return counter.count


def iterate_loader_steps(loader: TrainDataLoader) -> Iterator[float]:
    return (batch.row_count for batch in loader.iterate_batches(0, torch.device("cpu")))


def iterate_decoding_steps(predictor: Predictor, examples: list[Example]) -> Iterator[float]:
    """All of a validation but the network, whose outputs are recorded in a GPU's batches and replayed."""
    task, outputs = predictor.model.task, []
    predictor.batch_tokens = DEFAULT_BATCH_TOKENS["cuda"]

    def record_outputs(dataset):
        outputs.extend(predictor.run_batches(dataset))
        return iter(outputs)

    task.compute_scores(examples, record_outputs, True, 1)
    torch.set_num_threads(1)
    for _ in itertools.count():
        yield len(examples)
        normalize_answer.cache_clear()
        task.evaluate(
            examples, lambda items: task.compute_scores(items, lambda _: iter(outputs), True, 1), Thresholds()
        )
