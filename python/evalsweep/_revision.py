"""A function's `revision`: a hash of its code and of all that the code reads.

Stored replies are reused while the revision stays the same. The hash is of the bytecode, not the
source: a notebook's function may have no file, and a file may have been edited since its import.
"""

import argparse
import datetime
import decimal
import dis
import enum
import fractions
import functools
import hashlib
import importlib.util
import inspect
import os
import re
import string
import sys
import sysconfig
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ._errors import InputError

_TOLD_BY_REPR = (
    *(type(None), int, float, complex, str, bytes, bytearray, range, slice, PurePath, enum.Enum),
    *(decimal.Decimal, fractions.Fraction, datetime.date, datetime.timedelta),
)
_TOLD_BY_ATTRIBUTES = (SimpleNamespace, argparse.Namespace, string.Template)

# From the hash that a function had after a run to the revision under which it ran.
_after_runs: dict[str, str] = {}


class Revision:
    def __init__(self, function: object) -> None:
        self._function = function
        hasher = _Hasher()
        digest = hasher.whole(function)
        self.text = _after_runs.get(digest, digest)
        self.unseen = sorted(hasher.unseen)
        """The types of library objects whose content is not in the hash."""
        self.held = {str(number): digest for number, digest in enumerate(hasher.held)}
        """Hashes of the tables and tensors that it holds."""

    def excuse_own_changes(self) -> None:
        """Call after a run: a cache or a counter that the function has filled is no edit."""
        _after_runs[_Hasher().whole(self._function)] = self.text


class _Hasher:
    def __init__(self) -> None:
        self.unseen: set[str] = set()
        self.held: list[str] = []
        # Holding each value keeps its id from being used again.
        self._known: dict[int, tuple[object, str]] = {}

    def whole(self, function: object) -> str:
        try:
            return self._digest(function)[:16]
        except RecursionError:
            raise InputError(
                f"{function!r} reads values nested too deeply to tell whether it was edited; "
                'write {"function": ..., "revision": "1"}'
            ) from None

    def _digest(self, value: object) -> str:
        if isinstance(value, _TOLD_BY_REPR):
            return _hash([repr(value)])
        if id(value) not in self._known:
            self._known[id(value)] = (value, "cycle")
            parts = map(self._digest, self._parts(value))
            self._known[id(value)] = (value, _hash([type(value).__name__, *parts]))
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterable[object]:
        if isinstance(value, list | tuple | deque):
            return list(value)
        if isinstance(value, dict | ChainMap | MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, list(value)))
        if isinstance(value, CodeType):
            handlers = getattr(value, "co_exceptiontable", b"")
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, handlers]
        if isinstance(value, FunctionType):
            return _function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return _class_parts(value)
        return self._object_parts(value)

    def _object_parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if _is_own(kind.__module__) or isinstance(value, _TOLD_BY_ATTRIBUTES):
            slots = inspect.getmembers(kind, inspect.ismemberdescriptor)
            held = [getattr(value, name, None) for name, _ in slots if not name.startswith("__")]
            return [kind, getattr(value, "__dict__", None), held]
        if inspect.getattr_static(value, "__wrapped__", None) is not None:
            return [value.__wrapped__]
        if inspect.isroutine(value):
            owner = getattr(value, "__self__", None)
            return [getattr(value, "__qualname__", ""), owner]
        package = kind.__module__.partition(".")[0]
        if package == "numpy" and hasattr(value, "tobytes"):
            return [value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()]
        if package == "pandas" and hasattr(value, "to_csv"):
            self.held.append(_hash([value.to_csv()]))
        elif hasattr(kind, "state_dict") or (package == "torch" and hasattr(kind, "detach")):
            parts = value.state_dict().values() if hasattr(kind, "state_dict") else [value]
            tensors = (part for part in parts if hasattr(part, "detach"))
            self.held.append(_hash(repr(it.detach().float().sum().item()) for it in tensors))
        elif package not in sys.stdlib_module_names:
            self.unseen.add(f"{package}.{kind.__name__}")
        return []


def _function_parts(function: FunctionType) -> Iterator[object]:
    if not is_own_file(function.__code__.co_filename):
        # A library's decorator holds the user's function.
        yield from (function.__module__, function.__qualname__, _closure(function))
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    steps = list(_instructions(function.__code__))
    names = dict.fromkeys(s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    attributes = [step.argval for step in steps if step.opcode in dis.hasname]
    values = [*_closure(function), *(function.__globals__.get(name) for name in names)]
    yield values
    yield from _module_members(values, attributes, set())
    yield from (_source(step.argval) for step in steps if step.opname == "IMPORT_NAME")


def _closure(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # The variable is not set yet.
            values.append(None)
    return values


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _module_members(values: list[object], names: list[str], seen: set[str]) -> Iterator[object]:
    """What `helpers.pick` stands for, where `helpers` is the user's own module."""
    for module in values:
        if isinstance(module, ModuleType) and module.__name__ not in seen:
            seen.add(module.__name__)
            if _is_own(module.__name__):
                members = [vars(module).get(name) for name in names]
                yield members
                yield from _module_members(members, names, seen)


def _source(module: str) -> bytes | None:
    """A module that the function imports itself may not be loaded yet, so its file stands in."""
    try:
        package = importlib.util.find_spec(module.partition(".")[0])
        if package is None or (package.origin and not is_own_file(package.origin)):
            return None
        spec = importlib.util.find_spec(module)
        return Path(spec.origin).read_bytes() if spec and spec.origin else None
    except (ImportError, OSError, ValueError):
        return None


def _class_parts(kind: type) -> Iterable[object]:
    if not _is_own(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    members = vars(kind).items()
    written = {n: v for n, v in members if not n.startswith("__") or isinstance(v, FunctionType)}
    return [kind.__bases__, written]


def _is_own(module: str) -> bool:
    """Whether a module is the user's, not one of Python or of an installed package."""
    if module == "__main__":
        return True
    if file := getattr(sys.modules.get(module), "__file__", None):
        return is_own_file(file)
    package = module.partition(".")[0]
    return package not in sys.stdlib_module_names and (package == module or _is_own(package))


def is_own_file(file: str) -> bool:
    installed = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    libraries = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(__file__) + os.sep)
    return not (installed or file.startswith((*libraries, "<frozen ")))


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()
