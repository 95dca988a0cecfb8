"""An lm-eval task or group as a dataset.

The requests of all items are built once, as a full run builds them, since a subset would draw other
worked examples. Each item is then answered, filtered and scored by itself.
"""

import copy
import json
import math
import os
import random
from collections import defaultdict
from importlib.metadata import version
from itertools import pairwise, starmap, takewhile
from numbers import Real
from typing import Any, NamedTuple

from evalsweep_lines import (
    Json,
    UnfitError,
    allowed,
    digest,
    digest_of_code,
    on_main_thread,
    post,
    serve,
)

OPTIONS = {
    *("num_fewshot", "apply_chat_template", "fewshot_as_multiturn", "system_instruction"),
    *("gen_kwargs", "include_path", "metadata", "confirm_run_unsafe_code", "think_end_token"),
}
# lm-eval's own defaults.
SEED, NUMPY_SEED, FEWSHOT_SEED, MAX_GEN_TOKS, MOST_STOPS = 0, 1234, 1234, 256, 4
PIECE_CHARACTERS = 512


class Chat(NamedTuple):
    """A prompt that the server is to put into its model's chat template."""

    messages: list[Json]


class Harness:
    def __init__(self, name: str, args: Json) -> None:
        import numpy
        from lm_eval.tasks import TaskManager
        from lm_eval.tasks._yaml_loader import load_yaml

        if unknown := sorted(args.keys() - OPTIONS):
            raise UnfitError(f"`{unknown[0]}` is not among the args {', '.join(sorted(OPTIONS))}")
        self._args = args
        file = allowed(name) if name.endswith((".yaml", ".yml")) else None
        folder = file.parent if file else args.get("include_path") and allowed(args["include_path"])
        random.seed(SEED)
        numpy.random.seed(NUMPY_SEED)
        manager = TaskManager(include_path=folder and str(folder), metadata=args.get("metadata"))
        # lm-eval loads a group only by its name, which it has found in the file's folder.
        group = file and load_yaml(file, resolve_func=False, recursive=False).get("group")
        loaded = manager.load([group if isinstance(group, str) else str(file or name)])
        self._requests: dict[object, tuple[Any, list[Any]]] = {}
        tasks = loaded["tasks"]
        items = [it for task in tasks.values() for it in self._build(task, len(tasks) > 1)]
        own = [it for it in folder.rglob("*") if it.suffix in (".py", ".yaml")] if folder else []
        versions = {name: str(task.VERSION) for name, task in tasks.items()}
        self.listing: Json = {
            "items": items,
            "pieces": _note_prefixes(items),
            "version": {
                "lm-eval": version("lm_eval"),
                "task": next(iter(versions.values())) if len(tasks) == 1 else digest(versions),
                "files": digest_of_code(own),
            },
            "needs_likelihood": any(it.OUTPUT_TYPE != "generate_until" for it in tasks.values()),
            "mean_over": _mean_over(list(loaded["groups"].values())),
        }

    def _build(self, task: Any, is_in_group: bool) -> list[Json]:
        args, name = self._args, task.task_name
        if not _means(task):
            raise UnfitError(
                f"no figure of {name} is a mean over its items: {', '.join(task.aggregation())}"
            )
        if getattr(task, "MULTIMODAL", False):
            raise UnfitError(f"{name} has images; run its Inspect or evalscope version")
        if getattr(task, "UNSAFE_CODE", False) and os.environ.get("HF_ALLOW_CODE_EVAL") != "1":
            raise UnfitError(f"{name} runs the models' code here; HF_ALLOW_CODE_EVAL=1 allows that")
        is_generative = task.OUTPUT_TYPE == "generate_until"
        if is_generative and args.get("gen_kwargs"):
            task.set_config(key="generation_kwargs", value=args["gen_kwargs"], update=True)
        own_shots = task.get_config("num_fewshot")
        shots = 0 if own_shots == 0 else args.get("num_fewshot", own_shots or 0)
        task.set_config(key="num_fewshot", value=shots)
        task.set_fewshot_seed(seed=FEWSHOT_SEED)
        is_chat = args.get("apply_chat_template", is_generative)
        task.build_all_requests(
            system_instruction=args.get("system_instruction"),
            apply_chat_template=is_chat,
            fewshot_as_multiturn=is_chat and args.get("fewshot_as_multiturn", True),
            chat_template=(lambda messages, **_: Chat(messages)) if is_chat else None,
        )
        by_document = defaultdict(list)
        for request in task.instances:
            by_document[request.doc_id].append(request)
        items = []
        for number, requests in by_document.items():
            item, document = f"{name}/{number}" if is_in_group else number, requests[0].doc
            self._requests[item] = task, sorted(requests, key=lambda it: it.idx)
            text = json.dumps(requests[0].args[0])
            items.append(
                {
                    "id": item,
                    "hash": digest([document, [it.args for it in requests]]),
                    "tags": {"task": name} if is_in_group else {},
                    "question": str(task.doc_to_text(document)),
                    "expected": str(task.doc_to_target(document)),
                    "prompt_bytes": [len(text)] * sum(it.repeats for it in requests),
                    # A server works a prompt through anew to give its probabilities.
                    "prefix": text if is_generative else "",
                }
            )
        return items

    def run(self, line: Json) -> Json:
        task, built = self._requests[line["item"]]
        requests = [copy.copy(request) for request in built]
        reply = ""
        if task.OUTPUT_TYPE == "generate_until":
            for request in requests:
                request.resps = [
                    self._generate(line, *request.args) for _ in range(request.repeats)
                ]
                reply = request.resps[0]
        else:
            odds = _likelihoods(line, [request.args for request in requests])
            for request, own in zip(requests, odds, strict=True):
                request.resps = [own] * request.repeats
            reply = max(requests, key=lambda it: it.resps[0][0]).args[1].strip()
        return {"reply": reply, **on_main_thread(lambda: _scores(task, requests))}

    def _generate(self, line: Json, prompt: str | Chat, options: Json) -> str:
        own = ("do_sample", "max_gen_toks", "until")
        until = options.get("until") or []
        body = {
            "temperature": 0,
            "max_tokens": options.get("max_gen_toks", MAX_GEN_TOKS),
            **{name: value for name, value in options.items() if name not in own},
        }
        stops = [until] if isinstance(until, str) else list(until)
        if isinstance(prompt, Chat):
            body |= {"messages": prompt.messages, "stop": stops[:MOST_STOPS]}
            text = post(line, "chat/completions", body)["choices"][0]["message"].get("content")
        else:
            body |= {"prompt": prompt, "stop": stops}
            text = post(line, "completions", body)["choices"][0]["text"]
        end = self._args.get("think_end_token")
        return str((text or "").split(end)[-1].lstrip() if end else text or "")


def _note_prefixes(items: list[Json]) -> list[str]:
    """Of each item's whole prompt, keeps the start that another's has too, as numbered pieces."""
    for item in items:
        starts = range(0, len(item["prefix"]), PIECE_CHARACTERS)
        item["prefix"] = [item["prefix"][at : at + PIECE_CHARACTERS] for at in starts]
    ordered, pieces = sorted(items, key=lambda it: it["prefix"]), dict[str, int]()
    pairs = (zip(a["prefix"], b["prefix"], strict=False) for a, b in pairwise(ordered))
    shared = [0, *(sum(takewhile(bool, starmap(str.__eq__, pair))) for pair in pairs), 0]
    for item, with_neighbours in zip(ordered, pairwise(shared), strict=False):
        kept = item["prefix"][: max(with_neighbours)]
        item["prefix"] = [pieces.setdefault(text, len(pieces)) for text in kept]
    return list(pieces)


def _likelihoods(line: Json, pairs: list[tuple[str | Chat, str]]) -> list[tuple[float, bool]]:
    """For each continuation: its log-probability, and whether greedy decoding would give it."""
    known: dict[str, list[int]] = {}

    def tokens(**body: object) -> list[int]:
        if (key := json.dumps(body)) not in known:
            known[key] = post(line, "tokenize", {"add_special_tokens": False, **body})["tokens"]
        return known[key]

    prompts, starts = [], []
    for context, continuation in pairs:
        if isinstance(context, Chat):
            before, after = tokens(messages=context.messages), tokens(prompt=continuation)
        elif stripped := context.rstrip():
            # A token may span the joint, so the continuation is what the whole has beyond.
            before = tokens(prompt=stripped)
            after = tokens(prompt=context + continuation)[len(before) :]
        else:
            special = post(line, "tokenizer_info", {})
            before = tokens(prompt=special["bos_token"] or special["eos_token"])[:1]
            after = tokens(prompt=context + continuation)
        prompts.append(before + after)
        starts.append(len(before))
    body = {"prompt": prompts, "temperature": 0, "max_tokens": 1, "logprobs": 1, "echo": True}
    choices = sorted(post(line, "completions", body)["choices"], key=lambda it: it["index"])
    results = []
    for choice, start in zip(choices, starts, strict=True):
        odds, tops = (choice["logprobs"][it][start:-1] for it in ("token_logprobs", "top_logprobs"))
        is_greedy = all(own == max(top.values()) for own, top in zip(odds, tops, strict=True))
        results.append((sum(odds), is_greedy))
    return results


def _means(task: Any) -> list[str]:
    """The task's metrics that are means over items, in its order."""
    aggregations = task.aggregation().items()
    return [name for name, it in aggregations if getattr(it, "__name__", "") in ("mean", "nanmean")]


def _scores(task: Any, requests: list[Any]) -> Json:
    for request in requests:
        request.filtered_resps = {}
    alone = copy.copy(task)
    alone._instances = requests
    alone.apply_filters()
    metrics = {}
    for number, kept in enumerate(requests[0].filtered_resps):
        results = task.process_results(
            requests[0].doc, [it.filtered_resps[kept] for it in requests]
        )
        for name in _means(task):
            value = results.get(name)
            value = value.item() if hasattr(value, "item") else value
            if isinstance(value, Real) and not math.isnan(value):
                metrics[f"{name},{kept}" if number else name] = float(value)
    first = _means(task)[0]
    if first not in metrics:
        raise UnfitError(f"the task gave this item no `{first}`")
    return {"score": metrics.pop(first), "metrics": metrics}


def _mean_over(groups: list[Any]) -> str | None:
    """lm-eval weighs a group's tasks by their sizes, which is the mean of all items, or alike."""
    by_size = {
        it.weight_by_size for group in groups for it in (group.aggregate_metric_list or [])[:1]
    }
    if by_size <= {True}:
        return None
    if len(groups) > 1:
        raise UnfitError("its subgroups are not weighed by size; list each as a dataset of its own")
    return "task"


if __name__ == "__main__":
    serve(Harness)
