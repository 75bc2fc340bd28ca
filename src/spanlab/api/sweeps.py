"""The directory of a sweep: reserving it, recording each job, and writing its tables."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanlab.analysis.sweeps import read_jobs, summarize_sweep
from spanlab.config.keys import MEMORY_AND_SAVING_KEYS
from spanlab.errors import InputError, require, summarize_exception
from spanlab.io.files import write_json
from spanlab.io.typed_json import read_typed_json
from spanlab.runs.layout import JOB_FILENAME, RUN_CONFIG_FILENAME, SWEEP_FILENAME
from spanlab.runs.locking import require_unused
from spanlab.runs.metadata import hash_runnable_code
from spanlab.runs.results import is_finished

log = logging.getLogger(__name__)


def initialize_sweep(directory: Path, overrides: Sequence[str]) -> None:
    """The caller holds the lock on `directory`, which must be unused or hold an earlier attempt at the same sweep."""
    identity = {"settings": list(filter(_affects_results, overrides)), "source code": hash_runnable_code()}
    jobs = read_jobs(directory)
    if jobs and all(job.error and not (job.directory / RUN_CONFIG_FILENAME).exists() for job in jobs):
        for job in jobs:  # every job failed validation, so there are no results to keep
            (job.directory / JOB_FILENAME).unlink()
    elif (directory / SWEEP_FILENAME).exists():
        previous = read_typed_json(directory / SWEEP_FILENAME, dict[str, Any])
        changed = [key for key, value in identity.items() if previous.get(key) != value]
        require(
            not changed, f"out={directory} holds a sweep with other {' and '.join(changed)}: choose another directory"
        )
    else:
        require_unused(directory)
    write_json(directory / SWEEP_FILENAME, identity)
    log.info("Sweeping into %s", directory)


@contextmanager
def record_job(directory: Path, number: int, overrides: list[str]) -> Iterator[None]:
    """Write job.json, with the error if the block raises one."""
    log.info("\nJob %d: %s", number, " ".join(overrides))
    entry = {"number": number, "overrides": overrides, "error": None, "was_finished": is_finished(directory)}
    write_json(directory / JOB_FILENAME, entry)
    try:
        yield
    except Exception as error:
        write_json(directory / JOB_FILENAME, entry | {"error": summarize_exception(error)})
        log.info("Job %d failed: %s", number, summarize_exception(error))
        raise


def record_job_error(directory: Path, number: int, message: str) -> None:
    """For a job whose process could not record its own error."""
    entry = {"number": number, "overrides": []}
    if (directory / JOB_FILENAME).exists():
        entry = read_typed_json(directory / JOB_FILENAME, dict[str, Any])
    write_json(directory / JOB_FILENAME, entry | {"error": message})


def finalize_sweep(directory: Path) -> list[InputError]:
    """Write the tables, and return the jobs' errors."""
    jobs = read_jobs(directory)
    if jobs:
        log.info("\n%s\nSaved as summary.csv, summary.md and summary.tex in %s", summarize_sweep(directory), directory)
    else:  # leave the directory unused, for the corrected command
        for filename in (SWEEP_FILENAME, "multirun.yaml"):
            (directory / filename).unlink(missing_ok=True)
    return [InputError(f"job {job.number} failed: {job.error}") for job in jobs if job.error]


def _affects_results(override: str) -> bool:
    """A sweep that ran out of memory may be repeated with a smaller micro-batch."""
    key, _, value = override.partition("=")
    return key != "out" and not (key in MEMORY_AND_SAVING_KEYS and value.isdecimal())
