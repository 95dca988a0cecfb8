#!/usr/bin/env python3
"""A model, a memory system and a scorer in one. It notes each line that it is asked."""

import json
import sys

for line in sys.stdin:
    call = json.loads(line)
    with open("asked.txt", "a") as asked:
        print(call["kind"], file=asked)
    answers = {
        "answer": {"reply": "B", "cost_usd": 0.001},
        "context": {"reply": ["One passage.", "Another passage."]},
        "score": {"score": 0.25, "metrics": {"length": len(call.get("reply", ""))}},
    }
    print(json.dumps({"id": call["id"], **answers[call["kind"]]}), flush=True)
