import json
import os
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support import TINY_MODEL_SETTINGS, get_tiny_encoder, run_cli, write_tiny_encoder

from spanlab.cli.main import main
from spanlab.registry.models import MODEL_SPECS
from spanlab.registry.plugins import LOADED_PLUGINS

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    """A temporary cache and working directory, and one thread, which is the fastest for tiny models."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPANLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.chdir(tmp_path_factory.mktemp("work"))
        import torch

        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def restore_registry():
    """Models and plug-ins that a test registers are removed after it."""
    snapshots = [(table, dict(table)) for table in (MODEL_SPECS, LOADED_PLUGINS)]
    yield
    for table, snapshot in snapshots:
        table.clear()
        table.update(snapshot)


@pytest.fixture(scope="session")
def get_published_reader(get_tiny_model_args, tmp_path_factory):
    """A transformers directory whose random reader always prefers "no answer", or never does."""
    from transformers import AutoModelForQuestionAnswering

    @cache
    def write_reader(abstains):
        directory = shutil.copytree(
            get_tiny_encoder(get_tiny_model_args), tmp_path_factory.mktemp("published") / "reader"
        )
        model = AutoModelForQuestionAnswering.from_pretrained(directory)
        model.bert.embeddings.word_embeddings.weight.data[0, 0] = 100  # marks [CLS] in channel 0
        model.qa_outputs.weight.data[:, 0] = 1 if abstains else -1
        model.save_pretrained(directory)
        return directory

    return write_reader


@pytest.fixture
def use_two_threads():
    import torch

    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def get_tiny_model_args(tmp_path_factory):
    """The `train` arguments for a tiny model of each kind, on the CPU in fp32."""
    encoders = {}

    def get_arguments(name):
        extra = []
        if name.startswith(("reader", "fact_encoder")):
            family = name.partition("-")[2] or "bert"
            if family not in encoders:
                encoders[family] = write_tiny_encoder(tmp_path_factory.mktemp(family), family)
            name, extra = name.partition("-")[0], [f"model.encoder={encoders[family]}"]
        return [*TINY_MODEL_SETTINGS[name].split(), *extra, "device=cpu", "precision=fp32"]

    return get_arguments


@pytest.fixture(scope="session")
def get_trained_run(get_tiny_model_args, tmp_path_factory):
    """The directory of a short run, trained once for all tests."""
    runs = {}

    def get_run(name, *extra):
        if (name, extra) not in runs:
            out = tmp_path_factory.mktemp("run") / name
            run_cli(
                "train", *get_tiny_model_args(name), "trainer.steps=12", "trainer.validations=2", *extra, f"out={out}"
            )
            runs[name, extra] = out
        return runs[name, extra]

    return get_run


@pytest.fixture
def run_cli_expecting_error(capsys):
    """Runs a command that must fail in one line, and returns that line."""

    def run_command(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run_command


@pytest.fixture
def write_json_file(tmp_path):
    """Saves a value as JSON."""

    def write_value(value, name="data.json"):
        (tmp_path / name).write_text(json.dumps(value))
        return tmp_path / name

    return write_value


@pytest.fixture(scope="session")
def real_data_directory():
    directory = Path(os.environ.get("SPANLAB_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not directory.is_dir():
        pytest.skip("SPANLAB_TEST_DATA does not point at the real data")
    return directory


@pytest.fixture
def crash_at_step():
    """Within the block, training raises MemoryError at `step`, without saving."""
    from spanlab.training.trainer import Trainer

    @contextmanager
    def expect_crash(step):
        run_step = Trainer.run_step

        def run_step_or_crash(trainer, batch):
            if trainer.state.step == step:
                raise MemoryError
            run_step(trainer, batch)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError):
            patch.setattr(Trainer, "run_step", run_step_or_crash)
            yield

    return expect_crash


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so it ends with the module, before any test that needs its own."""
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A browser tab. An error in its script fails the test."""
    errors = []
    with browser.new_page() as tab:
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []
