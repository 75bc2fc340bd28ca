"""Each optimized layer against its reference implementation."""

import numpy as np
import pytest
import torch
from reference_layers import convert_to_reference
from support import ENCODERS, build_untrained_state
from torch import nn

from spanlab.models import layers, onednn, residual_layers

MASK = torch.arange(9) < torch.tensor([[9], [4], [1]])
LAYERS = {
    "lstm": lambda: layers.BiRNN(8, 4, layers=2),
    "gru": lambda: layers.BiRNN(8, 4, cell=nn.GRU),
    "self-attention": lambda: residual_layers.SelfAttention(8, 2),
    "convolution": lambda: residual_layers.SeparableConv(8, 5),
}


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_match(name):
    torch.manual_seed(0)
    optimized, x, output_weights = LAYERS[name](), torch.randn(3, 9, 8, requires_grad=True), torch.randn(3, 9, 8)
    layout = MASK if isinstance(optimized, layers.BiRNN) else residual_layers.Layout.from_masks([MASK], x.dtype)
    outputs = [layer(x, layout) * MASK[..., None] for layer in (optimized, convert_to_reference(optimized))]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad((output * output_weights).sum(), x)[0] for output in outputs))


def test_cpu_bf16_attention_matches_the_fused_kernel():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 3, 2, 9, 4)
    bias = layers.convert_mask_to_bias(MASK, torch.float32)[:, None, None]
    bf16_output = layers.compute_scaled_attention(*(part.bfloat16() for part in (q, k, v, bias)))
    torch.testing.assert_close(bf16_output.float(), layers.compute_scaled_attention(q, k, v, bias), atol=0.03, rtol=0)


@pytest.mark.parametrize("name", ["bidaf", "bidaf-attention", "qanet", "qanet-deep", "facts"])
def test_model_loss_matches_reference_layers(name, get_tiny_model_args):
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    row_indices, optimized = np.arange(0, 30, 4), model.network.eval()
    networks = optimized, convert_to_reference(optimized)
    losses = [
        model.task.compute_loss(network(dataset.collate(row_indices, None)[0]), dataset.collate(row_indices, None)[1])
        for network in networks
    ]
    torch.testing.assert_close(*losses)
    embedding_gradients = [
        torch.autograd.grad(loss, network.embedding.projection.weight)
        for loss, network in zip(losses, networks, strict=True)
    ]
    torch.testing.assert_close(*embedding_gradients, atol=1e-5, rtol=1e-3)


def test_packed_gru_weight_gradients_match_torch(monkeypatch):
    torch.manual_seed(0)
    layer, x, output_weights = LAYERS["gru"](), torch.randn(3, 9, 8), torch.randn(3, 9, 8) * MASK[..., None]
    packed_output = layer(x, MASK)
    monkeypatch.setattr(layers, "can_skip_padding", lambda _: False)
    losses = [(output * output_weights).sum() for output in (packed_output, layer(x, MASK))]
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(layer.parameters())) for loss in losses))


@pytest.mark.parametrize("name", ENCODERS)
def test_reader_gives_the_logits_of_stock_transformers(name, get_tiny_model_args):
    from support import get_sample_path
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    from spanlab.data.files import read_dataset

    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    example = read_dataset([get_sample_path("reader", "train")]).examples[0]
    pair = AutoTokenizer.from_pretrained(model.config.encoder)(
        example.question, example.context, return_tensors="pt", return_token_type_ids=name == "reader"
    )
    reference = AutoModelForQuestionAnswering.from_pretrained(model.config.encoder)(**pair)
    actual = model.network.eval()(dataset.collate(np.array([0]), None)[0])
    pointable = [0] + [position for position, sequence_id in enumerate(pair.sequence_ids()) if sequence_id == 1]
    torch.testing.assert_close(actual.start, reference.start_logits[:, pointable])
    torch.testing.assert_close(actual.end, reference.end_logits[:, pointable])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("bias", [False, True])
def test_onednn_linear_matches_torch_linear(bias):
    torch.manual_seed(0)
    layer, x, output_weights = (
        nn.Linear(96, 128, bias),
        torch.randn(99, 4, 96, requires_grad=True),
        torch.randn(4, 99, 128),
    )
    outputs = [layer(x.transpose(0, 1))]
    onednn.convert_linear_layers(layer)
    outputs.append(layer(x.transpose(0, 1)))
    assert "_LinearFunction" in outputs[1].grad_fn.name()
    gradients = [torch.autograd.grad((output * output_weights).sum(), [x, *layer.parameters()]) for output in outputs]
    torch.testing.assert_close((outputs[0], gradients[0]), (outputs[1], gradients[1]), atol=1e-4, rtol=1e-4)


def test_dropout_keeps_or_drops_a_channel_for_the_whole_sequence():
    torch.manual_seed(0)
    dropped = layers.Dropout(0.5)(torch.ones(4, 6, 32))
    assert set(dropped.unique().tolist()) == {0, 2}
    assert (dropped == dropped[:, :1]).all()


def test_compute_segment_max():
    x, slots = torch.tensor([[1.0], [5.0], [2.0], [9.0]], requires_grad=True), torch.tensor([0, 0, 2, 3])
    maxima = layers.compute_segment_max(x, slots, 3)
    assert maxima.flatten().tolist() == layers.compute_segment_max(x.detach(), slots, 3).flatten().tolist() == [5, 0, 2]
    assert torch.autograd.grad(maxima.sum(), x)[0].flatten().tolist() == [0, 1, 1, 0]
