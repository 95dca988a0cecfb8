"""The commands `init`, `schema` and `completions`, and the examples in the manual."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import tomllib
from conftest import ROOT

import evalsweep


def command(*arguments):
    line = [sys.executable, "-m", "evalsweep", *arguments]
    return subprocess.run(line, capture_output=True, text=True)


def test_init_writes_a_grid_that_runs():
    assert command("init", "new/trial").returncode == 0
    assert command("init", "new/trial").returncode == 0
    results = evalsweep.run("new/trial/grid.toml")
    assert results.complete and len(results.summary) == 18


@pytest.mark.parametrize("name", ["grid.toml", "data"])
def test_init_writes_nothing_if_a_file_is_in_the_way(name):
    Path(name).write_text("mine")
    refused = command("init")
    assert refused.returncode == 2 and f"{name} exists already" in refused.stderr
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]


def test_the_schema_takes_the_documented_grids_and_refuses_mistakes():
    schema = json.loads(command("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    command("init")
    starter = Path("grid.toml").read_text()
    uncommented = re.sub(r'# (?=["{\[]|\w+ = )', "", starter)
    documented = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/grid-file.md").read_text(), re.S)
    for text in (starter, uncommented, *documented):
        validator.validate(tomllib.loads(text))
    for wrong in ({"model": "a/b"}, {"models": [{"name": "a"}]}, {"seeds": ["0"]}, {"top_p": 2}):
        assert not validator.is_valid(wrong)


def test_bash_completes_a_flag():
    script = command("completions", "bash").stdout + (
        "COMP_WORDS=(evalsweep run --budg); COMP_CWORD=2; _evalsweep evalsweep --budg run\n"
        'echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash"], input=script, text=True) == "--budget-usd\n"
    assert "bridge" not in script


def test_the_manuals_examples_run():
    command("init")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    output = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], text=True)
    assert "baseline/shortest" in output and "Overall" in output


def test_the_generated_reference_is_current():
    subprocess.run([sys.executable, ROOT / "scripts/reference.py", "--check"], check=True)


def test_every_link_of_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles]
            assert anchor in slugs, f"{page.name}: {path}#{anchor}"
