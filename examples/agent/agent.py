"""An agent that searches the history with a tool, in place of reading all of it.

evalsweep run examples/agent/grid.toml --endpoint "mine=exec:python3 examples/agent/agent.py"
"""

import json
import sys
import threading
from typing import Any

from openai import OpenAI

MOST_SEARCHES = 5
WORD = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
SEARCH = {"name": "search", "description": "Lines of the history with a word.", "parameters": WORD}


def solve(call: dict[str, Any]) -> str:
    # With the line's own address and key, each call counts for the right item and model.
    client = OpenAI(base_url=call["base_url"], api_key=call["api_key"])
    lines = [line for part in call["history"] for line in part["text"].splitlines()]
    messages: list[Any] = [{"role": "user", "content": call["question"]}]
    for _ in range(MOST_SEARCHES + 1):
        reply = client.chat.completions.create(
            model="tested", messages=messages, tools=[{"type": "function", "function": SEARCH}]
        ).choices[0]
        if not reply.message.tool_calls:
            return str(reply.message.content)
        messages.append(reply.message)
        for use in reply.message.tool_calls:
            word = json.loads(use.function.arguments)["word"].lower()
            found = "\n".join(line for line in lines if word in line.lower())
            messages.append({"role": "tool", "tool_call_id": use.id, "content": found[:4000]})
    return ""


def answer(call: dict[str, Any]) -> None:
    try:
        members = {"reply": solve(call)}
    except Exception as error:
        members = {"error": repr(error)}
    sys.stdout.write(json.dumps({"id": call["id"], **members}) + "\n")


for line in sys.stdin:
    threading.Thread(target=answer, args=[json.loads(line)]).start()
