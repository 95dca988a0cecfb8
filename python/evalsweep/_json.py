"""Writes Python values as JSON that the program can read."""

import json
import os
from collections.abc import Mapping

from ._errors import InputError


def json_line(value: object) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot pass a value to evalsweep: {error}") from None
    # Half a surrogate pair, which a cut reply may end in, is no UTF-8.
    return text.encode(errors="replace") + b"\n"


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is no text, number, list or dict")
