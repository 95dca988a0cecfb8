#!/usr/bin/env python3
"""Rebuilds the model catalogue from litellm's list of prices and windows.

    pip download --no-deps litellm
    scripts/catalogue.py litellm-*.whl

Older wheels may follow the newest. A model that only they or the present catalogue have is kept as
retired, since papers go on naming it.
"""

import argparse
import datetime
import json
import re
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CATALOGUE = Path(__file__).resolve().parent.parent / "crates/grid/data/catalogue.json"
LIST = "litellm/model_prices_and_context_window_backup.json"
ENDPOINTS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "gemini": "gemini",
    "groq": "groq",
    "together_ai": "together_ai",
    "bedrock": "bedrock",
    "bedrock_converse": "bedrock",
    "vertex_ai-language-models": "vertex_ai",
    "vertex_ai-anthropic_models": "vertex_ai",
}
# Of older lists, only the makers' own models are worth keeping.
MAKERS = ("openai/", "anthropic/", "gemini/gemini-")
NOT_FOR_TEXT = re.compile(r"audio|realtime|tts|live|image|search|robotics|computer-use|^ft:|\*")
LARGEST_DEFAULT_CAP = 32_768

# What the list does not say, by the model's name.
NO_STOP = re.compile(r"(?:^|openai\.)(?:o3(?!-mini)|o4|o1-pro|gpt-[5-9])")
ONE_SAMPLER = re.compile(r"claude-(?:opus-4-1|(?:opus|sonnet|haiku)-4-[56])")
THINKS_ONLY_IF_ASKED = re.compile(r"claude|gemini-2\.5-flash-lite|nova")


def per_million(cost: float) -> float:
    return round(cost * 1e6, 6)


def price(entry: Json) -> Json:
    base = entry["input_cost_per_token"]
    output = entry.get("output_cost_per_token", 0.0)
    found: Json = {"input": per_million(base), "output": per_million(output)}
    for ours, theirs in (("cached_input", "read"), ("cache_write", "creation")):
        if cost := entry.get(f"cache_{theirs}_input_token_cost"):
            found[ours] = per_million(cost)
    for key, cost in entry.items():
        step = re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", key)
        if step and cost > base and output:
            found["long"] = {
                "above_tokens": int(step[1]) * 1000,
                "input_factor": round(cost / base, 4),
                "output_factor": round(
                    entry.get(key.replace("input", "output"), output) / output, 4
                ),
            }
    for tier in ("flex", "priority"):
        if cost := entry.get(f"input_cost_per_token_{tier}"):
            found[f"{tier}_factor"] = round(cost / base, 4)
    read = entry.get("cache_read_input_token_cost")
    for tier, suffix in (("flex", "flex"), ("priority", "priority"), ("batch", "batches")):
        if read and (cost := entry.get(f"cache_read_input_token_cost_{suffix}")):
            factor = round(cost / read, 4)
            if factor != found.get(f"{tier}_factor", 0.5):
                found[f"{tier}_cached_factor"] = factor
    own = entry.get("provider_specific_entry", {})
    if fast := own.get("fast") or entry.get("input_cost_per_token_ultrafast", 0) / base:
        found["fast_factor"] = round(fast, 4)
    uplifts = ("regional_endpoint_uplift_multiplier", "regional_processing_uplift_multiplier_eu")
    if regional := own.get("us") or max(entry.get(key, 0) for key in uplifts):
        found["regional_factor"] = regional
    return found


def reasons(name: str, entry: Json) -> bool:
    if entry.get("thinking_always_on") or entry.get("thinking_on_by_default"):
        return True
    is_off = entry.get("default_reasoning_effort") == "none" or THINKS_ONLY_IF_ASKED.search(name)
    return bool(entry.get("supports_reasoning")) and not is_off


def refused_efforts(name: str, entry: Json) -> list[str]:
    levels = ("none", "minimal", "low", "xhigh", "max")
    says = {level: entry.get(f"supports_{level}_reasoning_effort") for level in levels}
    if entry.get("thinking_always_on"):
        says["none"] = False
    if entry.get("supports_adaptive_thinking") and "claude" in name:
        says |= {level: bool(says[level]) for level in ("xhigh", "max")}
    return [level for level in levels if says[level] is False]


def quirks(endpoint: str, name: str, entry: Json) -> Json:
    is_gpt = endpoint == "openai" or ("openai.gpt-" in name and "oss" not in name)
    refuses = []
    if entry.get("supports_sampling_params") is False or (is_gpt and reasons(name, entry)):
        refuses += ["temperature", "top_p"]
    if is_gpt and NO_STOP.search(name):
        refuses.append("stop")
    marks_on_bedrock = entry.get("supports_prompt_caching") and re.search("claude|nova", name)
    found = {
        "refuses": refuses,
        "refused_efforts": refused_efforts(name, entry),
        "responses_api": endpoint == "openai" and entry["mode"] == "responses",
        "adaptive_thinking": "claude" in name and entry.get("supports_adaptive_thinking"),
        "thinking_budget": entry.get("supports_legacy_thinking") or "gemini-2.5" in name,
        "one_sampler": bool(ONE_SAMPLER.search(name)),
        "explicit_cache": (endpoint == "openai" and entry.get("supports_prompt_cache_breakpoint"))
        or (endpoint == "bedrock" and bool(marks_on_bedrock)),
    }
    return {key: value for key, value in found.items() if value}


def listings(wheel: Path) -> dict[str, Json]:
    found = {}
    for key, entry in json.loads(zipfile.ZipFile(wheel).read(LIST)).items():
        endpoint = ENDPOINTS.get(entry.get("litellm_provider"), "")
        name = key.removeprefix(f"{endpoint}/")
        is_cloud = endpoint in ("bedrock", "vertex_ai")
        modes = ("chat", "responses") if is_cloud else ("chat", "responses", "embedding")
        if not endpoint or entry.get("mode") not in modes or not entry.get("input_cost_per_token"):
            continue
        # On a cloud, a slash marks a regional price or another API.
        if NOT_FOR_TEXT.search(name) or (is_cloud and "/" in name):
            continue
        cap = entry.get("max_output_tokens") or LARGEST_DEFAULT_CAP
        listing = {
            "price": price(entry),
            "window": entry.get("max_input_tokens"),
            "reasons": reasons(name, entry),
            "max_output": cap if cap < LARGEST_DEFAULT_CAP else None,
            "quirks": quirks(endpoint, name, entry),
            "retired": entry.get("deprecation_date"),
        }
        found[f"{endpoint}/{name}"] = {key: value for key, value in listing.items() if value}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("wheels", nargs="+", type=Path, help="litellm's wheels, newest first")
    newest, *older = parser.parse_args().wheels
    today = datetime.date.today().isoformat()
    models = listings(newest)
    gone = [json.loads(CATALOGUE.read_text())["models"]]
    gone += [{k: v for k, v in listings(wheel).items() if k.startswith(MAKERS)} for wheel in older]
    for earlier in gone:
        for model, listing in earlier.items():
            models.setdefault(
                model, listing | {"retired": min(listing.get("retired", today), today)}
            )
    source = f"USD per million tokens, as listed by litellm {newest.name.split('-')[1]} (MIT)"
    head = json.dumps({"format": 1, "date": today, "source": source})[:-1]
    compact = (",", ":")
    lines = [f'"{k}":{json.dumps(v, separators=compact)}' for k, v in sorted(models.items())]
    CATALOGUE.write_text(head + ', "models": {\n' + ",\n".join(lines) + "\n}}\n")
    print(f"{len(models)} models")


if __name__ == "__main__":
    main()
