"""Asks the program for single values, through its hidden `bridge` command."""

import atexit
import contextlib
import json
import os
import subprocess
import threading
from typing import Any

from ._binary import find_binary
from ._errors import InputError, RunError
from ._json import json_line


class Bridge:
    """One process, started by the first request. Threads take turns, and a fork starts its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, operation: str, argument: object) -> Any:
        request = json_line({operation: argument})
        with self._lock:
            try:
                response = json.loads(self._exchange(request))
            except BaseException:
                # After Ctrl-C the pending answer would be taken for that of the next request.
                self.close()
                raise
        if "error" in response:
            raise InputError(response["error"])
        return response["value"]

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def disown(self) -> None:
        """Leave the process to the parent, after a fork."""
        self._lock, self._process = threading.Lock(), None

    def _exchange(self, request: bytes) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [find_binary(), "bridge"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        process = self._process
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()
        if line := process.stdout.readline():
            return line
        raise RunError(f"evalsweep ended with status {process.wait()}; see its message on stderr")


shared = Bridge()
atexit.register(shared.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=shared.disown)
