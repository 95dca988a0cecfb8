"""The files that a function reads, and the data that it holds, as a part of its revision.

Which files it reads is known only once it has run. So each revision is noted in the output folder
with what was read under it, and serves again for as long as all of that is unchanged.
"""

import contextlib
import functools
import hashlib
import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

from ._revision import is_own_file

_FORMAT = 1
_HELD = "held:"
# A larger file is known by its size and its time of change.
_MOST_BYTES_HASHED = 256 << 20
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/run/")

_reader: ContextVar["Reads | None"] = ContextVar("reader", default=None)


class Reads:
    def __init__(self, folder: Path, code: str, held: Mapping[str, str]) -> None:
        """`code` is the hash of the function, and `held` has those of library objects in it."""
        self._path = folder / f"reads-{code}.json"
        self._lock = threading.Lock()
        self._written: set[str] = set()
        self._revisions: dict[str, dict[str, str]] = {}
        with contextlib.suppress(FileNotFoundError):
            self._revisions = json.loads(self._path.read_bytes())["revisions"]
        now = {_HELD + name: digest for name, digest in held.items()}
        files = {name for read in self._revisions.values() for name in read}
        now |= {name: _hash(name) for name in files if not name.startswith(_HELD)}
        unchanged = (it for it, read in self._revisions.items() if read.items() <= now.items())
        # The first is the code's own hash, which is all that earlier releases had.
        new = _digest(json.dumps([code, now], sort_keys=True).encode()) if self._revisions else code
        self.revision = next(unchanged, new)
        self._read = self._revisions.setdefault(self.revision, now)
        self._read |= {name: digest for name, digest in now.items() if name.startswith(_HELD)}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        _install_hook()
        token = _reader.set(self)
        try:
            yield
        finally:
            _reader.reset(token)

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({"format": _FORMAT, "revisions": self._revisions}))
        draft.replace(self._path)

    def note(self, path: str, is_written: bool) -> None:
        """What the function writes itself, such as a cache, is no edit."""
        with self._lock:
            if is_written:
                self._written.add(path)
                if self._read.pop(path, None) is not None:
                    self.save()
            elif path not in self._read and path not in self._written and os.path.isfile(path):
                self._read[path] = _hash(path)
                self.save()


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if event not in ("open", "os.rename") or (reads := _reader.get()) is None:
        return
    path = arguments[1 if event == "os.rename" else 0]
    if not isinstance(path, str | bytes | os.PathLike):
        return
    path, flags = os.path.abspath(os.fsdecode(path)), arguments[2]
    # A hidden folder holds a tool's cache or login, and code is hashed with the function.
    is_hidden = any(
        part.startswith(".") for part in Path(os.path.relpath(path)).parts if part != ".."
    )
    is_system = path.startswith(_SYSTEM) and not path.startswith(os.path.join(os.getcwd(), ""))
    if is_hidden or is_system or path.endswith((".py", ".pyc")) or not is_own_file(path):
        return
    token = _reader.set(None)
    try:
        writes = isinstance(flags, int) and bool(flags & (os.O_WRONLY | os.O_RDWR))
        reads.note(path, is_written=writes or event == "os.rename")
    finally:
        _reader.reset(token)


def _hash(path: str) -> str:
    try:
        facts = os.stat(path)
        if facts.st_size > _MOST_BYTES_HASHED:
            return f"{facts.st_size}:{facts.st_mtime_ns}"
        return _digest(Path(path).read_bytes())
    except OSError:
        return "missing"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
