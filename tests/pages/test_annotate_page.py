import json

from playwright.sync_api import expect


def answers(lab, dataset="quiz"):
    return [line["reply"] for line in lab.read_lines(f"answers/{dataset}/human.jsonl")]


def test_a_person_searches_answers_skips_and_goes_back(lab, page):
    lab.write_quiz(2)
    page.goto(lab.serve("annotate", "quiz.jsonl"))
    expect(page.locator("#question")).to_contain_text(lab.markup)
    expect(page.locator("#history")).to_contain_text(lab.markup)
    expect(page.locator("img")).to_have_count(0)

    page.fill("#search", "(green")
    expect(page.locator("#matches")).to_have_text("2 matches")
    expect(page.locator("mark")).to_have_count(2)
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("Pick an option")
    page.check("[value=B]")
    page.click("#save")
    expect(page.locator("#place")).to_have_text("2 of 2")
    page.click("#skip")
    expect(page.locator("#standing")).to_contain_text("1 of 2 answered, 1 skipped")
    expect(page.locator("#state")).to_contain_text("Skipped")
    page.click("#previous")
    expect(page.locator("[value=B]")).to_be_checked()

    lab.stop(lab.processes[0])
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("is not running")
    lab.run("score", "--dataset", "quiz.jsonl", "--predictions", "answers/quiz/human.jsonl")
    assert sorted(row["score"] for row in lab.read_lines("out/results.jsonl")) == [0, 1]


def test_skip_asks_before_it_erases_and_a_held_key_counts_once(lab, page):
    lab.write_quiz(8)
    page.goto(lab.serve("annotate", "quiz.jsonl"))
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.check("[value=B]")
    page.click("#skip")
    page.click("#save")
    expect(page.locator("#place")).to_have_text("2 of 8")
    page.click("#previous")
    expect(page.locator("#state")).to_contain_text("Saved")
    page.click("#skip")
    assert ["what you entered" in asked[0], "saved answer" in asked[1]] == [True, True]

    page.click("#next")
    expect(page.locator("#place")).to_have_text("2 of 8")
    page.focus("#skip")
    for _ in range(6):
        page.keyboard.down("Enter")
        expect(page.locator("#place")).to_have_text("3 of 8")
    page.keyboard.up("Enter")
    assert sorted(answers(lab)) == ["", "B"]


def test_an_old_tab_cannot_answer_another_question(lab, page):
    lab.write_quiz(30)
    first = lab.serve("annotate", "quiz.jsonl", "--max-items", 1)
    page.goto(first)
    page.check("[value=B]")
    lab.stop(lab.processes[0])
    port = first.split(":")[2].split("/")[0]
    page.goto(lab.serve("annotate", "quiz.jsonl", "--sample", 3, "--port", port))
    expect(page.locator("#bar")).to_have_attribute("max", "3")
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("nothing was saved")
    expect(page.locator("#count")).to_have_text("0 done")


def test_a_probe_case_is_answered_in_full_and_its_verdicts_are_regraded(lab, page):
    data = lab.examples / "data/probe"
    case, labels = (
        json.loads((data / f"{part}s/bottleneck_001_01_noor_halvorsen_{part}.json").read_text())
        for part in ("input", "output")
    )
    right = labels["checklist"]["required_steps"][0]["success_criteria"]
    problem = labels["bottleneck"]["description"]
    page.goto(lab.serve("annotate", data, "--max-items", 1))
    expect(page.locator("#fields")).to_contain_text("Noor Halvorsen")
    for document in case["data_points"]:
        if document["id"] in labels["true_positive_ids"]:
            texts = (document["payload"].get(name) for name in ("body", "description", "content"))
            page.fill("#search", next(filter(None, texts)).splitlines()[0])
            page.locator("article:not([hidden]) input").first.check()
    page.fill("textarea", problem)
    page.check(f"[value={json.dumps(right['correct_action'])}]")
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("Fill in")

    def save_with(value_of):
        for field in page.locator(".parameter").all():
            field.locator("input").fill(value_of(field.inner_text().strip()))
        with page.expect_response(lambda it: it.request.method == "GET"):
            page.click("#save")
        page.reload()
        expect(page.locator("#state")).to_contain_text("Saved")
        return list(json.loads(answers(lab, "probe")[-1])["action"]["parameters"].values())

    for typed in ("3.10", "12345678901234567890"):
        assert save_with(lambda _, typed=typed: typed)[0] == typed
        expect(page.locator(".parameter input").first).to_have_value(typed)
    assert save_with(lambda _: "[1, 2.5]")[0] == [1, 2.5]
    save_with(right["correct_parameters"].get)
    score = [
        "score",
        "--dataset",
        data,
        "--max-items",
        1,
        "--predictions",
        "answers/probe/human.jsonl",
    ]
    lab.run(*score, "--judge", "none")
    assert lab.read_lines("out/results.jsonl")[0]["score"] == 1

    lab.reply = lambda model, prompt: '{"judgment": "INCORRECT"}'
    lab.run(*score, "--judge", "openai/j")
    page.goto(lab.serve("annotate", "--regrade", "out"))
    for place, grade in [("1 of 2", "A"), ("2 of 2", "C")]:
        expect(page.locator("#place")).to_have_text(place)
        expect(page.locator("#history")).to_contain_text(problem)
        page.check(f"[value={grade}]")
        page.click("#save")
    expect(page.locator("#standing")).to_contain_text("agree on 50.0%")
