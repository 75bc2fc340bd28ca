"""The training loop. It depends on a task and its dataset, never on a kind of model."""

import copy
import logging
import math
import warnings
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from spanlab.checkpoints.model import Model
from spanlab.config.schema import TrainConfig
from spanlab.errors import require
from spanlab.metrics.characters import CHARACTER_F1_KEY
from spanlab.progress import create_progress_bar
from spanlab.runs.layout import RESUME_STATE_FILENAME
from spanlab.runtime.device import Runtime
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.rng import seed_generator
from spanlab.runtime.signals import DeferredSignals
from spanlab.tasks.scoring import EvaluationResult, format_metrics_summary
from spanlab.training.data_loader import Batch, TrainDataLoader
from spanlab.training.history import HistoryWriter, LossTracker
from spanlab.training.initial_state import InitialState
from spanlab.training.schedules import compute_learning_rate
from spanlab.training.state import TrainerState, load_resume_point, save_resume_point
from spanlab.training.train_step import TrainStep
from spanlab.training.validation import DevSet, Validator

log = logging.getLogger(__name__)

LOSS_LOG_COUNT = 200  # history entries in a run
RANK_SEED_STRIDE = 1_000_003
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}, {remaining} left"
IRRELEVANT_WARNINGS = (
    "Grad strides do not match bucket view strides",  # DDP compares the strides of a depthwise kernel's unit dimensions
    "find_unused_parameters=True was specified",  # only some encoders have such parameters
    "This instance was constructed with capturable=True",  # a run may resume with trainer.graphs=true
)


class Trainer:
    def __init__(
        self, config: TrainConfig, initial: InitialState, dev: DevSet, runtime: Runtime, distributed: DistributedContext
    ) -> None:
        self.config, self.runtime, self.distributed = config.trainer, runtime, distributed
        self.resume_path = Path(config.out, RESUME_STATE_FILENAME)
        self.initial_decoding_config = initial.decoding_config
        self.loader = TrainDataLoader(initial.dataset, config.trainer, config.seed, distributed)
        self.total_steps = self.loader.total_steps
        self.train_step = TrainStep(initial.model, self.loader, runtime)
        self.ema_model = replace(initial.model, network=self.train_step.ema_network)

        # On the CPU, the main process continues the sequence that initialized the weights.
        if runtime.device.type != "cpu" or not distributed.is_main_process:
            seed_generator(runtime.device, config.seed + RANK_SEED_STRIDE * distributed.rank)
        self.state = TrainerState()
        if self.resume_path.exists():
            objects = self.train_step.get_stateful_objects()
            self.state = load_resume_point(self.resume_path, objects, runtime.device, distributed)
            log.info("Resuming at step %d of %d.", self.state.step, self.total_steps)
        self.saved_step, self.loader.crop_end_step = self.state.step, self.state.crop_end_step
        self.loss_tracker = LossTracker(self.state, distributed, self.total_steps)
        self.history = HistoryWriter(self.state, Path(config.out) if distributed.is_main_process else None)
        self.validator = Validator(config, dev, runtime, distributed, self.state)

    def fit(self) -> EvaluationResult:
        """Train to the end, and return the best model's result on the dev set."""
        state = self.state
        try:
            with self.history, self.runtime.activate(), DeferredSignals() as signals, warnings.catch_warnings():
                for message in IRRELEVANT_WARNINGS:
                    warnings.filterwarnings("ignore", message)
                self._run_steps(signals)
        except OSError:  # such as a full disk, which may still have space for a resume point
            if self.distributed.world_size == 1 and self.saved_step < state.step:
                with suppress(OSError):
                    self._save_resume_point()
            raise
        if state.step < self.total_steps:
            log.info("Stopped early: no better score in %d validations.", state.validations_since_best)
        result = self.validator.calibrate_best_model(self.ema_model)
        if self.initial_decoding_config:
            self._log_fine_tuning_scores(result)
        return result

    def run_step(self, batch: Batch) -> None:
        self.loss_tracker.start_step()
        self.loss_tracker.finish_step(self.train_step(batch, self.state.step), batch.row_count)

    def _run_steps(self, signals: DeferredSignals) -> None:
        state = self.state
        bar = create_progress_bar(
            "training",
            "step",
            total=self.total_steps,
            initial=state.step,
            smoothing=0.02,
            delay=0,
            bar_format=BAR_FORMAT,
        )
        with bar:
            with signals.dispatch_immediately(self._describe_saved_state()):
                if self.initial_decoding_config and state.best_score is None:  # so fine-tuning never lowers the score
                    initial_task = copy.copy(self.ema_model.task)
                    initial_task.decoding_config = self.initial_decoding_config
                    self._validate(replace(self.ema_model, task=initial_task))
                self._validate_if_due()
            self._run_until_plateau(bar, signals)
            if state.step < self.total_steps and self.loader.is_cropped(state.step - 1):
                # Whole passages usually raise the score, so they get one validation before the run stops.
                log.info("No better score in %d validations: cropping ends early.", state.validations_since_best)
                self.loader.crop_end_step = state.crop_end_step = state.step - 1
                state.validations_since_best -= 1
                self._run_until_plateau(bar, signals)

    def _run_until_plateau(self, bar: tqdm, signals: DeferredSignals) -> None:
        with closing(self.loader.iterate_batches(self.state.step, self.runtime.device)) as batches:
            for batch in batches:
                if self.state.validations_since_best >= (self.config.patience or math.inf):
                    return
                self.run_step(batch)
                bar.update()
                self._run_periodic_actions(bar, signals)

    def _describe_saved_state(self) -> str:
        return f"Saved at step {self.saved_step}." if self.saved_step else "Interrupted."

    def _run_periodic_actions(self, bar: tqdm, signals: DeferredSignals) -> None:
        state, step, count = self.state, self.state.step, self.config.validations
        state.is_validation_due = step * count // self.total_steps > (step - 1) * count // self.total_steps
        if state.is_validation_due or step % math.ceil(self.total_steps / LOSS_LOG_COUNT) == 0:
            self._log_loss(bar)
        # Saving first means that a resumed run repeats a validation that was interrupted.
        if state.is_validation_due or step % self.config.save_every == 0:
            self._save_resume_point()
        if signal_numbers := list(chain.from_iterable(self.distributed.all_gather(list(signals.pending)))):
            if self.saved_step < step:
                self._save_resume_point()
            signals.dispatch(signal_numbers, self._describe_saved_state())
        if state.is_validation_due:
            with signals.dispatch_immediately(self._describe_saved_state()):
                self._validate_if_due()

    def _log_loss(self, bar: tqdm) -> None:
        if (loss := self.loss_tracker.pop_mean_loss()) is None:
            return
        state = self.state
        speed, lr = (
            state.row_count / state.seconds,
            compute_learning_rate(self.config, state.step - 1, self.total_steps),
        )
        self.history.append_entry({"train/loss": loss, "train/lr": lr, "train/examples_per_second": speed})
        decimal_count = 1 if speed < 10 else 0
        state.status_text = f"loss {loss:.3f}, {speed:,.{decimal_count}f} examples/s"
        bar.set_postfix_str(state.status_text, refresh=False)

    def _save_resume_point(self) -> None:
        self.loss_tracker.flush()
        require(
            self.train_step.has_finite_weights(),
            f"the weights are not finite at step {self.state.step}, and were not saved: lower trainer.lr",
        )
        objects = self.train_step.get_stateful_objects()
        save_resume_point(self.resume_path, self.state, objects, self.runtime.device, self.distributed)
        self.saved_step = self.state.step

    def _validate_if_due(self) -> None:
        if self.state.is_validation_due:
            self._validate(self.ema_model)
            self.state.is_validation_due = False

    def _validate(self, model: Model) -> None:
        state = self.state
        result = self.validator.validate(model)
        values = result.metrics | {"abstained": result.diagnostics.get("abstained", 0.0)}
        self.history.append_entry({f"dev/{key}": value for key, value in values.items()})
        self.history.write_file()
        summary = format_metrics_summary(result.metrics, result.diagnostics, self.validator.dev.name)
        suffix = ", best so far" if state.best_step == state.step else ""
        log.info("Step %d/%d: %s; dev %s%s", state.step, self.total_steps, state.status_text, summary, suffix)

    def _log_fine_tuning_scores(self, result: EvaluationResult) -> None:
        metric = self.validator.select_metric(self.ema_model, result)
        key = f"dev/{metric}"
        initial_score, *scores = (100 / result.suite.scale * entry[key] for entry in self.state.history if key in entry)
        kept = "trained weights" if self.state.best_step else "initial weights, since training lowered the score"
        message = "%s on %s: %.2f before fine-tuning, %.2f after. Kept the %s."
        log.log(
            logging.INFO if self.state.best_step else logging.WARNING,
            message,
            "Character F1" if metric == CHARACTER_F1_KEY else "F1",
            self.validator.dev.name,
            initial_score,
            max(scores),
            kept,
        )
