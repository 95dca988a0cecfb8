"""Writes datasets and tasks that exist only in Python as files for the program."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError
from ._json import json_line


def is_table(value: object) -> bool:
    """A data frame, a `datasets.Dataset`, or a list of rows that are no datasets' entries."""
    if hasattr(value, "columns") or hasattr(value, "column_names"):
        return True
    return (
        isinstance(value, list | tuple)
        and len(value) > 0
        and all(isinstance(row, Mapping) and not row.keys() & {"path", "data"} for row in value)
    )


def write_rows(path: Path, table: Any) -> str:
    if hasattr(table, "iloc"):  # pandas, whose missing values are no None
        table = table.astype(object).where(table.notna(), None).to_dict("records")
    elif hasattr(table, "to_dicts"):
        table = table.to_dicts()
    elif hasattr(table, "to_pylist"):
        table = table.to_pylist()
    lines = []
    for number, row in enumerate(table):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} of a dataset is a {type(row).__name__}; give dicts")
        lines.append(json_line(dict(row)))
    return _write(path, b"".join(lines))


def write_task(path: Path, task: dict[str, Any]) -> str:
    """A dict's paths are relative to the working folder, and a file's to the file."""
    if isinstance(task.get("examples"), str | os.PathLike):
        task["examples"] = os.path.abspath(task["examples"])
    if isinstance(task.get("lookup"), Mapping):
        task["lookup"] = {name: _located(it) for name, it in task["lookup"].items()}
    return _write(path, json_line(task))


def _located(lookup: Any) -> Any:
    is_local = isinstance(lookup, Mapping) and not str(lookup.get("path", "hf://")).startswith(
        "hf://"
    )
    return {**lookup, "path": os.path.abspath(lookup["path"])} if is_local else lookup


def _write(path: Path, content: bytes) -> str:
    # A file that keeps its time is not read again on a resume.
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return str(path)
