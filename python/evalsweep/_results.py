"""An output folder, read into memory."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _bridge

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Results:
    """The results as they were when read. A later run in the folder changes nothing here."""

    path: Path
    """The output folder, which also holds `report.html` and `plots/`."""
    rows: list[dict[str, Any]]
    """One for each finished unit, as in `results.jsonl`."""
    summary: list[dict[str, Any]]
    """One for each cell, as under `cells` in `summary.json`."""
    warnings: list[str]
    table: str
    """The leaderboards, as the program prints them."""

    @property
    def complete(self) -> bool:
        """Whether no unit ended in `error`, and none is left to run."""
        return not (self._count("errors") or self._count("not_run"))

    def shortfall(self) -> str:
        """How many units failed or were not run, and the first error."""
        errors, not_run, planned = map(self._count, ("errors", "not_run", "planned"))
        first = next((row["detail"] for row in self.rows if row["status"] == "error"), None)
        example = f" (the first: {first})" if first else ""
        return f"of {planned} units, {errors} ended in error{example} and {not_run} were not run"

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows, with `sweep.NAME`, `metrics.NAME` and `tags.NAME`. A missing score is NaN."""
        return _frame(self.rows)

    def summary_to_pandas(self) -> "pandas.DataFrame":
        """The cells, with their scores, intervals and counts of units left out."""
        return _frame(self.summary)

    def __repr__(self) -> str:
        return self.table.rstrip()

    def _count(self, key: str) -> int:
        return sum(cell[key] for cell in self.summary)


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Read the output folder of an earlier run."""
    path = Path(folder).expanduser().absolute()
    # This also refuses a folder of a newer format.
    table = _bridge.shared.ask("table", path)
    summary = json.loads((path / "summary.json").read_bytes())
    with (path / "results.jsonl").open("rb") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    return Results(path, rows, summary["cells"], summary.get("warnings", []), table)


def _frame(records: list[dict[str, Any]]) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise ImportError("this needs pandas: pip install pandas") from error
    frame = pandas.json_normalize(records)
    # A column that is empty throughout would otherwise hold objects.
    numbers = ("score", "cost_usd", "stderr", "ci_low", "ci_high")
    return frame.astype({name: float for name in numbers if name in frame})
