"""`spanlab demo`"""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec

from spanlab.checkpoints.bundle import is_bundle
from spanlab.checkpoints.layout import find_checkpoint_spec
from spanlab.cli.arguments import CHECKPOINT_HELP, add_runtime_arguments
from spanlab.errors import require
from spanlab.registry.plugins import load_plugins


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "spanlab demo", description="Serves a page on 127.0.0.1 for asking models questions."
    )
    parser.add_argument("checkpoints", nargs="+", metavar="MODEL", help=CHECKPOINT_HELP)
    parser.add_argument("--facts", metavar="RUN", help="a facts model, which makes each MODEL a pipeline's reader")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 7860")
    add_runtime_arguments(parser)
    options = vars(parser.parse_args(arguments))
    checkpoints, port = options.pop("checkpoints"), options.pop("port")
    require(port is None or 0 < port < 65536, f"--port {port} must lie between 1 and 65535")
    require(find_spec("gradio"), 'the demo needs Gradio: run pip install ".[demo]" in the spanlab checkout')

    load_plugins(options["plugins"])
    for name in checkpoints:
        require(
            find_checkpoint_spec(name).task.label_field == "answers", f"{name} is a facts model: pass it as --facts"
        )

    is_pipeline = {bool(options["facts"]) or is_bundle(name) for name in checkpoints}
    require(len(is_pipeline) == 1, "a pipeline and a single model take different inputs: serve them separately")

    import spanlab
    from spanlab.cli.demo.app import serve_demo

    serve_demo({name: spanlab.load(name, **options) for name in checkpoints}, is_pipeline.pop(), port)
