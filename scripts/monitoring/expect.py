"""Waits until Prometheus has data for some queries, and fails if it never does.

Usage: expect.py URL query QUERY | dashboard FILE | scalers FILE...
                     | alerts NAME... | every-alert-seen
"""

import json
import math
import re
import sys
import time
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

PATIENCE_SECONDS = 60
GRAFANA_VARIABLES = {"$run": ".*", "$model": ".*", "$__rate_interval": "1m"}


def get(url: str, path: str, **parameters: str) -> Any:
    try:
        with urlopen(f"{url}/api/v1/{path}?{urlencode(parameters)}", timeout=10) as response:
            return json.load(response)["data"]
    except HTTPError as error:
        sys.exit(f"Prometheus refused {parameters}: {error.read().decode()}")


def has_data(url: str, query: str) -> bool:
    samples = get(url, "query", query=query)["result"]
    return any(math.isfinite(float(sample["value"][1])) for sample in samples)


def dashboard_queries(path: str) -> list[str]:
    dashboard = json.loads(Path(path).read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    queries = [target["expr"] for target in targets]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            # Grafana's own function, said in PromQL.
            pattern, promql = r"label_values\((.+), (\w+)\)", r"count by (\2) (\1)"
            queries.append(re.sub(pattern, promql, variable["query"]))
    for name, value in GRAFANA_VARIABLES.items():
        queries = [query.replace(name, value) for query in queries]
    return queries


def queries_for(url: str, kind: str, arguments: list[str]) -> list[str]:
    match kind:
        case "query":
            return arguments
        case "dashboard":
            return dashboard_queries(*arguments)
        case "scalers":
            texts = [Path(path).read_text() for path in arguments]
            queries = [query for text in texts for query in re.findall(r"(?m)^ +query: (.+)", text)]
            return [f"({query}) > 0" for query in queries]
        case "alerts":
            # Pending is enough: promtool's tests cover how long each waits before it fires.
            return [f'ALERTS{{alertname="{name}"}}' for name in arguments]
        case "every-alert-seen":
            rules = [rule for group in get(url, "rules")["groups"] for rule in group["rules"]]
            return [f'count_over_time(ALERTS{{alertname="{rule["name"]}"}}[1h])' for rule in rules]
    sys.exit(__doc__)


def main(url: str, kind: str, *arguments: str) -> None:
    queries = queries_for(url, kind, list(arguments))
    if not queries:
        sys.exit(f"{kind}: found no query")
    empty, deadline = queries, time.monotonic() + PATIENCE_SECONDS
    while empty := [query for query in empty if not has_data(url, query)]:
        if time.monotonic() > deadline:
            sys.exit("\n  ".join([f"{kind}: no data for", *empty]))
        time.sleep(0.5)
    print(f"{kind}: {len(queries)} of {len(queries)} have data")


if __name__ == "__main__":
    main(*sys.argv[1:])
