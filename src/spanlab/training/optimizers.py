"""Muon, and the parameter groups of each optimizer."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from spanlab.config.schema import TrainerConfig
from spanlab.training.adadelta import Adadelta

BETAS = (0.9, 0.98)
MOMENTUM = 0.9
BLOCK_ROW_COUNT = 128  # rows of a large matrix that Muon orthogonalizes as one block
REFERENCE_WIDTH = 128  # of the matrices that `lr` is tuned for
MIN_SCALED_WIDTH = 512  # a reduced learning rate scores better from this width, and worse at 384
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for weight matrices and AdamW for the rest, at one learning rate.

    A group's "blocks" is the number of matrices in each weight, such as an LSTM's four gates, or is 0 for AdamW.
    `lr_scales` has each weight's multiplier of the learning rate.

    The update is `torch.optim.Muon`'s with `match_rms_adamw`. This one treats matrices of similar shape in one batch,
    which matters when they are small, and stays in fp32 where bf16 would be emulated.
    """

    found_inf: Tensor | None = None  # a scalar. While it is 1, `step` changes nothing.

    def __init__(
        self, groups: list[dict[str, Any]], lr: float, dtype: torch.dtype, lr_scales: dict[Tensor, float]
    ) -> None:
        super().__init__(groups, lr, BETAS, fused=True)
        self.dtype, self.lr_scales = dtype, lr_scales

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        stacks: dict[tuple[int, torch.Size, float], list[Tensor]] = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"] if group["blocks"] else ():
                if weight.grad is not None:
                    stacks[group["blocks"], weight.shape, self.lr_scales[weight]].append(weight)
        if stacks:
            group = next(group for group in self.param_groups if group["blocks"])  # their settings are equal
            self._update_matrices(stacks, group["lr"], group["weight_decay"])
        super().step()

    def _update_matrices(
        self, stacks: dict[tuple[int, torch.Size, float], list[Tensor]], lr: float | Tensor, weight_decay: float
    ) -> None:
        """`stacks` has the weights of each block count, shape and scale of the learning rate."""
        is_finite = 1.0 if self.found_inf is None else 1 - self.found_inf
        momentum_rate = (1 - MOMENTUM) * is_finite
        matrices, weights, lr_scales, rms_scales = [], [], [], []
        updates: list[Tensor] = []
        for (block_count, _, lr_scale), stack in stacks.items():
            gradients = torch.stack([weight.grad for weight in stack]).nan_to_num_(0, 0, 0)  # type: ignore[misc]
            state = self.state[stack[0]]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradients))
            nesterov = gradients.lerp_(state["momentum"].lerp_(gradients, momentum_rate), MOMENTUM)
            matrices.append(nesterov.view(len(stack) * block_count, -1, nesterov.size(2)))
            weights += stack
            updates += nesterov.unbind()  # views of `matrices`
            lr_scales += [lr_scale] * len(stack)
            rms_scales += [0.2 * math.sqrt(max(matrices[-1].shape[1:]))] * len(stack)
        _orthogonalize_in_place(matrices, self.dtype)
        torch._foreach_mul_(updates, rms_scales)
        torch._foreach_add_(updates, weights, alpha=weight_decay)
        torch._foreach_mul_(updates, lr_scales)
        torch._foreach_mul_(updates, lr * is_finite)
        torch._foreach_sub_(weights, updates)
        for weight in weights:
            weight.grad = None  # so that AdamW skips it


def _orthogonalize_in_place(stacks: list[Tensor], dtype: torch.dtype) -> None:
    """Each stack is [matrices, rows, columns]. Similar shapes share a batch: padding with zeros changes nothing."""
    buckets = defaultdict(list)
    for stack in stacks:
        wide_stack = stack.mT if stack.size(1) > stack.size(2) else stack
        buckets[tuple(((size - 1) // BLOCK_ROW_COUNT).bit_length() for size in wide_stack.shape[1:])].append(wide_stack)
    for bucket in buckets.values():
        counts, row_counts, column_counts = zip(*(stack.shape for stack in bucket), strict=True)
        batch = bucket[0].new_zeros(sum(counts), max(row_counts), max(column_counts), dtype=dtype)
        for stack, padded in zip(bucket, batch.split(counts), strict=True):
            padded[:, : stack.size(1), : stack.size(2)] = stack
        for stack, padded in zip(bucket, _orthogonalize(batch).split(counts), strict=True):
            stack.copy_(padded[:, : stack.size(1), : stack.size(2)])


def _orthogonalize(x: Tensor) -> Tensor:
    """[matrices, rows, columns] with no more rows than columns, each with its singular values brought near 1."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def build_optimizer(config: TrainerConfig, network: nn.Module, precision: str) -> torch.optim.Optimizer:
    """Only weight matrices decay, and only they take Muon's update: not embeddings, biases, norms or thin matrices."""
    weights_by_block_count = defaultdict(list)
    lr_scales: dict[Tensor, float] = {}
    for name, weight in network.named_parameters():
        module = network.get_submodule(name.rpartition(".")[0])
        weights_by_block_count[_count_blocks(module, weight)].append(weight)
        lr_scales[weight] = _compute_lr_scale(module, weight)
    device_options = {"capturable": weight.is_cuda}  # keeps the step counts on the GPU, for CUDA graphs
    groups = [
        {
            "params": weights,
            "blocks": block_count,
            "weight_decay": config.weight_decay if block_count else 0.0,
            **device_options,
        }
        for block_count, weights in weights_by_block_count.items()
    ]
    optimizer: torch.optim.Optimizer
    if config.optimizer == "muon":
        optimizer = Muon(groups, config.lr, torch.bfloat16 if precision == "bf16" else torch.float32, lr_scales)
    elif config.optimizer == "adamw":
        optimizer = torch.optim.AdamW(groups, config.lr, BETAS, fused=True)
    else:
        optimizer = Adadelta(groups, config.lr)
    # A resume point may come from another device.
    optimizer.register_load_state_dict_pre_hook(
        lambda _, state: state | {"param_groups": [group | device_options for group in state["param_groups"]]}
    )
    return optimizer


def _count_blocks(module: nn.Module, weight: Tensor) -> int:
    if isinstance(module, nn.Embedding) or weight.ndim != 2 or min(weight.shape) < 8:
        return 0
    if isinstance(module, nn.RNNBase):
        return len(weight) // module.hidden_size
    # The update's cost is cubic: as one block, BiDAF's self-attention would cost as much to update as to run.
    if min(weight.shape) > 4 * BLOCK_ROW_COUNT and len(weight) % BLOCK_ROW_COUNT == 0:
        return len(weight) // BLOCK_ROW_COUNT
    return 1


def _compute_lr_scale(module: nn.Module, weight: Tensor) -> float:
    """An update of a given RMS changes a wider matrix's output more, until attention saturates."""
    width = module.hidden_size if isinstance(module, nn.RNNBase) else min(weight.shape, default=1)
    return REFERENCE_WIDTH / width if width >= MIN_SCALED_WIDTH else 1
