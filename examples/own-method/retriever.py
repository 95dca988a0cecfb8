"""A small retrieval method that evalsweep can run as a model.

It finds the passages of the history that best match the question, and picks the option that
shares the most words with them. Put your own memory system or agent in `answer`.
"""

from __future__ import annotations

import json
import re
import sys
from typing import TypedDict

PASSAGES = 4
OPTION = re.compile(r"^([A-Z])\. (.*)$", re.MULTILINE)


class Message(TypedDict):
    author: str
    text: str


class Block(TypedDict, total=False):
    """A session, which has `messages`, or a document."""

    kind: str
    text: str
    fields: dict[str, str]
    messages: list[Message]


class Request(TypedDict):
    id: int
    question: str
    history: list[Block]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def passages(block: Block) -> list[str]:
    return [message["text"] for message in block.get("messages", [])] or [block["text"]]


def answer(question: str, history: list[Block]) -> str:
    query = words(question)
    found = [words(passage) for block in history for passage in passages(block)]
    found.sort(key=lambda passage: len(passage & query), reverse=True)
    evidence = {word for passage in found[:PASSAGES] for word in passage}
    options: dict[str, str] = dict(OPTION.findall(question))
    return max(options, key=lambda letter: len(words(options[letter]) & evidence), default="")


def main() -> None:
    for line in sys.stdin.buffer:
        request: Request = json.loads(line)
        reply = answer(request["question"], request["history"])
        print(json.dumps({"id": request["id"], "reply": reply}), flush=True)


if __name__ == "__main__":
    main()
