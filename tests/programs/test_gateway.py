import sys
import time

import pytest

LOOP = """
for call in map(json.loads, sys.stdin):
    if call["kind"] == "items":
        print(json.dumps({"id": call["id"], "items": [{"id": n} for n in range(3)]}))
        continue
    try:
        said = play(call)
    except Exception as error:
        said = repr(error)
    print(json.dumps({"id": call["id"], "score": 1, "reply": said}))
"""
POST = """
import urllib.request
def post(call, route, **body):
    headers = {"authorization": "Bearer " + call["api_key"]}
    request = urllib.request.Request(call["base_url"] + route, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))
HI = [{"role": "user", "content": "Hi"}]
"""


def play(lab, source, python=sys.executable, status=0, **keys):
    lab.write("game.py", f"import json, sys\n{POST}\n{source}\n{LOOP}")
    grid = {"datasets": ["via:mine/game"], "retries": 0, **keys}
    return lab.run(grid, "--endpoint", f"mine=exec:{python} game.py", status=status)


def test_the_vendors_sdks_work_unchanged_and_stream(lab):
    source = """
import anthropic, openai
def play(call):
    one, other, said = openai.OpenAI(), anthropic.Anthropic(), []
    with one.chat.completions.stream(model="tested", messages=HI) as stream:
        said.append(stream.get_final_completion().choices[0].message.content)
    with other.messages.stream(model="tested", messages=HI, max_tokens=9) as stream:
        said.append(stream.get_final_text())
    said.append(str(len(one.embeddings.create(model="e", input="Hi").data[0].embedding)))
    return " ".join(said)
"""
    play(lab, source, lab.python("inspect"))
    assert [row["reply"] for row in lab.rows()] == ["A A 1536"] * 3
    assert len(lab.requests) == 3


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("post(call, '/images/generations', model='m')", "no route"),
        ("post(call, '/chat/completions', model='judge', messages=HI)", "no `judge`"),
        ("post(call, '/messages', model='tested', messages=HI, tools=[{}])", "`tools`"),
        ("post(call, '/chat/completions', model='tested', x='.' * 70_000_000)", "64 MB"),
        (
            "[post(call, '/chat/completions', model='tested', messages=HI) for _ in 'x' * 9]",
            "max_calls",
        ),
    ],
)
def test_an_answer_after_a_refused_call_is_not_scored_and_its_row_says_why(lab, call, reason):
    programs = [{"id": "mine/game", "max_calls": 5}]
    play(lab, f"def play(call): return str({call})", status=3, programs=programs, max_items=1)
    [row] = lab.rows()
    assert row["score"] is None
    assert reason in row["detail"]


def test_stopping_between_a_lines_calls_makes_no_error_and_buys_nothing_twice(lab):
    def reply(request):
        if len(lab.requests) == 2:
            lab.processes[-1].terminate()
            time.sleep(1)
        return "A"

    lab.reply = reply
    source = """
def play(call):
    return str([post(call, '/chat/completions', model='chosen', messages=HI) for _ in range(4)])
"""
    assert "in error" not in play(lab, source, status=130, max_items=1)
    assert lab.rows() == []
    # No price is known, and the program's own lines must not make that look like $0.
    assert "$" not in play(lab, source, max_items=1)
    assert (len(lab.requests), [row["score"] for row in lab.rows()]) == (4, [1])


def test_a_program_never_holds_the_real_key(lab):
    play(lab, "import os\ndef play(call): return str(os.environ)")
    assert all("OPENAI_API_KEY" in row["reply"] for row in lab.rows())
    assert not any("the-real-key" in row["reply"] for row in lab.rows())


def test_a_pilot_lets_plan_foresee_a_programs_calls(lab):
    source = """
def play(call):
    return str(post(call, '/chat/completions', model='tested', messages=HI, seed=call['item']))
"""
    models = [{"id": "openai/m", "price": {"input": 10_000, "output": 0}}]
    play(lab, source, models=models, max_items=1)
    lab.write("grid.json", {"models": models, "datasets": ["via:mine/game"]})
    plan = (
        "plan",
        "grid.json",
        "--out",
        "out",
        "--endpoint",
        f"mine=exec:{sys.executable} game.py",
    )
    assert "$3.00" in lab.evalsweep(*plan)
