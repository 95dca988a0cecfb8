"""Serves a run's calls to Python functions, in this process, over a private socket."""

import asyncio
import contextlib
import functools
import json
import os
import shlex
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path

from ._errors import InputError
from ._functions import Function
from ._json import json_line
from ._process import note

# A socket's whole path may have about 100 bytes.
_LONGEST_FOLDER = 70


@contextlib.contextmanager
def serve(
    functions: Mapping[str, Function], loop: asyncio.AbstractEventLoop | None
) -> Iterator[str]:
    """Yield the command that reaches the functions. Only this user can use its socket."""
    if not hasattr(socket, "AF_UNIX"):
        raise InputError("functions as models need Unix sockets; use an `exec:` endpoint instead")
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
    with (
        tempfile.TemporaryDirectory(prefix="evalsweep-", dir=None if fits else "/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        address = os.path.join(folder, "socket")
        listener.bind(address)
        listener.listen()
        server = _Server(functions, loop or _own_loop(os.getpid()))
        accepting = _start(server.accept, listener)
        try:
            relay = str(Path(__file__).with_name("_relay.py"))
            yield shlex.join([sys.executable, "-I", "-S", relay, address])
        finally:
            server.stop()
            # Closing a listener does not wake the thread that waits on it.
            with socket.socket(socket.AF_UNIX) as alarm:
                alarm.connect_ex(address)
            accepting.join()


class _Server:
    def __init__(self, functions: Mapping[str, Function], loop: asyncio.AbstractEventLoop) -> None:
        self._functions = functions
        self._loop = loop
        self._stopped = False
        self._awaited: set[Future[object]] = set()
        self._traced: set[str] = set()
        self._lock = threading.Lock()

    def accept(self, listener: socket.socket) -> None:
        """The relay connects again whenever the program restarts it."""
        while True:
            connection, _ = listener.accept()
            if self._stopped:
                connection.close()
                return
            connection.setblocking(True)
            _start(self._read_calls, connection)

    def stop(self) -> None:
        self._stopped = True
        for future in self._awaited.copy():
            future.cancel()

    def _read_calls(self, connection: socket.socket) -> None:
        sending = threading.Lock()
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    _start(self._answer, line, connection, sending)

    def _answer(self, line: bytes, connection: socket.socket, sending: threading.Lock) -> None:
        request = json.loads(line)
        try:
            function = self._functions[request["model"]]
            with function.turn:
                if connection.fileno() < 0:  # Nobody waits for this call any more.
                    return
                answer = json_line({"id": request["id"], **function.answer(request, self._wait)})
        except BaseException as error:  # Even `sys.exit()` must leave a row that says so.
            self._trace_once(request["model"])
            answer = json_line({"id": request["id"], "error": f"{type(error).__name__}: {error}"})
        with contextlib.suppress(OSError), sending:
            connection.sendall(answer)

    def _wait(self, awaitable: Awaitable[object]) -> object:
        future = asyncio.run_coroutine_threadsafe(_without_exit(awaitable), self._loop)
        self._awaited.add(future)
        try:
            return future.result()
        finally:
            self._awaited.discard(future)

    def _trace_once(self, name: str) -> None:
        with self._lock:
            is_first = name not in self._traced
            self._traced.add(name)
        if is_first and not self._stopped:
            note(f"warning: the first failure of `{name}`:\n{traceback.format_exc().rstrip()}")


async def _without_exit(awaitable: Awaitable[object]) -> object:
    """These two would end the loop, and with it every other call."""
    try:
        return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"the function raised {error!r}") from error


@functools.cache
def _own_loop(_process_id: int) -> asyncio.AbstractEventLoop:
    """One loop for all runs of a process, since an async client stays bound to its first loop."""
    loop = asyncio.new_event_loop()
    _start(loop.run_forever)
    return loop


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    # A daemon, so that a function that hangs does not keep Python from ending.
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
