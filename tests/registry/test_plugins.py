"""Models defined outside the package, in a file or in the calling process."""

import copy
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from support import EXAMPLE_DIRECTORY, compose_train_config, load_resume_weights, read_json_file, run_cli
from torch import nn

import spanlab
from spanlab.models.configs import QANetConfig
from spanlab.models.qanet import QANet
from spanlab.registry.plugins import load_plugins

SETTINGS = {"trainer": {"steps": 3, "validations": 1}, "data": {"dev_limit": 4}, "device": "cpu", "precision": "fp32"}
TINY_QANET = {"hidden": 16, "heads": 2, "char_features": 8}
SIBLING_PLUGIN = """
from dataclasses import dataclass
import spanlab
from helper import WIDTH
from spanlab.models.configs import QANetConfig

@dataclass
class Config(QANetConfig):
    name: str = "{name}"
    hidden: int = WIDTH

spanlab.register(Config, object)
"""


@dataclass
class CustomConfig(QANetConfig):
    name: str = "custom"


def train_custom_model(name="custom", model=None, **settings):
    return spanlab.train_model(model={"name": name, **TINY_QANET, **(model or {})}, **SETTINGS | settings)


def read_losses(run):
    return [entry["train/loss"] for entry in read_json_file(Path(run, "history.jsonl")) if "train/loss" in entry]


def write_sibling_plugin(directory, name, width):
    directory.mkdir(exist_ok=True)
    (directory / "helper.py").write_text(f"WIDTH = {width}")
    (directory / "plugin.py").write_text(SIBLING_PLUGIN.format(name=name))
    return directory / "plugin.py"


def test_subclass_inherits_the_nearest_registered_recipe():
    @dataclass
    class ChildConfig(CustomConfig):
        name: str = "child"

    spanlab.register(CustomConfig, QANet, recipe={"clip": 2})
    spanlab.register(ChildConfig, QANet)
    assert compose_train_config("model=child").trainer == compose_train_config("model=qanet", "trainer.clip=2").trainer
    assert compose_train_config("model=child", "trainer.clip=1").trainer.clip == 1


def test_registering_again_replaces_the_model_but_not_a_loaded_one():
    class NegatedQANet(QANet):
        def forward(self, batch):
            logits = super().forward(batch)
            return logits._replace(start=-logits.start)

    spanlab.register(CustomConfig, QANet)
    run = train_custom_model()
    model = run.load_model()
    expected = model.answer("Who?", "Ida keeps bees.")
    spanlab.register(CustomConfig, NegatedQANet)
    assert model.answer("Who?", "Ida keeps bees.") == expected != run.load_model().answer("Who?", "Ida keeps bees.")


@pytest.mark.parametrize(
    ("config", "network", "message"),
    [
        (type("Plain", (QANetConfig,), {"name": "plain"}), QANet, "needs the @dataclass decorator"),
        (dataclass(type("Unannotated", (QANetConfig,), {"name": "mine"})), QANet, "needs a name of its own"),
        (dataclass(type("Unnamed", (CustomConfig,), {})), QANet, "needs a name of its own"),
        (QANetConfig, QANet, "is the name of a built-in model"),
        (CustomConfig(), QANet, "needs a subclass of a class in spanlab.models.configs"),
        (CustomConfig, None, "needs a network class"),
    ],
)
def test_invalid_registration_is_refused(config, network, message):
    with pytest.raises(spanlab.InputError, match=message):
        spanlab.register(config, network)


def test_each_plugin_imports_its_own_sibling_and_sees_edits(tmp_path):
    paths = [write_sibling_plugin(tmp_path / name, name, width) for name, width in (("a", 16), ("b", 32))]
    load_plugins(paths)
    assert [compose_train_config(f"model={name}").model.hidden for name in "ab"] == [16, 32]
    load_plugins([write_sibling_plugin(tmp_path / "a", "a", 64)], reload=True)
    assert compose_train_config("model=a").model.hidden == 64


def test_two_files_with_one_model_name_are_refused(tmp_path):
    with pytest.raises(spanlab.InputError, match="both register a model called 'same'"):
        load_plugins([write_sibling_plugin(tmp_path / name, "same", 16) for name in "ab"])


def test_tied_weights_stay_tied_through_training_and_loading():
    class TiedQANet(QANet):
        def __init__(self, config, inputs):
            super().__init__(config, inputs)
            self.end.weight = self.start.weight

    spanlab.register(CustomConfig, TiedQANet)
    run = train_custom_model()
    network = run.load_model().model.network
    assert network.end.weight is network.start.weight
    assert torch.equal(network.end.weight, torch.load(Path(run, "resume.pt"))["parts"]["average"]["start.weight"])


def test_training_and_loading_leave_the_callers_module_unchanged():
    highway = nn.Linear(16, 16)
    expected = copy.deepcopy(highway.state_dict())

    def build_network(config, inputs):
        network = QANet(config, inputs)
        network.embedding.highway = highway
        return network

    spanlab.register(CustomConfig, build_network)
    trained_highway = train_custom_model().load_model().model.network.embedding.highway
    assert not torch.equal(trained_highway.weight, highway.weight)
    torch.testing.assert_close(highway.state_dict(), expected, atol=0, rtol=0)


def test_auxiliary_loss_is_added_and_trains_its_head():
    plugin, runs = EXAMPLE_DIRECTORY / "auxiliary_loss.py", []
    for weight in (0, 1, 2):
        runs.append(train_custom_model("qanet_answerable", {"answerable_weight": weight, "dropout": 0}, plugins=plugin))
    baseline, single, double = (read_losses(run)[0] for run in runs)
    assert baseline == read_losses(train_custom_model("qanet", {"dropout": 0}))[0] < single
    assert double - baseline == pytest.approx(2 * (single - baseline), rel=1e-4)
    biases = [load_resume_weights(run.output_directory)["answerable_head.bias"] for run in runs]
    assert not torch.equal(biases[0], biases[1])


def test_subclass_with_a_new_head_initializes_from_its_parents_run(get_trained_run):
    parent = spanlab.Run(get_trained_run("qanet"))
    plugin = EXAMPLE_DIRECTORY / "auxiliary_loss.py"
    run = spanlab.train_model(**SETTINGS | {"data": None}, model="qanet_answerable", plugins=plugin, init=parent)
    assert read_json_file(Path(run, "history.jsonl"))[0]["dev/best_f1"] == parent.metrics["best_f1"]


def test_new_kind_of_model_trains_evaluates_answers_and_reports(write_json_file, run_cli_expecting_error, tmp_path):
    labels = {
        f"Are the {noun} {adjective}": answer
        for adjective, answer in (("red", "yes"), ("blue", "no"))
        for noun in "abcd"
    }
    data = write_json_file(
        [{"question": text, "context": "They are.", "answer": label} for text, label in labels.items()]
    )
    plugin, out = f"plugins={EXAMPLE_DIRECTORY / 'yes_no_classifier.py'}", tmp_path / "run"
    run_cli("train", plugin, "model=yes_no", f"data.train={data}", f"data.dev={data}", f"out={out}")
    run = spanlab.Run(out)
    assert run.metrics["exact"] == 100 and run.config["trainer"]["lr"] == 0.03
    assert spanlab.evaluate_model(checkpoint=run).predictions == run.predictions
    assert [answer.text for answer in run.load_model().answer(list(labels), "They are.")] == list(labels.values())
    assert "<td>100.00</td>" in spanlab.write_report(run, out=tmp_path / "report.html").read_text()
    for arguments in (["train", "model=yes_no"], ["evaluate", f"checkpoint={out}"]):
        assert "has no effect" in run_cli_expecting_error(*arguments, plugin, "thresholds.no_answer=1")
