import numpy as np
import pytest
import torch

import spanlab

QUESTION, CONTEXT = " Who keeps bees?", "Ida keeps $5 bees."


@pytest.mark.parametrize("name", ["bidaf", "qanet"])
def test_weights_reproduce_the_networks_attended_question(name, get_trained_run):
    model, captured = spanlab.load(get_trained_run(name), device="cpu", precision="fp32"), {}
    attention = model.compute_attention(QUESTION, CONTEXT)
    assert attention.question_tokens == ["Who", "keeps", "bees", "?"]
    assert attention.passage_tokens == ["Ida", "keeps", "$", "5", "bees", "."]
    np.testing.assert_allclose(attention.weights.sum(1), 1, atol=1e-6)

    def capture(_, arguments, output):
        captured.update(question=arguments[1][0, :5], attended=output[0, 1:7].chunk(4, dim=1)[1])

    model.model.network.attention.register_forward_hook(capture)
    model.answer(QUESTION, CONTEXT)
    null_weights = attention.null_weights[:, None]
    weights = torch.from_numpy(np.hstack([null_weights, (1 - null_weights) * attention.weights]))
    torch.testing.assert_close(weights @ captured["question"], captured["attended"])


def test_long_passage_takes_each_row_from_the_window_with_most_context(get_trained_run):
    model = spanlab.load(get_trained_run("bidaf"), precision="fp32", window=17, overlap=4, batch_tokens=32)
    words = ["Ida", "keeps", "bees", "on", "the", "hill", "and", "sells", "honey", "in", "town"] * 4
    weights = model.compute_attention(QUESTION, " ".join(words)).weights
    assert weights.shape == (44, 4)
    for window_start, first, end in ((0, 0, 14), (12, 14, 26), (24, 26, 38), (36, 38, 44)):
        expected = model.compute_attention(QUESTION, " ".join(words[window_start : window_start + 16])).weights
        np.testing.assert_allclose(weights[first:end], expected[first - window_start : end - window_start], atol=1e-6)


def test_heatmap_shows_the_weights_and_tokens(get_trained_run):
    attention = spanlab.load(get_trained_run("qanet")).compute_attention(QUESTION, CONTEXT)
    axes = attention.plot_heatmap(start=1, end=4).axes[0]
    np.testing.assert_array_equal(axes.images[0].get_array(), attention.weights[1:4])
    assert [label.get_text() for label in axes.get_yticklabels()] == ["keeps", "$", "5"]


@pytest.mark.parametrize(
    ("name", "context", "message"),
    [("reader", CONTEXT, "not a reader model"), ("facts", CONTEXT, "not a facts model"), ("qanet", " ", "not empty")],
)
def test_unsupported_input_is_refused(name, context, message, get_trained_run):
    with pytest.raises(spanlab.InputError, match=message):
        spanlab.load(get_trained_run(name)).compute_attention(QUESTION, context)
