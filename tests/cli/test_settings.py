"""A setting applies as it was typed, or is refused by name."""

import pytest
from support import SAMPLE_DIRECTORY, compose_train_config, run_cli

import spanlab
from spanlab.config.schema import TrainerConfig
from spanlab.training.defaults import resolve_defaults

DEV_PATH = SAMPLE_DIRECTORY / "squad-dev.json"


@pytest.mark.parametrize(
    ("command", "refused", "requirement"),
    [
        ("train model=bidaf", "model.heads=8", "model.self_attention=true"),
        ("train model.chars=none", "model.char_features=8", "model.chars=cnn"),
        ("train model.match_features=false", "model.match_details=false", "model.match_features=true"),
        ("train", "model.unit_vectors=false", "pretrained vectors"),
        ("train", "thresholds.read=0.3", "model=facts"),
        ("train model=facts", "thresholds.no_answer=1", "a span model"),
        ("train model=facts", "trainer.crop=48", "a span model"),
        ("train trainer.crop=null", "trainer.crop_share=0.5", "trainer.crop"),
        ("train trainer.steps=2", "trainer.epochs=2", "trainer.steps=null"),
        ("train trainer.epochs=2", "trainer.least_steps=5", "trainer.epochs=null"),
        ("train trainer.batch_size=2", "trainer.batch_tokens=64", "trainer.batch_size=null"),
        ("train trainer.validations=2", "trainer.patience=2", "trainer.validations above 2"),
        ("train device=cpu", "trainer.graphs=true", "device=cuda"),
        ("train data=hotpot_sample", "model.no_answer_weight=2", "unanswerable questions"),
        ("train model.window=64", "model.overlap=33", "model.window=66"),
        ("train", "model.max_question=300", "model.window=600"),
        ("evaluate checkpoint={reader}", "thresholds.read=0.2", "facts=RUN"),
        ("evaluate checkpoint={reader} facts=all", "thresholds.paragraphs=2", "facts=RUN"),
        ("evaluate checkpoint={reader} facts=gold", "thresholds.score=0.3", "facts=RUN"),
        ("evaluate checkpoint={reader}", "data.train_limit=3", "train command"),
        ("evaluate checkpoint={facts}", "thresholds.read=0.3", "a reader"),
        ("evaluate checkpoint={facts}", "model.window=64", "a span model"),
        ("evaluate predictions=p.json", "thresholds.score=0.3", "checkpoint="),
        ("evaluate predictions=p.json", "model.max_answer=3", "checkpoint="),
        ("evaluate predictions=p.json", "precision=int8", "checkpoint="),
        ("predict {reader} --question q --context c", "--read=0.3", "--facts"),
    ],
)
def test_setting_without_effect_is_refused_by_name(
    command, refused, requirement, get_trained_run, run_cli_expecting_error, tmp_path, monkeypatch
):
    arguments = command.format(reader=get_trained_run("reader"), facts=get_trained_run("facts")).split()
    monkeypatch.chdir(tmp_path)
    message = run_cli_expecting_error(*arguments, refused)
    assert refused.partition("=")[0] in message and requirement in message
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_load_refuses_fact_thresholds_without_a_facts_model(get_trained_run):
    with pytest.raises(spanlab.InputError, match="thresholds.read has no effect without facts="):
        spanlab.load(get_trained_run("reader"), thresholds=spanlab.Thresholds(read=0.2))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("model=bidaf", ("squad_sample", 1)),
        ("model=bidaf data.train=a.csv data.dev=b.csv", (None, 1)),
        ("model=bidaf data=squad2", ("squad2", 1.5)),
        ("model=bidaf data=squad2 model.no_answer_weight=1", ("squad2", 1)),
        ("data=squad2 data.train=a.csv", ("squad2", 1.5)),
        ("experiment=fast_qanet", ("squad2_paper", 1.5)),
        ("experiment=fast_bidaf data.train=a.csv data.dev=b.csv", ("squad2_paper", 1.5)),
        ("experiment=fast_bidaf data.train=a.csv", (None, 1)),
        ("experiment=paper_bidaf", ("squad2_paper", 1)),
    ],
)
def test_dev_set_and_no_answer_weight_follow_the_data(overrides, expected):
    config = resolve_defaults(
        compose_train_config(*overrides.split()), [item.partition("=")[0] for item in overrides.split()]
    )
    assert (config.data.name, config.model.no_answer_weight) == expected


def test_experiment_with_own_training_file_validates_on_held_out_rows_and_resumes(tmp_path, capsys):
    settings = ["experiment=fast_bidaf", f"data.train={DEV_PATH}", "vectors=none", "model.hidden=8", "trainer.steps=1"]
    run_cli("train", *settings, f"out={tmp_path}")
    assert "questions (held-out passages of squad-dev.json). Saved in" in capsys.readouterr().out
    run_cli("train", *settings, f"resume={tmp_path}")
    assert "has finished already" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["2027_01_06", "007", "1.10", "1e3", "true", "0"])
def test_path_that_looks_like_a_number_is_kept(name, get_tiny_model_args, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_cli("train", *get_tiny_model_args("qanet"), "trainer.steps=1", "data.dev_limit=2", f"out={name}")
    run_cli("train", f"resume={name}")
    assert "has finished already" in capsys.readouterr().out
    run_cli("evaluate", "-m", f"checkpoint={name},{name}", f"out=0{name}")
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([name, f"0{name}"])


@pytest.mark.parametrize("key", ["resume", "out", "data.train", "vectors"])
def test_empty_path_is_refused(key, run_cli_expecting_error):
    assert f"{key}= is empty" in run_cli_expecting_error("train", f"{key}=")


def test_quoted_home_directory_holds_the_whole_sweep(get_trained_run, tmp_path, monkeypatch):
    checkpoint = get_trained_run("qanet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    run_cli("evaluate", "-m", f"checkpoint={checkpoint}", "thresholds.no_answer=0,1", "out='~/sweep'")
    run_cli("compare", "~/sweep/0", "~/sweep:thresholds.no_answer=1")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert {"0", "1", "summary.csv"} < {path.name for path in (tmp_path / "home/sweep").iterdir()}


@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune"])
def test_documented_compile_mode_is_accepted(mode):
    assert TrainerConfig(compile=mode).compile == mode
