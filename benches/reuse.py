"""Time and memory of taking a million replies of another run into a new one."""

import json
import sys

from harness import (
    Shape,
    evalsweep_run,
    expect,
    measure,
    model_server,
    print_header,
    print_row,
    scratch,
    write_dataset,
)


def main(calls: int) -> None:
    with scratch() as folder, model_server() as server:
        dataset, source, out = folder / "items.jsonl", folder / "source", folder / "out"
        write_dataset(dataset, Shape(items=10, users=10, history_bytes=2000))
        source.mkdir()
        reply = {"text": "A reply of some length. " * 8, "usage": {"input": 500, "output": 50}}
        with (source / "calls.jsonl").open("w") as file:
            for number in range(calls):
                file.write(json.dumps({"key": f"{number:032x}", "reply": reply}) + "\n")
        used = measure([*evalsweep_run(dataset, out, server.url, ["first"]), "--reuse", source])
        with (out / "calls.jsonl").open() as file:
            expect("calls", sum(1 for _ in file), calls + 10)
    print_header("Calls", "Time", "Peak memory")
    print_row(f"{calls:,}", f"{used.seconds:.1f} s", f"{used.peak_mb:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
