import socket
import subprocess

import pandas
import pytest

import evalsweep

ROWS = [
    {
        "question": f"Which boat is number {n}?",
        "answer": f"boat-{n}",
        "log": f"It is boat-{n}.",
        "weight": n,
    }
    for n in range(3)
]


def echo(call):
    return call.prompt.split("<<")[1].split(">>")[0]


def memory(call):
    return f"<<{call.history[0]['text'].split()[-1]}>>"


def checker(case):
    return {"score": case.expected in case.reply, "metrics": {"weight": case.row["weight"]}}


def study(data):
    task = {"question": "{{ question }}", "expected": "{{ answer }}", "history": "{{ log }}"}
    datasets = [{"data": data, "task": {**task, "scorer": checker}}]
    return {"models": [echo], "context_modes": [memory], "datasets": datasets}


@pytest.mark.parametrize("data", [ROWS, pandas.DataFrame(ROWS)])
def test_functions_are_modes_and_scorers_of_rows_in_memory(data):
    rows = evalsweep.run(study(data)).rows
    assert [(row["score"], row["metrics"]["weight"]) for row in rows] == [(1, 0), (1, 1), (1, 2)]
    assert {row["context_mode"] for row in rows} == {"via:python/memory"}
    assert evalsweep.plan(study(data))["finished_units"] == 3


def test_a_list_of_rows_is_a_dataset():
    plain = [{key: row[key] for key in ("question", "answer")} for row in ROWS]
    rows = evalsweep.run({"models": [lambda call: "boat-1"], "datasets": plain}).rows
    assert [(row["dataset"], row["score"]) for row in rows] == [
        ("data", 0),
        ("data", 1),
        ("data", 0),
    ]


def test_functions_serve_a_fleet():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [evalsweep.find_binary(), "coordinator", "--listen", address, "--data-dir", "fleet"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as coordinator:
        try:
            assert b"listening" in coordinator.stderr.readline()
            rows = evalsweep.run(study(ROWS), coordinator=f"http://{address}").rows
        finally:
            coordinator.terminate()
    assert [row["score"] for row in rows] == [1, 1, 1]
