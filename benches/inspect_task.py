"""Inspect's side of peers.py, run in the peers' environment: DATASET URL LOG_DIR CONCURRENCY."""

import sys
from typing import Any

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import exact


def sample(row: dict[str, Any]) -> Sample:
    options = "".join(f"{entry['letter']}. {entry['option']}\n" for entry in row["options"])
    prompt = f"{row['conversation']}{options}Answer with one letter."
    return Sample(input=prompt, target=row["correct_letter"], id=row["id"])


def main() -> None:
    dataset, url, log_dir, concurrency = sys.argv[1:]
    (log,) = eval(
        Task(dataset=json_dataset(dataset, sample), scorer=exact()),
        model="openai-api/bench/first",
        model_base_url=url,
        max_connections=int(concurrency),
        display="none",
        log_dir=log_dir,
        log_samples=False,
        log_realtime=False,
        log_model_api=False,
    )
    if log.status != "success":
        sys.exit(str(log.error))


if __name__ == "__main__":
    main()
