"""Runs one command of the program: its messages, Ctrl-C and its exit status."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from ._binary import find_binary
from ._errors import InputError, RunError

_SUCCESS, _BAD_INPUT, _INCOMPLETE, _INTERRUPTED = 0, 2, 3, 130
_KEPT_LINES = 50


class Command:
    """A command that can be interrupted from any thread, even before it has started."""

    def __init__(self, *, progress: bool, has_work_to_save: bool = True) -> None:
        self.output = b""
        self._progress = progress
        self._has_work_to_save = has_work_to_save
        self._interrupts = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._messages: deque[str] = deque(maxlen=_KEPT_LINES)

    def execute(self, arguments: Sequence[str]) -> None:
        """Wait for the command's end, and raise unless it has written its output."""
        with (
            tempfile.TemporaryFile() as output,
            subprocess.Popen(
                [find_binary(), "--log-format=text", *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                env={**os.environ, "EVALSWEEP_STOP_ON_STDIN": "1"},
                # A terminal's Ctrl-C would otherwise arrive twice, which means "stop at once".
                start_new_session=True,
            ) as process,
        ):
            self._process = process
            self._pass_interrupts_on()
            status = self._wait(process)
            output.seek(0)
            self.output = output.read()
        if self._interrupts or status == _INTERRUPTED:
            raise KeyboardInterrupt
        if status not in (_SUCCESS, _INCOMPLETE):
            raise (InputError if status == _BAD_INPUT else RunError)(self._complaint(status))

    def interrupt(self) -> None:
        """The first time lets calls in flight finish and be stored. The second ends the process."""
        self._interrupts += 1
        self._pass_interrupts_on()

    def _pass_interrupts_on(self) -> None:
        process = self._process
        if not (process and process.stdin and self._interrupts):
            return
        if self._interrupts > 1 or not self._has_work_to_save:
            process.kill()
        with contextlib.suppress(OSError, ValueError):  # It has ended already.
            os.write(process.stdin.fileno(), b"\n")

    def _wait(self, process: "subprocess.Popen[bytes]") -> int:
        assert process.stderr
        while True:
            try:
                for line in process.stderr:
                    self._tell(line.decode(errors="replace").rstrip())
                return process.wait()
            except KeyboardInterrupt:
                self.interrupt()

    def _tell(self, message: str) -> None:
        self._messages.append(message)
        if self._progress or message.startswith("warning: "):
            note(message)

    def _complaint(self, status: int) -> str:
        messages = "\n" + "\n".join(self._messages)
        _, found, error = messages.rpartition("\nerror: ")
        return error if found else f"evalsweep ended with status {status}{messages}"


@contextlib.contextmanager
def worker(arguments: Iterable[str]) -> Iterator[None]:
    """A worker that uses none of this machine's keys or GPUs, and ends when Python does."""
    env = {**os.environ, "EVALSWEEP_STOP_ON_STDIN": "1", "EVALSWEEP_LOG": "error"}
    for name in ("EVALSWEEP_SERVE", "EVALSWEEP_HTTP_LISTEN"):
        env.pop(name, None)
    command = [find_binary(), "worker", "--no-providers", *arguments]
    # Leaving this closes its input, and waits while it stores its last replies.
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, start_new_session=True):
        yield


def note(message: str) -> None:
    """Write through `sys.stderr`, which a notebook shows. A run must not end if nobody reads it."""
    with contextlib.suppress(OSError, ValueError):
        print(message, file=sys.stderr, flush=True)
