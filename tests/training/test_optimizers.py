import copy

import pytest
import torch

from spanlab.api.training import build_train_config
from spanlab.config.composition import compose_request
from spanlab.config.schema import TrainerConfig
from spanlab.training.optimizers import BETAS, MOMENTUM, build_optimizer
from spanlab.training.schedules import compute_ema_decay, compute_learning_rate


def test_muon_matches_torch_muon_on_matrices_and_adamw_elsewhere():
    torch.manual_seed(0)
    actual = torch.nn.Sequential(*(torch.nn.Linear(*shape) for shape in ((16, 32), (32, 16), (16, 32))))
    reference, initial = copy.deepcopy(actual), copy.deepcopy(actual)
    optimizers = [
        build_optimizer(TrainerConfig(lr=0.01, weight_decay=0.1), actual, "bf16"),
        torch.optim.Muon(
            [layer.weight for layer in reference],
            0.01,
            weight_decay=0.1,
            momentum=MOMENTUM,
            adjust_lr_fn="match_rms_adamw",
        ),
        torch.optim.AdamW([layer.bias for layer in reference], 0.01, BETAS, weight_decay=0),
    ]
    for _ in range(3):
        for parameter, reference_parameter in zip(actual.parameters(), reference.parameters(), strict=True):
            parameter.grad = torch.randn_like(parameter)
            reference_parameter.grad = parameter.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for parameter, reference_parameter, initial_parameter in zip(
        actual.parameters(), reference.parameters(), initial.parameters(), strict=True
    ):
        assert (parameter - reference_parameter).norm() < 0.03 * (reference_parameter - initial_parameter).norm()


@pytest.mark.parametrize("width", [512, 1024])
def test_muon_output_change_is_bounded_for_wide_matrices(width):
    """Otherwise BiDAF's self-attention diverges at the default rate."""

    def measure_output_change(width):
        torch.manual_seed(0)
        layer, x = torch.nn.Linear(width, width, bias=False), torch.randn(width)
        before = layer(x)
        before.sum().backward()
        build_optimizer(TrainerConfig(weight_decay=0), layer, "fp32").step()
        return (layer(x) - before).square().mean().sqrt()

    assert 0.4 < measure_output_change(width) / measure_output_change(128) < 1.3


def test_muon_accepts_tensor_learning_rate():
    networks = [torch.nn.Linear(16, 16)]
    networks.append(copy.deepcopy(networks[0]))
    for network, rate in zip(networks, (0.1, torch.tensor(0.1)), strict=True):
        optimizer = build_optimizer(TrainerConfig(), network, "fp32")
        for group in optimizer.param_groups:
            group["lr"] = rate
        network(torch.eye(16)).square().sum().backward()
        optimizer.step()
    torch.testing.assert_close(*(network.state_dict() for network in networks))


@pytest.mark.parametrize("total", [100, 10_000])
def test_schedules_scale_with_total_steps(total):
    config = TrainerConfig(lr=1, warmup=0.1, decay=0.5)
    rates = [compute_learning_rate(config, int(fraction * total), total) for fraction in (0.05, 0.3, 0.75)]
    assert rates == pytest.approx([0.5, 1, 0.5], abs=0.11)
    assert 0 < compute_learning_rate(config, total - 1, total) <= 0.02
    assert compute_ema_decay(config, total, total) == pytest.approx(1 - 50 / total)


def test_compute_total_steps():
    assert TrainerConfig(epochs=0.5).compute_total_steps(100) == 50
    assert TrainerConfig(epochs=11, steps=7).compute_total_steps(100) == 7
    assert [TrainerConfig().compute_total_steps(size) for size in (10, 1000)] == [300, 3000]


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_adadelta_matches_torch(weight_decay):
    torch.manual_seed(0)
    actual = torch.nn.Linear(16, 8)
    reference, config = copy.deepcopy(actual), TrainerConfig(optimizer="adadelta", lr=0.5, weight_decay=weight_decay)
    groups = [{"params": [reference.weight], "weight_decay": weight_decay}, {"params": [reference.bias]}]
    optimizers = build_optimizer(config, actual, "fp32"), torch.optim.Adadelta(groups, 0.5)
    for x in torch.randn(3, 4, 16):
        for network, optimizer in zip((actual, reference), optimizers, strict=True):
            optimizer.zero_grad()
            network(x).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(actual.state_dict(), reference.state_dict())


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("model=bidaf trainer.optimizer=adadelta", (0.5, 0)),
        ("model=bidaf trainer.optimizer=adadelta trainer.lr=0.01 trainer.weight_decay=0.05", (0.01, 0.05)),
        ("experiment=gpu_bidaf trainer.optimizer=adadelta", (0.75, 0)),
        ("experiment=paper_bidaf", (0.5, 0)),
        ("experiment=paper_bidaf trainer.optimizer=muon", (4e-3, 0)),
    ],
)
def test_learning_rate_follows_the_optimizer(overrides, expected):
    trainer = build_train_config(compose_request("train", overrides.split())).trainer
    assert (trainer.lr, trainer.weight_decay) == pytest.approx(expected)
