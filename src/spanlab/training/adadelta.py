"""Adadelta (Zeiler, 2012) that can skip an update without synchronizing with the device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Adadelta(torch.optim.Adadelta):
    """torch's update and state. Like torch's fused optimizers, it changes nothing while the scalar `found_inf` is 1."""

    found_inf: Tensor | None = None

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                self._update_weights(weights, group)

    def _update_weights(self, weights: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state.update(
                    step=torch.zeros(()), square_avg=torch.zeros_like(weight), acc_delta=torch.zeros_like(weight)
                )
        tensor_lists = weights, [state["square_avg"] for state in states], [state["acc_delta"] for state in states]
        vectors = weight, square_avg, acc_delta = [_concatenate(tensors) for tensors in tensor_lists]
        gradient = _concatenate([weight.grad for weight in weights]).nan_to_num_(0, 0, 0)
        gradient.add_(weight, alpha=group["weight_decay"])

        is_finite = 1.0 if self.found_inf is None else 1 - self.found_inf
        rate = (1 - group["rho"]) * is_finite
        square_avg.lerp_(gradient.square(), rate)
        delta = gradient * ((acc_delta + group["eps"]) / (square_avg + group["eps"])).sqrt()
        acc_delta.lerp_(delta.square(), rate)
        weight.sub_(delta * (group["lr"] * is_finite))
        for vector, tensors in zip(vectors, tensor_lists, strict=True):
            _copy_from_vector(vector, tensors)


def _concatenate(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _copy_from_vector(vector: Tensor, tensors: list[Tensor]) -> None:
    parts = vector.split([tensor.numel() for tensor in tensors])
    torch._foreach_copy_(tensors, [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)])
