"""`report.html`, and the same page under `view`."""

import csv
import json
import re
import threading
import time

import pytest
from playwright.sync_api import expect

MODES = ["--context-modes", "none", "raw"]


def sweep(lab):
    """`good` gets rows 0 to 39 right. `odd` gets 35 to 44 right, in markup, and fails on row 59."""

    def reply(model, prompt):
        item = lab.item_of(prompt)
        if model == "good":
            return "B" if item < 40 else "A"
        return item != 59 and f"{lab.markup}\nAnswer: {'B' if 35 <= item < 45 else 'A'}"

    lab.write_quiz(60)
    lab.reply = reply
    models = [{"id": "openai/odd", "name": "=" + lab.markup}, {"id": "openai/good", "name": "good"}]
    (lab.path / "grid.json").write_text(
        json.dumps({"models": models, "datasets": [lab.unshuffled("quiz")]})
    )
    lab.run("run", "grid.json", *MODES, status=3)


@pytest.fixture(params=["file", "view"])
def report(request, lab, page):
    sweep(lab)
    is_file = request.param == "file"
    page.goto(
        (lab.path / "out/report.html").as_uri() if is_file else lab.serve("view", "--no-open")
    )
    return page


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()


def test_a_reader_goes_from_the_matrix_to_a_wrong_answer_and_back(lab, report):
    expect(report.locator(".matrix tbody td:first-child")).to_have_text(["good", "=" + lab.markup])
    assert report.locator("figure img").evaluate("image => image.decode().then(() => true)")
    expect(report.locator(".failures tbody tr")).to_contain_text([lab.markup])
    report.locator(".entry").nth(3).click()
    expect(report.locator("h1")).to_be_focused()
    expect(report.locator(".question p").first).to_contain_text(f"Item 0: {lab.markup}")
    expect(report.locator(".question li").first).to_have_text(f"{lab.markup}picked")
    expect(report.locator(".reply").first).to_contain_text(lab.markup)
    expect(report.locator("main img, main script")).to_have_count(0)

    report.select_option("[name=second]", "good")
    status = report.get_by_role("status")
    expect(status).to_contain_text("Showing 40 of 60. Of the 59 here that both scored")
    compared = lab.run("compare", "out", "=" + lab.markup, "good", "--context-mode", "raw")
    low, high = re.search(r"\[(\S+), (\S+)\]", compared).groups()
    expect(report.locator(".difference")).to_contain_text(
        f"-50.8 points, 95% interval {low} to {high}"
    )
    report.get_by_role("link", name="Next").click()
    expect(report.locator(".item header b").first).to_have_text("Row 10")
    report.reload()
    expect(report.locator(".pages")).to_contain_text("Page 2 of 4")
    report.fill("[name=search]", "ITEM 33:")
    report.keyboard.press("Enter")
    expect(report.locator(".item header b")).to_have_text(["Row 33"])
    expect(report.locator("[name=search]")).to_be_focused()
    for _ in range(4):
        report.go_back()
    expect(report.locator(".matrix")).to_be_visible()
    report.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))"
    )
    assert not report.evaluate("'ran' in window")


def test_tables_sort_filter_and_leave_whole(lab, report):
    report.get_by_role("navigation").get_by_text("quiz").click()
    board = report.locator(".leaderboard")
    for _ in range(2):
        board.get_by_role("button", name="Score", exact=True).click()
    expect(board.locator("tbody a").first).to_have_text("=" + lab.markup)
    board.get_by_role("searchbox").fill("GOOD raw")
    expect(board.locator("tbody a")).to_have_text(["good"])

    with download(report, board.get_by_role("button", name="Download")).open() as file:
        rows = list(csv.DictReader(file))
    assert [row["Model"] for row in rows] == ["'=" + lab.markup] * 2 + ["good"] * 2
    assert float(rows[-1]["Score"]) == 40 / 60 > float(rows[-1]["Score low"])
    for format, escaped in [("Markdown", r"\<img"), ("LaTeX", r"\textless{}img")]:
        board.get_by_label("Format").select_option(label=format)
        assert (
            download(report, board.get_by_role("button", name="Download"))
            .read_text()
            .count(escaped)
            == 2
        )
    board.get_by_role("button", name="Copy").click()
    expect(board.get_by_role("button", name="Copied")).to_be_visible()
    for format, magic in [("SVG", b"<svg"), ("PNG", b"\x89PNG")]:
        assert (
            download(report, report.get_by_role("button", name=format).first)
            .read_bytes()
            .startswith(magic)
        )


def test_a_large_grid_prints_whole_groups_its_warnings_and_fits_a_phone(lab, page):
    lab.write_quiz(4)
    lab.reply = lambda model, prompt: "Hard to say."
    lab.run(
        "run", "--datasets", "quiz.jsonl", *MODES, "--models", *(f"openai/m{n}" for n in range(25))
    )
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((lab.path / "out/report.html").as_uri())
    expect(page.locator(".warnings > ul > li > details > summary")).to_contain_text(
        ["in 50 cells, 200 units"]
    )
    assert (
        page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        == "rgb(20, 23, 26)"
    )
    for view in ["Overview", "Items", "Cost", "Settings", "quiz"]:
        page.get_by_role("navigation").get_by_text(view).click()
        expect(page.locator("nav [aria-current]")).to_have_text(view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view

    expect(page.locator(".leaderboard tbody tr")).to_have_count(30)
    count = "document.querySelectorAll('.leaderboard tbody tr').length"
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {count})")
    page.pdf()
    assert page.evaluate("printed") == 50


def test_view_follows_a_local_run_to_its_end_and_shows_exact_prompts(lab, page):
    lab.write_quiz(40)
    slots = threading.Semaphore(20)
    lab.reply = lambda model, prompt: slots.acquire(timeout=60) and "B"
    model = {"id": "openai/m", "price": {"input": 1000, "output": 0}}
    limits = [{"scope": "openai", "requests_per_minute": 6000}]
    grid = {
        "models": [model],
        "datasets": [lab.unshuffled("quiz")],
        "budget_usd": 50,
        "limits": limits,
    }
    (lab.path / "grid.json").write_text(json.dumps(grid))
    run = lab.start("run", "grid.json", "--concurrency", 2)
    while not (lab.path / "out/run.json").exists():
        time.sleep(0.05)
    address = lab.serve("view", "out", "--no-open")
    assert page.request.get(address.split("#")[0] + "data").status == 403
    page.goto(address)
    expect(page.locator(".facts")).to_contain_text("$2.00 of $50.00")
    expect(page.locator(".entry")).to_contain_text("20 of 40")
    expect(page.locator(".limits")).to_contain_text("of 6,000")
    page.locator(".facts").get_by_role("button", name="Pause").click()
    expect(page.locator("h1 + .stuck")).to_contain_text("paused")
    assert "paused" in lab.run("status")
    page.locator(".facts").get_by_role("button", name="Resume").click()
    expect(page.locator(".stuck")).to_have_count(0)

    def read_a_prompt():
        page.locator(".entry").click()
        page.get_by_text("Exact prompts").first.click()
        expect(page.locator(".prompts pre").first).to_contain_text("No tea (Green) after six.")
        expect(page.locator(".prompts pre").nth(1)).to_have_text("B")
        expect(page.locator("main img, .prompts .notice")).to_have_count(0)
        page.go_back()

    expect(page.locator("figure")).to_be_visible()
    read_a_prompt()
    slots.release(20)
    assert run.wait(60) == 0
    expect(page.locator(".facts")).to_contain_text("Units scored40")
    (lab.path / "quiz.jsonl").unlink()
    read_a_prompt()
    lab.stop(lab.processes[1])
    expect(page.get_by_role("alert")).to_contain_text("not running")


def test_view_follows_a_fleets_run_and_says_what_it_waits_for(lab, page):
    lab.write_quiz(6)
    address = f"127.0.0.1:{lab.free_port()}"
    lab.start("coordinator", "--listen", address, "--data-dir", "data")
    fleet = ["--coordinator", address]
    lab.run(
        "run",
        "--models",
        "openai/m",
        "--datasets",
        "quiz.jsonl",
        "--name",
        "sweep",
        "--detach",
        *fleet,
    )
    page.goto(lab.serve("view", "sweep", "--no-open", *fleet))
    expect(page.locator(".stuck")).to_contain_text("no worker serves openai/m")
    lab.start("worker", *fleet)
    expect(page.locator(".facts")).to_contain_text("finished")
    expect(page.locator("figure")).to_be_visible()
    page.locator(".entry").click()
    page.get_by_text("Exact prompts").first.click()
    expect(page.locator(".prompts pre").first).to_contain_text("Tea (green)")
