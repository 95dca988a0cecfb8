import os
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from evalsweep._revision import Revision

SOURCE = """
import dataclasses, functools, re, string
import helpers

PROMPT = string.Template("first prompt")
WORDS = {"pear", "plum", "fig"}
PATTERN = re.compile("a+")
UNRELATED = 100

@functools.cache
def depth(n):
    return depth(n - 1) if n else 11

@dataclasses.dataclass
class Retriever:
    k: int

    @staticmethod
    def weight():
        return 22

    def __call__(self, call, scale=33):  # a comment
        from lazy import LIMIT
        return [helpers.pick(w) for w in WORDS if w in {"x", "y"}], PROMPT, PATTERN, depth(LIMIT)

def make(letter):
    retriever = Retriever(k=44)
    return lambda call, tag: (retriever(call), letter)

model = functools.partial(make("closed"), tag="bound")

from evalsweep._revision import Revision
print(Revision(model).text)
"""
FILES = {
    "main.py": SOURCE,
    "helpers.py": "def pick(word):\n    return 55\ndef unused():\n    return 200\n",
    "lazy.py": "LIMIT = 66\n",
}


def revision(old="", new="", hash_seed="1"):
    assert any(old in text for text in FILES.values())
    for name, text in FILES.items():
        Path(name).write_text(text.replace(old, new))
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    return subprocess.check_output([sys.executable, "-B", "main.py"], env=environment)


@pytest.mark.parametrize(
    "old", ["first prompt", "plum", "a+", "closed", "bound", "11", "22", "33", "44", "55", "66"]
)
def test_an_edit_to_what_a_function_reads_changes_its_revision(old):
    assert revision(old, old + "7") != revision()


@pytest.mark.parametrize(
    ("old", "new"), [("# a comment", "\n\n        # moved"), ("100", "101"), ("200", "201")]
)
def test_other_edits_and_a_new_process_do_not(old, new):
    assert revision(old, new, hash_seed="2") == revision()


def test_a_library_object_is_reported_as_unseen():
    offset = pandas.DateOffset()
    assert Revision(lambda call: offset).unseen == ["pandas.DateOffset"]
