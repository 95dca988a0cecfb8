"""A Python function as a model, a mode or a scorer: what it is given, and what it may return."""

import contextlib
import inspect
import operator
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ._reads import Reads


@dataclass(frozen=True, kw_only=True)
class _WithGateway:
    base_url: str = ""
    """With `api_key`, makes an OpenAI client's calls the run's own: limited, budgeted, stored."""
    api_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class Call(_WithGateway):
    """One request to a function. It never holds a label."""

    messages: list[dict[str, str]]
    """The prompt, as `{role, content}`."""
    question: str
    """The question alone."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The sessions or documents that the context mode allows, as `{kind, fields, text}`."""
    sample: int = 0
    """A number that tells seeds apart."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The model's settings in the grid, such as `temperature`."""
    schema: dict[str, Any] | None = None
    """A JSON schema, if the reply must follow one."""

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        return "\n\n".join(message["content"] for message in self.messages)


@dataclass(frozen=True)
class Recall(_WithGateway):
    """What a context mode is asked. It holds no option or label."""

    history: list[dict[str, Any]]
    """All sessions or documents, as `{kind, fields, text}`."""
    question: str
    history_hash: str
    """Equal for the items that share a history, so that an index of it can be kept."""
    cluster: str = ""
    """Equal for a user's growing histories, which come shortest first."""


@dataclass(frozen=True)
class Case(_WithGateway):
    """What a scorer is asked."""

    question: str
    reply: str
    expected: str | list[str]
    row: dict[str, Any]
    """The dataset's row."""


_REQUESTS: dict[str, type[Call | Recall | Case]] = {"context": Recall, "score": Case}


@dataclass(frozen=True)
class Reply:
    """What a function returns in place of text, to report its usage too."""

    text: str
    reasoning: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class Function:
    """A user's function. Each call has a thread, and what it awaits runs on a shared loop."""

    def __init__(self, target: Callable[[Any], object], concurrency: int | None) -> None:
        self.target = target
        self.revisions: set[str] | None = None
        """On a fleet, the only ones that it may answer for."""
        self.reads: Reads | None = None
        """Unset where the user states its revision."""
        # The program keeps this limit too, but not for a call that it has given up on.
        self.turn = threading.Semaphore(concurrency) if concurrency else contextlib.nullcontext()

    def answer(
        self, request: dict[str, Any], wait: Callable[[Awaitable[object]], object]
    ) -> dict[str, object]:
        """Return the members of the answer's line."""
        asked = request.get("settings", {}).get("revision")
        if self.revisions is not None and asked not in self.revisions:
            raise LookupError("another process serves a function of this name; rename one")
        kind = _REQUESTS.get(request.get("kind", ""), Call)
        given = kind(**{it.name: request[it.name] for it in fields(kind) if it.name in request})
        with self.reads.watching() if self.reads else contextlib.nullcontext():
            reply = self.target(given)
            reply = wait(reply) if inspect.isawaitable(reply) else reply
        return _score(reply) if kind is Case else _members(reply)


def _score(given: Any) -> dict[str, object]:
    members = dict(given) if isinstance(given, Mapping) else {"score": given}
    if not hasattr(members.get("score"), "__float__"):
        raise TypeError(
            f"the scorer returned {given!r:.60}; return a number, or a dict with `score`"
        )
    metrics = {name: float(value) for name, value in members.get("metrics", {}).items()}
    return {"score": float(members["score"]), "metrics": metrics}


def _members(reply: object) -> dict[str, object]:
    if isinstance(reply, str | int | float | dict | list):
        return {"reply": reply}
    if not isinstance(reply, Reply):
        kind = "None" if reply is None else f"a {type(reply).__name__}"
        raise TypeError(f"the function returned {kind}; return text or an evalsweep.Reply")
    if not (isinstance(reply.text, str) and isinstance(reply.reasoning, str)):
        raise TypeError("a Reply's `text` and `reasoning` must be text")
    if min(reply.input_tokens, reply.output_tokens, reply.cost_usd or 0) < 0:
        raise ValueError("a Reply's tokens and cost must be 0 or more")
    return {
        "reply": reply.text,
        "reasoning": reply.reasoning,
        "input_tokens": operator.index(reply.input_tokens),
        "output_tokens": operator.index(reply.output_tokens),
        "cost_usd": None if reply.cost_usd is None else float(reply.cost_usd),
    }
