import json
import shutil
import zlib


def test_mem0s_calls_are_counted_and_survive_a_kill_and_an_edit(lab):
    shutil.copytree(lab.examples / "mem0", lab.path, dirs_exist_ok=True)
    talk = {"speaker_a": "Ann", "speaker_b": "Bo"}
    for day in range(1, 9):
        talk[f"session_{day}_date_time"] = f"1:00 pm on {day} May, 2023"
        talk[f"session_{day}"] = [{"speaker": "Ann", "dia_id": "D", "text": f"I ran {day} km."}]
    asks = [{"question": f"Day {n}?", "answer": f"{n} km", "category": 4} for n in range(1, 4)]
    lab.write("locomo10.json", json.dumps([{"sample_id": "c", "conversation": talk, "qa": asks}]))

    def reply(request):
        fact = f"Fact {zlib.crc32(request['messages'][-1]['content'].encode())}."
        extracted = {"memory": [{"id": "0", "text": fact, "attributed_to": "user"}]}
        return json.dumps(extracted) if "response_format" in request else "1 km"

    lab.reply = reply
    run = ("run", "grid.toml", "--out", "out", "--context-modes", "via:mine/mem0")
    run += ("--endpoint", f"mine=exec:{lab.python('mem0')} with_mem0.py")
    lab.kill_after(10, *run)
    lab.evalsweep(*run)
    extractions = [it for it in lab.requests if "response_format" in it]
    assert len(extractions) in (8, 9)
    [cell] = lab.summary()["cells"]
    assert 0 < cell["build_cost_usd"] < cell["context_cost_usd"]
    asked = [it for it in lab.requests if "messages" in it and "response_format" not in it]
    assert len(asked) == 3
    assert any("Fact " in json.dumps(it) for it in asked)

    bought = len(lab.requests)
    lab.write("with_mem0.py", (lab.path / "with_mem0.py").read_text() + "# Edited.\n")
    lab.evalsweep(*run)
    assert len(lab.requests) == bought


def test_the_agent_searches_with_each_model(lab):
    def reply(request):
        last = request["messages"][-1]
        return last["content"][:30] if last["role"] == "tool" else lab.tool_use("search", word="e")

    lab.reply = reply
    program = f"mine=exec:{lab.python('inspect')} {lab.examples / 'agent/agent.py'}"
    grid = ("run", str(lab.examples / "agent/grid.toml"), "--out", "out", "--max-items", "3")
    models = ("--models", "gpt-5.4-mini", "gpt-5.4-nano", "--context-modes", "agent:mine/searcher")
    lab.evalsweep(*grid, *models, "--endpoint", program)
    assert [row["input_tokens"] for row in lab.rows() if row["reply"]] == [200] * 6
    assert sorted({it["model"] for it in lab.requests}) == ["gpt-5.4-mini", "gpt-5.4-nano"]
    assert "search" in lab.evalsweep("show", "out", "--row", "0", "--model", "gpt-5.4-mini")
