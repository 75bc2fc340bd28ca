"""The resume point: all that a run needs to continue as if it had not stopped."""

import pickle
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from spanlab.errors import InputError, require, summarize_exception
from spanlab.io.files import atomic_write
from spanlab.runtime.distributed import DistributedContext
from spanlab.runtime.rng import get_rng_states, set_rng_states

RESUME_FORMAT = 2
# The fields of TrainerState whose key in resume.pt differs from their name.
STORED_KEYS = {
    "row_count": "rows",
    "best_score": "best",
    "best_abstention_rate": "best_abstained",
    "is_validation_due": "validation_due",
    "validations_since_best": "stale",
    "recent_row_count": "recent_rows",
    "skipped_step_count": "skipped",
    "consecutive_skip_count": "skipped_in_a_row",
    "status_text": "pace",
}


@dataclass
class TrainerState:
    """The order of batches depends only on the seed and the step, so the data loader has no state."""

    step: int = 0
    row_count: int = 0
    seconds: float = 0.0  # in updates alone
    best_score: float | None = None
    best_step: int = 0
    best_abstention_rate: float = 0.0
    is_validation_due: bool = False  # at this step
    validations_since_best: int = 0
    crop_end_step: int | None = None  # set if early stopping has ended the cropping
    recent_loss: float = 0.0  # summed since the last history entry
    recent_row_count: int = 0
    skipped_step_count: int = 0  # updates whose gradient was not finite
    consecutive_skip_count: int = 0
    status_text: str = "initial weights"  # the latest loss and speed
    history: list[dict[str, float]] = field(default_factory=list)


def save_resume_point(
    path: Path, state: TrainerState, objects: dict[str, Any], device: torch.device, distributed: DistributedContext
) -> None:
    """Each of `objects` has a `state_dict`. Every process must call this."""
    content = {
        "format": RESUME_FORMAT,
        "progress": {STORED_KEYS.get(name, name): value for name, value in asdict(state).items()},
        "parts": {name: item.state_dict() for name, item in objects.items()},
        "random": distributed.all_gather(get_rng_states(device)),
    }
    if distributed.is_main_process:
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # after a failed write, closing the archive raises over the OSError
                raise error.__context__ or error from None


def load_resume_point(
    path: Path, objects: dict[str, Any], device: torch.device, distributed: DistributedContext
) -> TrainerState:
    """Also restores `objects` and the random number generators."""
    try:
        content = torch.load(path, "cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path} is corrupted: delete it to restart the run ({summarize_exception(error):.100})"
        ) from error
    require(
        content["format"] <= RESUME_FORMAT,
        f"{path} is in resume format {content['format']}; expected at most {RESUME_FORMAT}: upgrade spanlab",
    )
    for name in objects.keys() & content["parts"].keys():  # only fp16 has a loss scaler
        try:
            objects[name].load_state_dict(content["parts"][name])
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path} holds another model's {name}: {' '.join(str(error).split()):.200}") from error
    if distributed.rank < len(content["random"]):  # an additional process keeps its initial seed
        set_rng_states(device, content["random"][distributed.rank])
    names = [state_field.name for state_field in fields(TrainerState)]
    progress = {"crop_end_step": None} | content["progress"]  # absent in format 1
    return TrainerState(**{name: progress[STORED_KEYS.get(name, name)] for name in names})
