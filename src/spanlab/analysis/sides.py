"""One side of a comparison: runs that are seeds of one configuration."""

import re
from collections.abc import Sequence
from pathlib import Path

from spanlab.analysis.scored_run import ScoredRun
from spanlab.analysis.sweeps import Job, read_jobs, read_seed_groups
from spanlab.config.keys import flatten_settings
from spanlab.errors import InputError, require
from spanlab.runs.config_file import read_config
from spanlab.runs.layout import RUN_CONFIG_FILENAME

SELECTOR = re.compile(r"(?P<sweep>.+?):(?P<conditions>[\w.]+=.*)")


def load_side(names: Sequence[str]) -> list[ScoredRun]:
    """Each name is a run, a sweep over seeds, several of those joined by commas, or SWEEP:key=value,key=value."""
    require(names, "each side of a comparison needs at least one run")
    runs = [ScoredRun(directory) for name in names for directory in _resolve_name(name)]
    _require_seeds(runs)
    return runs


def _resolve_name(name: str) -> list[Path]:
    if Path(name).expanduser().is_dir():
        return _list_runs(Path(name).expanduser())
    if selector := SELECTOR.fullmatch(name):
        return _select_jobs(Path(selector["sweep"]).expanduser(), selector["conditions"])
    return [directory for part in name.split(",") for directory in _list_runs(Path(part).expanduser())]


def _list_runs(directory: Path) -> list[Path]:
    groups = read_seed_groups(directory)
    if len(groups) > 1 and groups[0].settings:
        example = ",".join(f"{key}={value}" for key, value in groups[0].settings.items())
        raise InputError(f"{directory} varies more than the seed: choose a setting, as in {directory}:{example}")
    return [job.directory for group in groups for job in group.jobs] or [directory]


def _select_jobs(sweep: Path, conditions: str) -> list[Path]:
    jobs = read_jobs(sweep)
    require(jobs, f"{sweep} is not a sweep's directory")
    for condition in re.split(r",(?=[\w.]+=)", conditions):
        key, _, expected = condition.partition("=")
        values = [_get_setting(job, key) for job in jobs]
        choices = ", ".join(dict.fromkeys(value for value in values if value is not None))
        require(choices, f"{key} is not a setting of the jobs in {sweep}")
        jobs = [job for job, value in zip(jobs, values, strict=True) if _is_same_value(value, expected)]
        require(jobs, f"no job in {sweep} has {condition}: choose from {choices}")
    return [job.directory for job in jobs]


def _get_setting(job: Job, key: str) -> str | None:
    if key in job.settings:
        return job.settings[key]
    config = flatten_settings(read_config(job.directory)) if (job.directory / RUN_CONFIG_FILENAME).exists() else {}
    return str(config[key]) if key in config else None


def _is_same_value(actual: str | None, expected: str) -> bool:
    """1e-2 equals 0.01, and True equals true."""
    if actual is None:
        return False
    try:
        return float(actual) == float(expected)
    except ValueError:
        return actual == expected or (actual.lower() in ("true", "false") and actual.lower() == expected.lower())


def _require_seeds(runs: list[ScoredRun]) -> None:
    originals: dict[object, ScoredRun] = {}
    for run in runs:
        if differences := runs[0].find_differences(run):
            raise InputError(
                f"{runs[0].directory} and {run.directory} are not seeds of one configuration: "
                f"{'; '.join(differences[:3])}"
            )
        original = originals.setdefault(run.replicate_id, run)
        require(original is run, f"{run.directory} repeats the seed or the model of {original.directory}: name it once")
