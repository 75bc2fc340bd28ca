"""`spanlab predict`. It takes free text, which Hydra's grammar would alter, so it uses argparse."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import spanlab
from spanlab.checkpoints.bundle import expand_bundle
from spanlab.cli.arguments import (
    CHECKPOINT_HELP,
    add_columns_argument,
    add_fact_threshold_arguments,
    add_runtime_arguments,
    parse_columns,
    parse_fact_thresholds,
)
from spanlab.cli.console import configure_console, print_text
from spanlab.errors import InputError, require
from spanlab.io.files import read_text
from spanlab.io.paths import resolve_existing_file
from spanlab.tasks.predictions import FACT_THRESHOLD_NAMES, FITTED, Answer

LOAD_OPTIONS = ("facts", "device", "precision", "batch_tokens", "plugins", "max_answer", "window", "overlap")
REQUIRED_OPTIONS = {  # for each option, one that it has no effect without
    **dict.fromkeys(FACT_THRESHOLD_NAMES, "facts"),
    **{"output": "input", "columns": "input", "excerpts": "documents"},
}
EXCLUSIVE_OPTIONS = (("input", "question"), ("input", "json"), ("documents", "facts"))


def main(arguments: Sequence[str]) -> None:
    options = _build_parser().parse_args(arguments)
    options.checkpoint, options.facts = expand_bundle(options.checkpoint, options.facts)
    _validate_options(options)
    configure_console(logs_to_stderr=not options.input)
    if options.input:
        _answer_file(options)
    elif options.documents:
        _search_documents(options)
    else:
        _answer_question(options)


def _build_parser() -> argparse.ArgumentParser:
    summary = "Answers a question about a text or a directory of documents, or every question in a file."
    parser = argparse.ArgumentParser("spanlab predict", description=summary)
    parser.add_argument("checkpoint", help=CHECKPOINT_HELP)
    parser.add_argument("--question")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--context", help="the text")
    source.add_argument("--context-file", help="a UTF-8 file that holds it")
    source.add_argument("--documents", metavar="DIRECTORY", help="search the text files there")
    source.add_argument("--input", metavar="FILE", help="questions with their passages, in any supported layout")
    parser.add_argument("--output", metavar="FILE", help="for --input: a .csv, .tsv, .jsonl or .parquet file")
    add_columns_argument(parser)
    parser.add_argument("--excerpts", type=int, metavar="N", help="for --documents: read the best N excerpts")
    parser.add_argument("--n-best", type=int, default=1, metavar="N", help="list N distinct answers")
    parser.add_argument("--disjoint", action="store_true", help="list only answers that do not overlap")
    parser.add_argument(
        "--no-answer", type=_parse_threshold, metavar="X", help="abstain when the no-answer score is above X, or fitted"
    )
    parser.add_argument("--max-answer", type=int, metavar="N", help="return answers of up to N tokens")
    parser.add_argument("--window", type=int, metavar="N", help="read N tokens at a time")
    parser.add_argument("--overlap", type=int, metavar="N", help="share N tokens between neighbouring windows")
    parser.add_argument("--json", action="store_true", default=None, help="print every field as JSON")
    parser.add_argument("--batch-tokens", type=int, metavar="N", help="read at most N padded tokens at once")
    add_runtime_arguments(parser)
    multi_hop = parser.add_argument_group(
        "multi-hop questions, where the context is JSON from titles to texts or sentences"
    )
    multi_hop.add_argument("--facts", metavar="RUN", help="the facts model")
    add_fact_threshold_arguments(multi_hop)
    return parser


def _parse_threshold(text: str) -> float | str:
    return text if text == FITTED else float(text)


def _validate_options(options: argparse.Namespace) -> None:
    names = {name for name, value in vars(options).items() if value is not None}
    for name, required_name in REQUIRED_OPTIONS.items():
        require(
            name not in names or required_name in names,
            f"--{name.replace('_', '-')} has no effect without --{required_name}",
        )
    for first, second in EXCLUSIVE_OPTIONS:
        require(not names >= {first, second}, f"--{second} does not go with --{first}")
    for name in names & {"input", "output", "documents"}:
        require(getattr(options, name), f"--{name} is empty: give it a path")
    required_name = "output" if "input" in names else "question"
    require(required_name in names, f"--{required_name} is missing")


def _load_model(options: argparse.Namespace) -> Any:
    thresholds = parse_fact_thresholds(options)
    return spanlab.load(
        options.checkpoint, thresholds=thresholds, **{name: getattr(options, name) for name in LOAD_OPTIONS}
    )


def _get_answer_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"n_best": options.n_best, "no_answer": options.no_answer, "disjoint": options.disjoint}


def _answer_file(options: argparse.Namespace) -> None:
    from spanlab.data.columns import ColumnConfig
    from spanlab.inference.bulk import BulkJob

    input_path, output_path = resolve_existing_file(options.input, "--input"), Path(options.output).expanduser()
    columns = ColumnConfig.from_mapping(parse_columns(options.columns))
    job = BulkJob(input_path, output_path, columns, has_n_best=options.n_best > 1, has_facts=bool(options.facts))
    job.run(partial(_load_model(options).answer_examples, **_get_answer_options(options)))


def _search_documents(options: argparse.Namespace) -> None:
    from spanlab.inference.document_search import DEFAULT_EXCERPT_COUNT

    index = spanlab.build_index(options.documents)
    excerpt_count = DEFAULT_EXCERPT_COUNT if options.excerpts is None else options.excerpts
    model = _load_model(options)
    answers = model.search_documents(
        options.question, index, n_best=options.n_best, excerpt_count=excerpt_count, no_answer=options.no_answer
    )
    if options.json:
        print(json.dumps(list(map(asdict, answers))))
        return
    lines = [
        f"{item.text}  [probability {item.probability:.3f}, {item.document}, characters {item.start} to {item.end}]"
        for item in answers
    ]
    if answers and model.model.task.decoding_config.abstains and answers[0].no_answer_score > 0:
        lines.append("The model finds it more likely that the excerpts have no answer.")
    print_text("\n".join(lines) or "(no answer)")


def _answer_question(options: argparse.Namespace) -> None:
    context = options.context
    if context is None:
        context = read_text(resolve_existing_file(options.context_file, "--context-file"))
    if options.facts:
        try:
            context = json.loads(context)
        except json.JSONDecodeError as error:
            raise InputError(f'for a pipeline, the context is JSON such as {{"Title": "Text."}}: {error}') from error
    answer = _load_model(options).answer(options.question, context, **_get_answer_options(options))
    print_text(json.dumps(asdict(answer)) if options.json else _format_answer(answer, options.n_best))


def _format_answer(answer: Answer, n_best: int) -> str:
    lines = [f"{answer.text or '(no answer)'}  [probability {answer.probability:.3f}]"]
    if n_best > 1:
        lines += [f"  {rank}. {item.text}  [{item.probability:.3f}]" for rank, item in enumerate(answer.n_best, 1)]
    lines += [
        f"  {fact.title}, sentence {fact.index}: {fact.text}  [{fact.probability:.3f}]" for fact in answer.facts or ()
    ]
    if answer.question_cut:
        lines.append("The question was truncated to model.max_question tokens.")
    return "\n".join(lines)
