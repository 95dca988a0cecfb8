"""Writes docs/flags.md and docs/keys.md from the program's own help and schema.

Usage: reference.py [--check]. EVALSWEEP_BIN names the program; the default is the debug build.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("EVALSWEEP_BIN", str(ROOT / "target/debug/evalsweep"))
NOTICE = "`scripts/reference.py` writes this page from the program. Do not edit it by hand."

Schema = dict[str, Any]


def output(*arguments: str) -> str:
    # With no variables, the help shows no value of this machine's.
    return subprocess.check_output([BINARY, *arguments], text=True, env={})


def plain(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")


def entries(help_text: str) -> Iterator[tuple[str, str, str]]:
    """Each flag, argument or subcommand: its heading, its spelling and its meaning."""
    for block in help_text.split("\n\n"):
        heading, _, body = block.partition(":\n")
        for entry in re.split(r"\n(?= {2}\S| {6}--)", body):
            spelling, *meaning = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
            if meaning and not heading.startswith("Example") and spelling != "-h, --help":
                yield heading, spelling, plain(meaning[0]).replace("=]", "]")


def flag_sections(words: list[str], seen: dict[tuple[str, str], str]) -> Iterator[str]:
    text, name = output(*words, "--help"), " ".join(words) or "evalsweep"
    found = list(entries(text))
    usage = re.findall(r"Usage: (.*)", text)[0]
    yield f"## {name}\n\n{plain(text.splitlines()[0])}.\n\n`{usage}`\n"
    own, shared = [], dict[str, list[str]]()
    for heading, spelling, meaning in found:
        first = seen.setdefault((spelling, meaning), name)
        if heading == "Commands" or (words and heading == "Terminal"):
            continue
        if heading.startswith("Grid ("):
            continue
        if first == name or heading == "Arguments":
            own.append("| `{}` | {} |".format(spelling.replace("|", r"\|"), meaning))
        else:
            shared.setdefault(first, []).append(f"`{spelling.split()[0]}`")
    if own:
        yield "\n".join(["| Flag | Meaning |", "|---|---|", *own, ""])
    for first, flags in shared.items():
        yield f"As for [`{first}`](#{first.replace(' ', '-')}): {', '.join(flags)}.\n"
    if any(heading.startswith("Grid (") for heading, _, _ in found):
        yield "The [grid's keys](grid-file.md#flags-and-variables) are flags too.\n"
    for heading, command, _ in found:
        if heading == "Commands" and command != "help":
            yield from flag_sections([*words, command], seen)


def flags_page() -> str:
    opening = "[Commands](commands.md) explains what each command is for."
    return "\n".join([f"# Every flag\n\n{opening} {NOTICE}\n", *flag_sections([], {})])


def forms(schema: Schema) -> Iterator[Schema]:
    yield schema
    for inner in [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]:
        yield from forms(inner)


def table_of(schema: Schema) -> Schema:
    return next(form for form in forms(schema) if "properties" in form)


def key_section(title: str, introduction: str, schema: Schema) -> str:
    lines = [f"## {title}", "", introduction, "", "| Key | Meaning |", "|---|---|"]
    for key, value in table_of(schema)["properties"].items():
        choices = [f"`{it}`" for form in forms(value) for it in form.get("enum", []) if it]
        one_of = f" (one of {', '.join(dict.fromkeys(choices))})" if choices else ""
        if key != "$schema":
            lines.append(f"| `{key}` | {plain(value['description']).rstrip('.')}{one_of} |")
    return "\n".join([*lines, ""])


def keys_page() -> str:
    schema = json.loads(output("schema"))
    grid = schema["properties"]
    model = table_of(grid["models"])["properties"]
    opening = "[The grid file](grid-file.md) shows how these keys are used."
    sections = [
        ("Grid", "Only `models` and `datasets` are required.", schema),
        ("Model", "An entry of `models` or `programs`, or a helper.", grid["models"]),
        ("Price", "A model's `price`, in US dollars for a million tokens.", model["price"]),
        ("Quirks", "A model's `quirks`. The catalogue sets them for its models.", model["quirks"]),
        ("Dataset", "An entry of `datasets`.", grid["datasets"]),
        ("Limit", "An entry of `limits`.", grid["limits"]),
    ]
    title = f"# Every key of a grid\n\n{opening} {NOTICE}\n"
    return "\n".join([title, *(key_section(*section) for section in sections)])


if __name__ == "__main__":
    for path, page in [
        (ROOT / "docs/flags.md", flags_page()),
        (ROOT / "docs/keys.md", keys_page()),
    ]:
        if "--check" not in sys.argv:
            path.write_text(page)
        elif path.read_text() != page:
            sys.exit(f"{path} is out of date; run scripts/reference.py")
