"""Math-Verify as a scorer. It needs `pip install math-verify`.

evalsweep run grid.toml --endpoint "math=exec:python3 examples/math-verify/checker.py"
"""

import json
import sys

from math_verify import parse, verify  # type: ignore[import-not-found, unused-ignore]

for line in sys.stdin:
    call = json.loads(line)
    is_right = verify(parse(f"${call['expected']}$"), parse(call["reply"]))
    print(json.dumps({"id": call["id"], "score": float(is_right)}), flush=True)
