"""The state of torch's random number generators for the CPU and for one device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

RngStates = dict[str, Tensor]  # by device type


def get_rng_states(device: torch.device) -> RngStates:
    return {name: module.get_rng_state() for name, module in _get_rng_modules(device).items()}


def set_rng_states(device: torch.device, states: RngStates) -> None:
    """`states` may come from another device. A generator that it omits is unchanged."""
    for name, module in _get_rng_modules(device).items():
        if name in states:
            module.set_rng_state(states[name])


def seed_generator(device: torch.device, seed: int) -> None:
    """Unlike `torch.manual_seed`, this leaves the other devices' generators unchanged."""
    generator = torch.default_generator if device.type == "cpu" else torch.get_device_module(device)
    generator.manual_seed(seed)


@contextmanager
def preserve_rng_states(device: torch.device) -> Iterator[None]:
    states = get_rng_states(device)
    try:
        yield
    finally:
        set_rng_states(device, states)


def _get_rng_modules(device: torch.device) -> dict[str, Any]:
    return {device.type: torch.get_device_module(device), "cpu": torch}
