"""A sweep's table, rebuilt from its job directories: one row per job or group of seeds."""

from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple, NotRequired, TypedDict

from spanlab.analysis.scored_run import ScoredRun
from spanlab.errors import require
from spanlab.io.files import write_text
from spanlab.io.tables import TableRow, format_csv, format_latex, format_markdown
from spanlab.io.typed_json import read_typed_json
from spanlab.runs.layout import JOB_FILENAME
from spanlab.runs.results import is_finished

SUMMARY_METRICS = ("f1", "char_f1", "exact", "best_f1", "em", "sp_f1", "sp_em", "joint_f1", "joint_em")
CAVEAT_COLUMNS = {
    "fitted_on": "threshold_fitted_on",
    "trained_on": "trained_on",
    "facts_trained_on": "facts_trained_on",
}


class JobFile(TypedDict):
    number: int
    overrides: list[str]
    error: str | None
    was_finished: NotRequired[bool]  # before the attempt that raised `error`; absent in run format 1


class Job(NamedTuple):
    number: int
    directory: Path
    settings: dict[str, str]
    error: str | None
    run: ScoredRun | None  # None until it has finished


class SeedGroup(NamedTuple):
    """Jobs that differ only in their seed."""

    settings: dict[str, str]  # only those that vary in the sweep, besides the seed
    jobs: list[Job]

    @property
    def runs(self) -> list[ScoredRun]:
        """The finished runs, excluding copies."""
        runs: dict[object, ScoredRun] = {}
        for job in self.jobs:
            if job.run:
                runs.setdefault(job.run.replicate_id, job.run)
        return list(runs.values())


def summarize_sweep(directory: Path) -> str:
    """Writes the table in its three forms, and returns the Markdown."""
    rows = [build_group_row(group) for group in read_seed_groups(directory)]
    require(rows, f"{directory} is not a sweep's directory: no directory in it has a {JOB_FILENAME}")
    for suffix, render in (("csv", format_csv), ("md", format_markdown), ("tex", format_latex)):
        write_text(directory / f"summary.{suffix}", render(rows))
    return format_markdown(rows)


def read_jobs(directory: Path) -> list[Job]:
    return sorted(map(_read_job, directory.glob(f"*/{JOB_FILENAME}")), key=lambda job: (job.number, job.directory))


def read_seed_groups(directory: Path) -> list[SeedGroup]:
    jobs = read_jobs(directory)
    keys = dict.fromkeys(key for job in jobs for key in job.settings if key not in ("seed", "out"))
    swept_keys = [key for key in keys if len({job.settings.get(key) for job in jobs}) > 1]
    groups: list[SeedGroup] = []
    for job in jobs:
        settings = {key: job.settings.get(key, "") for key in swept_keys}
        group = next((group for group in groups if group.settings == settings and _can_join(job, group)), None)
        if group is None:
            groups.append(SeedGroup(settings, [job]))
        else:
            group.jobs.append(job)
    return groups


def _read_job(path: Path) -> Job:
    entry, directory = read_typed_json(path, JobFile), path.parent
    overrides = (override.partition("=") for override in entry["overrides"])
    settings = {key.lstrip("+"): value.strip("'") for key, _, value in overrides}
    if not is_finished(directory):
        return Job(entry["number"], directory, settings, entry["error"], None)
    # `train resume=` may have finished the job since its error.
    error = entry["error"] if entry.get("was_finished") else None
    return Job(entry["number"], directory, settings, error, ScoredRun(directory))


def _can_join(job: Job, group: SeedGroup) -> bool:
    """The same overrides may have run on other data, if a file changed during the sweep or a job was copied in."""
    return not (job.run and group.runs and job.run.find_differences(group.runs[0]))


def build_group_row(group: SeedGroup, in_percent: bool = False) -> TableRow:
    runs, problems = group.runs, []
    row: TableRow = {**group.settings, "jobs": " ".join(job.directory.name for job in group.jobs), "n": len(runs)}
    for job in group.jobs:
        if job.error:
            problems.append(f"job {job.directory.name} failed: {job.error}")
        elif job.run is None:
            problems.append(f"job {job.directory.name} unfinished")
        elif job.run not in runs:
            problems.append(f"job {job.directory.name} repeats another job's seed, and is not counted")
    if runs:
        row |= build_score_row(runs, in_percent)
    if names := [run.name for run in runs if run.diagnostics.get("abstained") == 1]:
        row["jobs_always_abstaining"] = " ".join(names)
    return row | {"status": "; ".join(problems) or "ok"}


def build_score_row(runs: list[ScoredRun], in_percent: bool) -> TableRow:
    """The mean over runs of one kind, with the sample standard deviation if there are several.

    Without `in_percent`, scores are on the scale of metrics.json.
    """
    row: TableRow = {}
    first_run = runs[0]
    scale = first_run.convert_to_percent(1) if in_percent else 1
    for key in (key for key in SUMMARY_METRICS if key in first_run.metrics):
        row[key] = scale * mean(run.metrics[key] for run in runs)
        if len(runs) > 1:
            row[f"{key}_std"] = scale * stdev(run.metrics[key] for run in runs)
    if "abstained" in first_run.diagnostics:
        row["abstained_percent"] = 100 * mean(run.diagnostics["abstained"] for run in runs)
    row["questions"], row["data"] = first_run.diagnostics["questions"], first_run.data_name
    if "answer_survival" in first_run.diagnostics:
        row["answer_survival"] = (100 if in_percent else 1) * mean(run.diagnostics["answer_survival"] for run in runs)
    if first_run.diagnostics.get("gold_facts"):
        row["gold_facts"] = "used"
    for key, column in CAVEAT_COLUMNS.items():
        if key in first_run.diagnostics:
            row[column] = first_run.diagnostics.get(key)
    if "parameters" in first_run.metadata:
        row["parameters"] = first_run.metadata["parameters"]
    return row | {"seconds": round(mean(run.metadata["seconds"] for run in runs))}
