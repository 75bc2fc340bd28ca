import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import build_record, build_untrained_state

from spanlab.features.tokens import Tokens
from spanlab.features.windows import Windows
from spanlab.models.layers import SpanLogits
from spanlab.tasks.crops import Cropper
from spanlab.tasks.task import Crop


@given(data=st.data(), lengths=st.lists(st.integers(0, 30), min_size=1, max_size=4), size=st.integers(1, 20))
def test_crop_is_within_window_contains_answer_and_is_batch_invariant(data, lengths, size):
    cropper = Cropper(Tokens(None, np.random.default_rng(0).integers(9, size=200), None, None))
    rows, length = np.arange(len(lengths)), np.array(lengths)
    windows = Windows(rows, 40 * rows, length, 40 * rows + 35, rows, rows, rows)
    spans = [sorted(data.draw(st.integers(0, max_position)) for _ in "ab") for max_position in lengths]
    labels = np.array([[first, last * bool(first), 0] for first, last in spans])

    cropped, shifted_labels = cropper(windows, labels, size, 1)
    fits = labels[:, 1] - labels[:, 0] < size
    assert (cropped.length == np.where(fits, np.minimum(length, size), length)).all()
    assert ((windows.start <= cropped.start) & (cropped.start + cropped.length <= windows.start + length)).all()
    has_answer = labels[:, 0] > 0
    assert ((shifted_labels[:, 0] > 0) == has_answer).all() and (shifted_labels[:, 1] <= cropped.length).all()
    assert (cropped.start[:, None] + shifted_labels[:, :2] == windows.start[:, None] + labels[:, :2])[has_answer].all()
    assert cropper(windows[rows[-1:]], labels[-1:], size, 1)[0].start == cropped.start[-1]


@pytest.mark.parametrize("seed", range(3))
def test_crop_of_unanswerable_question_contains_question_words(seed, get_tiny_model_args, write_json_file):
    context = "the x " * 40 + "Ida keeps bees " + "the y " * 40
    file = write_json_file([build_record("Who keeps the bees?", context) | {"answers": [], "is_impossible": True}])
    batch, _ = build_untrained_state(get_tiny_model_args("qanet"), file).dataset.collate(np.array([0]), Crop(16, seed))
    assert batch.passage.mask.shape == (1, 16) and (batch.passage.match[0, :, 3] == 1).sum() == 2


def test_only_unanswerable_questions_take_the_no_answer_weight(get_tiny_model_args, write_json_file):
    file = write_json_file([build_record(context="Ida " + "x " * 20), build_record() | {"answers": []}])
    model, rows, _ = build_untrained_state(
        [*get_tiny_model_args("qanet"), "model.window=16", "model.no_answer_weight=3"], file
    )
    _, labels = rows.collate(np.arange(3), None)
    assert (labels.start.tolist(), labels.weight.tolist()) == ([1, 0, 0], [1, 1, 3])
    assert model.task.compute_loss(SpanLogits(*torch.zeros(2, 3, 16)), labels).item() == pytest.approx(
        5 * 2 * np.log(16)
    )
