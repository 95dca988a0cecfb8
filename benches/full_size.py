"""Peak memory on a dataset of HorizonBench's size and on a tenth of it, and the cost of a resume.

Needs 3.5 GB in the temporary folder, and frees it afterwards.
"""

import argparse

import harness
from harness import LONG_BYTES, MODELS, Shape, Usage

SHAPES = (
    Shape(items=425, users=36, history_bytes=LONG_BYTES, spread=0.4),
    Shape(items=4245, users=360, history_bytes=LONG_BYTES, spread=0.4),
)


def report(label: str, calls: int, usage: Usage) -> None:
    times = f"{usage.seconds:.1f} s", f"{usage.cpu_seconds:.1f} s"
    sizes = f"{usage.read_mb:,.0f} MB", f"{usage.peak_mb:,.0f} MB"
    harness.print_row(label, f"{calls:,}", *times, *sizes)


def run_and_resume(shape: Shape) -> None:
    with harness.scratch() as folder, harness.model_server() as server:
        dataset = folder / "data.jsonl"
        harness.write_dataset(dataset, shape)
        command = harness.evalsweep_run(dataset, folder / "out", server.url, MODELS)
        first = f"{shape.items:,} items, {dataset.stat().st_size / 1e9:.2f} GB"
        for label, calls in (first, shape.items * len(MODELS)), ("The same again", 0):
            server.request_sizes.clear()
            usage = harness.measure(command)
            harness.expect("calls", len(server.request_sizes), calls)
            report(label, calls, usage)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    harness.print_header("Run", "Calls", "Time", "CPU", "Read", "Peak memory")
    for shape in SHAPES:
        run_and_resume(shape)


if __name__ == "__main__":
    main()
