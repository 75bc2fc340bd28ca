"""Recognizing a command that torchrun or Slurm has started again, so that it continues its earlier run."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from spanlab.errors import InputError
from spanlab.io.hashing import hash_values
from spanlab.runs.layout import RUN_METADATA_FILENAME
from spanlab.runs.metadata import read_run_metadata

RESTART_COUNT_VARIABLES = ("TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT")


def is_restart() -> bool:
    return any(os.environ.get(name, "0") not in ("", "0") for name in RESTART_COUNT_VARIABLES)


def compute_launch_key(settings: dict[str, Any]) -> str | None:
    """Equal for each start of one command in one Slurm job or torchrun session. None outside of those."""
    if "SLURM_JOB_ID" in os.environ:
        launch_id = os.environ["SLURM_JOB_ID"]
    elif "TORCHELASTIC_RUN_ID" in os.environ:  # it is "none" by default, but the parent process outlives a restart
        launch_id = f"{os.environ['TORCHELASTIC_RUN_ID']} {os.getppid()}"
    else:
        return None
    # The name of a default `out` differs at each start, and is also in the paths of in-memory data.
    return hash_values(launch_id, json.dumps(settings, sort_keys=True).replace(Path(settings["out"]).name, ""))


def find_launched_run(parent_directory: Path, launch_key: str) -> Path | None:
    """The latest run in `parent_directory` that recorded `launch_key`."""
    for path in sorted(parent_directory.glob(f"*/{RUN_METADATA_FILENAME}"), reverse=True):
        with suppress(InputError):  # another version's run
            if read_run_metadata(path.parent).get("launch") == launch_key:
                return path.parent
    return None
