"""Training loss and dev F1 against the examples seen."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import EngFormatter

from spanlab.analysis.report.blocks import Panel
from spanlab.analysis.report.figures import Series, create_axes, describe_main_metric
from spanlab.analysis.scored_run import ScoredRun


def build_learning_panels(runs_by_series: Mapping[Series, Sequence[ScoredRun]], title_prefix: str = "") -> list[Panel]:
    """The runs of one series, which are seeds, share its colour."""
    trained = {series: runs for series, runs in runs_by_series.items() if any(run.history for run in runs)}
    if not trained:
        return []
    metric = describe_main_metric([run for runs in trained.values() for run in runs])
    score_figure, score_axes = create_axes("examples seen", f"dev {metric} (%)", list(trained))
    loss_figure, loss_axes = create_axes("examples seen", "training loss", list(trained))
    for series, runs in trained.items():
        for run in runs:
            for axes, key, scale, marker in (
                (loss_axes, "train/loss", 1, ""),
                (score_axes, f"dev/{run.main_metric}", run.convert_to_percent(1), "o"),
            ):
                entries = [entry for entry in run.history if key in entry]
                values = [scale * entry[key] for entry in entries]
                axes.plot(
                    [entry["examples"] for entry in entries],
                    values,
                    marker=marker,
                    markersize=3.5,
                    **series.line_options,
                )
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return [
        Panel.from_figure(f"{title_prefix}Learning curves", score_figure),
        Panel.from_figure(f"{title_prefix}Training loss", loss_figure),
    ]
