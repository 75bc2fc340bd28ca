"""`compare_runs` and `write_report`"""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from spanlab.analysis.comparison import Comparison
from spanlab.analysis.entities import EntityTagger
from spanlab.analysis.sides import load_side
from spanlab.errors import require
from spanlab.io.files import write_text
from spanlab.io.paths import PathLike
from spanlab.runtime.process_state import preserve_process_state

type Side = PathLike | Sequence[PathLike]


@preserve_process_state()
def compare_runs(a: Side, b: Side) -> Comparison:
    """Test B minus A. A side is a run, a list of runs that are seeds, a sweep over seeds, or "SWEEP:key=value"."""
    sides = [[side] if isinstance(side, str | os.PathLike) else list(side) for side in (a, b)]
    names = [[os.fspath(run) for run in side] for side in sides]
    return Comparison(load_side(names[0]), load_side(names[1]), [",".join(side) for side in names])


@preserve_process_state()
def write_report(
    *runs: PathLike, out: PathLike | None = None, figures: PathLike | None = None, tagger: PathLike | None = None
) -> Path:
    """Write one HTML page about runs or sweeps, and return its path. `figures` is a directory for its figures.

    `out` defaults to report.html, numbered if that exists. `tagger` is the spaCy pipeline that tags entities.
    """
    path = Path(out).expanduser() if out else _find_unused_report_path()
    require(path.suffix in (".html", ".htm"), f"out={path} must end in .html")
    require(runs, "a report needs at least one run")
    directories = [Path(run).expanduser() for run in runs]
    for directory in directories:
        require(directory.is_dir(), f"no directory {directory}")

    from spanlab.analysis.report.page import build_report  # imports matplotlib

    page, panels = build_report(directories, EntityTagger.load_if_available(os.fspath(tagger) if tagger else None))
    write_text(path, page)
    if figures:
        figure_directory = Path(figures).expanduser()
        figure_directory.mkdir(parents=True, exist_ok=True)
        for panel in panels:
            for suffix, content in panel.files.items():
                (figure_directory / f"{panel.name}.{suffix}").write_bytes(content)
    return path


def _find_unused_report_path() -> Path:
    paths = (Path(f"report-{number}.html" if number > 1 else "report.html") for number in count(1))
    return next(path for path in paths if not path.exists())
