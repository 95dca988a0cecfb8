"""`run`, `run_async` and `plan`."""

import asyncio
import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._errors import IncompleteWarning, InputError, RunError
from ._grid import ENDPOINT, Grid
from ._json import json_line
from ._process import Command, worker
from ._results import Results, read_results
from ._server import serve

StrPath = str | os.PathLike[str]
GridLike = Mapping[str, Any] | StrPath
Endpoints = Mapping[str, str | Sequence[str]]


def run(
    grid: GridLike,
    out: StrPath = "out",
    *,
    endpoints: Endpoints | None = None,
    progress: bool = True,
    **flags: object,
) -> Results:
    """Run a grid and return its results. The same call again resumes.

    `grid` is a grid file's path, or a dict with its keys, where a function may stand for a model.
    `endpoints` maps names to URLs or `exec:` commands. Other keywords are flags of `evalsweep run`,
    as in `concurrency=8`, `max_items=5` or `fresh=True`.

    Raises `InputError` or `RunError`. If units failed or were not run, the results are returned
    with an `IncompleteWarning`. After Ctrl-C, `KeyboardInterrupt` is raised once all is stored.
    """
    return _checked(_run(Command(progress=progress), grid, out, endpoints, flags, None))


async def run_async(
    grid: GridLike,
    out: StrPath = "out",
    *,
    endpoints: Endpoints | None = None,
    progress: bool = True,
    **flags: object,
) -> Results:
    """Like `run`, but async functions run on the caller's loop. Cancelling acts as Ctrl-C."""
    command, loop = Command(progress=progress), asyncio.get_running_loop()

    def work() -> Results | None:
        # Raised in a task, this would end the caller's loop.
        with contextlib.suppress(KeyboardInterrupt):
            return _run(command, grid, out, endpoints, flags, loop)
        return None

    running, cancelled = loop.run_in_executor(None, work), None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancelled = error
            command.interrupt()
    results = running.result()
    if cancelled or results is None:
        raise cancelled or RunError("the run was interrupted; run it again to resume")
    return _checked(results)


def plan(grid: GridLike, out: StrPath = "out", **flags: object) -> dict[str, Any]:
    """Foresee `units`, `input_tokens`, `cost_usd` and more, with no key and no call."""
    command = Command(progress=False, has_work_to_save=False)
    with _grid_file(grid, Path(out).expanduser() / ".inputs", is_dry=True) as (path, _):
        command.execute(["plan", path, *_arguments({**flags, "out": out, "json": True})])
    foreseen: dict[str, Any] = json.loads(command.output)
    return foreseen


def _run(
    command: Command,
    grid: GridLike,
    out: StrPath,
    endpoints: Endpoints | None,
    flags: Mapping[str, object],
    loop: asyncio.AbstractEventLoop | None,
) -> Results:
    if "endpoint" in flags:
        raise InputError('write endpoints={"NAME": "URL"} in place of `endpoint`')
    if flags.get("detach"):
        raise InputError("a detached run has no results to return; use `evalsweep run --detach`")
    folder = Path(out).expanduser().absolute()
    specs = _endpoint_specs(endpoints)
    with _grid_file(grid, folder / ".inputs") as (path, own), contextlib.ExitStack() as cleanup:
        if own.functions:
            for revision in own.revisions:
                cleanup.callback(revision.excuse_own_changes)
            for function in own.functions.values():
                if function.reads:
                    function.reads.save()
            functions = f"{ENDPOINT}=exec:{cleanup.enter_context(serve(own.functions, loop))}"
            if flags.get("coordinator", os.environ.get("EVALSWEEP_COORDINATOR")):
                for name, function in own.functions.items():
                    function.revisions = own.revision_names[name]
                keys = ("coordinator", "tls_ca", "plaintext", "concurrency")
                shared = {key: flags.get(key) for key in keys}
                cleanup.enter_context(worker(_arguments({**shared, "endpoint": functions})))
            else:
                specs.append(functions)
        command.execute(["run", path, *_arguments({**flags, "out": folder, "endpoint": specs})])
    return read_results(folder)


def _checked(results: Results) -> Results:
    if not results.complete:
        message = f"{results.shortfall()}; the same call again tries them anew"
        warnings.warn(message, IncompleteWarning, stacklevel=3)
    return results


@contextlib.contextmanager
def _grid_file(grid: GridLike, inputs: Path, *, is_dry: bool = False) -> Iterator[tuple[str, Grid]]:
    if not isinstance(grid, Mapping):
        yield str(Path(grid).expanduser().absolute()), Grid({}, inputs, inputs)
        return
    with tempfile.TemporaryDirectory(prefix="evalsweep-") as folder:
        own, path = (
            Grid(grid, Path(folder) if is_dry else inputs, inputs),
            Path(folder, "grid.json"),
        )
        path.write_bytes(json_line(own.document))
        try:
            yield str(path), own
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the grid")) from None


def _endpoint_specs(endpoints: Endpoints | None) -> list[str]:
    if endpoints is None:
        # The flag that adds the functions would hide the variable.
        return [spec] if (spec := os.environ.get("EVALSWEEP_ENDPOINT")) else []
    return [
        f"{name}={target}"
        for name, targets in endpoints.items()
        for target in ([targets] if isinstance(targets, str) else targets)
    ]


def _arguments(flags: Mapping[str, object]) -> Iterator[str]:
    for name, given in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple | range) else [given]:
            if callable(value) or isinstance(value, Mapping):
                raise InputError(f"`{name}` takes no function or dict; put that in the grid")
            if name == "batch" and isinstance(value, bool):
                yield f"{flag}={json.dumps(value)}"
            elif value is True:
                yield flag
            elif value is not None and value is not False:
                yield f"{flag}={value}"
