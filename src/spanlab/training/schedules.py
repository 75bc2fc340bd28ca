"""The learning-rate schedule and the exponential moving average (EMA) of the weights."""

import torch
from torch import nn

from spanlab.config.schema import TrainerConfig


def compute_learning_rate(config: TrainerConfig, step: int, total_steps: int) -> float:
    """For the zero-based `step`: linear warmup, a constant phase and linear decay."""
    warmup_factor = (step + 1) / max(config.warmup * total_steps, 1)
    decay_factor = (total_steps - step) / max(config.decay * total_steps, 1)
    return config.lr * min(warmup_factor, decay_factor, 1)


def compute_ema_decay(config: TrainerConfig, step: int, total_steps: int) -> float:
    """By default the averaging window is 2% of the run. It is shorter at first, to discount the initial weights."""
    decay = 1 - 1 / max(0.02 * total_steps, 1) if config.ema is None else config.ema
    return min(decay, (1 + step) / (10 + step))


@torch.no_grad()
def update_ema(ema_network: nn.Module, network: nn.Module, decay: float) -> None:
    torch._foreach_lerp_(_list_trained_weights(ema_network), _list_trained_weights(network), 1 - decay)
    for ema_buffer, buffer in zip(ema_network.buffers(), network.buffers(), strict=True):
        ema_buffer.copy_(buffer)


def _list_trained_weights(network: nn.Module) -> list[torch.Tensor]:
    return [weight for weight in network.parameters() if weight.requires_grad]
