"""evalsweep beside a client that sorts by user, on real vLLM with a scripted forward pass.

    pip install vllm==0.35.0 && pip install --no-deps benches/hollow
    hf download HuggingFaceTB/SmolLM2-135M-Instruct config.json tokenizer.json \\
      tokenizer_config.json --local-dir smol
    python3 benches/on_vllm.py smol [small | large | parallel | serve]...
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import (
    ROOT,
    Shape,
    evalsweep_run,
    expect,
    free_port,
    measure,
    model_server,
    print_header,
    print_row,
    result_rows,
    scratch,
    write_dataset,
)

SERVE = ROOT / "benches/hollow/serve.sh"
CUTS = Shape(items=96, users=8, history_bytes=16_000, spread=0.8)
EQUAL = Shape(items=60, users=12, history_bytes=18_000)
SHORT = Shape(items=900, users=900, history_bytes=400)
SMALL_CACHE = ["--num-gpu-blocks-override", "272"]
# By server: its flags, and each row's title, data and tokens of reply.
SERVERS = {
    "small": (
        SMALL_CACHE,
        [("Cuts of one timeline; small cache", CUTS, 1), ("Equal cuts; cache of 4", EQUAL, 1)],
    ),
    "large": (
        [],
        [("Cuts, all cached; replies of 100", CUTS, 100), ("900 short prompts", SHORT, 100)],
    ),
    "parallel": (["--data-parallel-size", "2"], [("Two data-parallel engines", EQUAL, 1)]),
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Vllm:
    url: str
    folder: Path
    engines: int

    def ask(self, path: str, body: object = None, rank: int | None = None) -> str:
        headers = {"Content-Type": "application/json"}
        if rank is not None and self.engines > 1:
            headers["X-data-parallel-rank"] = str(rank % self.engines)
        data = None if body is None else json.dumps(body).encode()
        with DIRECT.open(urllib.request.Request(self.url + path, data, headers)) as reply:
            return str(reply.read().decode())

    def counters(self) -> list[float]:
        metrics = self.ask("/metrics")
        found = [
            re.findall(rf"(?m)^vllm:prefix_cache_{name}_total\S* (\S+)", metrics)
            for name in ("hits", "queries")
        ]
        steps = (self.folder / "steps").read_text().splitlines()
        return [
            *(sum(map(float, values)) for values in found),
            sum(float(step.split()[2]) for step in steps),
        ]

    def watch(self, client: Callable[[], object]) -> tuple[float, float]:
        """The share of hits and the engine's seconds, from an empty cache."""
        self.ask("/reset_prefix_cache", {})
        before = self.counters()
        client()
        hits, queries, seconds = (b - a for a, b in zip(before, self.counters(), strict=True))
        return hits / queries, seconds


@contextmanager
def vllm(model: str, flags: list[str]) -> Iterator[Vllm]:
    with scratch() as folder:
        port = free_port()
        (folder / "steps").touch()
        env = {
            "VLLM_SERVER_DEV_MODE": "1",
            "HOLLOW_BOOKS": str(folder / "steps"),
            "HOLLOW_SCRIPT": str(folder / "script"),
        }
        command = [str(SERVE), model, str(port), "--served-model-name", "first", *flags]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                command, env=os.environ | env, stdout=log, stderr=log, start_new_session=True
            )
        server = Vllm(
            f"http://127.0.0.1:{port}", folder, 2 if "--data-parallel-size" in flags else 1
        )
        try:
            while process.poll() is None:
                with suppress(OSError):
                    server.ask("/health")
                    break
                time.sleep(1)
            else:
                sys.exit((folder / "log").read_text()[-4000:])
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def sorted_prompts(dataset: Path) -> list[tuple[int, str]]:
    """What evalsweep sends, each with its user's number: by user, and shortest first."""
    with model_server() as recorder, scratch() as out:
        recorder.bodies = []
        measure(evalsweep_run(dataset, out, recorder.url, ["first"]))
    prompts = [json.loads(body)["messages"][0]["content"] for body in recorder.bodies]
    users = {start: user for user, start in enumerate(sorted({it[:1000] for it in prompts}))}
    return sorted(((users[it[:1000]], it) for it in prompts), key=lambda it: (it[0], len(it[1])))


def compare(server: Vllm, title: str, shape: Shape, reply_tokens: int) -> None:
    dataset, out = server.folder / f"{title}.jsonl", server.folder / title
    write_dataset(dataset, shape)
    (server.folder / "script").write_text(
        json.dumps({"reply": "A{filler}", "filler": reply_tokens - 1})
    )
    prompts = sorted_prompts(dataset)

    def naive(at_once: int, cap: int) -> None:
        def send(user: int, prompt: str) -> None:
            body = {
                "model": "first",
                "messages": [{"role": "user", "content": prompt}],
                "max_tokens": cap,
            }
            server.ask("/v1/chat/completions", body, user)

        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda it: send(*it), prompts))

    most, _ = server.watch(lambda: naive(1, 1))
    tries = (server.watch(partial(naive, at_once, 1024)) for at_once in (64, 1024))
    other = min(tries, key=lambda it: it[1])
    hits, seconds = server.watch(
        lambda: measure(evalsweep_run(dataset, out, f"{server.url}/v1", ["first"]))
    )
    expect("rows", len(result_rows(out)), shape.items)
    print_row(
        title,
        f"{most:.1%}",
        f"{other[0]:.1%}",
        f"{hits:.1%}",
        f"{other[1]:.1f} s",
        f"{seconds / other[1]:.2f}",
    )


def serve_six_models(model: str) -> None:
    names = [f"m{number}" for number in range(6)]
    with scratch() as folder:
        write_dataset(folder / "items.jsonl", Shape(items=24, users=4, history_bytes=8000))
        command = [str(SERVE), "{path}", "{port}", "--served-model-name={name}"]
        models = [{"name": name, "path": model} for name in names]
        (folder / "serve.json").write_text(
            json.dumps({"gpus": [0, 1], "command": command, "models": models})
        )
        binary = evalsweep_run(folder, folder, "", [])[0]
        flags: list[str | Path] = [
            "--datasets",
            "items.jsonl",
            "--serve",
            "serve.json",
            "--models",
            *(f"vllm/{name}" for name in names),
        ]
        started = time.monotonic()
        run = subprocess.run(
            [binary, "run", *flags], cwd=folder, capture_output=True, text=True, check=True
        )
        expect("rows", len(result_rows(folder / "out")), 6 * 24)
    loads = len(re.findall(r"(?m)^loading vllm/", run.stderr))
    print(f"\n6 models on 2 GPUs: {loads} loads, {time.monotonic() - started:.0f} s")


def main(model: str, chosen: list[str]) -> None:
    print_header(
        "Work", "Most hits", "Sorted client", "evalsweep", "Its engine time", "Ours, as a multiple"
    )
    for name, (flags, rows) in SERVERS.items():
        if name in chosen:
            with vllm(model, flags) as server:
                for row in rows:
                    compare(server, *row)
    if "serve" in chosen:
        serve_six_models(model)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(os.path.abspath(sys.argv[1]), sys.argv[2:] or [*SERVERS, "serve"])
