"""Accumulating the training loss, and logging it and the dev metrics to the history and TensorBoard."""

import math
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from spanlab.errors import require
from spanlab.io.files import write_json_lines
from spanlab.runs.layout import HISTORY_FILENAME, TENSORBOARD_DIRECTORY_NAME
from spanlab.runtime.distributed import DistributedContext
from spanlab.training.state import TrainerState

MAX_CONSECUTIVE_SKIPS = 20  # updates with a non-finite gradient, before the run fails


class LossTracker:
    """Keeps each step's loss on the device until it is needed, since reading it synchronizes."""

    def __init__(self, state: TrainerState, distributed: DistributedContext, total_steps: int) -> None:
        self.state, self.distributed = state, distributed
        self.max_consecutive_skips = min(MAX_CONSECUTIVE_SKIPS, max(total_steps, 2))
        self.pending: list[tuple[Tensor, int]] = []  # each step's loss and gradient norm, and its row count
        self.start_time = 0.0

    def start_step(self) -> None:
        if not self.pending:
            self.start_time = time.perf_counter()

    def finish_step(self, loss_and_norm: Tensor, row_count: int) -> None:
        self.pending.append((loss_and_norm, row_count))
        self.state.step += 1
        self.state.row_count += row_count

    def flush(self) -> None:
        """Add the pending steps to the state. Every process must call this."""
        if not self.pending:
            return
        state = self.state
        values = self.distributed.all_gather(torch.stack([loss_and_norm for loss_and_norm, _ in self.pending]).tolist())
        state.seconds += time.perf_counter() - self.start_time
        for (_, row_count), *values_by_rank in zip(self.pending, *values, strict=True):
            _, norm = values_by_rank[0]
            if math.isfinite(norm):
                state.recent_loss += sum(loss for loss, _ in values_by_rank)
                state.recent_row_count += row_count
                state.consecutive_skip_count = 0
            else:
                state.skipped_step_count += 1
                state.consecutive_skip_count += 1
        self.pending.clear()
        require(
            state.consecutive_skip_count < self.max_consecutive_skips,
            f"the gradient was not finite for {state.consecutive_skip_count} updates in a row: lower trainer.lr",
        )

    def pop_mean_loss(self) -> float | None:
        """The loss per row since the last call. None if every step since then was skipped."""
        self.flush()
        total_loss, row_count = self.state.recent_loss, self.state.recent_row_count
        self.state.recent_loss, self.state.recent_row_count = 0.0, 0
        return total_loss / row_count if row_count else None


class HistoryWriter:
    """Every process keeps the history in its state. Only the main process has an `output_directory`."""

    def __init__(self, state: TrainerState, output_directory: Path | None) -> None:
        self.state, self.output_directory = state, output_directory
        self.tensorboard: SummaryWriter | None = None

    def __enter__(self) -> None:
        if self.output_directory:
            first_repeated_step = self.state.step + 1 if self.state.step else 0
            directory = self.output_directory / TENSORBOARD_DIRECTORY_NAME
            self.tensorboard = SummaryWriter(directory, purge_step=first_repeated_step)

    def __exit__(self, *_: object) -> None:
        if self.tensorboard:
            self.tensorboard.close()

    def append_entry(self, values: dict[str, float]) -> None:
        state = self.state
        state.history.append({"step": state.step, "examples": state.row_count, "seconds": state.seconds} | values)
        if self.tensorboard:
            for key, value in values.items():
                self.tensorboard.add_scalar(key, value, state.step)

    def write_file(self) -> None:
        if self.output_directory:
            write_json_lines(self.output_directory / HISTORY_FILENAME, self.state.history)
