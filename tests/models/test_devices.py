"""CUDA against the CPU, and what can be checked of the CUDA path without a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import ALL_MODELS, MAIN_MODELS, build_untrained_state, compose_train_config, read_json_file, run_cli
from torch._subclasses import FakeTensorMode
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from spanlab.errors import InputError
from spanlab.models import facts, layers
from spanlab.runtime.cuda_graphs import is_replayable
from spanlab.runtime.device import Runtime
from spanlab.runtime.distributed import DistributedContext
from spanlab.training.data_loader import Batch, TrainDataLoader
from spanlab.training.train_step import TrainStep

ROW_INDICES = np.arange(0, 30, 4)


def requires_cuda(test):
    return pytest.mark.cuda(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")(test))


def list_trained_weights(network):
    return [weight for weight in network.parameters() if weight.requires_grad]


@pytest.fixture
def use_static_shapes(monkeypatch):
    """The CPU then runs the code of a GPU."""
    for module in (layers, facts):
        monkeypatch.setattr(module, "can_skip_padding", lambda _: False)


def build_step_and_batches(arguments, runtime, steps=3):
    model, dataset, _ = build_untrained_state(arguments)
    loader = TrainDataLoader(
        dataset,
        replace(compose_train_config(*arguments).trainer, micro_tokens=512, steps=steps),
        0,
        DistributedContext(),
    )
    return TrainStep(model, loader, runtime), list(loader.iterate_batches(0, runtime.device))


@pytest.mark.parametrize("name", ALL_MODELS)
def test_forward_and_backward_have_no_host_transfer(name, get_tiny_model_args):
    """A fake tensor has no values to read, and refuses to mix with one from another device."""
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    batch = dataset.collate(ROW_INDICES, None)
    network = model.network.to("meta").train()
    with FakeTensorMode(allow_non_fake_inputs=True):
        inputs, labels = tree_map_only(torch.Tensor, lambda tensor: torch.empty_like(tensor, device="meta"), batch)
        loss = model.task.compute_loss(network(inputs), labels)
        gradients = torch.autograd.grad(
            loss, list_trained_weights(network)
        )  # fails on a weight that DDP would wait for
    assert {tensor.device.type for tensor in (loss, *gradients)} == {"meta"}


@pytest.mark.parametrize("name", MAIN_MODELS)
def test_train_step_does_not_synchronize(name, get_tiny_model_args, use_static_shapes):
    class OperationRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            operation_names.add(function.overloadpacket.__name__)
            return function(*arguments, **(keywords or {}))

    operation_names = set()
    train_step, batches = build_step_and_batches(get_tiny_model_args(name), Runtime.select("cpu", "fp32"))
    with OperationRecorder():
        for step, batch in enumerate(batches):
            train_step(batch, step)
    assert "_fused_adamw_" in operation_names
    assert not operation_names & {
        "_local_scalar_dense",
        "item",
        "is_nonzero",
        "nonzero",
        "masked_select",
        "equal",
        "_unique2",
    }


@pytest.mark.parametrize("name", ALL_MODELS)
def test_equal_shapes_dispatch_equal_operations(name, get_tiny_model_args, use_static_shapes):
    """What a CUDA graph relies on: neither the step nor the batch's values reach an operation as a plain number."""

    class OperationRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            argument_shapes = tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (arguments, keywords))
            if function.namespace == "aten":
                traces[-1].append((function, argument_shapes))
            return function(*arguments, **(keywords or {}))

    def record_update(parts):
        traces.append([])
        with OperationRecorder():
            return train_step._update_weights(parts)

    train_step, _ = build_step_and_batches(get_tiny_model_args(name), Runtime.select("cpu", "fp32"))
    train_step.lr_tensor, train_step.graph_runner, traces = torch.zeros(()), record_update, []
    for step, row_indices in enumerate((ROW_INDICES, ROW_INDICES, ROW_INDICES[::-1])):
        train_step(Batch([train_step.loader.dataset.collate(row_indices, None)], len(row_indices), 0, True), step)
    assert is_replayable(train_step.network) and len(traces[1]) > 100 and traces[1] == traces[2]


def test_loss_scaler_preserves_gradient_and_backs_off_on_overflow(get_tiny_model_args):
    def run_update(scale, factor=1):
        train_step, batches = build_step_and_batches(get_tiny_model_args("qanet"), Runtime.select("cpu", "fp32"))
        train_step.scaler = scale and torch.amp.GradScaler("cpu", scale)
        train_step.is_loss_scale_settled = True
        train_step.parameters[0].register_hook(lambda gradient: gradient * factor)
        return train_step, train_step(batches[0], 0)

    (_, expected), (_, scaled), (overflowed, loss_and_norm) = (
        run_update(None),
        run_update(1024),
        run_update(1024, torch.inf),
    )
    torch.testing.assert_close(scaled, expected)
    assert not loss_and_norm[1].isfinite() and overflowed.has_finite_weights()
    assert overflowed.scaler.get_scale() == 512


def test_first_fp16_step_lowers_the_loss_scale_until_it_can_update(get_tiny_model_args):
    train_step, batches = build_step_and_batches(get_tiny_model_args("qanet"), Runtime.select("cpu", "fp32"))
    train_step.scaler = torch.amp.GradScaler("cpu", 2.0**30)
    train_step.parameters[0].register_hook(lambda gradient: gradient.half().float())
    assert train_step(batches[0], 0).isfinite().all() and train_step.scaler.get_scale() < 2.0**30


def test_torchrun_refuses_mps(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    with pytest.raises(InputError, match="cannot synchronize gradients on MPS"):
        DistributedContext.initialize("auto")


@pytest.mark.parametrize("name", ALL_MODELS)
def test_fp16_does_not_overflow(name, get_tiny_model_args):
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    network, inputs, labels = (
        model.network.eval(),
        dataset.collate(ROW_INDICES, None)[0],
        dataset.collate(ROW_INDICES, None)[1],
    )
    with torch.autocast("cpu", torch.float16), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        fp16_loss = model.task.compute_loss(network(inputs), labels)
        fp16_loss.backward()
    assert fp16_loss.item() == pytest.approx(model.task.compute_loss(network(inputs), labels).item(), rel=0.01)
    assert all(weight.grad.isfinite().all() for weight in list_trained_weights(network))


def test_batches_depend_only_on_step(get_tiny_model_args):
    loader = TrainDataLoader(
        build_untrained_state(get_tiny_model_args("qanet")).dataset,
        compose_train_config(*get_tiny_model_args("qanet"), "trainer.steps=40").trainer,
        0,
        DistributedContext(),
    )
    all_batches, later_batches = (
        list(loader.iterate_batches(first_step, torch.device("cpu"))) for first_step in (0, 25)
    )
    torch.testing.assert_close(all_batches[25:], later_batches, atol=0, rtol=0)
    widths = [batch.micro_batches[0][0].passage.mask.size(1) for batch in all_batches]
    assert len(widths) == 40 and max(widths[:32]) == 48 < max(widths[32:])


def test_prefetch_worker_has_one_intra_op_thread(get_tiny_model_args, monkeypatch, use_two_threads):
    loader = TrainDataLoader(
        build_untrained_state(get_tiny_model_args("qanet")).dataset,
        compose_train_config(*get_tiny_model_args("qanet"), "trainer.steps=2").trainer,
        0,
        DistributedContext(),
    )
    monkeypatch.setattr(loader, "_build_batch", lambda *_: torch.get_num_threads())
    assert list(loader.iterate_batches(0, torch.device("cpu"))) == [1, 1] and torch.get_num_threads() == 2


@pytest.mark.parametrize("name", ALL_MODELS)
def test_loss_and_gradient_are_invariant_to_bucket_padding(name, get_tiny_model_args):
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    network, (inputs, labels) = model.network.eval(), dataset.collate(ROW_INDICES, None)
    losses = [model.task.compute_loss(network(batch), labels) for batch in (inputs, inputs.pad_to_bucket())]
    expected, actual = ([loss, *torch.autograd.grad(loss, list_trained_weights(network))] for loss in losses)
    torch.testing.assert_close(expected, actual, atol=1e-4, rtol=1e-4)


def test_replayable_is_not_inherited(get_tiny_model_args):
    network = build_untrained_state(get_tiny_model_args("qanet")).model.network
    assert is_replayable(network)
    network.__class__ = type("Mine", (type(network),), {})
    assert not is_replayable(network)


def test_qanet_compiles_as_one_graph(get_tiny_model_args):
    model, dataset, _ = build_untrained_state(get_tiny_model_args("qanet"))
    network, inputs = model.network.eval(), dataset.collate(ROW_INDICES, None)[0]
    torch.testing.assert_close(torch.compile(network, fullgraph=True, backend="eager")(inputs), network(inputs))


@requires_cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("fp16", 2e-2), ("bf16", 5e-2)])
@pytest.mark.parametrize("name", ALL_MODELS)
def test_cuda_agrees_with_the_cpu(name, precision, tolerance, get_tiny_model_args):
    model, dataset, _ = build_untrained_state(get_tiny_model_args(name))
    batch, runtime = dataset.collate(ROW_INDICES, None), Runtime.select("cuda", precision)
    with torch.no_grad():
        expected = model.task.compute_loss(model.network.eval()(batch[0]), batch[1])
        inputs, labels = runtime.move_to_device(batch)
        with runtime.autocast():
            actual = model.task.compute_loss(model.network.cuda()(inputs), labels)
    assert actual.item() == pytest.approx(expected.item(), rel=tolerance)


@requires_cuda
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", MAIN_MODELS)
def test_cuda_train_step_does_not_synchronize(name, precision, get_tiny_model_args):
    train_step, batches = build_step_and_batches(get_tiny_model_args(name), Runtime.select("cuda", precision))
    train_step(batches[0], 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss_and_norm = train_step(batches[1], 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    # In fp16 a gradient may overflow.
    assert (loss_and_norm[0] if precision == "fp16" else loss_and_norm).isfinite().all()


@requires_cuda
@pytest.mark.parametrize(
    ("name", "optimizer", "precision"),
    [(name, "adadelta", "fp32") for name in ALL_MODELS]
    + [("qanet", "muon", "fp32"), ("qanet", "adamw", "fp32"), ("qanet", "adadelta", "fp16")],
)
def test_graph_replay_equals_eager_updates(name, optimizer, precision, get_tiny_model_args):
    """With dropout, a decaying learning rate, accumulation, and alternating shapes."""
    losses, changes = [], []
    for graphs in (False, True):
        settings = [f"trainer.graphs={graphs}", f"trainer.optimizer={optimizer}"]
        settings.append(f"trainer.lr={1 if optimizer == 'adadelta' else 1e-3}")
        train_step, batches = build_step_and_batches(
            [*get_tiny_model_args(name), *settings], Runtime.select("cuda", precision), steps=24
        )
        before = parameters_to_vector(train_step.ema_network.parameters())
        losses.append(torch.stack([train_step(batches[step % 8], step)[0] for step in range(24)]))
        changes.append(parameters_to_vector(train_step.ema_network.parameters()) - before)
    assert train_step.graph_runner.graphs
    torch.testing.assert_close(*losses, atol=0, rtol=5e-3)
    assert (changes[0] - changes[1]).norm() < 0.05 * changes[0].norm()


@requires_cuda
@pytest.mark.parametrize("optimizer", ["muon", "adamw", "adadelta"])
@pytest.mark.parametrize("devices", [["cpu", "cuda"], ["cuda", "cpu"], ["cuda", "cuda"]], ids="-".join)
def test_each_optimizer_resumes_across_devices(devices, optimizer, get_tiny_model_args, tmp_path, crash_at_step):
    settings = [
        *get_tiny_model_args("bidaf"),
        f"trainer.optimizer={optimizer}",
        "trainer.steps=40",
        "trainer.save_every=20",
    ]
    with crash_at_step(20):
        run_cli("train", *settings, "trainer.validations=1", f"device={devices[0]}", f"out={tmp_path}")
    run_cli("train", f"resume={tmp_path}", f"device={devices[1]}", f"trainer.graphs={devices[1] == 'cuda'}")
    metadata = read_json_file(tmp_path / "run.json")
    assert [segment["device"] for segment in metadata["hardware"]] == devices and metadata["steps"] == 40


@requires_cuda
@pytest.mark.parametrize("name", MAIN_MODELS)
def test_evaluate_reproduces_validation_on_cuda(name, get_trained_run, tmp_path):
    directory = get_trained_run(name, "device=cuda", "precision=auto")
    run_cli("evaluate", f"checkpoint={directory}", "device=cuda", f"out={tmp_path}")
    assert read_json_file(tmp_path / "predictions.json") == read_json_file(directory / "predictions.json")


@requires_cuda
@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("name", MAIN_MODELS)
def test_cuda_trains_and_the_cpu_resumes(name, precision, get_tiny_model_args, tmp_path, crash_at_step):
    with crash_at_step(50):
        settings = [
            "device=cuda",
            f"precision={precision}",
            "trainer.steps=52",
            "trainer.save_every=50",
            "trainer.patience=null",
        ]
        run_cli("train", *get_tiny_model_args(name), *settings, f"out={tmp_path}")
    run_cli("train", f"resume={tmp_path}", "device=cpu", "precision=fp32")
    assert [segment["device"] for segment in read_json_file(tmp_path / "run.json")["hardware"]] == ["cuda", "cpu"]
    losses = [entry["train/loss"] for entry in read_json_file(tmp_path / "history.jsonl") if "train/loss" in entry]
    assert np.mean(losses[-10:]) < np.mean(losses[:5])
