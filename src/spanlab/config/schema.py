"""A run's settings and their defaults."""

import secrets
import time
from dataclasses import dataclass, field

from spanlab.data.splits import DataConfig
from spanlab.errors import require, require_choice, require_fraction, require_positive
from spanlab.models.configs import DecodingOverrides, ModelConfig
from spanlab.tasks.predictions import FITTED, Thresholds


@dataclass
class TrainerConfig:
    # Length. With neither `epochs` nor `steps`: `usual_epochs`, extended to `least_steps` on small data.
    epochs: float | None = None
    steps: int | None = None
    usual_epochs: float = 3.0
    least_steps: int = 300

    batch_tokens: int = 4096  # padded tokens per update
    batch_size: int | None = None  # rows per update, instead of `batch_tokens`
    micro_tokens: int = 32_768  # padded tokens per forward pass; a larger batch accumulates its gradient
    crop: int | None = None  # early on, train on this many tokens of each passage; unset: always on all
    crop_share: float = 0.8  # of the run

    optimizer: str = "muon"
    lr: float = 2e-3
    weight_decay: float = 0.05
    warmup: float = 0.03  # share of the run over which the rate rises
    decay: float = 0.7  # share of the run, at its end, over which the rate falls to zero
    clip: float | None = 5.0
    ema: float | None = None  # decay of the averaged weights; unset: follows the run's length; 0: off

    validations: int = 6  # evenly spaced, the last at the end
    patience: int | None = 3  # validations without a new best before stopping; unset: never
    save_every: int = 500  # steps between resume points
    graphs: bool = False  # on one GPU, capture each shape's update as a CUDA graph and replay it
    compile: str | None = None  # a mode of torch.compile

    def __post_init__(self) -> None:
        sizes = ("epochs", "steps", "usual_epochs", "least_steps", "batch_tokens", "batch_size", "micro_tokens", "crop")
        require_positive("trainer", self, *sizes, "lr", "clip", "validations", "patience", "save_every")
        require_fraction("trainer", self, "crop_share", "warmup", "decay", "ema", "weight_decay")
        require(self.ema != 1, "trainer.ema=1 would never update the average: choose a value below 1")
        require_choice("trainer.optimizer", self.optimizer, ("muon", "adamw", "adadelta"))
        require_choice("trainer.compile", self.compile or "default", ("default", "reduce-overhead", "max-autotune"))

    def compute_total_steps(self, steps_per_epoch: int) -> int:
        """`steps` takes precedence over `epochs`, so that it can shorten an experiment that sets them."""
        if self.steps:
            return self.steps
        if self.epochs:
            return max(round(self.epochs * steps_per_epoch), 1)
        return max(round(self.usual_epochs * steps_per_epoch), self.least_steps)


def generate_output_path() -> str:
    return f"runs/{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"


@dataclass
class RunConfig:
    """What `train` and `evaluate` share."""

    data: DataConfig = field(default_factory=DataConfig)
    thresholds: Thresholds = field(default_factory=Thresholds)
    device: str = "auto"
    precision: str = "auto"
    plugins: list[str] = field(default_factory=list)
    out: str = field(default_factory=generate_output_path)


@dataclass
class TrainConfig(RunConfig):
    model: ModelConfig = field(default_factory=ModelConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    vectors: str | None = None  # unset: GloVe 840B, or none on the bundled sample
    seed: int = 1
    init: str | None = None  # a run or a saved model, whose weights, vocabulary and settings are the starting point
    resume: str | None = None

    def __post_init__(self) -> None:
        require(self.precision != "int8", "precision=int8 is for evaluating a reader: train in bf16, fp16 or fp32")
        require(0 <= self.seed < 2**32, f"seed={self.seed} must lie between 0 and 2**32")
        require(
            self.thresholds.no_answer != FITTED, "thresholds.no_answer=fitted is for evaluate: training fits it last"
        )


@dataclass
class EvaluateConfig(RunConfig):
    checkpoint: str | list[str] | None = None  # a run, a saved model, a bundle or a hub name; a list is an ensemble
    facts: str | None = None  # a facts model's run, a predictions file, gold or all
    predictions: str | None = None
    no_answer_scores: str | None = None
    batch_tokens: int | None = None  # padded tokens per forward pass; unset: follows the device
    model: DecodingOverrides = field(default_factory=DecodingOverrides)

    def __post_init__(self) -> None:
        require(bool(self.checkpoint) != bool(self.predictions), "pass either checkpoint=RUN or predictions=FILE")
        require(self.checkpoint or not self.facts, "facts= goes with checkpoint=, not with predictions=")
        require(self.predictions or not self.no_answer_scores, "no_answer_scores= goes with predictions=")

    @property
    def checkpoints(self) -> list[str]:
        return [self.checkpoint] if isinstance(self.checkpoint, str) else self.checkpoint or []
