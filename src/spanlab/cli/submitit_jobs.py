"""Waiting for every job of a sweep that submitit runs. Hydra's launcher raises at the first one that was killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedSubmissionError, UncompletedJobError

from spanlab.api.sweeps import record_job_error
from spanlab.errors import InputError, summarize_exception


@contextmanager
def supervise_jobs(directory: Path) -> Iterator[None]:
    """Within the block, a submission returns when all its jobs have ended, or raises InputError."""
    map_array = submitit.AutoExecutor.map_array

    def submit_and_wait(executor: submitit.AutoExecutor, *arguments: Any) -> list[submitit.Job]:
        try:
            jobs = map_array(executor, *arguments)
        except (FailedSubmissionError, UncompletedJobError) as error:
            raise InputError(f"the jobs could not be submitted: {summarize_exception(error)}") from error
        killed_count = 0
        for number, job in enumerate(jobs):
            try:
                job.results()
            except UncompletedJobError:
                message = f"it ended without a result, in state {job.state}. Its log is {job.paths.stderr}"
                record_job_error(directory / str(number), number, message)
                killed_count += 1
        if killed_count:
            raise InputError(f"{killed_count} jobs were killed: run the command again to resume them")
        return jobs

    submitit.AutoExecutor.map_array = submit_and_wait  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del submitit.AutoExecutor.map_array  # which it inherits
