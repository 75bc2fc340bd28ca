"""The demo's form and server."""

import threading
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import gradio

from spanlab.cli.demo.results import render_results
from spanlab.errors import InputError

HOST = "127.0.0.1"
PASSAGE = (
    "Lantern Press was founded in 1911 by Ida Marlow, an editor from Tarvik. It printed almanacs and sea charts until "
    "1954, when a flood closed its works on the north pier."
)
PARAGRAPHS = (
    "Lantern Press\nLantern Press was founded in 1911 by Ida Marlow. It printed almanacs and sea charts.\n\n"
    "Ida Marlow\nIda Marlow was an editor. She was born in Tarvik."
)
PARAGRAPHS_HINT = "Start each paragraph with its title on a line of its own, and put an empty line between paragraphs."


def serve_demo(models: Mapping[str, Any], is_multi_hop: bool, port: int | None) -> None:
    """Serve until interrupted. Each network option is explicit, so that no environment variable changes it."""
    theme = gradio.themes.Soft(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    blocks = _build_blocks(models, is_multi_hop)
    try:
        _, url, _ = blocks.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
            theme=theme,
            css=files("spanlab.cli.demo").joinpath("results.css").read_text(encoding="utf-8"),
        )
    except OSError as error:
        raise InputError(f"cannot listen on port {port or '7860 or above'} of {HOST}: choose another --port") from error
    try:
        print(f"Open {url} in a browser. Press Ctrl-C to stop.", flush=True)
        threading.Event().wait()
    finally:
        blocks.close(verbose=False)


def _build_blocks(models: Mapping[str, Any], is_multi_hop: bool) -> gradio.Blocks:
    def answer_question(question: str, passage: str) -> str:
        return render_results(models, question or "", passage or "", is_multi_hop)

    question_text = "Where was the founder of Lantern Press born?" if is_multi_hop else "Who founded Lantern Press?"
    answer_question(question_text, PARAGRAPHS if is_multi_hop else PASSAGE)  # the first call imports the tokenizer
    with gradio.Blocks(title="spanlab", analytics_enabled=False) as blocks:
        gradio.Markdown("# Ask about a passage")
        if is_multi_hop:
            passage = gradio.Textbox(PARAGRAPHS, label="Paragraphs", info=PARAGRAPHS_HINT, lines=6, max_lines=14)
        else:
            passage = gradio.Textbox(PASSAGE, label="Passage", lines=4, max_lines=14)
        question = gradio.Textbox(question_text, label="Question", max_lines=1)
        button = gradio.Button("Ask", variant="primary")
        results = gradio.HTML(elem_id="results", apply_default_css=False)
        gradio.on(
            [button.click, question.submit], answer_question, [question, passage], results, api_visibility="private"
        )
    return blocks
