"""Time on real llama.cpp for a shuffled dataset, with and without ordering by shared prefix.

Each run gets a new server from scripts/real-model.sh, which also reads THREADS.
"""

import argparse
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

import harness
from harness import Shape

SCRIPT = harness.ROOT / "scripts/real-model.sh"
ORDERS = {"prefix": [], "none": ["--no-prefix-order"]}


def is_healthy(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{address}/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def llama_cpp(cache_ram_mb: int) -> Iterator[str]:
    port = harness.free_port()
    address = f"http://127.0.0.1:{port}"
    env = {**os.environ, "LLAMA_ARG_CACHE_RAM": str(cache_ram_mb)}
    command = [str(SCRIPT), "serve", str(port)]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_healthy(address):
                if server.poll() is not None:
                    sys.exit(f"llama.cpp did not start; `{SCRIPT} serve` shows why")
                time.sleep(0.2)
            yield f"{address}/v1"
        finally:
            server.terminate()


def run(order: str, shape: Shape, cache_ram_mb: int) -> None:
    with harness.scratch() as folder, llama_cpp(cache_ram_mb) as url:
        dataset, out = folder / "data.jsonl", folder / "out"
        harness.write_dataset(dataset, shape)
        command = harness.evalsweep_run(dataset, out, url, ["smollm2"])
        usage = harness.measure([*command, "--max-tokens", "1", *ORDERS[order]])
        rows = [row for row in harness.result_rows(out) if row["status"] in ("ok", "no_answer")]
    harness.expect("replies", len(rows), shape.items)
    sent = sum(int(row["input_tokens"]) for row in rows)
    computed = sent - sum(int(row["cached_tokens"]) for row in rows)
    harness.print_row(order, f"{sent:,}", f"{computed:,}", f"{usage.seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS))
    parser.add_argument("--users", type=int, default=4)
    parser.add_argument("--items-per-user", type=int, default=12)
    parser.add_argument("--history-bytes", type=int, default=6000)
    parser.add_argument("--cache-ram", type=int, default=0, help="llama.cpp's setting, in MiB")
    args = parser.parse_args()
    # Options of a sentence, as in real items. llama.cpp is also far slower on under 64 new tokens.
    shape = Shape(args.users * args.items_per_user, args.users, args.history_bytes, option_words=8)
    subprocess.run([SCRIPT, "install"], check=True)
    harness.print_header("Order", "Prompt tokens", "Not from the cache", "Time")
    for order in args.orders:
        run(order, shape, args.cache_ram)


if __name__ == "__main__":
    main()
