"""A harness's task with many simulated models: through evalsweep, and in a loop over the harness.

Usage: harnesses.py HARNESS [MODELS]. scripts/install-harnesses.sh installs the harness. The loop is
run for one model, and multiplied.
"""

import contextlib
import ctypes
import json
import os
import sys
from pathlib import Path

from harness import (
    CONCURRENCY,
    binary,
    expect,
    measure,
    model_server,
    print_header,
    print_row,
    scratch,
)

ITEMS = 2000
PR_SET_CHILD_SUBREAPER = 36
HOME = Path(os.environ.get("HARNESS_HOME", Path.home() / ".cache/evalsweep/harnesses"))
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import exact

@task
def letters():
    return Task(json_dataset("rows.jsonl", FieldSpec("question", "answer")), scorer=exact())
"""


def write_task(name: str, url: str) -> tuple[object, list[str]]:
    """The grid's dataset, and the harness's own command. The server's `A` is right for a fifth."""
    rows = (
        {"question": f"Item {n}. {'word ' * 400}", "answer": "ABCDE"[n % 5]} for n in range(ITEMS)
    )
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if name == "lm-eval":
        task: dict[str, object] = {"task": "letters", "dataset_path": "json", "test_split": "test"}
        task |= {"dataset_kwargs": {"data_files": {"test": "rows.jsonl"}}}
        task |= {"doc_to_text": "question", "doc_to_target": "answer"}
        task |= {"metric_list": [{"metric": "exact_match", "aggregation": "mean"}]}
        Path("letters.yaml").write_text(json.dumps({**task, "output_type": "generate_until"}))
        model = f"model=m,base_url={url}/chat/completions,num_concurrent={CONCURRENCY}"
        alone = "lm_eval --tasks letters.yaml --model local-chat-completions --apply_chat_template"
        return "lm-eval://letters.yaml", [*alone.split(), "--model_args", model]
    if name == "inspect":
        Path("letters.py").write_text(INSPECT_TASK)
        alone = "inspect eval letters.py --model openai-api/openai/m --display none"
        return "inspect://letters.py", [*alone.split(), f"--max-connections={CONCURRENCY}"]
    args = {"local_path": str(Path("rows.jsonl").resolve())}
    alone = f"evalscope eval --model m --api-url {url} --api-key key --datasets general_qa"
    options = [
        "--dataset-args",
        json.dumps({"general_qa": args}),
        f"--eval-batch-size={CONCURRENCY}",
    ]
    return {"path": "evalscope://general_qa", "args": args}, [*alone.split(), *options]


def cpu_seconds(command: list[str], environment: dict[str, str]) -> float:
    """With that of the processes that it leaves to others to reap, as evalsweep does a harness."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    seconds = measure(command, environment).cpu_seconds
    with contextlib.suppress(ChildProcessError):
        while True:
            seconds += sum(os.wait3(0)[2][:2])
    return seconds


def main(name: str, models: int) -> None:
    with scratch() as folder, model_server() as server:
        os.chdir(folder)
        dataset, (program, *arguments) = write_task(name, server.url)
        environment = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "key", "HOME": str(folder)}
        environment |= dict.fromkeys(["HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"], "1")
        print_header("Run", "Calls", "CPU, with the harness's")
        alone = cpu_seconds([str(HOME / name / "bin" / program), *arguments], environment)
        expect("calls", len(server.request_sizes), ITEMS)
        print_row(f"{name} in a loop", f"{models * ITEMS:,}", f"{models * alone:.0f} s")
        server.models = [f"m{n}" for n in range(models)]
        # Not `openai/`, which Inspect would ask through an API that this server lacks.
        grid = {"models": [f"bench/{it}" for it in server.models], "datasets": [dataset]}
        Path("grid.json").write_text(json.dumps(grid))
        run = [str(binary()), "run", "grid.json", f"--harness={name}={HOME / name}/bin/python"]
        run.append(f"--endpoint=bench={server.url}")
        for title, flags in [("evalsweep", []), ("to ±3", ["--precision=3", "--out=stopped"])]:
            server.request_sizes.clear()
            used = cpu_seconds([*run, *flags], environment)
            print_row(title, f"{len(server.request_sizes):,}", f"{used:.0f} s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 25)
