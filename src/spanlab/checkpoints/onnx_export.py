"""Exporting a module to ONNX."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from spanlab.errors import InputError, require, summarize_exception

EXPORT_PACKAGES = ("onnx", "onnxscript")


@contextmanager
def silence_onnx() -> Iterator[None]:
    """The exporter and the quantizer log warnings that the user cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def export_onnx(module: nn.Module, example_inputs: Sequence[Tensor], path: Path, **options: Any) -> None:
    """`options` are those of `torch.onnx.export`."""
    require(
        all(map(find_spec, EXPORT_PACKAGES)), 'ONNX needs an extra: run pip install ".[onnx]" in the spanlab checkout'
    )
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with silence_onnx():
            program: Any = torch.onnx.export(module.eval(), tuple(example_inputs), verbose=False, **options)
            ClearMetadataAndDocStringPass()(program.model)  # its stack traces would disclose the owner's directories
            program.save(path)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"this encoder cannot be converted to ONNX: {summarize_exception(error)}") from error
