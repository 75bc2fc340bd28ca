"""The first table of benchmark.py: whole commands from start to exit, on a small and a large input."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from spanlab.data.files import read_dataset
from spanlab.data.splits import DatasetSplit
from spanlab.io.files import read_json, write_json_lines
from spanlab.io.paths import get_resource_path
from spanlab.io.tables import TableRow

SIZES = ("small", "large")
STEP_COUNTS = {"bidaf": 20, "qanet": 20, "facts": 20, "reader": 4}  # on large data, and one on small
MAX_EVALUATION_QUESTIONS = {"bidaf": 3000, "qanet": 3000, "facts": 600, "reader": 150}  # questions to evaluate
PASSAGE = "Ida Marlow keeps bees on the hill above Tarvik, and she has sold their honey since 1911. " * 8
LATENCY_SCRIPT = """
import json, statistics, sys, timeit, spanlab
model = spanlab.load(sys.argv[1])
for passage in sys.argv[2:]:
    print(statistics.median(timeit.repeat(lambda: model.answer("Who keeps bees?", passage), number=1, repeat=5)))
"""


@dataclass
class CommandBenchmark:
    directory: Path
    squad: Path
    hotpot: Path
    vectors: str
    settings: dict[str, list[str]]  # for each model to time
    output_numbers: Iterator[int] = field(default_factory=itertools.count)

    def create_output_path(self) -> Path:
        return self.directory / f"out{next(self.output_numbers)}"

    def get_data_path(self, model: str, size: str) -> Path:
        kind = "hotpot" if model == "facts" else "squad"
        return getattr(self, kind) if size == "large" else get_resource_path("data") / f"{kind}-dev.json"

    def run_python(self, *arguments: object, cache: str = "cache") -> tuple[float, int, str]:
        """Seconds, peak megabytes and its standard output."""
        environment, start_time = os.environ | {"SPANLAB_CACHE": str(self.directory / cache)}, time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        return time.perf_counter() - start_time, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10), output

    def time_command(self, feature: str, size: str, *arguments: object, cache: str = "cache") -> TableRow:
        seconds, peak, _ = self.run_python("-m", "spanlab", *arguments, cache=cache)
        print(f"{seconds:6.1f} s", feature, size, file=sys.stderr)
        return {"command": feature, "input": size, "seconds": seconds, "peak MB": peak}

    def time_evaluation(self, feature: str, *arguments: object) -> TableRow:
        out = self.create_output_path()
        row = self.time_command(feature, "", "evaluate", *arguments, f"out={out}")
        questions = read_json(next(out.rglob("metrics.json")))["diagnostics"]["questions"]
        return row | {"input": f"{questions:,} questions"}


def time_commands(benchmark: CommandBenchmark) -> Iterator[TableRow]:
    yield benchmark.time_command("start-up", "train --help", "train", "--help")
    yield from _time_preparation(benchmark)
    runs = {}
    for model, settings in benchmark.settings.items():
        for size, steps in zip(SIZES, (1, STEP_COUNTS[model]), strict=True):
            runs[model] = out = benchmark.create_output_path()
            data = [
                f"data.train={benchmark.get_data_path(model, size)}",
                f"data.dev={benchmark.get_data_path(model, 'small')}",
            ]
            length = [f"trainer.steps={steps}", "trainer.validations=1", "data.dev_limit=8"]
            row = benchmark.time_command(f"train {model}", size, "train", *settings, *data, *length, f"out={out}")
            questions = read_json(out / "run.json")["questions"]
            yield row | {"input": f"{questions:,} questions, trainer.steps={steps}"}
        for size in SIZES:
            data = [
                f"data.dev={benchmark.get_data_path(model, size)}",
                f"data.dev_limit={MAX_EVALUATION_QUESTIONS[model] if size == 'large' else 10}",
            ]
            yield benchmark.time_evaluation(f"evaluate {model}", f"checkpoint={runs[model]}", *data)
        if model != "facts":
            yield from _time_answering(benchmark, model, runs[model])
    if {"facts", "reader"} <= runs.keys():
        yield from _time_pipeline(benchmark, runs["facts"], runs["reader"])


def _time_preparation(benchmark: CommandBenchmark) -> Iterator[TableRow]:
    small, examples = benchmark.get_data_path("qanet", "small"), read_dataset([benchmark.squad]).examples
    for copy_count in (1, 10):
        file, size = benchmark.directory / f"times{copy_count}.jsonl", f"{copy_count * len(examples):,} questions"
        records = (
            {"question": f"{e.question} {copy}", "context": f"{e.context} {copy}", "answers": e.answers}
            for copy in range(copy_count)
            for e in examples
        )
        write_json_lines(file, records)
        yield benchmark.time_command("check", size, "check", file)
        for state in ("cold", "warm"):
            yield benchmark.time_command(
                f"prepare, {state}", size, "prepare", f"data.train={file}", f"data.dev={small}", "vectors=none"
            )
    words = benchmark.directory / "vectors.txt"
    words.write_text("".join(f"w{number}{' 0.12345' * 300}\n" for number in range(10_000)))
    for size, vectors in (("10,000 words of text", words), (Path(benchmark.vectors).name, benchmark.vectors)):
        if vectors != "none":
            yield benchmark.time_command("prepare, converting vectors", size, "prepare", f"vectors={vectors}")


def _time_answering(benchmark: CommandBenchmark, model: str, run: Path) -> Iterator[TableRow]:
    passages = {f"{len(text.split()):,} words": text for text in (PASSAGE, PASSAGE * 10)}
    size = next(iter(passages))
    yield benchmark.time_command(
        f"predict {model}", size, "predict", run, "--question", "Who keeps bees?", "--context", PASSAGE
    )
    examples = DatasetSplit((benchmark.squad,), limit=MAX_EVALUATION_QUESTIONS[model]).read().examples
    file = benchmark.create_output_path().with_suffix(".jsonl")
    write_json_lines(file, ({"question": example.question, "context": example.context} for example in examples))
    files = ["--input", file, "--output", file.with_suffix(".csv")]
    yield benchmark.time_command(f"predict {model} --input", f"{len(examples):,} questions", "predict", run, *files)
    _, peak, output = benchmark.run_python("-c", LATENCY_SCRIPT, run, *passages.values())
    for size, seconds in zip(passages, map(json.loads, output.split()), strict=True):
        yield {"command": f"answer(), loaded {model}", "input": size, "seconds": seconds, "peak MB": peak}


def _time_pipeline(benchmark: CommandBenchmark, facts: Path, reader: Path) -> Iterator[TableRow]:
    """A barely trained facts model selects any number of sentences, so `read=1` and `fill` fix it at seven."""
    for size, limit in zip(SIZES, (10, MAX_EVALUATION_QUESTIONS["reader"]), strict=True):
        data = [f"data.dev={benchmark.get_data_path('facts', size)}", f"data.dev_limit={limit}"]
        arguments = [f"checkpoint={reader}", f"facts={facts}", "thresholds.read=1", "thresholds.fill=true", *data]
        yield benchmark.time_evaluation("evaluate the pipeline", *arguments)
        yield benchmark.time_evaluation(
            "then sweep 5 thresholds", "-m", *arguments, "thresholds.score=0.3,0.4,0.5,0.6,0.7"
        )
