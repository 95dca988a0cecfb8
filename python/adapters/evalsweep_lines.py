"""What the harnesses' adapters share: reading lines, answering them, and reaching the gateway."""

import contextlib
import functools
import hashlib
import importlib
import json
import os
import queue
import threading
import traceback
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

current_line: ContextVar[Json | None] = ContextVar("line", default=None)

_jobs: "queue.SimpleQueue[Callable[[], None]]" = queue.SimpleQueue()
_unproxied = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class UnfitError(Exception):
    """The task cannot be run as it was asked for. The message says what to do."""


class Task(Protocol):
    listing: Json
    """`items`, each with an `id` and a `hash`, and a `version` of all else that decides a score."""

    def run(self, line: Json) -> Json:
        """Return `score`, `metrics` and `reply`. It is called from many threads."""
        ...


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=lambda it: type(it).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest_of_code(files: Iterable[Path]) -> str:
    return digest({file.name: file.read_text(errors="replace") for file in files})


def allowed(path: str) -> Path:
    """A task file is code, so a worker loads one only from where its operator allows."""
    folders, resolved = json.loads(os.environ["EVALSWEEP_TASK_FOLDERS"]), Path(path).resolve()
    if not any(resolved.is_relative_to(Path(folder).resolve()) for folder in folders):
        raise UnfitError(f"{path} is outside this worker's --task-dir")
    if not resolved.exists():
        raise UnfitError(f"there is no {resolved}")
    return resolved


def post(line: Json, route: str, body: Json) -> Any:
    """Call the tested model. The gateway does the waiting and the retries."""
    headers = {"authorization": f"Bearer {line['api_key']}", "content-type": "application/json"}
    data = json.dumps({"model": "tested", **body}).encode()
    request = urllib.request.Request(f"{line['base_url']}/{route}", data, headers)
    with _unproxied.open(request) as response:
        return json.load(response)


def on_main_thread(work: Callable[[], T]) -> T:
    """Some tasks' code sets alarms, which only the main thread may."""
    result: Future[T] = Future()
    line = current_line.get()

    def job() -> None:
        current_line.set(line)
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    _jobs.put(job)
    return result.result()


def ascribe_sdk_calls() -> None:
    """Tell the gateway which line each call of a vendor's SDK is for, whoever made the client."""

    def marking(send: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(send)
        def marked(client: object, request: Any, *args: object, **options: object) -> Any:
            line = current_line.get()
            if line and str(request.url).startswith(line["base_url"].removesuffix("v1")):
                request.headers["x-evalsweep-key"] = line["api_key"]
            return send(client, request, *args, **options)

        return marked

    for name in ("httpx", "httpx2"):
        with contextlib.suppress(ImportError):
            library = importlib.import_module(name)
            for client in (library.Client, library.AsyncClient):
                client.send = marking(client.send)


class _Tasks:
    """Each task is built once, for all models."""

    def __init__(self, load: Callable[[str, Json], Task]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._built: dict[str, tuple[Task, dict[object, str]]] = {}

    def answer(self, line: Json) -> Json:
        key = digest([line["model"], line["args"]])
        with self._lock:
            if line["kind"] == "items" or not self._is_as_listed(key, line):
                task = on_main_thread(lambda: self._load(line["model"], dict(line["args"])))
                self._built[key] = task, {it["id"]: it["hash"] for it in task.listing["items"]}
            task = self._built[key][0]
        if line["kind"] == "items":
            return task.listing
        if not self._is_as_listed(key, line):
            raise UnfitError(
                "here the task or its harness is not what was listed: "
                f"{task.listing['version']}, for {line['version']}; install the same everywhere"
            )
        return task.run(line)

    def _is_as_listed(self, key: str, line: Json) -> bool:
        if key not in self._built:
            return False
        task, hashes = self._built[key]
        found = [task.listing["version"], hashes.get(line["item"])]
        return found == [line["version"], line["hash"]]


def serve(load: Callable[[str, Json], Task]) -> None:
    # Harnesses print as they like, so the answers get the real output to themselves.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Likewise the input: a forked child would wait for ever to close one that is being read.
    lines = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    writing, tasks = threading.Lock(), _Tasks(load)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

    def answer(line: Json) -> None:
        current_line.set(line)
        try:
            text = json.dumps({"id": line["id"], **tasks.answer(line)}, allow_nan=False)
        except BaseException as error:  # Even `sys.exit()` must cost only this item.
            traceback.print_exc()
            kind = "" if isinstance(error, UnfitError) else f"{type(error).__name__}: "
            text = json.dumps({"id": line["id"], "error": f"{kind}{error}"})
        with writing:
            print(text, file=output, flush=True)

    def read() -> None:
        for text in lines:
            threading.Thread(target=answer, args=[json.loads(text)], daemon=True).start()
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    while True:
        _jobs.get()()
