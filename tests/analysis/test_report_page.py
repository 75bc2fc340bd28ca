"""The report, driven in Chromium. Each test asserts the values that the page shows."""

import csv
import re

import pytest
from playwright.sync_api import expect
from support import build_record, read_json_file, run_cli

import spanlab

CONTEXT = "🐝 <img src=x></script> Ida Marlow keeps bees in Tarvikhaven."
LONG_NAME = "_b-with-a-very-long-name-lr=0.004-heads=8-and-<more>"
QUESTION_COUNT = 60


def build_question(index):
    """Every third is unanswerable, and the others have two gold answers."""
    question = f"{'Who' if index % 2 else 'What'} keeps hive {index}?"
    record = build_record(question, f"{CONTEXT} {index}", id=f"q{index}")
    return record | {"answers": ["Ida Marlow", "Marlow"] if index % 3 else []}


@pytest.fixture(scope="module")
def squad_runs(tmp_path_factory):
    """Run a is right on 4 answerable questions. Run b abstains by its scores, and is wrong on q1, q2 and q3."""
    directory, rows = tmp_path_factory.mktemp("runs"), list(map(build_question, range(QUESTION_COUNT)))
    a_predictions = {f"q{index}": "Marlow" if index in (1, 4, 5, 7) else "bees" for index in range(QUESTION_COUNT)}
    a = spanlab.evaluate_model(predictions=a_predictions, data={"dev": rows}, out=directory / "a")
    b = spanlab.evaluate_model(
        predictions={f"q{index}": "in Tarvik" if index < 3 else "Ida Marlow" for index in range(QUESTION_COUNT)},
        no_answer_scores={
            f"q{index}": -2.5 if index % 3 else 0.5 if index == 3 else 4 for index in range(QUESTION_COUNT)
        },
        data={"dev": rows},
        out=directory / LONG_NAME,
    )
    return a, b


@pytest.fixture(scope="module")
def squad_report(squad_runs, tmp_path_factory):
    return spanlab.write_report(*squad_runs, out=tmp_path_factory.mktemp("report") / "report.html").as_uri()


def read_table(locator):
    header, *rows = (row.locator("th, td").all_text_contents() for row in locator.locator("tr").all())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_comparison_shows_what_compare_computes(page, squad_report, squad_runs):
    page.goto(squad_report)
    expected = spanlab.compare_runs(*squad_runs).to_dict()
    f1 = expected["f1"]
    expect(page.locator("#comparison .finding")).to_have_text(
        f"{LONG_NAME} is better than a: F1 {f1['difference']:+.2f}, "
        f"95% interval {f1['low']:+.2f} to {f1['high']:+.2f}, p below 0.001."
    )
    assert (len(expected["fixed"]), expected["broken"]) == (54, ["q1"])
    page.get_by_role("link", name="Answers fixed: 54").click()
    expect(page.locator("#count")).to_have_text("54 found, showing 1 to 20")
    page.get_by_role("link", name="Answers broken: 1").click()
    expect(page.locator("article h3")).to_have_text(["Who keeps hive 1?"])

    with page.expect_download() as download:
        page.locator("#difference-by-question-type").get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text(encoding="utf-8").splitlines()))
    assert [(row["slice"], row["questions"]) for row in rows] == [("who", "30"), ("what", "30")]
    assert sum(float(row["difference"]) for row in rows) / 2 == pytest.approx(f1["difference"])
    with page.expect_download() as download:
        page.locator("#question-type").get_by_role("link", name="SVG").click()
    assert {"F1 (%)", "question type", "who (30)"} <= set(
        re.findall(r">([^<>]+)</text>", download.value.path().read_text("utf-8"))
    )


def test_passage_marks_every_answer_in_whole_words(page, squad_report):
    page.goto(f"{squad_report}#search=q2&error=all")
    passage = page.locator(".passage").first
    assert passage.text_content() == f"{CONTEXT} 2"
    assert passage.locator("mark.gold").all_text_contents() == ["Ida ", "Marlow"]
    assert passage.locator("mark[data-runs='0']").all_text_contents() == ["bees"]
    assert passage.locator("mark[data-runs='1']").all_text_contents() == ["in Tarvikhaven"]
    expect(page.locator("#legend mark")).to_have_text(["gold answer", "a", LONG_NAME])


def test_search_and_filters_follow_the_url(page, squad_report):
    page.goto(squad_report)
    count = page.locator("#count")
    expect(count).to_have_text("57 found, showing 1 to 20")
    page.get_by_label("Search").press_sequentially("Q4")  # both runs are right on it
    expect(page.locator("article h3").first).to_have_text("What keeps hive 4?")
    page.get_by_label("Search").fill("57 tarvikhaven who")
    expect(count).to_have_text("1 found, showing 1 to 1")
    page.get_by_role("button", name="Clear filters").click()
    page.locator("select[name=run]").select_option("1")
    expect(count).to_have_text("3 found, showing 1 to 3")
    page.locator("select[name=error]").select_option("answered an unanswerable question")
    page.reload()
    expect(page.locator("article h3")).to_have_text(["Who keeps hive 3?"])
    page.go_back()
    expect(count).to_have_text("3 found, showing 1 to 3")
    expect(page.locator("select[name=error]")).to_have_value("")
    page.go_back()
    expect(count).to_have_text("57 found, showing 1 to 20")
    expect(page.locator("select[name=run]")).to_have_value("")


def test_pager_keeps_the_keyboard_focus(page, squad_report):
    page.goto(squad_report)
    page.locator("#next").focus()
    for _ in range(3):
        page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("57 found, showing 41 to 57")
    expect(page.locator("#next")).to_be_focused()
    expect(page.locator("#next")).to_be_in_viewport()


def test_threshold_states_the_best_and_the_one_in_use(page, squad_report, squad_runs):
    page.goto(squad_report)
    assert squad_runs[1].metrics["best_f1_thresh"] == -2.5
    expect(page.locator("#thresholds .finding")).to_have_text(
        f"{LONG_NAME}: the best threshold is -2.50 in its file's units, with F1 96.67. "
        "The one in use is 1.00, with F1 95.00."
    )


def test_phone_in_dark_mode_is_readable(page, squad_report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(squad_report)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    font_sizes = page.locator("figure text").evaluate_all(
        "nodes => nodes.map(node => parseFloat(getComputedStyle(node).fontSize) * node.getScreenCTM().a || 99)"
    )
    assert min(size for size in font_sizes if size > 1) > 10
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 27)")
    expect(page.locator("figure text").first).to_have_css("fill", "rgb(230, 233, 237)")
    assert LONG_NAME in "".join(page.locator("#question-type text").all_text_contents())
    page.locator("#scores .scroll").evaluate("node => node.scrollLeft = 1000")
    expect(page.locator("#scores tbody th").last).to_be_in_viewport(ratio=1)


def test_facts_are_filtered_and_labelled(page, tmp_path):
    sentences = ["Ida sails.", *["The boat is long and it is painted red. " * 8] * 9, "Idaho rows."]
    row = {
        "question": "Who?",
        "answer": "Ida",
        "context": [["T", sentences]],
        "supporting_facts": [["T", 0], ["T", 10]],
    }
    facts = {"missed": [["T", 0]], "extra": [["T", 0], ["T", 1], ["T", 10]], "both": [["T", 0], ["T", 1]]}
    predictions = {"answer": dict.fromkeys(facts, "rows"), "sp": facts}
    run = spanlab.evaluate_model(predictions=predictions, data={"dev": [row | {"id": name} for name in facts]})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(spanlab.write_report(run, out=tmp_path / "report.html").as_uri())
    page.get_by_role("link", name="Extra fact: 2").click()
    expect(page.locator("article > .meta")).to_have_text(["extra", "both"])
    page.get_by_role("link", name="Missed a fact: 2").click()
    expect(page.locator("article > .meta")).to_have_text(["missed", "both"])
    card = page.locator("article").first
    expect(card.locator(".missed + .gold-fact")).to_have_text("Idaho rows.")
    expect(card.locator("mark.gold")).to_have_text("Ida")
    assert card.locator(".passage").evaluate("node => node.scrollTop") > 0


def test_sweep_names_every_curve_and_is_scored_on_other_questions(
    page, get_tiny_model_args, get_trained_run, write_json_file, tmp_path
):
    settings = ["model.heads=1,2", "seed=1,2", "trainer.steps=2", "trainer.validations=2", "data.dev_limit=9"]
    arguments = [argument for argument in get_tiny_model_args("qanet") if not argument.startswith("model.heads")]
    run_cli("train", "-m", *arguments, *settings, f"out={tmp_path / 'heads'}")
    path = write_json_file(list(map(build_question, range(6))), "test.json")
    run_cli("evaluate", f"checkpoint={tmp_path / 'heads'}", f"data.dev={path}", f"out={tmp_path / 'test'}")
    rows = list(csv.DictReader((tmp_path / "test/summary.csv").read_text().splitlines()))
    assert [(row["model.heads"], row["jobs"], row["data"]) for row in rows] == [
        ("1", "0 1", "test.json"),
        ("2", "2 3", "test.json"),
    ]
    expected = spanlab.evaluate_model(checkpoint=tmp_path / "heads/3", data={"dev": path})
    assert read_json_file(tmp_path / "test/3/predictions.json") == expected.predictions

    page.goto(spanlab.write_report(tmp_path / "heads", get_trained_run("qanet"), out=tmp_path / "r.html").as_uri())
    curves = page.locator("#heads-learning-curves")
    assert {"model.heads=1", "model.heads=2"} <= set(curves.locator("text").all_text_contents())
    assert [curves.locator(f"path[clip-path][style*='{color}']").count() for color in ("#1f83c9", "#e69f00")] == [2, 2]
    expect(page.locator("#sweeps .note")).to_contain_text("one standard deviation over seeds")
    expect(page.locator("#comparison .finding")).to_contain_text("were scored on different questions (70 of")
    expect(page.locator("#thresholds .note").last).to_contain_text("was fitted on 70 of these questions")


def test_gold_facts_are_never_the_best_job_and_scores_are_in_percent(page, get_trained_run, tmp_path):
    settings = [
        f"checkpoint={get_trained_run('reader')}",
        "data=hotpot_sample",
        f"facts=gold,{get_trained_run('facts')}",
    ]
    run_cli("evaluate", "-m", *settings, f"out={tmp_path / 'facts'}")
    runs = spanlab.evaluate_model(checkpoint=tmp_path / "facts", data={"dev_limit": 4})
    assert [run.metrics["diagnostics"]["gold_facts"] for run in runs] == [True, False]
    page.goto(spanlab.write_report(tmp_path / "facts", out=tmp_path / "report.html").as_uri())
    assert read_table(page.locator("#scores table"))[0]["run"] == "facts/1 (best job)"
    assert read_table(page.locator("#sweeps table"))[0]["sp_f1"] == "100.00"
