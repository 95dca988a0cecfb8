"""The page of a whole sweep: 25 models, 4 modes, 3 datasets and 2 swept values."""

import csv
import json
import re
import zlib

import pytest
from conftest import Lab
from playwright.sync_api import expect

MODES = ["none", "raw", "raw:2", "retrieve:1"]
DATASETS = ["alpha", "beta", "gamma"]
ITEMS = 12


def reply(model, prompt):
    """Later models are better, and all answer item 5 with A, as if its label were wrong."""
    luck = zlib.crc32((model + prompt).encode()) % 30
    return "B" if Lab.item_of(prompt) != 5 and luck < int(model[1:]) + 6 else "A"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("sweep"))
    lab.reply = reply
    for name in DATASETS:
        rows = (
            {
                "id": f"q{n}",
                "question": f"Item {n} of {name}?",
                "documents": [f"Day {day} of {n}." for day in range(4)],
                "choices": ["tea", "coffee"],
                "answer": "B",
            }
            for n in range(ITEMS)
        )
        lab.write_lines(f"{name}.jsonl", rows)
    models = [
        {"id": f"openai/m{n}", "name": f"model-{n}", "price": {"input": 1 + n % 7 + n, "output": 1}}
        for n in range(25)
    ]
    grid = {
        "models": models,
        "datasets": [lab.unshuffled(name) for name in DATASETS],
        "context_modes": MODES,
        "sweep": {"temperature": [0.0, 1.0]},
        "display_names": {"raw": "Full history", "alpha": "Alpha"},
    }
    (lab.path / "grid.json").write_text(json.dumps(grid))
    lab.run("run", "grid.json", "--concurrency", 4)
    lab.addresses = {
        "file": (lab.path / "out/report.html").as_uri(),
        "view": lab.serve("view", "--no-open"),
    }
    yield lab
    lab.close()


@pytest.fixture(params=["file", "view"])
def report(request, sweep, page):
    page.goto(sweep.addresses[request.param])
    return page


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def download(page, part, format="CSV"):
    part.get_by_label("Format").first.select_option(label=format)
    with page.expect_download() as started:
        part.get_by_role("button", name="Download").first.click()
    return started.value.path()


def visit(page, title):
    page.get_by_role("navigation").get_by_text(title).click()
    expect(page.locator("nav [aria-current]")).to_have_text(title)


def test_the_overall_leaderboard_leads_and_its_downloads_are_the_folders(sweep, report):
    expect(report.locator("h2").first).to_have_text("Overall")
    shown = rows_of(download(report, report.locator(".overall")))
    stored = rows_of(sweep.path / "out/overall.csv")
    assert len(shown) == 200
    assert [row["Model"] for row in shown] == [row["model"] for row in stored]
    assert float(shown[0]["Mean"]) == pytest.approx(float(stored[0]["score"]))
    sweep.run("report", "out", "--format", "latex")
    latex = download(report, report.locator(".overall"), "LaTeX").read_text()
    assert latex == (sweep.path / "out/overall.tex").read_text()
    matrix = download(report, report.locator(".matrix").first, "LaTeX").read_text()
    assert matrix in (sweep.path / "out/matrix.tex").read_text() and "Full history" in matrix

    visit(report, "Cost")
    methods = rows_of(download(report, report.locator(".methods")))
    assert len(methods) == 600 and methods[0]["Tokens in"] == "100"
    assert float(methods[0]["95th percentile (s)"]) >= float(methods[0]["Median (s)"])


def test_filters_hold_across_views(report):
    report.select_option("[name=mode]", label="Full history")
    report.select_option("[name='sweep.temperature']", "0")
    expect(report.locator(".filters")).to_contain_text("Showing 75 of 600 cells")
    expect(report.locator(".matrix").first.locator(".entry")).to_have_count(25)
    visit(report, "gamma")
    expect(report.locator(".leaderboard tbody tr")).to_have_count(25)
    expect(report.locator("figure").first.locator(".spot:not(.filtered)")).to_have_count(25)
    report.select_option("[name=mode]", "")
    expect(report.locator(".filters")).to_contain_text("Showing 300 of 600 cells")


def test_cells_are_chosen_by_their_parts_and_the_last_dataset_has_differences(report):
    visit(report, "Items")
    report.select_option("[name=dataset]", "gamma")
    expect(report.locator(".question p").first).to_contain_text("of gamma")
    for name, value in [("first", "model-24"), ("first-sweep.temperature", "1")]:
        report.select_option(f"[name='{name}']", value)
        expect(report.locator(".unit b").first).to_contain_text(value)
    report.select_option("[name=second]", "model-0")
    expect(report.locator(".difference")).to_contain_text("paired on all 12 items")
    expect(report.locator(".unit b").nth(1)).to_contain_text(re.compile("model-0 .*temperature=1"))
    assert max(it.locator("option").count() for it in report.locator("select").all()) == 26
    listed = rows_of(download(report, report.locator(".items")))
    expect(report.get_by_role("status")).to_contain_text(f"Showing {len(listed)} of 12")


def test_a_wrong_label_stands_out_and_opens_across_all_models(report):
    visit(report, "Hardest")
    first = report.locator(".hardest tbody tr").first
    expect(first.locator("td")).to_have_text(["q5", "0.0", "B", "A", "200", *["0"] * 25])
    assert len(rows_of(download(report, report.locator(".hardest")))) == ITEMS
    first.get_by_role("link").click()
    expect(report.locator(".question")).to_contain_text("Item 5 of alpha?")
    replies = rows_of(download(report, report.locator(".across")))
    assert [row["Reply"] for row in replies] == ["A"] * 200
    report.locator(".across tbody summary").first.click()
    expect(report.locator(".across .unit").first).to_contain_text("100 in, 1 out")


def test_a_figure_names_the_cell_under_the_pointer_and_leads_to_its_items(report):
    spot = report.locator("figure").first.locator(".spot").nth(3)
    spot.hover()
    tip = report.get_by_role("tooltip").inner_text()
    assert re.fullmatch(r"model-\d+ · .+ · temperature=[01]: [\d.]+ \([\d.]+ to [\d.]+\)", tip)
    spot.click()
    expect(report.locator(".unit b").first).to_have_text(tip.rsplit(": ", 1)[0])


@pytest.mark.parametrize("width", [1280, 360])
def test_every_mode_and_the_score_are_in_sight(sweep, page, width):
    def right_edge(selector):
        box = page.locator(selector).first.bounding_box()
        return box["x"] + box["width"]

    page.set_viewport_size({"width": width, "height": 800})
    page.goto(sweep.addresses["file"])
    assert right_edge(".overall .estimate") <= width
    assert right_edge(".matrix th:last-child") <= right_edge(".matrix .scroll") + 1 <= width
    for view in ["Items", "Hardest", "Cost", "Alpha"]:
        visit(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
    assert right_edge(".leaderboard .estimate") <= width


def test_the_page_says_what_stopping_early_saved(lab, page):
    lab.write_quiz(400)
    lab.reply = lambda model, prompt: "B"
    model = {"id": "openai/m", "price": {"input": 1000, "output": 0}}
    grid = {"models": [model], "datasets": [lab.unshuffled("quiz")], "precision": 10}
    (lab.path / "grid.json").write_text(json.dumps(grid))
    lab.run("run", "grid.json")
    skipped = 400 - len(lab.read_lines("out/results.jsonl"))
    page.goto((lab.path / "out/report.html").as_uri())
    expect(page.locator(".savings")).to_contain_text(f"skipped {skipped} of 400 units")
    expect(page.locator(".savings")).to_contain_text(f"about ${skipped / 10:.2f}")
