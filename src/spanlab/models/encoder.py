"""A Hugging Face encoder with the pointers of its `*ForQuestionAnswering` class, so a published reader keeps its own.

Shapes: B rows, T tokens in all, P passage tokens, H hidden size.
"""

from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from transformers.masking_utils import sdpa_mask

from spanlab.errors import InputError, require, summarize_exception
from spanlab.features.piece_inputs import PieceBatch, SubwordFeaturizer
from spanlab.models.configs import EncoderConfig
from spanlab.models.layers import compute_scaled_attention, convert_mask_to_bias
from spanlab.models.pretrained import build_pointer_model, freeze_layers

HEAD_GAIN = 20  # at an encoder's learning rate, a zero-initialized head would learn too slowly
# Encoders whose attention is the standard formula, and so can use the shared layer's choice of kernel.
STANDARD_ATTENTION_FAMILIES = ("bert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta")
# Encoders that mix padding into real tokens by convolution, pooling or approximate attention, so rows run unbatched.
PADDING_SENSITIVE_FAMILIES = (
    *("big_bird", "bigbird_pegasus", "canine", "convbert", "fnet", "funnel", "mobilebert", "mra", "nystromformer"),
    *("reformer", "yoso"),
)
FP32_ONLY_FAMILIES = ("deberta", "fnet", "xmod")  # their code in transformers fails in half precision


class PretrainedEncoder(nn.Module):
    def __init__(self, config: EncoderConfig, inputs: SubwordFeaturizer) -> None:
        super().__init__()
        require(
            config.window <= inputs.max_window,
            f"model.window={config.window} is more than this encoder reads: {inputs.max_window}",
        )
        self.pointers, self.has_trained_pointers = build_pointer_model(inputs, config.dropout)
        freeze_layers(self.pointers, config.frozen_layers)
        self.family = self.pointers.config.model_type
        self.requires_fp32 = self.family in FP32_ONLY_FAMILIES
        self.uses_types = (inputs.encoder.get("type_vocab_size") or 0) > 1
        self.has_standard_attention = self.family in STANDARD_ATTENTION_FAMILIES  # others may branch on values
        if self.has_standard_attention:
            self.pointers.set_attn_implementation("spanlab")
            self.width = self.pointers.config.hidden_size
        else:
            self.width = self._measure_output_width(inputs)

    def build_zero_head(self, output_count: int) -> nn.Linear:
        """A linear layer over the final states. Multiply its output by HEAD_GAIN."""
        head = nn.Linear(self.width, output_count)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        return head

    def encode_windows(self, batch: PieceBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Start and end logits [B, 1 + P], and the final states [B, T, H]."""
        encode = self._encode_unpadded if self.family in PADDING_SENSITIVE_FAMILIES else self._encode
        start, end, states = encode(batch.ids, batch.types, batch.mask)
        bias = convert_mask_to_bias(batch.pointable_mask, torch.float32)
        return start.gather(1, batch.pointable) + bias, end.gather(1, batch.pointable) + bias, states

    def _encode(self, ids: Tensor, types: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Start and end logits [B, T], and the final states [B, T, H]."""
        options = {"token_type_ids": types} if self.uses_types else {}
        mask = mask if self.has_standard_attention else mask.long()
        output = self.pointers(input_ids=ids, attention_mask=mask, output_hidden_states=True, **options)
        states = output.get("hidden_states") or output["encoder_hidden_states"]
        return output.start_logits, output.end_logits, states[-1]

    def _encode_unpadded(self, ids: Tensor, types: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        rows = []
        for row, length in enumerate(mask.sum(1).tolist()):
            start, end, states = self._encode(*(part[row : row + 1, :length] for part in (ids, types, mask)))
            padding = (0, ids.size(1) - length)
            rows.append((F.pad(start, padding), F.pad(end, padding), F.pad(states[:, :length], (0, 0, *padding))))
        return tuple(map(torch.cat, zip(*rows, strict=True)))

    def _measure_output_width(self, inputs: SubwordFeaturizer) -> int:
        """Runs the encoder once, which also refuses one that needs other inputs, such as images."""
        pair = inputs.tokenizer.backend.encode("a a a a", "a a a a")
        ids, types = torch.tensor([pair.ids]), torch.tensor([pair.type_ids])
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                return self._encode(ids, types, torch.ones_like(ids, dtype=torch.bool))[2].size(2)
        except Exception as error:  # each family raises its own
            cause = f"{type(error).__name__}: {summarize_exception(error):.160}"
            raise InputError(f"model_type={self.family} is not supported as a reader: {cause}") from error


def _compute_attention(
    module: nn.Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float = 0.0, **_: Any
) -> tuple[Tensor, None]:
    return compute_scaled_attention(q, k, v, convert_mask_to_bias(mask, v.dtype), dropout).transpose(
        1, 2
    ).contiguous(), None


def _build_attention_mask(attention_mask: Tensor, local_size: int | None = None, **options: Any) -> Tensor | None:
    """The stock mask is T by T, and waits for the device to learn whether any row is padded."""
    if local_size is None:
        return attention_mask[:, None, None]
    options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return sdpa_mask(attention_mask=attention_mask, local_size=local_size, **options)


transformers.AttentionInterface.register("spanlab", _compute_attention)
transformers.AttentionMaskInterface.register("spanlab", _build_attention_mask)
