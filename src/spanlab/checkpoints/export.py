"""Writing a reader in transformers' format, or in ONNX with the same inputs and outputs."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
from torch import Tensor, nn

from spanlab.checkpoints.export_card import format_model_card
from spanlab.checkpoints.loading import load_model
from spanlab.checkpoints.onnx_export import export_onnx
from spanlab.features.piece_inputs import SubwordFeaturizer
from spanlab.io.files import write_json, write_text
from spanlab.models.pretrained import DROPOUT_KEY, silence_transformers

SPECIAL_TOKEN_NAMES = {"unk_token": ("[UNK]", "<unk>"), "mask_token": ("[MASK]", "<mask>")}


class PointerModule(nn.Module):
    def __init__(self, pointers: nn.Module) -> None:
        super().__init__()
        self.pointers = pointers

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        options = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        output = self.pointers(input_ids=input_ids, attention_mask=attention_mask, **options)
        return output.start_logits, output.end_logits


@silence_transformers()
def export_reader(checkpoint: str, directory: Path, as_onnx: bool) -> None:
    model = load_model(checkpoint)
    featurizer, pointers = model.task.featurizer, model.network.get_submodule("pointers")
    config: Any = pointers.config
    config._attn_implementation = "eager"  # in place of spanlab's. It is not saved.
    config.architectures = [type(pointers).__name__]
    config.update({key: value for key, value in featurizer.encoder.items() if DROPOUT_KEY.match(key)})
    input_names = ["input_ids", "attention_mask", *(["token_type_ids"] if model.network.uses_types else [])]
    if as_onnx:
        _write_onnx(pointers, input_names, directory / "model.onnx")
        config.save_pretrained(directory)
    else:
        pointers.save_pretrained(directory)  # type: ignore[operator]
    _write_tokenizer(featurizer, input_names, directory)
    write_text(directory / "README.md", format_model_card(checkpoint, model, as_onnx))


def _write_onnx(pointers: nn.Module, input_names: list[str], path: Path) -> None:
    dimensions = {0: torch.export.Dim("batch"), 1: torch.export.Dim.DYNAMIC}
    export_onnx(
        PointerModule(pointers),
        [torch.ones(2, 9, dtype=torch.long) for _ in input_names],
        path,
        input_names=input_names,
        output_names=["start_logits", "end_logits"],
        dynamic_shapes=[dimensions] * len(input_names),
    )


def _write_tokenizer(featurizer: SubwordFeaturizer, input_names: list[str], directory: Path) -> None:
    """As the generic class: a family's own would replace the normalizer with its default, such as lower-casing."""
    backend = tokenizers.Tokenizer.from_str(featurizer.tokenizer.definition)
    token_ids = {
        "cls_token": featurizer.prefix_ids[0],
        "sep_token": [*featurizer.separator_ids, *featurizer.suffix_ids, None][0],
        "pad_token": featurizer.encoder.get("pad_token_id") or 0,
    }
    special_tokens = {key: backend.id_to_token(token_id) for key, token_id in token_ids.items() if token_id is not None}
    for key, names in SPECIAL_TOKEN_NAMES.items():
        for name in names:
            if backend.token_to_id(name) is not None:
                special_tokens[key] = name
    backend.no_truncation()
    backend.no_padding()
    backend.save(str(directory / "tokenizer.json"))
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": input_names,
        "model_max_length": featurizer.max_window,
    }
    write_json(directory / "tokenizer_config.json", tokenizer_config | special_tokens)
