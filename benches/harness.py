"""What the benchmarks share: synthetic data, a loopback model server, and measuring a process."""

import csv
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONCURRENCY = 64
MODELS = ("first", "second")
LONG_BYTES = 650_000

_VOCABULARY = (
    "the a my your we they will can should never often plan trip garden letter music river train "
    "market dinner friend window morning evening winter summer quiet early late warm cold short "
    "long walk read cook build visit choose bring keep before after with near about because"
)
_SESSIONS = 150
_LEAST_SESSION_TURNS = 4
_TURN_WORDS = 24


@dataclass(frozen=True)
class Shape:
    """A dataset in HorizonBench's format, whose rows of one user are cuts of one history."""

    items: int
    users: int
    history_bytes: int
    spread: float = 0.0
    """How far a user's shortest and longest cuts are from `history_bytes`, as a share of it."""
    option_words: int = 1


def write_dataset(path: Path, shape: Shape) -> None:
    """Writes the rows shuffled. The same shape always gives the same file."""
    dice = random.Random(0)
    words = _VOCABULARY.split()
    turns = [" ".join(dice.choices(words, k=_TURN_WORDS)) + "." for _ in range(10_000)]
    order = list(range(shape.items))
    dice.shuffle(order)
    with path.open("w", encoding="utf-8") as file:
        for item in order:
            place = 2 * (item + 0.5) / shape.items - 1
            size = int(shape.history_bytes * (1 + shape.spread * place))
            user = item % shape.users
            history = _history(user, size, shape.history_bytes, turns)
            options = [" ".join(dice.sample(words, shape.option_words)) for _ in range(5)]
            file.write(json.dumps(_row(item, user, history, options)) + "\n")


def _history(user: int, size: int, usual_size: int, turns: Sequence[str]) -> str:
    dice = random.Random(user)
    session_turns = max(_LEAST_SESSION_TURNS, usual_size // _SESSIONS // len(turns[0]))
    sessions: list[str] = []
    while True:
        date = datetime(2025, 1, 1) + timedelta(days=len(sessions), minutes=user)
        lines = [f"Date: {date.isoformat()}\n"]
        for index, turn in enumerate(dice.choices(turns, k=session_turns)):
            lines.append(f"{'Assistant' if index % 2 else 'User'}: {turn}\n")
        session = "".join(lines)
        if size < len(session) / 2:
            return "".join(sessions)
        sessions.append(session)
        size -= len(session)


def _row(item: int, user: int, history: str, options: Sequence[str]) -> dict[str, object]:
    question = f"Date: 2026-01-01T09:00:00\nUser: Which word is number {item}?\n"
    return {
        "id": f"item-{item}",
        "user_id": f"user-{user}",
        "conversation": f"Conversation History:\n{history}{question}",
        "options": [{"letter": a, "option": b} for a, b in zip("ABCDE", options, strict=True)],
        "correct_letter": "ABCDE"[item % 5],
    }


class ModelServer(ThreadingHTTPServer):
    """Speaks OpenAI's chat format, and answers `A` after a pause that keeps calls in flight."""

    request_queue_size = 4 * CONCURRENCY
    pause_seconds = 0.05
    models: Sequence[str] = MODELS

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.request_sizes: list[int] = []
        self.bodies: list[bytes] | None = None
        """Set it to a list to keep the requests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: ModelServer

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self._send(200, {"data": [{"id": model} for model in self.server.models]})
        else:
            self._send(404, {})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        size = len(body)
        if self.server.bodies is not None:
            self.server.bodies.append(body)
        self.server.request_sizes.append(size)
        time.sleep(self.server.pause_seconds)
        message = {"role": "assistant", "content": "A"}
        usage = {"prompt_tokens": size // 4, "completion_tokens": 1, "total_tokens": size // 4 + 1}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        head = {"id": "0", "object": "chat.completion", "created": 0, "model": MODELS[0]}
        self._send(200, {**head, "choices": choices, "usage": usage})

    def _send(self, status: int, document: object) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal for the results."""


@contextmanager
def model_server() -> Iterator[ModelServer]:
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="evalsweep-bench-") as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    read_mb: float
    """Everything read with `read` and its kin, whether or not the kernel had it cached."""


def measure(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Usage:
    """Runs a command to its end, and exits with its output if it fails. Linux only."""
    with tempfile.TemporaryFile() as log:
        started = time.monotonic()
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**os.environ, **(env or {})}
        )
        # Its counters in /proc last until it is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.monotonic() - started
        counters = Path(f"/proc/{process.pid}/io").read_text().split()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read().decode(errors='replace')[-4000:]}")
    read_bytes = int(counters[counters.index("rchar:") + 1])
    cpu_seconds = used.ru_utime + used.ru_stime
    return Usage(seconds, cpu_seconds, used.ru_maxrss * 1024 / 1e6, read_bytes / 1e6)


def binary() -> Path:
    path = Path(os.environ.get("EVALSWEEP_BIN", ROOT / "target/release/evalsweep"))
    if not path.is_file():
        sys.exit(f"{path} is missing; run `cargo build --release`, or set EVALSWEEP_BIN")
    return path


def evalsweep_run(dataset: Path, out: Path, url: str, models: Sequence[str]) -> list[str | Path]:
    """The command for a local run with default settings."""
    names = [f"bench/{model}" for model in models]
    where: list[str | Path] = ["--datasets", dataset, "--out", out, "--endpoint", f"bench={url}"]
    return [binary(), "run", *where, "--models", *names]


def result_rows(out: Path) -> list[dict[str, str]]:
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def expect(what: str, found: int, wanted: int) -> None:
    """A figure counts only if the work behind it was done."""
    if found != wanted:
        sys.exit(f"expected {wanted} {what}, but there were {found}")


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
