"""A bidirectional GRU for the CPU, where torch has no fused kernel and dispatches some 30 operations for each step.

This one dispatches 9, runs both directions in them, and skips padding. Tokens are packed in order of time step, and
within a step from the longest row to the shortest, so a step's rows are a prefix of the previous step's.

Shapes: B rows, T tokens, N real tokens, H hidden size. A dimension of 2 is the direction.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def run_packed_gru(forward_rnn: nn.Module, backward_rnn: nn.Module, x: Tensor, mask: Tensor) -> Tensor:
    """[B, T, width] -> [B, T, 2H], in fp32 and with zeros on padding. Each `rnn` is a one-layer `nn.GRU`."""
    batch_size, length = mask.shape
    lengths = np.maximum(mask.numpy().sum(1), 1)
    order = np.argsort(-lengths, kind="stable")
    steps, ranks = np.nonzero(np.arange(length)[:, None] < lengths[order])
    rows = order[ranks]
    positions = torch.from_numpy(rows * length + np.stack([steps, lengths[rows] - 1 - steps]))  # [2, N]
    weight_ih, weight_hh, bias_ih, bias_hh = map(
        torch.stack, zip(forward_rnn.parameters(), backward_rnn.parameters(), strict=True)
    )
    with torch.autocast("cpu", enabled=False):
        tokens = x.float().flatten(0, 1).index_select(0, positions.flatten()).unflatten(0, (2, -1))
        states = _Recurrence.apply(tokens, weight_ih, weight_hh, bias_ih, bias_hh, np.bincount(steps).tolist())
    output_indices = (2 * positions + torch.arange(2)[:, None]).flatten()
    output = states.new_zeros(2 * batch_size * length, states.size(2)).index_copy_(
        0, output_indices, states.flatten(0, 1)
    )
    return output.view(batch_size, length, -1)


class _Recurrence(torch.autograd.Function):
    """With torch's equations: r, z = σ(x_rz + h_rz); n = tanh(x_n + r ∘ h_n); h′ = (1 − z) ∘ n + z ∘ h."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor, counts: list[int]
    ) -> Tensor:
        """[2, N, width] -> [2, N, H]. `counts` has the number of rows at each step."""
        hidden = weight_hh.size(2)
        gates = torch.baddbmm(bias_ih[:, None], x, weight_ih.mT)
        rz, n = gates.split(2 * hidden, 2)
        states, hidden_n = n.new_empty(n.shape), []
        state, bias, weight = states.new_zeros(2, counts[0], hidden), bias_hh[:, None], weight_hh.mT.contiguous()
        steps = (part.split(counts, 1) for part in (rz, *rz.chunk(2, 2), n, states))
        for count, step_rz, r, z, step_n, output in zip(counts, *steps, strict=True):
            state = state[:, :count]
            h_rz, h_n = torch.baddbmm(bias, state, weight).split_with_sizes([2 * hidden, hidden], 2)
            step_rz.copy_(torch.add(step_rz, h_rz).sigmoid_())  # these two functions are slow on strided tensors
            step_n.copy_(torch.addcmul(step_n, r, h_n).tanh_())
            state = torch.lerp(step_n, state, z, out=output)
            hidden_n.append(h_n)
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(x, weight_ih, weight_hh, gates, states, torch.cat(hidden_n, 1))
            ctx.counts = counts
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight_ih, weight_hh, gates, states, h_n), counts = ctx.saved_tensors, ctx.counts
        r, z, n = gates.chunk(3, 2)
        prefixes = [state[:, :count] for state, count in zip(states.split(counts, 1), counts[1:], strict=False)]
        previous_states = torch.cat([torch.zeros_like(states[:, : counts[0]]), *prefixes], 1)
        # The derivatives of h′ by x_n, and then by h_r, h_z and h_n. The loop multiplies them by the gradient of h′.
        z_complement = 1 - z
        n_factor = torch.addcmul(z_complement, z_complement, n.square(), value=-1)
        factors = gates.new_empty(*states.shape[:2], 3, states.size(2))
        torch.mul(n_factor, r, out=factors[:, :, 2])
        torch.mul(factors[:, :, 2], torch.addcmul(h_n, h_n, r, value=-1), out=factors[:, :, 0])
        torch.mul(previous_states - n, z * z_complement, out=factors[:, :, 1])

        gradient, gate_gradients = gradient.clone(memory_format=torch.contiguous_format), factors.flatten(2)
        steps = zip(*(part.split(counts, 1) for part in (gradient, factors, gate_gradients, z)), strict=True)
        carried = gradient[:, :0]
        for state_gradient, step_factors, step_gradients, step_z in reversed(list(steps)):
            state_gradient[:, : carried.size(1)].add_(carried)
            step_factors.mul_(state_gradient[:, :, None])
            carried = torch.bmm(step_gradients, weight_hh).addcmul_(state_gradient, step_z)
        hh_gradients = gate_gradients.mT @ previous_states, gate_gradients.sum(1)
        torch.mul(n_factor, gradient, out=factors[:, :, 2])
        x_gradient, ih_gradient = gate_gradients @ weight_ih, gate_gradients.mT @ x
        return x_gradient, ih_gradient, hh_gradients[0], gate_gradients.sum(1), hh_gradients[1], None
