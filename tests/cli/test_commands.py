import shutil
import subprocess
import sys

import pytest
import yaml
from support import EXAMPLE_DIRECTORY, SAMPLE_DIRECTORY, build_record, compose_train_config, read_json_file, run_cli

import spanlab
from spanlab.config.composition import SCHEMAS, compose_request
from spanlab.config.parsing import parse_config
from spanlab.io.paths import get_resource_path

CONFIG_DIRECTORY = get_resource_path("configs")
DEV_PATH = SAMPLE_DIRECTORY / "squad-dev.json"


def list_heavy_imports(*arguments):
    """The heavy libraries that a command loads."""
    script = "import sys; from spanlab.cli.main import main\ntry: main(sys.argv[1:])\nfinally: print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return {"torch", "spacy", "transformers"} & set(process.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("file", sorted(CONFIG_DIRECTORY.glob("*/*.yaml")), ids=lambda file: file.stem)
def test_every_config_composes_from_the_command_in_its_header(file):
    header = next(line for line in file.read_text().splitlines() if line.startswith(("# train", "# evaluate")))
    _, command, *arguments = header.split()
    assert f"{file.parent.name}={file.stem}" in arguments
    request = compose_request(command, [argument.partition(",")[0] for argument in arguments if "=" in argument])
    assert parse_config(SCHEMAS[command], request.settings).data.name


@pytest.mark.parametrize("shape", ["1x8", "2x2", "2x4", "4x2"])
def test_paper_experiments_use_paper_recipe(shape):
    config = compose_train_config(f"experiment=paper_qanet_{shape}")
    model, trainer = config.model, config.trainer
    assert (f"{model.blocks}x{model.heads}", model.chars, model.match_features, model.max_answer) == (
        shape,
        "pool",
        False,
        15,
    )
    assert (trainer.optimizer, trainer.lr, trainer.batch_size, trainer.ema, trainer.patience) == (
        "adadelta",
        0.5,
        64,
        0.999,
        None,
    )
    assert (config.data.name, trainer.crop, model.no_answer_weight, model.char_features) == (
        "squad2_paper",
        None,
        1,
        200,
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train trainer.lrr=1", "trainer.lrr is not a setting: did you mean trainer.lr?"),
        ("train +trainer.lrr=1", "trainer.lrr is not a setting: did you mean trainer.lr?"),
        ("train modle=bidaf", "did you mean model?"),
        ("train model=bidaf model.blocks=2", "model.blocks is not a setting of this model, only of qanet"),
        ("train model=qnet", "model=qnet is not known: choose from"),
        ("train model.heads=3", "model.heads=3 does not divide the width 128"),
        ("train model.heads=many", "model.heads"),
        ("train model.heads=2,4", "-m"),
        ("train trainer.epochs=0", "trainer.epochs=0.0 must be above 0"),
        ("train data.train=absent.json vectors=none", "data.train: no file absent.json"),
        ("train data.train=it's.json", "cannot parse"),
        ("train vectors=absent.txt", "vectors=absent.txt is not a file"),
        (f"train data.dev={DEV_PATH} vectors=none", "no train data"),
        (f"train model=facts data.train={DEV_PATH} vectors=none", "no labelled facts"),
        ("train data=squad2_paper_test", "is a test set: use it with evaluate"),
        ("train data=null", "data=null is not a name"),
        ("train resume=absent", "not a run's directory"),
        ("train device=tpu", "device=tpu is not known"),
        ("evaluate checkpont=x", "did you mean checkpoint?"),
        ("evaluate", "pass either checkpoint=RUN or predictions=FILE"),
        ("evaluate checkpoint=runs/absent", "runs/absent holds no saved model"),
        (f"evaluate predictions=absent.json data.dev={DEV_PATH}", "predictions: no file absent.json"),
        (f"evaluate predictions={DEV_PATH} data.dev={DEV_PATH}", "no prediction for any question"),
        ("evaluate checkpoint=x thresholds.no_answer=high", "not a number or fitted"),
        ("check absent.json", "no file absent.json"),
        ("predict runs/absent --question q --context-file absent.txt", "no file absent.txt"),
    ],
)
def test_invalid_arguments_give_one_line_error_and_write_no_files(
    command, message, run_cli_expecting_error, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert message in run_cli_expecting_error(*command.split()).replace(f"{tmp_path}/", "")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_training_on_sample_prints_notice(get_tiny_model_args, capsys):
    run_cli("train", *get_tiny_model_args("qanet"), "trainer.steps=1")
    lines = capsys.readouterr().out.splitlines()
    assert "bundled sample" in lines[0] and "means little" in lines[-1] and "train model=qanet data=squad2" in lines[-1]


def test_prepare_names_the_bundled_sample(capsys):
    run_cli("prepare")
    assert "bundled sample" in capsys.readouterr().out.splitlines()[0]


def test_results_are_never_overwritten(get_tiny_model_args, get_trained_run, run_cli_expecting_error):
    directory = get_trained_run("qanet")
    before = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    for command in (
        ["train", *get_tiny_model_args("qanet")],
        ["train", "-m", "seed=1,2"],
        ["evaluate", f"checkpoint={directory}"],
    ):
        assert "never overwritten" in run_cli_expecting_error(*command, f"out={directory}")
    run_cli("train", f"resume={directory}")
    assert before == {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_unlabelled_questions_get_predictions_and_no_score(get_trained_run, write_json_file, tmp_path, capsys):
    data = write_json_file([build_record(id=name) | {"answers": []} for name in ("a", "a")])
    run_cli("evaluate", f"checkpoint={get_trained_run('qanet')}", f"data.dev={data}", f"out={tmp_path / 'out'}")
    assert list(read_json_file(tmp_path / "out/predictions.json")) == ["a", "a#2"]
    assert "f1" not in read_json_file(tmp_path / "out/metrics.json") and "no score" in capsys.readouterr().out


def test_run_writes_submission_and_no_answer_scores(get_trained_run, write_json_file, tmp_path):
    directory = get_trained_run("qanet")
    scores = read_json_file(directory / "no_answer_scores.json")
    for detail in read_json_file(directory / "details.jsonl"):
        assert (scores[detail["id"]] > 0.5) == (detail["text"] == "") and 0 <= scores[detail["id"]] <= 1
    files = [f"predictions={directory / 'predictions.json'}", f"no_answer_scores={directory / 'no_answer_scores.json'}"]
    run_cli("evaluate", *files, f"data.dev={DEV_PATH}", f"out={tmp_path / 'again'}")
    assert read_json_file(tmp_path / "again/metrics.json")["f1"] == read_json_file(directory / "metrics.json")["f1"]

    texts = {"b": 'said "no",\nthen', "a": "=1+1", "c": ""}
    data = write_json_file([build_record(id=name) for name in texts])
    run_cli(
        "evaluate", f"predictions={write_json_file(texts, 'texts.json')}", f"data.dev={data}", f"out={tmp_path / 'out'}"
    )
    expected = b'Id,Predicted\r\nb,"said ""no"",\nthen"\r\na,\'=1+1\r\nc,\r\n'
    assert (tmp_path / "out/submission.csv").read_bytes() == expected


def test_untrusted_run_cannot_read_environment_or_run_code(get_trained_run, tmp_path, run_cli_expecting_error):
    directory = shutil.copytree(get_trained_run("qanet"), tmp_path / "run")
    (tmp_path / "evil.py").write_text("raise SystemError")
    config = (directory / "config.yaml").read_text().replace("plugins: []", f"plugins: [{tmp_path / 'evil.py'}]")
    (directory / "config.yaml").write_text(config)
    run_cli("evaluate", f"checkpoint={directory}")
    run_cli("train", f"resume={directory}")
    (directory / "config.yaml").write_text(config.replace("dev: null", "dev: ${oc.env:HOME}"))
    assert "interpolation" in run_cli_expecting_error("evaluate", f"checkpoint={directory}")


def test_heavy_libraries_load_only_when_needed(get_tiny_model_args, get_trained_run):
    predictions = get_trained_run("qanet") / "predictions.json"
    assert (
        list_heavy_imports("train", "--help")
        == list_heavy_imports("evaluate", f"predictions={predictions}", f"data.dev={DEV_PATH}")
        == set()
    )
    assert list_heavy_imports("check", DEV_PATH) == set()
    assert list_heavy_imports("train", *get_tiny_model_args("qanet"), "trainer.steps=1") == {"torch"}


def test_example_model_trains_evaluates_and_answers(tmp_path):
    plugin = EXAMPLE_DIRECTORY / "tiny_reader.py"
    run_cli(
        "train",
        "--config-dir",
        EXAMPLE_DIRECTORY,
        f"plugins={plugin}",
        "experiment=tiny",
        "trainer.steps=20",
        f"out={tmp_path / 'run'}",
    )
    run_cli("evaluate", f"plugins={plugin}", f"checkpoint={tmp_path / 'run'}", f"out={tmp_path / 'again'}")
    assert read_json_file(tmp_path / "again/metrics.json") == read_json_file(tmp_path / "run/metrics.json")
    assert read_json_file(tmp_path / "run/model/model.json")["model"]["layers"] == 2
    assert spanlab.load(tmp_path / "run", plugins=[plugin]).answer("Who?", "Ida keeps bees.").n_best


def test_hydra_flags_and_settings_go_through_the_adapter(get_tiny_model_args, tmp_path, capsys):
    run_cli("train", "model=bidaf", "--cfg", "job")
    assert yaml.safe_load(capsys.readouterr().out)["model"]["name"] == "bidaf"
    arguments = [*get_tiny_model_args("qanet"), "trainer.steps=1", "data.dev_limit=2", "seed=1,2"]
    run_cli("train", *arguments, "hydra.mode=MULTIRUN", f"out={tmp_path}")
    assert [read_json_file(tmp_path / job / "run.json")["seed"] for job in "01"] == [1, 2]


def test_experiment_file_may_interpolate_hydras_choices(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nout: runs/${hydra:runtime.choices.model}")
    request = compose_request("train", ["experiment=mine", "model=bidaf"], config_directory=str(tmp_path))
    assert request.settings["out"] == "runs/bidaf"
