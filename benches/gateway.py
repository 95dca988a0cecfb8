"""The gateway beside LiteLLM's proxy: one program makes calls of 2 KB through each.

Usage: gateway.py [CALLS]. LITELLM names the proxy; scripts/check-litellm.sh installs one.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from caller import CALLS_AN_ITEM
from harness import CONCURRENCY, binary, expect, print_header, print_row, scratch

CALLER = Path(__file__).with_name("caller.py")
LITELLM = os.environ.get("LITELLM", str(Path.home() / ".cache/evalsweep/litellm/bin/litellm"))
LITELLM_ITEMS = 16
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "A"}, "finish_reason": "stop"}
USAGE = {"prompt_tokens": 500, "completion_tokens": 1, "total_tokens": 501}
REPLY = json.dumps({"id": "0", "model": "m", "choices": [CHOICE], "usage": USAGE})


class Provider:
    """Answers at once. `harness.ModelServer` would take more CPU than what is measured."""

    def __init__(self) -> None:
        self.calls = 0
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True).start()

    async def _serve(self, listener: socket.socket) -> None:
        await (await asyncio.start_server(self._answer, sock=listener)).serve_forever()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
        answer = f"{head}Content-Length: {len(REPLY)}\r\n\r\n{REPLY}".encode()
        try:
            while True:
                request = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(request.split(b"content-length:")[1].split()[0]))
                self.calls += 1
                writer.write(answer)
        # LiteLLM also sends a request with no body, which needs no answer.
        except (asyncio.IncompleteReadError, ConnectionError, IndexError):
            writer.close()


@dataclass(frozen=True)
class Reading:
    calls: int
    at: float
    cpu_seconds: float
    memory_mb: float


def report(name: str, pid: int, calls: int, calls_so_far: Callable[[], int]) -> None:
    """Of that process alone, between a tenth and nine tenths of the calls."""
    readings = []
    for due in (calls // 10, calls * 9 // 10):
        while calls_so_far() < due:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                sys.exit(f"{name} ended early")
            time.sleep(0.01)
        stat = Path(f"/proc/{pid}/stat").read_text().split()
        cpu = (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
        memory = int(stat[23]) * os.sysconf("SC_PAGE_SIZE") / 1e6
        readings.append(Reading(calls_so_far(), time.monotonic(), cpu, memory))
    first, last = readings
    made = last.calls - first.calls
    cpu_ms = 1000 * (last.cpu_seconds - first.cpu_seconds) / made
    memories = f"{first.memory_mb:.0f} MB, {last.memory_mb:.0f} MB"
    print_row(
        name, f"{calls:,}", f"{cpu_ms:.2f} ms", f"{made / (last.at - first.at):,.0f}", memories
    )


def through_evalsweep(folder: Path, items: int) -> None:
    provider = Provider()
    dataset = {"path": "via:mine/calls", "args": {"items": items}}
    (folder / "grid.json").write_text(json.dumps({"models": ["openai/m"], "datasets": [dataset]}))
    program = f"mine=exec:{sys.executable} {CALLER}"
    keys = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": provider.url}
    command = [str(binary()), "run", "grid.json", "--endpoint", program]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=keys, stdout=quiet, stderr=quiet) as run:
        report("evalsweep", run.pid, items * CALLS_AN_ITEM, lambda: provider.calls)
    with (folder / "out/calls.jsonl").open() as stored:
        expect("stored replies", sum(1 for _ in stored), items * (CALLS_AN_ITEM + 1))


def through_litellm(folder: Path) -> None:
    provider = Provider()
    model = {"model": "openai/m", "api_key": "key", "api_base": provider.url}
    config = {"model_list": [{"model_name": "tested", "litellm_params": model}]}
    (folder / "proxy.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = f"sk-{os.urandom(24).hex()}"
    settings = {"LITELLM_MASTER_KEY": key, "LITELLM_LOG": "ERROR"}
    settings |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    settings |= {"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    command = [LITELLM, "--config", "proxy.yaml", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--telemetry", "False"]
    quiet = subprocess.DEVNULL
    proxy = subprocess.Popen(command, cwd=folder, env=settings, stdout=quiet, stderr=quiet)
    try:
        while proxy.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        line = {"kind": "run", "base_url": f"http://127.0.0.1:{port}/v1", "api_key": key}
        lines = "".join(
            json.dumps({**line, "id": n, "item": n}) + "\n" for n in range(LITELLM_ITEMS)
        )
        (folder / "lines").write_text(lines)
        with (
            (folder / "lines").open() as given,
            subprocess.Popen([sys.executable, CALLER], stdin=given, stdout=quiet),
        ):
            report("LiteLLM", proxy.pid, LITELLM_ITEMS * CALLS_AN_ITEM, lambda: provider.calls)
    finally:
        proxy.terminate()
        proxy.wait()


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print_header("Through", "Calls", "CPU for a call", "Calls a second", "Memory at 10% and 90%")
    with scratch() as work:
        through_litellm(work)
        through_evalsweep(work, max(CONCURRENCY, wanted // CALLS_AN_ITEM))
