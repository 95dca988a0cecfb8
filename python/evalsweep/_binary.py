"""Finds the `evalsweep` program."""

import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from ._errors import RunError


def find_binary() -> str:
    """Return `$EVALSWEEP_BIN`, else the program of this package's wheel, else one on the PATH."""
    if chosen := os.environ.get("EVALSWEEP_BIN"):
        if found := shutil.which(chosen):
            return os.path.abspath(found)
        raise RunError(f"EVALSWEEP_BIN is {chosen!r}, which is no program; correct or unset it")
    for candidate in _candidates():
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise RunError("the evalsweep program was not found; install the wheel, or set EVALSWEEP_BIN")


def _candidates() -> Iterator[str]:
    site = Path(__file__).parent.parent
    # `pip install --target` records a place that it does not use.
    yield str(site / "bin" / "evalsweep")
    for wheel in metadata.distributions(name="evalsweep", path=[str(site)]):
        yield from (str(file.locate()) for file in wheel.files or () if file.stem == "evalsweep")
    yield "evalsweep"
