"""HorizonBench for people who run their own loop, under the names that its users know.

The reader, the prompt, the letter and the intervals are those of `evalsweep run`.
"""

import contextlib
import itertools
import json
import mmap
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, overload

from . import _bridge
from ._errors import InputError

DATASET_ID = "stellalisy/HorizonBench"
_CHANCE = 0.2

Item = Mapping[str, Any]


class Turn(TypedDict):
    role: Literal["user", "assistant"]
    content: str


class Session(TypedDict):
    date: str
    scenario: str
    turns: list[Turn]


class Rows(Sequence[dict[str, Any]]):
    """Rows that are kept in a temporary file, since the whole benchmark is gigabytes of text."""

    def __init__(self, path: Path, lengths: list[int]) -> None:
        self._spans = list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))
        with path.open("rb") as file:
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if lengths else b""

    def __len__(self) -> int:
        return len(self._spans)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        start, end = self._spans[index]
        return json.loads(self._text[start:end])


def load_benchmark(
    config: str = "benchmark",
    dataset: str | os.PathLike[str] = DATASET_ID,
    max_items: int | None = None,
) -> Rows:
    """Return the first `max_items` rows of a Hugging Face dataset, a file, a folder or a zip."""
    if max_items is not None and max_items < 0:
        raise InputError("`max_items` must be 0 or more")
    # A process of its own sees today's variables, such as HF_TOKEN, and holds up no other thread.
    with (
        contextlib.closing(_bridge.Bridge()) as bridge,
        tempfile.TemporaryDirectory(prefix="evalsweep-", ignore_cleanup_errors=True) as folder,
    ):
        path = Path(folder, "rows.jsonl")
        request = {"dataset": _locate(dataset, config), "max_items": max_items, "to": path}
        return Rows(path, bridge.ask("copy_rows", request))


def _locate(dataset: str | os.PathLike[str], config: str) -> str | Path:
    path = Path(dataset).expanduser()
    if isinstance(dataset, str) and not path.exists():
        name = dataset.removeprefix("hf://")
        is_data_file = path.suffix.lower() in (".csv", ".json", ".jsonl", ".parquet", ".zip")
        if name.count("/") == 1 and not name.startswith(("/", ".", "~")) and not is_data_file:
            return f"hf://{name}/{config}"
        return dataset
    for name in (config, f"{config}.parquet", f"{config}.jsonl"):
        if (path / name).exists():
            return path / name
    if config not in ("benchmark", path.stem):
        raise InputError(f"{path} holds no config `{config}`; give the path of that config's file")
    return path


def parse_conversations(conversation_text: str) -> list[Session]:
    """Cut an item's `conversation` into its sessions, the unfinished last one included."""
    sessions: list[Session] = _bridge.shared.ask("sessions", conversation_text)
    return sessions


def build_question(item: Item) -> str:
    """Return what follows the conversation in a prompt: the request and the lettered options."""
    return str(_bridge.shared.ask("question", _only(item, "options")))


def build_prompt(item: Item) -> str:
    """Return the prompt that `evalsweep run` sends in the context mode `raw`."""
    return str(_bridge.shared.ask("prompt", _only(item, "conversation", "options")))


def extract_letter(response_text: str | None) -> str:
    """Return the letter from A to E that a reply chose, or "" if it chose none or several."""
    return str(_bridge.shared.ask("letter", response_text or ""))


def print_results(results: Iterable[Item], model: str) -> None:
    """Print accuracies with 95% intervals, from `correct`, `has_evolved` and `generator`.

    With `user_id`, the intervals treat a user's items as dependent. A result whose `correct` is
    None, such as a failed call, is left out and counted.
    """
    given = list(results)
    scored = [row for index, row in enumerate(given) if _is_scored(row, index)]
    overall = _estimate(scored)
    evolved = _estimate([row for row in scored if row["has_evolved"]])
    static = _estimate([row for row in scored if not row["has_evolved"]])
    gap = f"{100 * (evolved['mean'] - static['mean']):+.1f} pp" if evolved and static else "-"
    lines = [("Overall", _shown(overall)), ("Evolved", _shown(evolved)), ("Static", _shown(static))]
    lines += [("Gap", f"{gap}  (evolved - static)"), ("Chance", f"{_CHANCE:.1%}")]
    generators = sorted({str(row["generator"]) for row in scored})
    for name in generators if len(generators) > 1 else ():
        own = [row for row in scored if str(row["generator"]) == name]
        lines.append((name, _shown(_estimate(own))))
    if len(scored) < len(given):
        lines.append(("Left out", f"{len(given) - len(scored)} of {len(given)}, with no verdict"))
    width, rule = max(len(label) for label, _ in lines), "=" * 60
    print(rule, model, rule, *(f"{label:<{width}}  {text}" for label, text in lines), sep="\n")
    if not all(row.get("user_id") for row in scored):
        print("Without `user_id` in each result, the intervals may be too narrow.")
    print(rule)


def _only(item: Item, *keys: str) -> dict[str, Any]:
    if missing := [key for key in keys if key not in item]:
        raise InputError(f"the item has no `{missing[0]}`")
    return {key: item[key] for key in keys}


def _is_scored(row: Item, index: int) -> bool:
    if missing := [key for key in ("correct", "has_evolved", "generator") if key not in row]:
        raise InputError(f"result {index} has no `{missing[0]}`")
    if row["correct"] is None:
        return False
    for key in ("correct", "has_evolved"):
        if row[key] not in (True, False):
            raise InputError(f"result {index}: `{key}` is {row[key]!r}, but must be True or False")
    return True


def _estimate(rows: list[Item]) -> Item | None:
    clusters: dict[object, int] = {}
    observations = [
        (clusters.setdefault(row.get("user_id") or object(), len(clusters)), float(row["correct"]))
        for row in rows
    ]
    estimate: Item | None = _bridge.shared.ask("estimate", observations)
    return estimate


def _shown(estimate: Item | None) -> str:
    if estimate is None:
        return "-  (n=0)"
    low, high = 100 * estimate["ci_low"], 100 * estimate["ci_high"]
    return f"{estimate['mean']:.1%}  [{low:.1f}, {high:.1f}]  (n={estimate['n']})"
