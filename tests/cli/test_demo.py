"""`spanlab demo`, driven in Chromium."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

import spanlab
from spanlab.cli.demo.results import render_results

MARKUP = "Ida <img src=x onerror=\"document.title='run'\"> keeps **bees** ${document.title='run'} {{1}} $a$ in Tarvik."


@contextmanager
def serve_demo(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "spanlab", "demo", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"http://127.0.0.1:{port}/"
            assert url in process.stdout.readline()
            yield url
        finally:
            process.terminate()


def test_page_shows_each_model_and_keeps_text_as_text(page, get_trained_run):
    runs = [get_trained_run("qanet", "thresholds.no_answer=1e4"), get_trained_run("bidaf", "thresholds.no_answer=-1e4")]
    expected = spanlab.load(runs[0]).answer("Who keeps bees?", MARKUP, n_best=3, disjoint=True)
    with serve_demo(*runs) as url:
        page.set_viewport_size({"width": 390, "height": 800})
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(url)
        page.get_by_label("Passage").fill(MARKUP)
        page.get_by_label("Question").fill("Who keeps bees?")
        page.get_by_role("button", name="Ask").click()

        expect(page.locator(".answer")).to_have_text([expected.text, "No answer"], timeout=60_000)
        card = page.locator(".card").first
        assert card.locator(".passage").text_content() == MARKUP and page.title() == "spanlab"
        for rank, candidate in enumerate(expected.n_best, 1):
            assert card.locator(f"mark[data-rank='{rank}']").text_content() == candidate.text
        card.locator("summary").click()
        expect(card.locator(".attention th[scope=col]")).to_have_text(["Who", "keeps", "bees", "?"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        page.get_by_label("Question").fill(" ")
        page.get_by_label("Question").press("Enter")
        expect(page.locator("#results [role=alert]")).to_have_text("Enter a passage and a question.")
    assert [item for item in requested_urls if not item.startswith((url, "data:", "blob:"))] == []


def test_pipeline_lists_its_supporting_facts(get_trained_run):
    model = spanlab.load(
        get_trained_run("reader"), facts=get_trained_run("facts"), thresholds=spanlab.Thresholds(score=0)
    )
    html = render_results({"a": model}, "Who?", "Ida <i>\nShe edits. She prints.\n\nNo title.", is_multi_hop=True)
    assert re.findall(r"<li><b>(.*?):</b> (.*?) <", html) == [
        ("Ida &lt;i&gt;", "She edits."),
        ("Ida &lt;i&gt;", "She prints."),
        ("Paragraph 2", "No title."),
    ]
