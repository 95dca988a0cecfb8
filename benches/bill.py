"""The bill of a HorizonBench-shaped sweep of 25 models, as a share of list price.

The provider is simulated, with OpenAI's prompt cache and flex tier. It counts the bill itself.
"""

import argparse
import json
import math
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import harness

MODELS = 25
# A user's cuts are spread over the whole timeline.
SHAPE = harness.Shape(items=4245, users=360, history_bytes=20_000, spread=0.9)
# HorizonBench's prompts are this much longer, so each byte counts as that many.
SCALE = harness.LONG_BYTES / SHAPE.history_bytes
PRICE = {"input": 2.0, "cached_input": 0.2, "output": 8.0}
OUTPUT_TOKENS = 50
RULES = {
    "Each score to ±2": {"precision": 2},
    "Each score to ±3": {"precision": 3},
    "The best three": {"best": 3},
    "The best one": {"best": 1},
}


def population() -> list[list[bool]]:
    """Who gets which item right. Scores fall from 53% to 15%, and a user's items are alike."""
    dice = random.Random(1)
    users = [dice.gauss(0, 0.6) for _ in range(SHAPE.users)]
    items = [users[item % SHAPE.users] + dice.gauss(0, 1.3) for item in range(SHAPE.items)]
    right = []
    for model in range(MODELS):
        skill, tastes = 0.17 - 2.4 * model / (MODELS - 1), [dice.gauss(0, 0.37) for _ in users]
        odds = (skill + tastes[item % SHAPE.users] + ease for item, ease in enumerate(items))
        right.append([dice.random() < 1 / (1 + math.exp(-odd)) for odd in odds])
    return right


class Provider(ThreadingHTTPServer):
    request_queue_size = 4 * harness.CONCURRENCY

    def __init__(self, right: list[list[bool]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.right = right
        self.lock = threading.Lock()
        self.cache: dict[int, int] = {}
        """When each prefix was last read, in calls."""
        self.calls = 0
        self.list_usd = self.cached_usd = 0.0

    def bill(self, model: str, prompt: str) -> tuple[int, int]:
        """The prompt's tokens, and those of them that the cache held."""
        prefixes, prefix = [], hash(model)
        for session in prompt.split("Date: "):
            prefix = hash((prefix, session))
            prefixes.append((prefix, len(session) + len("Date: ")))
        with self.lock:
            self.calls += 1
            # A prefix lasts while the provider serves 3,000 calls: five minutes at ten a second.
            fresh = self.calls - 3000
            held = sum(size for prefix, size in prefixes if self.cache.get(prefix, -3000) > fresh)
            self.cache.update((prefix, self.calls) for prefix, _ in prefixes)
            tokens, cached = int(len(prompt) * SCALE / 4), int(min(held, len(prompt)) * SCALE / 4)
            cached = cached // 128 * 128
            usd = (tokens * PRICE["input"] + OUTPUT_TOKENS * PRICE["output"]) / 1e6
            self.list_usd += usd
            self.cached_usd += usd - cached * (PRICE["input"] - PRICE["cached_input"]) / 1e6
        return tokens, cached


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: Provider

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, model = request["messages"][-1]["content"], request["model"]
        item = int(re.findall(r"number (\d+)\?", prompt[-1000:])[0])
        letter = "ABCDE"[(item + (not self.server.right[int(model[1:])][item])) % 5]
        tokens, cached = self.server.bill(model, prompt)
        usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS}
        reply = {
            "choices": [{"message": {"content": letter}, "finish_reason": "stop"}],
            "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached}},
            "service_tier": request.get("service_tier", "default"),
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal for the results."""


def sweep(folder: Path, right: list[list[bool]], keys: dict[str, Any]) -> tuple[Provider, float]:
    """Runs on the flex tier. Also gives the bill, once evalsweep's figure for it is found right."""
    models = [{"id": f"openai/m{n}", "price": PRICE, "tier": "flex"} for n in range(MODELS)]
    grid = {"models": models, "datasets": ["data.jsonl"], **keys}
    (folder / "grid.json").write_text(json.dumps(grid))
    with Provider(right) as provider, harness.scratch() as out:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}/v1"
        command: list[str | Path] = [harness.binary(), "run", folder / "grid.json", "--out", out]
        harness.measure(command, {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url})
        provider.shutdown()
        spending = json.loads((out / "summary.json").read_text())["spending"]
    bill = provider.cached_usd / 2
    harness.expect("dollars reported", round(sum(it["cost_usd"] for it in spending)), round(bill))
    return provider, bill


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    right = population()
    harness.print_header("Sweep", "Calls", "Bill", "Of list price")
    with harness.scratch() as folder:
        harness.write_dataset(folder / "data.jsonl", SHAPE)
        whole, flex_usd = sweep(folder, right, {})

        def report(title: str, calls: int, usd: float) -> None:
            harness.print_row(title, f"{calls:,}", f"${usd:,.0f}", f"{usd / whole.list_usd:.1%}")

        report("List price", whole.calls, whole.list_usd)
        report("With the prompt cache", whole.calls, whole.cached_usd)
        report("And the flex tier", whole.calls, flex_usd)
        for title, rule in RULES.items():
            provider, bill = sweep(folder, right, rule)
            report(title, provider.calls, bill)


if __name__ == "__main__":
    main()
