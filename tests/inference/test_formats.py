"""A run saved in each released format still opens, and gives the same answers."""

import shutil
from pathlib import Path

import pytest
from support import read_json_file, run_cli


@pytest.mark.parametrize("version", [1, 2])
def test_released_model_format_reproduces_predictions(version, tmp_path):
    directory = shutil.copytree(Path(__file__).parent / f"format{version}", tmp_path / "old")
    run_cli(
        "evaluate",
        f"checkpoint={directory / 'model'}",
        "data.dev_limit=3",
        "device=cpu",
        "precision=fp32",
        f"out={tmp_path / 'new'}",
    )
    for expected, actual in zip(
        read_json_file(directory / "details.jsonl"), read_json_file(tmp_path / "new/details.jsonl"), strict=True
    ):
        assert (actual["text"], actual["start"]) == (expected["text"], expected["start"])
        assert actual["probability"] == pytest.approx(expected["probability"], rel=1e-3)
    run_cli("compare", directory, tmp_path / "new")
