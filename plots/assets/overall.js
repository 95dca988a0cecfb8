// The tables that answer for a whole sweep: the leaderboard across datasets, and the methods.

function overall() {
  const rows = data.overall.filter(isShown);
  if (isRunning() || !rows.some((row) => row.estimate)) return null;
  const ofDataset = ({ name }, at) => {
    const cellOf = (row) => data.cells[row.cells[at]];
    const column = numberColumn(printed(name), (row) => cellOf(row)?.score, percent);
    return { ...column, show: (score, row) => (cellOf(row) ? link(percent(score), itemsOf(cellOf(row))) : MISSING) };
  };
  const columns = [
    numberColumn("Rank", (row) => row.rank),
    ...nameColumns((row) => row),
    estimateColumn("Mean", (row) => row.estimate),
    ...data.datasets.map(ofDataset),
    estimateColumn("Behind first", (row) => row.behind_best),
    numberColumn("p (Holm)", (row) => row.p_holm, pValue),
    numberColumn("Cost alone", (row) => row.full_cost_usd, dollars),
    ...withValues([numberColumn("Left out", (row) => row.left_out || null)], rows),
  ];
  return section("overall", "Overall",
    note("Scores in %, over their 95% intervals. Each dataset counts alike, and differences are paired by item. ",
      "Shaded rows cannot be told apart from the first. ",
      rows.some((row) => !row.estimate) && "A row that lacks a dataset has no mean. ",
      rows.some((row) => row.estimate && row.rank == null) && "A row has no rank if units that failed or did not run could change its place."),
    table("overall", columns, rows, { pageSize: 25, rowClass: (row) => (row.group === 1 ? "leading" : "") }));
}

function methods() {
  const cells = data.cells.filter((cell) => isShown(cell) && cell.scored > 0);
  const kin = (cell) => JSON.stringify([cell.dataset, cell.model, cell.sweep]);
  const each = (title, field, times = 1, show = count) => numberColumn(title, (cell) => (cell[field] == null ? null : (times * cell[field]) / cell.scored), show);
  const seconds = (title, field) => numberColumn(title, (cell) => cell[field] && cell[field] / 1000, orMissing((value) => value.toFixed(2)));
  const columns = [
    textColumn("Dataset", (cell) => printed(cell.dataset)),
    ...cellColumns(),
    estimateColumn("Score", scoreOf),
    each("Tokens in", "input_tokens"), each("Tokens out", "output_tokens"),
    ...withValues([each("Helper tokens", "context_tokens")], cells),
    each("Cost of 1,000", "full_cost_usd", 1000, dollars),
    seconds("Median (s)", "median_latency_ms"), seconds("95th percentile (s)", "p95_latency_ms"),
    ...withValues([numberColumn("Unanswered", (cell) => cell.left_out + cell.too_long || null)], cells),
  ];
  return cells.length > 0 && section("methods", "Methods",
    note("Tokens are for one answer, and dollars for 1,000, helpers included. Latency includes a memory system's recall, but not its building."),
    table("methods", columns, [...Map.groupBy(cells, kin).values()].flat()));
}

function savings() {
  const [skipped, planned] = ["skipped", "planned"].map((field) => sum(data.cells.map((cell) => cell[field])));
  const saved = sum(data.cells.map((cell) => (cell.scored > 0 ? ((cell.cost_usd ?? 0) * cell.skipped) / cell.scored : 0)));
  return skipped > 0 && el("p", { className: "notice savings" },
    `Stopping early skipped ${count(skipped)} of ${count(planned)} units (${percent(skipped / planned)}%).`,
    saved > 0 && ` At each cell's mean cost so far, that saved about ${dollars(saved)}.`);
}

