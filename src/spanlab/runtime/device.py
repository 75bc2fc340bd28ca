"""The device and the precision that a network runs at."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from spanlab.errors import require, require_choice
from spanlab.models import onednn
from spanlab.runtime.memory import limit_onednn_cache, tune_allocator

HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# All but cuDNN's, which compiles a kernel for each new batch shape.
CUDA_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str

    @classmethod
    def select(
        cls, device: str = "auto", precision: str = "auto", network: nn.Module | None = None, index: int | None = None
    ) -> Runtime:
        require_choice("precision", precision, ["auto", "fp32", *HALF_DTYPES, "int8"])
        if getattr(network, "requires_fp32", False):
            require(precision not in HALF_DTYPES, f"precision={precision} is not supported by this encoder: use fp32")
            precision = "fp32" if precision == "auto" else precision
        if precision == "int8":
            require(device in ("auto", "cpu"), f"precision=int8 runs on the CPU, not on device={device}")
            device = "cpu"
        availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if device == "auto":
            device = next(name for name, is_available in availability.items() if is_available)
        require_choice("device", device, ["auto", *availability])
        require(availability[device], f"device={device}, but torch {torch.__version__} finds no such device")
        require(device == "cuda" or precision != "fp16", "precision=fp16 needs CUDA for loss scaling: use bf16 or fp32")
        if device == "cuda" and index is not None:
            require(index < torch.cuda.device_count(), f"device=cuda:{index}, but torch finds no such device")
        if device == "cpu":
            tune_allocator()  # before any thread creates an arena
        return cls(
            torch.device(device if index is None else f"{device}:{index}"),
            get_native_precision(device) if precision == "auto" else precision,
        )

    def __str__(self) -> str:
        return f"{self.device.type}, {self.precision}"

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Apply the process-wide settings that make this device fast, for the duration of the block."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(sdpa_kernel(CUDA_ATTENTION_BACKENDS))
            elif self.device.type == "cpu":
                stack.enter_context(limit_onednn_cache())
            yield

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, HALF_DTYPES.get(self.precision), enabled=self.precision in HALF_DTYPES)

    def prepare_network(self, network: nn.Module) -> nn.Module:
        """Move `network` to the device, in place, and give it the fastest linear layers there."""
        if (self.device.type, self.precision) == ("cpu", "fp32") and onednn.is_faster_than_default():
            onednn.convert_linear_layers(network)
        return network.to(self.device)

    def move_to_device[Tree](self, tensors: Tree) -> Tree:
        is_cuda = self.device.type == "cuda"
        return tree_map_only(Tensor, lambda tensor: tensor.to(self.device, non_blocking=is_cuda), tensors)

    def describe(self) -> dict[str, object]:
        is_cuda = self.device.type == "cuda"
        return {
            "device": self.device.type,
            "precision": self.precision,
            "processor": torch.cuda.get_device_name() if is_cuda else torch.cpu.get_capabilities().get("cpu_name"),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }


def get_native_precision(device: str) -> str:
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    capabilities = torch.cpu.get_capabilities() if device == "cpu" else {}
    return "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"
