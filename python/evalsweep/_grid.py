"""Turns a grid given as a dict, with its functions, into one that the program reads."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError
from ._functions import Function
from ._inputs import is_table, write_rows, write_task
from ._process import note
from ._reads import Reads
from ._revision import Revision

ENDPOINT = "python"
_ADDRESS = re.compile(r"via:|[a-z-]+://")


class Grid:
    """Only what Python adds is checked here. The program checks the rest."""

    def __init__(self, given: Mapping[str, Any], inputs: Path, reads: Path) -> None:
        """Datasets and tasks that exist only in Python are written into `inputs`.

        `reads` is the folder that knows which files the functions have read.
        """
        self._inputs, self._reads = inputs, reads
        self._programs: list[object] = []
        self.functions: dict[str, Function] = {}
        self.revisions: list[Revision] = []
        self.revision_names: dict[str, set[str]] = {}
        self._limits: list[Mapping[str, object]] = []
        self.document = dict(given)
        for key, value in given.items():
            if key == "models":
                self.document[key] = [self._model(entry) for entry in _as_list(value)]
            elif key in ("judge", "summarizer"):
                self.document[key] = self._model(value)
            elif key == "datasets":
                entries = [value] if is_table(value) else _as_list(value)
                self.document[key] = [self._dataset(it, n) for n, it in enumerate(entries)]
            elif key == "context_modes":
                self.document[key] = [self._via(entry) for entry in _as_list(value)]
            elif key == "sweep" and isinstance(value, Mapping):
                self.document[key] = {axis: _swept(axis, it) for axis, it in value.items()}
        if self._programs:
            self.document["programs"] = _as_list(given.get("programs")) + self._programs
        if self._limits:
            self.document["limits"] = _as_list(given.get("limits")) + self._limits

    def _via(self, given: object) -> object:
        if isinstance(given, Mapping) and "agent" in given:
            entry = {"function" if key == "agent" else key: it for key, it in given.items()}
            return str(self._via(entry)).replace("via:", "agent:", 1)
        program = self._model(given)
        if not isinstance(program, Mapping) or "id" not in program:
            return given
        if program not in self._programs:
            self._programs.append(program)
        return f"via:{program['id']}"

    def _dataset(self, given: object, number: int) -> object:
        """The program reads paths as relative to the grid's file, which is a temporary one."""
        if is_table(given):
            given = {"data": given}
        if not isinstance(given, Mapping):
            return _absolute(given)
        entry = dict(given)
        if "data" in entry:
            entry.setdefault("name", f"data-{number + 1}" if number else "data")
            entry["path"] = write_rows(self._inputs / f"{number}.jsonl", entry.pop("data"))
        if isinstance(task := entry.get("task"), Mapping):
            task = {key: self._via(it) if key == "scorer" else it for key, it in task.items()}
            entry["task"] = write_task(self._inputs / f"{number}.task.json", task)
        for key in entry.keys() & {"path", "prompt", "task"}:
            is_built_in = key == "task" and not os.path.splitext(str(entry[key]))[1]
            if not is_built_in:
                entry[key] = _absolute(entry[key])
        return entry

    def _model(self, given: object) -> object:
        if callable(given):
            given = {"function": given}
        if not isinstance(given, Mapping) or "function" not in given:
            return given
        entry = dict(given)
        target, concurrency = entry.pop("function"), entry.pop("concurrency", None)
        if not callable(target) or "id" in entry:
            raise InputError("a model's `function` must be callable, and takes the place of `id`")
        name = str(entry.get("name") or _name_of(target)).strip()
        self._register(name, target, concurrency)
        if entry.get("revision") is None:
            entry["revision"] = self._revision(name, target)
        self.revision_names.setdefault(name, set()).add(str(entry["revision"]))
        return {**entry, "id": f"{ENDPOINT}/{name}", "name": name}

    def _register(self, name: str, target: Any, concurrency: object) -> None:
        if concurrency is not None and not (isinstance(concurrency, int) and concurrency > 0):
            raise InputError(f"the `concurrency` of `{name}` must be a whole number from 1")
        if self.functions.setdefault(name, Function(target, concurrency)).target != target:
            raise InputError(
                f'two functions are called `{name}`; write {{"function": ..., "name": "other"}}'
            )
        limit = {"scope": f"{ENDPOINT}/{name}", "concurrency": concurrency}
        if concurrency and limit not in self._limits:
            self._limits.append(limit)

    def _revision(self, name: str, target: object) -> str:
        revision = Revision(target)
        self.revisions.append(revision)
        if revision.unseen:
            note(
                f"warning: `{name}` uses {', '.join(revision.unseen)}, inside which a change goes "
                "unnoticed; give the model a `revision`, and change it when replies should differ"
            )
        function = self.functions[name]
        function.reads = function.reads or Reads(self._reads, revision.text, revision.held)
        return function.reads.revision


def _name_of(target: object) -> str:
    if isinstance(target, functools.partial):
        return _name_of(target.func)
    return str(getattr(target, "__name__", type(target).__name__)).strip("<>")


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    is_one = isinstance(value, str | Mapping) or callable(value) or not hasattr(value, "__iter__")
    return [value] if is_one else list(value)


def _swept(axis: str, values: object) -> object:
    resolve = _absolute if axis == "prompt" else lambda value: value
    if isinstance(values, Mapping):
        return {name: resolve(value) for name, value in values.items()}
    return [resolve(value) for value in _as_list(values)]


def _absolute(path: object) -> object:
    if not isinstance(path, str | os.PathLike) or not path or _ADDRESS.match(str(path)):
        return path
    return os.path.join(os.getcwd(), os.path.expanduser(path))
