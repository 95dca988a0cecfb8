import asyncio
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pandas
import pytest
from conftest import ITEMS, grid

import evalsweep


def test_a_function_gets_the_prompt_and_reports_its_usage():
    calls = []

    def mine(call):
        calls.append(call)
        print("printing does no harm")
        return evalsweep.Reply("Answer: B \ud83d", input_tokens=7, output_tokens=2, cost_usd=0.5)

    rows = evalsweep.run(grid({"function": mine, "name": "my model", "temperature": 0.5})).rows
    keys = ("model", "predicted", "input_tokens", "cost_usd")
    assert {tuple(row[key] for key in keys) for row in rows} == {("my model", "B", 7, 0.5)}
    prompts = map(evalsweep.build_prompt, evalsweep.load_benchmark(dataset=ITEMS))
    assert sorted(call.prompt for call in calls) == sorted(prompts)
    assert all(call.history and call.settings["temperature"] == 0.5 for call in calls)


def test_several_calls_are_in_flight_unless_that_is_forbidden():
    pair, alone = threading.Barrier(2, timeout=30), threading.Lock()

    def together(call):
        pair.wait()
        return "A"

    def single(call):
        assert alone.acquire(blocking=False)
        time.sleep(0.02)
        alone.release()
        return "A"

    # Without a shared prefix, no call waits for another to warm a cache.
    assert evalsweep.run(grid(together, context_modes="none")).complete
    assert evalsweep.run(grid({"function": single, "concurrency": 1})).complete


def test_async_functions_keep_one_loop_even_inside_a_running_one():
    loops = set()

    async def mine(call):
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return "E"

    async def notebook_cell():
        return evalsweep.run(grid(lambda call: mine(call)), out="second")

    for results in (evalsweep.run(grid(mine)), asyncio.run(notebook_cell())):
        assert [row["predicted"] for row in results.rows] == ["E"] * 10
    assert len(loops) == 1


def test_run_async_uses_the_callers_loop_and_can_be_cancelled():
    async def main():
        loop, called = asyncio.get_running_loop(), asyncio.Event()

        async def mine(call):
            called.set()
            await asyncio.sleep(0.05)
            return "A" if asyncio.get_running_loop() is loop else "B"

        given = grid({"function": mine, "concurrency": 1}, seeds=range(1000))
        running = asyncio.create_task(evalsweep.run_async(given))
        await called.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return await evalsweep.run_async(given, seeds=[0])

    assert [row["predicted"] for row in asyncio.run(main()).rows] == ["A"] * 10


async def leaves(call):
    sys.exit(4)


@pytest.mark.parametrize(
    ("function", "detail"),
    [
        (lambda call: {}["key"], "KeyError: 'key'"),
        (lambda call: None, "returned None"),
        (lambda call: evalsweep.Reply("A", input_tokens=1.5), "TypeError"),
        (lambda call: sys.exit(4), "SystemExit"),
        (leaves, "SystemExit"),
    ],
)
def test_an_exception_becomes_an_error_row(function, detail, capsys):
    with pytest.warns(evalsweep.IncompleteWarning, match="of 2 units, 2 ended in error"):
        results = evalsweep.run(grid(function, max_items=2))
    assert not results.complete
    assert [detail in row["detail"] for row in results.rows] == [True, True]
    assert results.to_pandas()["score"].isna().all()
    assert capsys.readouterr().err.count("the first failure") == 1


def test_an_unchanged_function_resumes_and_a_changed_one_is_asked_again():
    calls, settings = [], {"letter": "A"}

    def mine(call):
        calls.append(call.sample)
        return settings["letter"]

    for _ in range(2):
        evalsweep.run(grid(mine))
        assert len(calls) == 10
    settings["letter"] = "B"
    assert [row["predicted"] for row in evalsweep.run(grid(mine)).rows] == ["B"] * 10


def test_a_function_can_be_the_summarizer():
    def writer(call):
        return "Likes turnips."

    def reader(call):
        return "C" if "Likes turnips." in call.prompt else "D"

    results = evalsweep.run(grid(reader, summarizer=writer, context_modes="summary"))
    assert {row["predicted"] for row in results.rows} == {"C"}


SCRIPT = f"""
import evalsweep, signal, time

# Started as a background job, the tests would hand down an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)

def slow(call):
    with open("calls", "a") as calls:
        calls.write("x")
    print("called", flush=True)
    time.sleep(0.2)
    return "A"

evalsweep.run({{"models": {{"function": slow, "concurrency": 1}}, "datasets": "{ITEMS}"}})
"""


def stop_after_first_call(how):
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE) as script:
        assert script.stdout.readline().startswith(b"called")
        script.send_signal(how)
        script.communicate(timeout=60)
    assert script.returncode == -how


def test_ctrl_c_stores_the_calls_in_flight_and_a_new_process_resumes():
    stop_after_first_call(signal.SIGINT)
    assert not evalsweep.read_results("out").complete
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    assert evalsweep.read_results("out").complete
    assert Path("calls").read_text() == "x" * 10


def test_a_run_does_not_outlive_a_killed_python(monkeypatch):
    with tempfile.TemporaryDirectory() as leftovers, monkeypatch.context() as variables:
        variables.setenv("TMPDIR", leftovers)
        stop_after_first_call(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while not Path("out/report.html").exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert evalsweep.read_results("out").summary[0]["not_run"] > 0


def test_a_function_is_asked_anew_when_a_file_that_it_reads_changes():
    def notes(call):
        with open("asked.txt", "a") as log:
            log.write(".")
        return Path("notes.txt").read_text()

    for letter, runs in [("A", 1), ("A", 1), ("B", 2), ("A", 2)]:
        Path("notes.txt").write_text(letter)
        rows = evalsweep.run(grid(notes)).rows
        assert {row["predicted"] for row in rows} == {letter}
        assert len(Path("asked.txt").read_text()) == runs * len(rows)


def test_a_function_is_asked_anew_when_its_data_frame_changes():
    for letter in "AB":
        frame = pandas.DataFrame({"letter": [letter]})
        rows = evalsweep.run(grid(lambda call, frame=frame: frame["letter"][0])).rows
        assert {row["predicted"] for row in rows} == {letter}
