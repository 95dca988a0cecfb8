"""CPU per item and peak memory of evalsweep, lm-eval and Inspect against one loopback server.

CPU per item is the difference between a large and a small run, so start-up is left out.
The peers are installed from PyPI into ${XDG_CACHE_HOME:-~/.cache}/evalsweep/peers.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import harness
from harness import CONCURRENCY, LONG_BYTES, MODELS, ModelServer, Shape, Usage

PACKAGES = ("lm-eval[api]==0.4.13", "inspect-ai==0.3.298", "openai")
VENV = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "evalsweep/peers"
PYTHON = VENV / "bin/python"

# A small and a large run of each. `long` has HorizonBench's dozen items to a user.
WORKLOADS = {
    "short": (Shape(200, 200, 1900), Shape(10_200, 10_200, 1900)),
    "long": (Shape(60, 5, LONG_BYTES, 0.4), Shape(600, 50, LONG_BYTES, 0.4)),
    "long-unshared": (Shape(60, 60, LONG_BYTES, 0.4), Shape(600, 600, LONG_BYTES, 0.4)),
}
# Inspect would need several minutes for the large run of short prompts.
SMALLER = {("inspect", "short"): Shape(1200, 1200, 1900)}

Command = list[str | Path]


def evalsweep(dataset: Path, folder: Path, url: str) -> Command:
    command = harness.evalsweep_run(dataset, folder / "out", url, MODELS[:1])
    return [*command, "--concurrency", str(CONCURRENCY)]


def lm_eval(dataset: Path, folder: Path, url: str) -> Command:
    options = "{% for entry in options %}{{ entry.letter }}. {{ entry.option }}\n{% endfor %}"
    task = {
        "task": "bench",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(dataset)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{ conversation }}" + options + "Answer with one letter.",
        "doc_to_target": "correct_letter",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 16},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    task_file = folder / "bench.yaml"
    task_file.write_text(json.dumps(task))
    settings = f"model={MODELS[0]},base_url={url}/chat/completions,num_concurrent={CONCURRENCY}"
    return [
        *(PYTHON, "-m", "lm_eval", "run", "--tasks", task_file, "--apply_chat_template"),
        *("--model", "local-chat-completions"),
        *("--model_args", f"{settings},tokenized_requests=False,tokenizer_backend=None"),
    ]


def inspect(dataset: Path, folder: Path, url: str) -> Command:
    script = Path(__file__).with_name("inspect_task.py")
    return [PYTHON, script, dataset, url, folder / "logs", str(CONCURRENCY)]


RUNNERS: dict[str, Callable[[Path, Path, str], Command]] = {
    "evalsweep": evalsweep,
    "lm-eval": lm_eval,
    "inspect": inspect,
}


def install_peers() -> None:
    marker, wanted = VENV / "installed", " ".join(PACKAGES)
    if marker.exists() and marker.read_text() == wanted:
        return
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
    marker.write_text(wanted)


def offline(folder: Path) -> dict[str, str]:
    """No hub, no telemetry, no progress bars, and nothing kept from an earlier run."""
    return {
        "HF_HOME": str(folder / "hf"),
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
        "TQDM_DISABLE": "1",
        "XDG_DATA_HOME": str(folder / "data"),
        "NO_PROXY": "127.0.0.1",
        "OPENAI_API_KEY": "unused",
        "BENCH_API_KEY": "unused",
    }


def run(runner: str, shape: Shape, server: ModelServer) -> Usage:
    with harness.scratch() as folder:
        dataset = folder / "data.jsonl"
        harness.write_dataset(dataset, shape)
        server.request_sizes.clear()
        usage = harness.measure(RUNNERS[runner](dataset, folder, server.url), offline(folder))
    harness.expect(f"calls from {runner}", len(server.request_sizes), shape.items)
    return usage


def compare_sizes(runner: str, workload: str, server: ModelServer) -> None:
    small, large = WORKLOADS[workload]
    large = SMALLER.get((runner, workload), large)
    few, many = run(runner, small, server), run(runner, large, server)
    per_item = (many.cpu_seconds - few.cpu_seconds) / (large.items - small.items)
    harness.print_row(
        f"{workload}, {sum(server.request_sizes) / large.items / 1000:.1f} KB",
        runner,
        f"{large.items:,}",
        f"{per_item * 1000:.2f} ms",
        f"{few.cpu_seconds - per_item * small.items:.1f} s",
        f"{many.peak_mb:,.0f} MB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["short", "long"])
    args = parser.parse_args()
    if args.runners != ["evalsweep"]:
        install_peers()
    harness.print_header("Prompts", "Runner", "Items", "CPU per item", "Start-up", "Peak memory")
    with harness.model_server() as server:
        for workload in args.workloads:
            for runner in args.runners:
                compare_sizes(runner, workload, server)


if __name__ == "__main__":
    main()
