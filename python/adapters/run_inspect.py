"""An Inspect task as a dataset.

One evaluation runs for as long as the process does. It has a copy of each task for each model, to
which samples are handed as their lines come, so that sandboxes are set up once.
"""

import asyncio
import copy
import functools
import importlib.util
import os
import random
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any

from evalsweep_lines import (
    Json,
    UnfitError,
    allowed,
    ascribe_sdk_calls,
    current_line,
    digest,
    digest_of_code,
    serve,
)

# The gateway keeps the limits, so Inspect's own are out of the way.
MANY = 10_000
JUDGE_ROLES = ("grader", "judge", "user")
# By our endpoint: Inspect's provider, and the package that it needs.
PROVIDERS = {"anthropic": ("anthropic", "anthropic"), "openai": ("openai", "openai")}
LINE = "evalsweep_line"


class Harness:
    def __init__(self, name: str, args: Json) -> None:
        import numpy
        from inspect_ai._eval.loader import load_tasks

        file = name.split("@")[0]
        if file.endswith(".py") or os.path.exists(file):
            allowed(file)
        epochs, self._roles = args.pop("epochs", None), args.pop("model_roles", {})
        # Many tasks shuffle with no seed, and a resumed run must choose the same samples.
        random.seed(0)
        numpy.random.seed(0)
        tasks = load_tasks([name], args)
        if len(tasks) != 1:
            raise UnfitError(f"{name} names {len(tasks)} tasks; write PACKAGE/TASK or FILE.py@TASK")
        self._task = task = tasks[0]
        if not task.scorer:
            raise UnfitError(f"{name} has no scorer")
        task.epochs = epochs or task.epochs or 1
        self._samples = {}
        for number, sample in enumerate(task.dataset, 1):
            sample.id = number if sample.id is None else sample.id
            self._samples[sample.id] = sample
        package = name.split("/")[0]
        own = list(Path(file).parent.glob(Path(file).name)) if file.endswith(".py") else []
        self.listing: Json = {
            "items": [_item(sample) for sample in self._samples.values()],
            "version": {
                "inspect": version("inspect_ai"),
                "task": str(task.version),
                "code": digest_of_code(own) if own else _version_of(package),
            },
        }
        self._copies: dict[str, list[Feed]] = {}
        self._lock = threading.Lock()

    def run(self, line: Json) -> Json:
        from inspect_ai.scorer import mean_score, value_to_float

        with self._lock:
            copies = self._copies.setdefault(line["tested"]["id"], [])
            # A task takes each sample once, so another seed or try needs another copy.
            feed = next((it for it in copies if it.takes(line["item"])), None)
            if feed is None:
                copies.append(feed := Feed(self._task, line, self._roles))
            ended = feed.add(self._samples[line["item"]], line)
        epochs = ended.result()
        if error := next((it.error for it in epochs if it.error), None):
            raise UnfitError(error.message)
        reduce, to_float = (self._task.epochs_reducer or [mean_score()])[0], value_to_float()
        metrics = {}
        for scorer in epochs[0].scores or {}:
            scores = [it.scores[scorer] for it in sorted(epochs, key=lambda it: it.epoch)]
            value = reduce(scores).value if len(scores) > 1 else scores[0].value
            for name, part in value.items() if isinstance(value, dict) else [(scorer, value)]:
                if (isinstance(part, Real) and part == part) or part in ("C", "I", "P", "N"):
                    metrics[name] = to_float(part)
                elif not metrics:
                    raise UnfitError(f"the score of `{name}` is {part!r:.60}, and no number")
        if not metrics:
            raise UnfitError("the task gave this sample no score")
        score = metrics.pop(next(iter(metrics)))
        return {"score": score, "metrics": metrics, "reply": epochs[0].output.completion}


def _version_of(package: str) -> str:
    try:
        return version(package)
    except ImportError:
        return ""


def _item(sample: Any) -> Json:
    asked = sample.input if isinstance(sample.input, str) else sample.input[-1].text
    messages = [sample.input] if isinstance(sample.input, str) else [it.text for it in sample.input]
    # Some tasks shuffle the options anew at each loading, which makes no other item.
    return {
        "id": sample.id,
        "hash": digest([messages, sorted(sample.choices) if sample.choices else sample.target]),
        "question": asked,
        "expected": "" if sample.choices else sample.target,
    }


def _model(name: str, line: Json, role: str | None = None) -> Any:
    """Inspect is told the tested model's real name, by which it marks caches and picks an API."""
    from inspect_ai.model import GenerateConfig, get_model

    origin = line["base_url"].removesuffix("/v1") + (f"/as/{role}" if role else "")
    endpoint, _, bare = name.partition("/")
    provider, package = PROVIDERS.get(endpoint, ("", "openai")) if role else ("", "openai")
    if not (provider and importlib.util.find_spec(package)):
        provider, bare = "openai-api/gateway", bare if role and bare else name
    # Asking for a summary makes Inspect probe for it first, with a call that may be refused.
    summary = "none" if provider == "openai" else None
    return get_model(
        f"{provider}/{bare}",
        base_url=origin if provider == "anthropic" else f"{origin}/v1",
        api_key=os.environ["OPENAI_API_KEY"],
        config=GenerateConfig(max_connections=MANY, reasoning_summary=summary),
    )


class Feed:
    """One copy of a task, and the samples that are handed to it."""

    def __init__(self, task: Any, line: Json, roles: Json) -> None:
        self._epochs = task.epochs
        self._lines: dict[object, tuple[Json, list[Any], Future[list[Any]]]] = {}
        self._waiting: list[Any] = []
        self._woken: asyncio.Event | None = None
        self._has_failed = False
        _evaluation().start(functools.partial(self._task, task, line, roles), self)

    def takes(self, item: object) -> bool:
        return item not in self._lines and not self._has_failed

    def add(self, sample: Any, line: Json) -> Future[list[Any]]:
        ended: Future[list[Any]] = Future()
        self._lines[sample.id] = line, [], ended
        _evaluation().loop.call_soon_threadsafe(self._hand_over, copy.deepcopy(sample))
        return ended

    def fail(self, reason: str) -> None:
        self._has_failed = True
        for _, _, ended in list(self._lines.values()):
            if not ended.done():
                ended.set_exception(UnfitError(reason))

    def _hand_over(self, sample: Any) -> None:
        self._waiting.append(sample)
        if self._woken:
            self._woken.set()

    def _task(self, original: Any, line: Json, roles: Json) -> Any:
        from inspect_ai import SampleSource, enqueue_sample, task_with
        from inspect_ai.solver import solver

        woken = self._woken = asyncio.Event()

        async def keep_feeding() -> None:
            while True:
                woken.clear()
                samples, self._waiting = self._waiting, []
                for sample in samples:
                    enqueue_sample(sample)
                await woken.wait()

        async def next_samples() -> list[Any]:
            _evaluation().keep_adding()
            # Inspect asks only when it is idle, so a task beside it hands over the rest.
            if not hasattr(self, "_feeder"):
                while not self._waiting:
                    woken.clear()
                    await woken.wait()
                self._feeder = asyncio.create_task(keep_feeding())
            else:
                woken.clear()
                await woken.wait()
            await asyncio.sleep(0)
            return []

        async def sample_complete(sample: Any) -> None:
            _, epochs, ended = self._lines[sample.id]
            epochs.append(sample)
            if len(epochs) == self._epochs:
                ended.set_result(list(epochs))
                self._lines[sample.id] = {}, [], _DONE

        def ascribe() -> Callable[..., Any]:
            async def solve(state: Any, _: object) -> Any:
                current_line.set(self._lines[state.sample_id][0])
                return state

            return solve

        source = SampleSource.from_samples(
            [], next_samples=next_samples, sample_complete=sample_complete
        )
        setup = original.setup if isinstance(original.setup, list) else [original.setup]
        judges = {role: _model("judge", line, "judge") for role in JUDGE_ROLES}
        return task_with(
            copy.copy(original),
            dataset=source,
            setup=[solver(name="ascribe")(ascribe)(), *filter(None, setup)],
            model=_model(line["tested"]["id"], line, "tested"),
            model_roles=judges | {role: _model(name, line) for role, name in roles.items()},
            metadata={**(original.metadata or {}), LINE: id(self)},
        )


_DONE: Future[list[Any]] = Future()
_DONE.set_result([])


class Evaluation:
    """Inspect allows one at a time in a process."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._new: asyncio.Queue[tuple[Callable[[], Any], Feed]] = asyncio.Queue()
        self._feeds: dict[int, Feed] = {}
        self._adding: asyncio.Task[None] | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def start(self, make: Callable[[], Any], feed: Feed) -> None:
        self._feeds[id(feed)] = feed
        self.loop.call_soon_threadsafe(self._new.put_nowait, (make, feed))

    def _run(self) -> None:
        try:
            self.loop.run_until_complete(self._evaluate())
        except BaseException as error:
            print(f"Inspect ended: {error!r}", file=sys.stderr)
        os._exit(1)

    async def _next_task(self) -> Any:
        while True:
            make, feed = await self._new.get()
            try:
                return make()
            except Exception as error:
                feed.fail(f"{type(error).__name__}: {error}")

    def keep_adding(self) -> None:
        """Tasks can be added only from within one, so the first to run starts this."""
        from inspect_ai import enqueue_task

        async def add() -> None:
            while True:
                task = await self._next_task()
                try:
                    enqueue_task(task)
                except Exception as error:
                    self._feeds[task.metadata[LINE]].fail(f"{type(error).__name__}: {error}")

        self._adding = self._adding or asyncio.create_task(add())

    async def _evaluate(self) -> None:
        from inspect_ai import TaskSource, eval_async

        first, next_task = await self._next_task(), self._next_task

        class Source(TaskSource):  # type: ignore[misc]
            def initial_tasks(self) -> list[Any]:
                return [first]

            async def next_tasks(self) -> list[Any]:
                return [await next_task()]

            async def task_complete(_, log: Any) -> None:
                reason = log.error.message if log.error else "Inspect ended the task"
                self._feeds[log.eval.metadata[LINE]].fail(reason)

        with tempfile.TemporaryDirectory(prefix="evalsweep-") as logs:
            await eval_async(
                Source(),
                model=None,
                log_dir=logs,
                log_samples=False,
                log_realtime=False,
                score_display=False,
                fail_on_error=False,
                max_tasks=MANY,
                max_samples=MANY,
                ctl_server=False,
            )


@functools.cache
def _evaluation() -> Evaluation:
    return Evaluation()


if __name__ == "__main__":
    os.environ["INSPECT_DISPLAY"] = "none"
    ascribe_sdk_calls()
    serve(Harness)
