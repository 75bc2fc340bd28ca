"""Linear layers in fp32 through oneDNN. On AMD processors with AVX-512, torch's default has half its speed."""

from typing import Any

import torch
from torch import Tensor, nn

MIN_MULTIPLICATIONS = 1 << 22  # below this, building a kernel for each new shape costs more than it saves


def _compute_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weightᵀ + bias"""
    return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _compute_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (needs_input_gradient, _, needs_bias_gradient) = ctx.saved_tensors, ctx.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        # The tensor layout's own kernel reads both matrices in place, without transposing them.
        outputs, inputs = (part.contiguous().to_mkldnn() for part in (rows, x.reshape(len(rows), -1)))
        weight_gradient, bias_gradient = torch.mkldnn_linear_backward_weights(
            outputs, inputs, weight, needs_bias_gradient
        )
        return (
            _compute_linear(gradient, weight.T) if needs_input_gradient else None,
            weight_gradient,
            bias_gradient if needs_bias_gradient else None,
        )


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        is_unsupported = not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
        if is_unsupported or x.dtype != torch.float32 or x.numel() * self.out_features < MIN_MULTIPLICATIONS:
            return super().forward(x)
        return _LinearFunction.apply(x, self.weight, self.bias)


def is_faster_than_default() -> bool:
    """torch's default, MKL, uses at most AVX2 on AMD processors. It is faster only on those without AVX-512."""
    capabilities = torch.cpu.get_capabilities()
    is_avx512_amd = "AMD" in str(capabilities.get("cpu_name")) and bool(capabilities.get("avx512_f"))
    return is_avx512_amd and torch.backends.mkldnn.is_available()


def convert_linear_layers(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
