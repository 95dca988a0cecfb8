
// The first view: the overall leaderboard, each dataset as models by context modes, its main figure, and what went wrong.

const MOST_MATRIX_ROWS = 30;

function matrixEntry(cell, shown, { low, high, isRace, hasRivals }) {
  const due = cell.planned - cell.skipped;
  const leads = isRace ? cell.best : hasRivals && cell.group === 1;
  const remarks = [
    isRunning() && cell.scored + cell.too_long + cell.left_out < due && `${count(cell.scored)} of ${count(due)}`,
    cell.too_long > 0 && `${count(cell.too_long)} too long`,
    cell.left_out > 0 && `${count(cell.left_out)} left out`,
    cell.stopped && `stopped: ${cell.stopped}`,
  ];
  const entry = link([shown, remarks.filter(Boolean).map((remark) => aside(remark))], itemsOf(cell));
  entry.className = leads ? "entry leads" : "entry";
  if (cell.score != null) entry.style.setProperty("--heat", high > low ? 0.1 + (0.9 * (cell.score - low)) / (high - low) : 0.5);
  return entry;
}

function matrix(dataset) {
  const all = inGridOrder(dataset).map(withLatestScores);
  // Rows stay in place while the run goes on.
  const cells = isRunning() ? all.filter(isShown) : cellsOf(dataset);
  const rows = new Map();
  for (const cell of cells) {
    const key = JSON.stringify([cell.model, cell.sweep]);
    rows.set(key, { ...cell, modes: (rows.get(key)?.modes ?? new Map()).set(cell.context_mode, cell) });
  }
  const scores = cells.map((cell) => cell.score).filter((score) => score != null);
  const scale = { low: Math.min(...scores), high: Math.max(...scores), isRace: all.some((cell) => cell.best), hasRivals: all.filter((cell) => cell.group != null).length > 1 };
  const modes = distinct(all.filter(isShown).map((cell) => cell.context_mode));
  const modeColumn = (mode) => {
    const column = estimateColumn(printed(mode), (row) => scoreOf(row.modes.get(mode)));
    return { ...column, show: (mean, row) => row.modes.has(mode) && matrixEntry(row.modes.get(mode), column.show(mean, row), scale) };
  };
  const columns = [...nameColumns((row) => row, { withMode: false }), ...modes.map(modeColumn)];
  // No score leaves the page without word of the units that it lacks.
  const lacking = (mode) => numberColumn(`${mode} left out`, (row) => {
    const cell = row.modes.get(mode);
    return cell && cell.planned - cell.skipped - cell.scored - cell.too_long;
  });
  const tooLong = (mode) => numberColumn(`${mode} too long`, (row) => row.modes.get(mode)?.too_long);
  const exported = [...columns, ...[...modes.map(lacking), ...modes.map(tooLong)].filter(({ value }) => [...rows.values()].some((row) => value(row) > 0))];
  const bold = scale.isRace ? "Bold: chosen by the race. " : "Bold: cannot be told apart from the best. ";
  return el("div", { className: "matrix" },
    note(isRunning() ? "Scores so far" : "Scores", " in %, over their 95% intervals. ", !isRunning() && scale.hasRivals && bold, caveats(dataset)),
    table(`${dataset.name}-matrix`, columns, [...rows.values()], { pageSize: MOST_MATRIX_ROWS, exported }));
}

/** Failures with their totals. Causes that differ only in numbers are one. */
function causes(name, cells) {
  const rows = new Map();
  for (const cell of cells) {
    for (const { status, cause, count: units } of cell.failures) {
      const key = `${status} ${cause.replaceAll(cell.model, "").replace(/\d/g, "")}`;
      const row = rows.get(key) ?? { status, cause, units: 0, cells: 0, worst: cell, most: 0 };
      rows.set(key, { ...row, units: row.units + units, cells: row.cells + 1, ...(units > row.most && { worst: cell, most: units }) });
    }
  }
  return table(name, [
    textColumn("Status", (row) => row.status),
    textColumn("Cause", (row) => row.cause),
    numberColumn("Units", (row) => row.units),
    numberColumn("Cells", (row) => row.cells),
    textColumn("Most in", (row) => cellName(row.worst), (text, row) => link(text, itemsOf(row.worst, { only: row.status }))),
  ], [...rows.values()].sort((a, b) => b.units - a.units));
}

function totalCost() {
  const paid = data.spending.filter(({ role }) => role !== "reused");
  const lines = data.spending.length > 0 ? paid : data.cells;
  const known = sum(lines.map((line) => line.cost_usd ?? 0));
  if (lines.every((line) => line.cost_usd != null)) return dollars(known);
  return known > 0 ? `at least ${dollars(known)}` : "unknown";
}

function finalFacts() {
  const total = (field) => count(sum(data.cells.map((cell) => cell[field])));
  const kinds = (field) => count(distinct(data.cells.map((cell) => cell[field])).length);
  return [
    ["Models", kinds("model")], ["Context modes", kinds("context_mode")], ["Datasets", kinds("dataset")],
    ["Units scored", total("scored")], ["Units left out", total("left_out")], ["Cost", totalCost()],
  ];
}

function notices() {
  const MOST_OPEN = 5;
  const list = (lines) => el("ul", {}, lines.map((line) => el("li", {}, line)));
  const warning = ({ text, count: all, lines }) =>
    all === 0 ? text : fold(text.replace(/\d/g, ""), "", text, list(all > lines.length ? [...lines, `and ${count(all - lines.length)} more`] : lines));
  const box = (title, className, lines) => {
    if (!opened.has(title) && lines.length > 0) opened.set(title, lines.length <= MOST_OPEN);
    return lines.length > 0 && fold(title, `notice ${className}`, `${title} (${lines.length})`, list(lines));
  };
  return [
    box("Warnings", "warnings", [...(live?.warnings ?? []), ...data.warnings.map(warning)]),
    box("Left out to keep this page under 20 MB", "omissions", data.omissions),
  ];
}

function overview(view) {
  const facts = (live ? liveFacts() : finalFacts()).filter(Boolean);
  const ofDataset = (dataset) => section("grid", link(printed(dataset.name), { view: "dataset", dataset: dataset.name }),
    el("div", { className: "beside" }, matrix(dataset), data.figures.filter((it) => it.dataset === dataset.name && it.is_main).map(figure)));
  return [
    el("h1", {}, data.name || "evalsweep report"),
    heldUp(),
    data.cells.length === 0 ? note("There are no results yet.") :
      el("dl", { className: "facts" }, facts.map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value)))),
    notices(),
    savings(),
    liveSections(),
    filterBar(view),
    overall(),
    data.datasets.map(ofDataset),
    data.cells.some((cell) => cell.failures.length > 0) && section("failures", "Failures by cause", causes("causes", data.cells)),
  ];
}
