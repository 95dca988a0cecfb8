"""The tests run against `$EVALSWEEP_BIN`, or else the debug build: `cargo build` comes first."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINARY = os.path.abspath(os.environ.get("EVALSWEEP_BIN", ROOT / "target/debug/evalsweep"))
HORIZON = ROOT / "crates/tasks/tests/data/horizon"
ITEMS = HORIZON / "benchmark.jsonl"


@pytest.fixture(autouse=True)
def clean_place(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("EVALSWEEP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EVALSWEEP_BIN", BINARY)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.chdir(tmp_path)


def grid(*models, **keys):
    return {"models": list(models), "datasets": [ITEMS], **keys}
