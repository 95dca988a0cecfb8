"""mem0 as a context mode. It calls OpenAI as it always does, and those calls are the sweep's own.

evalsweep run examples/mem0/grid.toml --endpoint "mine=exec:python3 examples/mem0/with_mem0.py"
"""

import json
import os
import sys
import tempfile

os.environ["MEM0_TELEMETRY"] = "False"
from mem0 import Memory

folder = tempfile.TemporaryDirectory()
memory = Memory.from_config(
    {
        "llm": {"provider": "openai", "config": {"model": "gpt-5.4-mini"}},
        "vector_store": {"provider": "qdrant", "config": {"path": folder.name}},
        "history_db_path": f"{folder.name}/history.db",
    }
)
built = set()
for line in sys.stdin:
    call = json.loads(line)
    user = {"user_id": call["history_hash"]}
    if call["history_hash"] not in built:
        for session in call["history"]:
            memory.add([{"role": "user", "content": session["text"]}], **user)
        built.add(call["history_hash"])
    found = memory.search(call["question"], filters=user)["results"]
    print(json.dumps({"id": call["id"], "reply": sorted(entry["memory"] for entry in found)}))
