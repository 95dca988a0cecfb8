"""A small memory system, which recalls the lines that share rare words with the question.

evalsweep run examples/memory/grid.toml --endpoint "mine=exec:python3 examples/memory/memory.py"
"""

import json
import math
import re
import sys
from collections import Counter
from typing import Any

RECALLED = 12


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class Memory:
    def __init__(self, history: list[dict[str, Any]]) -> None:
        self.notes = [
            f"({block['fields'].get('date', 'undated')}) {line}"
            for block in history
            for line in block["text"].splitlines()
            if line.strip() and not line.startswith("Date: ")
        ]
        self.words = [words(note) for note in self.notes]
        self.counts = Counter(word for note in self.words for word in note)

    def recall(self, question: str) -> list[str]:
        asked = words(question)

        def relevance(place: int) -> float:
            shared = sorted(asked & self.words[place])
            return sum(math.log(len(self.notes) / self.counts[word]) for word in shared)

        best = sorted(range(len(self.notes)), key=relevance, reverse=True)[:RECALLED]
        return [self.notes[place] for place in sorted(best)]


def main() -> None:
    memories: dict[str, Memory] = {}
    for line in sys.stdin:
        call = json.loads(line)
        if call["history_hash"] not in memories:
            memories[call["history_hash"]] = Memory(call["history"])
        reply = memories[call["history_hash"]].recall(call["question"])
        print(json.dumps({"id": call["id"], "reply": reply}), flush=True)


if __name__ == "__main__":
    main()
