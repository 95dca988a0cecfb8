"""Run LLM benchmark grids from Python. The work is done by the `evalsweep` program."""

from ._binary import find_binary
from ._errors import EvalsweepError, IncompleteWarning, InputError, RunError
from ._functions import Call, Case, Recall, Reply
from ._results import Results, read_results
from ._run import plan, run, run_async
from .horizon import (
    build_prompt,
    build_question,
    extract_letter,
    load_benchmark,
    parse_conversations,
    print_results,
)

__all__ = [
    "Call",
    "Case",
    "EvalsweepError",
    "IncompleteWarning",
    "InputError",
    "Recall",
    "Reply",
    "Results",
    "RunError",
    "build_prompt",
    "build_question",
    "extract_letter",
    "find_binary",
    "load_benchmark",
    "parse_conversations",
    "plan",
    "print_results",
    "read_results",
    "run",
    "run_async",
]
