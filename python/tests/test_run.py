import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import ITEMS, grid

import evalsweep


def test_a_dict_runs_with_paths_relative_to_the_working_folder(capsys):
    shutil.copy(ITEMS, "my items.jsonl")
    given = {"models": "baseline/shortest", "datasets": "my items.jsonl", "seeds": range(2)}
    results = evalsweep.run(given, out="-my out")
    assert results.complete and len(results.rows) == 20
    assert [(cell["dataset"], cell["scored"]) for cell in results.summary] == [("my items", 20)]
    assert "baseline/shortest" in repr(results)
    assert "20/20 units" in capsys.readouterr().err
    assert evalsweep.read_results("-my out") == results


def test_a_file_runs_with_flags_and_loads_into_pandas(capsys):
    Path("grid.toml").write_text(f"models = ['baseline/longest']\ndatasets = ['{ITEMS}']")
    results = evalsweep.run("grid.toml", max_items=4, context_modes=["none", "raw"], progress=False)
    assert "units" not in capsys.readouterr().err
    frame, cells = results.to_pandas(), results.summary_to_pandas()
    assert len(frame) == 8 and set(frame["tags.generator"]) == {"sonnet-4.5"}
    assert list(frame.groupby("context_mode")["score"].mean()) == list(cells["score"])


def test_a_program_is_reached_through_endpoints():
    Path("mine.py").write_text(
        "import json, sys\n"
        "for line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'reply': 'C'}))"
    )
    endpoints = {"mine": f"exec:'{sys.executable}' mine.py"}
    results = evalsweep.run(grid("mine/v1", lambda call: "D"), endpoints=endpoints)
    picks = {(row["model"], row["predicted"]) for row in results.rows}
    assert picks == {("mine/v1", "C"), ("lambda", "D")}


def test_a_plan_calls_nothing():
    calls = []
    assert evalsweep.plan(grid("baseline/random", calls.append, seeds=[0, 1]))["units"] == 40
    assert calls == []


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        (grid("baseline/random", seed=[1]), {}, "^the grid: `seed`.*seeds"),
        (grid("baseline/random", datasets=["gone.jsonl"]), {}, "gone.jsonl"),
        (grid("baseline/random", budget_usd=float("nan")), {}, "cannot pass"),
        (grid("baseline/random"), {"concurency": 2}, "--concurency"),
        (grid("baseline/random"), {"detach": True}, "detached"),
        (grid("baseline/random"), {"models": [len]}, "put that in the grid"),
        (grid(lambda call: "A", lambda call: "B"), {}, "two functions are called `lambda`"),
        ("gone.toml", {}, "gone.toml"),
    ],
)
def test_bad_input_is_named(given, flags, message):
    with pytest.raises(evalsweep.InputError, match=message):
        evalsweep.run(given, **flags)


def test_any_other_failure_is_a_run_error(monkeypatch):
    Path("broken").write_text("#!/bin/sh\necho 'error: the disk is full' >&2\nexit 1")
    os.chmod("broken", 0o700)
    monkeypatch.setenv("EVALSWEEP_BIN", "./broken")
    with pytest.raises(evalsweep.RunError, match=r"^the disk is full$"):
        evalsweep.run(grid("baseline/random"))
    monkeypatch.setenv("EVALSWEEP_BIN", "./gone")
    with pytest.raises(evalsweep.RunError, match="EVALSWEEP_BIN"):
        evalsweep.run(grid("baseline/random"))


def test_swept_values_become_columns():
    for name in ("short", "long"):
        Path(f"{name}.txt").write_text(
            f"{name}\n{{{{ history }}}}{{{{ question }}}}\n{{{{ options }}}}"
        )
    sweep = {"prompt": ["short.txt", Path("long.txt")], "max_tokens": range(8, 10)}
    results = evalsweep.run(grid(lambda call: "A", sweep=sweep), max_items=2)
    for frame in (results.to_pandas(), results.summary_to_pandas()):
        combinations = set(zip(frame["sweep.prompt"], frame["sweep.max_tokens"], strict=True))
        assert combinations == {("short", 8), ("short", 9), ("long", 8), ("long", 9)}
