"""Times every feature through the commands that users type, then each model beside its baseline.

    python scripts/benchmark.py --squad dev-v2.0.json --hotpot hotpot_dev.json --vectors en_core_web_lg
    python scripts/benchmark.py --cuda-tests --only rates   # the first run on a GPU: no network, no files

The baseline of BiDAF, QANet and the facts model is the same network made of reference layers, in fp32, on shuffled
padded batches with AdamW. The reader's is stock transformers. Each timing runs in a process of its own, so that none
inherits another's allocator or kernels.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from commands import CommandBenchmark, time_commands

from spanlab.io.paths import get_resource_path
from spanlab.io.tables import TableRow, format_markdown

SCRIPT_DIRECTORY = Path(__file__).parent
BASELINES = {
    "bidaf": {"train": ["reference"], "evaluate": ["reference"]},
    "qanet": {"train": ["reference"], "evaluate": ["reference"]},
    "facts": {"train": ["reference"], "evaluate": ["reference"]},
    "reader": {"train": ["stock-trainer"], "evaluate": ["stock-fp32-padded", "stock-sorted"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=("commands", "rates", "host"), help="one of the three tables")
    parser.add_argument("--models", nargs="+", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--jobs", nargs="+", choices=("train", "evaluate"), default=["train", "evaluate"])
    parser.add_argument("--squad", type=Path, default=get_resource_path("data") / "squad-train.json")
    parser.add_argument("--hotpot", type=Path, default=get_resource_path("data") / "hotpot-train.json")
    parser.add_argument("--vectors", default="none")
    parser.add_argument("--encoder", help="default: BERT-base with random weights, which is as fast as any")
    parser.add_argument("--seconds", type=float, default=4, help="of each rate, after its warm-up")
    parser.add_argument("--int8", action="store_true", help="also time the reader with precision=int8")
    parser.add_argument("--cuda-tests", action="store_true", help="run the tests marked cuda first")
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="KEY=VALUE", help="for training, such as precision=fp32"
    )
    options = parser.parse_args()

    test_status = options.cuda_tests and subprocess.call(
        [sys.executable, "-m", "pytest", "-qm", "cuda"], cwd=SCRIPT_DIRECTORY.parent
    )
    with tempfile.TemporaryDirectory() as temporary_path:
        if "reader" in options.models and not options.encoder:
            from random_encoders import write_random_encoder

            options.encoder = write_random_encoder(Path(temporary_path, "encoder"), "bert", [options.squad], 30_522)
        settings = {model: build_model_settings(model, options) for model in options.models}
        if options.only in (None, "commands"):
            benchmark = CommandBenchmark(Path(temporary_path), options.squad, options.hotpot, options.vectors, settings)
            print(format_markdown(list(time_commands(benchmark))), flush=True)
        if options.only in (None, "rates"):
            machine = run_timing("machine", "spanlab", 1, options.set)
            rows = [
                row for model in settings for row in measure_rates(model, settings[model], machine["speed"], options)
            ]
            print(f"Questions per second on {machine['hardware']}")
            print(f"A large matrix product runs at {machine['speed'] / 1e9:,.0f} GFLOP/s.\n\n{format_markdown(rows)}")
        if options.only in (None, "host"):
            print(format_markdown([measure_host_costs(model, settings[model], options) for model in settings]))
    sys.exit(test_status)


def build_model_settings(model: str, options: argparse.Namespace) -> list[str]:
    source_setting = f"model.encoder={options.encoder}" if model == "reader" else f"vectors={options.vectors}"
    return [f"model={model}", source_setting, *options.set]


def measure_rates(
    model: str, settings: list[str], matrix_rate: float, options: argparse.Namespace
) -> Iterator[TableRow]:
    """On whole passages, since that is what the baselines read."""
    data = options.hotpot if model == "facts" else options.squad
    settings = [*settings, f"data.train={data}", f"data.dev={data}", "trainer.crop=null"]
    for job in options.jobs:
        systems = ["spanlab", "int8"] if options.int8 and (model, job) == ("reader", "evaluate") else ["spanlab"]
        results = {
            name: run_timing(job, name, options.seconds, settings) for name in (*systems, *BASELINES[model][job])
        }
        for system in systems:
            result = results[system]
            for baseline in BASELINES[model][job]:
                yield {
                    "model": model if system == "spanlab" else f"{model}, {system}",
                    "job": job,
                    "spanlab": result["speed"],
                    "share of the matrix rate": f"{result['speed'] * result['operations'] / matrix_rate:.0%}",
                    "peak MB": result["peak"],
                    "baseline": baseline,
                    "baseline speed": results[baseline]["speed"],
                    "ratio": result["speed"] / results[baseline]["speed"],
                }


def measure_host_costs(model: str, settings: list[str], options: argparse.Namespace) -> TableRow:
    data = options.hotpot if model == "facts" else options.squad
    settings = [*settings, f"data.train={data}", f"data.dev={data}"]
    columns = {"operations": "operations per update", "loader": "loader, questions/s"}
    if model != "reader":  # its network would take minutes on a CPU, and it has the same decoder
        columns["decoding"] = "decoding and scoring, questions/s"
    row: TableRow = {"model": model}
    return row | {
        name: round(run_timing("host", key, options.seconds, settings)["speed"]) for key, name in columns.items()
    }


def run_timing(job: str, system: str, seconds: float, settings: list[str]) -> dict:
    command = [sys.executable, SCRIPT_DIRECTORY / "timings.py", job, system, str(seconds), *settings]
    results = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    print(*settings[:1], job, system, f"{results['speed']:.4g}", file=sys.stderr)
    return results


if __name__ == "__main__":
    main()
