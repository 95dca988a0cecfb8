"""Writes examples/data/recall.jsonl: invented chats, each with facts to recall.

Usage: quickstart_data.py > examples/data/recall.jsonl
"""

import json
import random

PEOPLE = 60
FACTS = {
    "drink": ["cocoa", "lemonade", "espresso", "cider"],
    "instrument": ["cello", "banjo", "oboe", "harp"],
    "sport": ["rowing", "fencing", "archery", "squash"],
    "flower": ["tulip", "dahlia", "peony", "iris"],
    "dessert": ["trifle", "sorbet", "strudel", "fudge"],
    "bird": ["heron", "magpie", "puffin", "swift"],
}
SMALL_TALK = ["It rained all day.", "The bus was late.", "I slept well.", "Work was slow."]


def person(number: int, dice: random.Random) -> dict[str, object]:
    said: list[tuple[float, str]] = []
    asks = []
    for topic, options in FACTS.items():
        answer, other = dice.sample(options, 2)
        kind = dice.choices(["plain", "with a decoy", "changed"], [3, 4, 1])[0]
        lines = [f"My favourite {topic} is {answer}."]
        if kind == "with a decoy":
            lines.insert(dice.randrange(2), f"A neighbour keeps talking about {other}.")
        elif kind == "changed":
            lines = [f"My favourite {topic} is {other}.", f"Now my favourite {topic} is {answer}."]
        said += zip(sorted(dice.random() for _ in lines), lines, strict=True)
        asks.append({"topic": topic, "kind": kind, "options": options, "answer": answer})
    said += [(dice.random(), line) for line in SMALL_TALK]
    return {"person": number, "chat": [line for _, line in sorted(said)], "asks": asks}


if __name__ == "__main__":
    dice = random.Random(0)
    for number in range(PEOPLE):
        print(json.dumps(person(number, dice)))
