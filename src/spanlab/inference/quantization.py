"""The reader with 8-bit weights, run by ONNX Runtime on the CPU."""

import logging
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanlab.checkpoints.model import Model
from spanlab.checkpoints.onnx_export import EXPORT_PACKAGES, export_onnx, silence_onnx
from spanlab.errors import require
from spanlab.features.piece_inputs import PieceBatch
from spanlab.io.files import atomic_write
from spanlab.io.hashing import has_valid_checksum, hash_values, write_checksum
from spanlab.io.paths import get_cache_directory
from spanlab.models.layers import MASKED, SpanLogits
from spanlab.runs.metadata import hash_runnable_code

log = logging.getLogger(__name__)

REQUIRED_PACKAGES = (*EXPORT_PACKAGES, "onnxruntime")
MISSING_RUNTIME_MESSAGE = (
    "precision=int8 needs onnxruntime, which has builds for Python 3.14 and none for 3.15: "
    'under Python 3.14, run pip install ".[int8]" in the spanlab checkout'
)


class Int8Reader:
    """Runs one unpadded window at a time. Activations are scaled by their range, which other rows would change."""

    def __init__(self, model: Model) -> None:
        require(all(map(find_spec, REQUIRED_PACKAGES)), MISSING_RUNTIME_MESSAGE)
        # Without VNNI, x86 accumulates products in 16 bits, which only 7-bit weights cannot overflow.
        capabilities = torch.cpu.get_capabilities()
        has_vnni = capabilities.get("avx512_vnni") or capabilities.get("avx_vnni")
        reduce_range = bool(capabilities.get("avx2")) and not has_vnni
        code = hash_runnable_code(), [version(name) for name in (*REQUIRED_PACKAGES, "torch", "transformers")]
        key = hash_values(model.hash_weights(), model.task.featurizer.key, type(model.network), reduce_range, code)
        path = get_cache_directory("int8") / f"{key}.onnx"
        if not (model.is_built_in and has_valid_checksum(path)):
            log.info("Converting the reader to int8.")
            _export_quantized(model.network, path, reduce_range)
            write_checksum(path)
        self.session = _create_session(path)

    def __call__(self, batch: PieceBatch) -> SpanLogits:
        rows, names = [], [node.name for node in self.session.get_inputs()]
        for ids, types, mask, pointable, pointable_mask in zip(*batch, strict=True):
            window = {"ids": ids[mask], "types": types[mask], "pointable": pointable[pointable_mask]}
            start, end, kind = self.session.run(None, {name: window[name][None].numpy() for name in names})
            pointer_logits = (
                F.pad(torch.from_numpy(x), (0, len(pointable_mask) - x.shape[1]), value=MASKED) for x in (start, end)
            )
            rows.append([*pointer_logits, torch.from_numpy(kind)])
        return SpanLogits(*map(torch.cat, zip(*rows, strict=True)))


class _UnpaddedNetwork(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, types: Tensor, pointable: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(PieceBatch(ids, types, ids >= 0, pointable, pointable >= 0)))


def _export_quantized(network: nn.Module, path: Path, reduce_range: bool) -> None:
    from onnxruntime.quantization import quantize_dynamic

    example_inputs = [torch.zeros(1, length, dtype=torch.long) for length in (9, 9, 5)]
    with tempfile.TemporaryDirectory() as directory:
        fp32_path = Path(directory, "fp32.onnx")
        export_onnx(
            _UnpaddedNetwork(network), example_inputs, fp32_path, dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}] * 3
        )
        with silence_onnx(), atomic_write(path) as temporary_path:
            quantize_dynamic(fp32_path, temporary_path, ["MatMul"], per_channel=True, reduce_range=reduce_range)


def _create_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    # That fused kernel is ten times slower than its two parts.
    return onnxruntime.InferenceSession(
        path, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
