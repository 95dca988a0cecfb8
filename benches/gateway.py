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
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from caller import CALLS_AN_ITEM
from harness import CONCURRENCY, binary, expect, free_port, print_header, print_row, scratch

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


def read(pid: int, calls: int) -> Reading:
    stat = Path(f"/proc/{pid}/stat").read_text().split()
    cpu = (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
    return Reading(calls, time.monotonic(), cpu, int(stat[23]) * os.sysconf("SC_PAGE_SIZE") / 1e6)


def report(processes: dict[str, subprocess.Popen[bytes]], calls: int, provider: Provider) -> None:
    """Of each process alone, between a tenth and nine tenths of the calls."""
    readings = []
    for due in (calls // 10, calls * 9 // 10):
        while provider.calls < due:
            if ended := [name for name, it in processes.items() if it.poll() is not None]:
                sys.exit(f"{ended[0]} ended early")
            time.sleep(0.01)
        readings.append([read(it.pid, provider.calls) for it in processes.values()])
    for name, first, last in zip(processes, *readings, strict=True):
        made = last.calls - first.calls
        cpu_ms = 1000 * (last.cpu_seconds - first.cpu_seconds) / made
        pace = made / (last.at - first.at)
        memories = f"{first.memory_mb:.0f} MB, {last.memory_mb:.0f} MB"
        print_row(name, f"{calls:,}", f"{cpu_ms:.2f} ms", f"{pace:,.0f}", memories)


@contextmanager
def running(
    command: list[str], folder: Path, environment: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet) as it:
        try:
            yield it
        finally:
            it.kill()


def through_evalsweep(folder: Path, items: int) -> None:
    provider, address, program = Provider(), f"127.0.0.1:{free_port()}", str(binary())
    dataset = {"path": "via:mine/calls", "args": {"items": items}}
    (folder / "grid.json").write_text(json.dumps({"models": ["openai/m"], "datasets": [dataset]}))
    settings = {"EVALSWEEP_COORDINATOR": f"http://{address}"}
    settings |= {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": provider.url}
    lead = [program, "coordinator", "--listen", address, "--http-listen", "127.0.0.1:0"]
    work = [program, "worker", "--endpoint", f"mine=exec:{sys.executable} {CALLER}"]
    with (
        running([*lead, "--data-dir", "data"], folder, {}) as coordinator,
        running(work, folder, settings) as worker,
        running([program, "run", "grid.json"], folder, settings) as client,
    ):
        processes = {"evalsweep's worker": worker, "its coordinator": coordinator}
        report(processes, items * CALLS_AN_ITEM, provider)
        expect("the exit status", client.wait(), 0)
    with (folder / "out/calls.jsonl").open() as stored:
        expect("stored replies", sum(1 for _ in stored), items * (CALLS_AN_ITEM + 1))


def through_litellm(folder: Path) -> None:
    provider = Provider()
    model = {"model": "openai/m", "api_key": "key", "api_base": provider.url}
    config = {"model_list": [{"model_name": "tested", "litellm_params": model}]}
    (folder / "proxy.yaml").write_text(json.dumps(config))
    port, key = free_port(), f"sk-{os.urandom(24).hex()}"
    settings = {"LITELLM_MASTER_KEY": key, "LITELLM_LOG": "ERROR"}
    settings |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    settings |= {"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    command = [LITELLM, "--config", "proxy.yaml", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--telemetry", "False"]
    with running(command, folder, settings) as proxy:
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
            subprocess.Popen([sys.executable, CALLER], stdin=given, stdout=subprocess.DEVNULL),
        ):
            report({"LiteLLM": proxy}, LITELLM_ITEMS * CALLS_AN_ITEM, provider)


if __name__ == "__main__":
    wanted = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print_header("Through", "Calls", "CPU for a call", "Calls a second", "Memory at 10% and 90%")
    with scratch() as work:
        through_litellm(work)
        through_evalsweep(work, max(CONCURRENCY, wanted // CALLS_AN_ITEM))
