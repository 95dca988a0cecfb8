
// The views of one dataset, of the cost and of the settings.

const hash = (text) => el("code", { className: "hash" }, text);

/** The columns that name a row. On a narrow screen the others go under the model, to leave room for the score. */
function nameColumns(cellOf, { withMode = true, show = (model) => model } = {}) {
  const others = [
    ...(withMode ? [textColumn("Context", (row) => printed(cellOf(row).context_mode))] : []),
    // They are text, so that rows can be searched by them.
    ...sweptAxes().map((axis) => textColumn(axis, (row) => cellOf(row).sweep?.[axis], orMissing(String))),
  ];
  const under = (cell) => [...(withMode ? [printed(cell.context_mode)] : []), ...sweptValues(cell)].map((part) => el("span", { className: "aside narrow" }, part));
  return [
    textColumn("Model", (row) => printed(cellOf(row).model), (model, row) => [show(model, row), under(cellOf(row))]),
    ...others.map((column) => ({ ...column, className: "wide" })),
  ];
}

/** The model's name leads to the cell's items. */
function cellColumns(cellOf = (row) => row, filterOf = () => "") {
  return nameColumns(cellOf, { show: (model, row) => link(model, itemsOf(cellOf(row), { only: filterOf(row) })) });
}

const leftOutColumn = (cellOf = (row) => row) => numberColumn("Left out of cell", (row) => cellOf(row).left_out);

/** The columns that a dataset's task asks for beside the score. */
function viewColumns({ contrast, stages, rates }) {
  const sides = contrast ? [[contrast.first, "first"], [contrast.second, "second"], ["Gap", "gap"]] : [];
  const rateColumns = (rate) => {
    const test = (cell) => cell.rates.find(({ metric }) => metric === rate.metric);
    const chance = numberColumn(`p (over ${percent(rate.null)}%)`, (cell) => test(cell)?.p_value, pValue);
    const measured = estimateColumn(rate.title || rate.metric, (cell) => test(cell)?.estimate);
    return rate.null == null ? [measured] : [measured, chance];
  };
  return [
    ...sides.map(([title, side]) => estimateColumn(title, (cell) => cell.contrast?.[side])),
    ...stages.map((stage) => estimateColumn(stage, (cell) => cell.metrics[stage])),
    ...rates.flatMap(rateColumns),
  ];
}

function seedColumns(cells) {
  const sizes = distinct(cells.flatMap((cell) => cell.pass_at_k.map(({ k }) => k))).sort((a, b) => a - b);
  const pass = (k) => estimateColumn(`pass@${k}`, (cell) => cell.pass_at_k.find((it) => it.k === k)?.estimate);
  return [...sizes.map(pass), estimateColumn("Majority vote", (cell) => cell.majority_vote)];
}

const withValues = (columns, rows) => columns.filter((column) => rows.some((row) => column.value(row) != null));

function leftOut(total, cell) {
  const causes = [[cell.errors, "failed"], [cell.not_run, "not run"], [cell.half_done, "half done"]];
  const parts = causes.filter(([units]) => units > 0).map(([units, cause]) => aside(`${count(units)} ${cause}`));
  return el("span", { className: total > 0 ? "estimate attention" : "" }, count(total), parts);
}

const scoreOf = (cell) => cell && { ...cell, mean: cell.score, n: cell.scored + cell.too_long };

function leaderboard(dataset, cells) {
  const fullRun = (cell) => (cell.stopped ? `${percent(cell.full_ci_low)} to ${percent(cell.full_ci_high)}` : null);
  const columns = [
    numberColumn("Rank", (cell) => cell.rank),
    { ...numberColumn("Group", (cell) => cell.group), className: "wide" },
    ...cellColumns(),
    estimateColumn("Score", scoreOf),
    numberColumn("Scored", (cell) => cell.scored),
    ...withValues([
      numberColumn("Too long", (cell) => cell.too_long || null),
      estimateColumn("On readable prompts", (cell) => cell.readable),
    ], cells),
    numberColumn("Left out", (cell) => cell.left_out, leftOut),
    numberColumn("No answer", (cell) => cell.no_answer),
    numberColumn("Cost", (cell) => cell.cost_usd, dollars),
    ...withValues([
      textColumn("Stopped", (cell) => cell.stopped),
      textColumn("Full run", fullRun),
      textColumn("Best", (cell) => (cell.best == null ? null : cell.best ? "yes" : "no")),
    ], cells),
  ];
  const rowClass = (cell) => (cell.group === 1 ? "leading" : "");
  return section("leaderboard", "Leaderboard",
    note("Scores are percentages, over their 95% intervals. Cells of one group cannot be told apart from ",
      "the group's best. Click a heading to sort, or a model to see its items."),
    table(`${dataset.name}-leaderboard`, columns, cells, { filter: true, rowClass }));
}

function measures(dataset, cells) {
  const columns = withValues([...viewColumns(dataset.view), ...seedColumns(cells)], cells);
  return columns.length > 0 && section("measures", "Other measures",
    table(`${dataset.name}-measures`, [...cellColumns(), ...columns, leftOutColumn()], cells));
}

/** A tag's values are columns while they fit across the page, and rows after that. */
function breakdownTable({ dataset, tag, values }, cells) {
  const MOST_COLUMNS = 8;
  const name = `${dataset}-by-${tag}`;
  const scores = Object.entries(values).map(([value, tuples]) => ({
    value,
    byCell: new Map(tuples.map(([id, n, mean, ci_low, ci_high]) => [id, { n, mean, ci_low, ci_high }])),
  }));
  if (scores.length <= MOST_COLUMNS) {
    const columns = scores.map(({ value, byCell }) => estimateColumn(value, (cell) => byCell.get(cell.id)));
    return table(name, [...cellColumns(), ...columns, leftOutColumn()], cells);
  }
  const rows = cells.flatMap((cell) => scores.map(({ value, byCell }) => ({ cell, value, score: byCell.get(cell.id) })));
  return table(name, [
    ...cellColumns((row) => row.cell),
    textColumn(tag, (row) => row.value),
    estimateColumn("Score", (row) => row.score),
    numberColumn("Scored", (row) => row.score.n),
    leftOutColumn((row) => row.cell),
  ], rows.filter((row) => row.score));
}

function breakdowns(dataset, cells, view) {
  const tags = data.breakdowns.filter((breakdown) => breakdown.dataset === dataset.name);
  const chosen = tags.find(({ tag }) => tag === (view.tag ?? dataset.view.tags[0])) ?? tags[0];
  return chosen && section("breakdowns", "Breakdowns",
    el("div", { className: "controls" },
      picker("Score by", "tag", tags.map(({ tag }) => [tag, tag]), chosen.tag, (tag) => go({ ...view, tag }))),
    breakdownTable(chosen, cells));
}

function failures(dataset, cells) {
  const rows = cells.flatMap((cell) => cell.failures.map((failure) => ({ cell, ...failure })));
  const columns = [
    ...cellColumns((row) => row.cell, (row) => row.status),
    textColumn("Status", (row) => row.status),
    textColumn("Cause", (row) => row.cause),
    numberColumn("Units", (row) => row.count),
    numberColumn("First row", (row) => row.first_row, (at, row) => at == null ? MISSING : link(at, itemsOf(row.cell, { row: `${at}` }))),
  ];
  rows.sort((a, b) => b.count - a.count);
  return section("failures", "Failures by cause", rows.length === 0 ? note("No finished unit failed.") : [
    causes(`${dataset.name}-causes`, cells),
    fold(`${dataset.name}-failures`, "", "Cell by cell", table(`${dataset.name}-failures`, columns, rows)),
  ]);
}

function failureModes(dataset, cells) {
  const column = (metric) => {
    const hits = ({ metrics }) => metrics[metric] && Math.round(metrics[metric].mean * metrics[metric].n);
    return numberColumn(metric, hits, (units, cell) => units == null ? MISSING :
      [link(count(units), itemsOf(cell, { only: `metric:${metric}` })), aside(` of ${count(cell.metrics[metric].n)}`)]);
  };
  const measured = dataset.view.failure_modes.filter((metric) => cells.some((cell) => cell.metrics[metric]));
  return measured.length > 0 && section("failure-modes", "Failure modes",
    table(`${dataset.name}-failure-modes`, [...cellColumns(), ...measured.map(column)], cells));
}

const datasetOf = (view) => data.datasets.find(({ name }) => name === view.dataset) ?? data.datasets[0];
function caveats({ name, chance, view }) {
  const ofOrder = isRunning() ? [] : data.caveats[data.datasets.findIndex((it) => it.name === name)] ?? [];
  return [chance != null && `Guessing scores ${percent(chance)}%. `, ...ofOrder.map((caveat) => `${caveat} `), view.note];
}

/** The best first, unless an order was chosen. */
function rankedCells(dataset) {
  const cells = inGridOrder(dataset);
  return data.is_ordered ? cells : cells.sort(byColumn(numberColumn("Place", (cell) => cell.place), 1));
}

const cellsOf = (dataset) => rankedCells(dataset).filter(isShown);

function datasetView(view) {
  const dataset = datasetOf(view);
  const cells = cellsOf(dataset);
  return [
    el("h1", {}, printed(dataset.name), " ", dataset.title !== dataset.name && aside(dataset.title)),
    note(caveats(dataset)),
    filterBar(view),
    leaderboard(dataset, cells),
    measures(dataset, cells),
    figures(dataset),
    breakdowns(dataset, cells, view),
    failures(dataset, cells),
    failureModes(dataset, cells),
  ];
}

const tokenColumns = [
  numberColumn("Input tokens", (row) => row.input_tokens),
  numberColumn("Of them cached", (row) => row.cached_tokens),
  numberColumn("Output tokens", (row) => row.output_tokens),
  numberColumn("Cost", (row) => row.cost_usd, dollars),
];

/** Such a line counts what was sent to a user's program, and no call to a model. */
const isFreeProgram = (line) => line.role === `via:${line.model}` && line.cost_usd === 0 && line.input_tokens === 0;

function costView(view) {
  const byModel = [
    textColumn("Role", (row) => row.role),
    textColumn("Model", (row) => row.model),
    numberColumn("Calls", (row) => row.calls),
    ...tokenColumns,
    numberColumn("Saved by caching", (row) => row.saved_usd, dollars),
  ];
  const byCell = [
    textColumn("Dataset", (cell) => printed(cell.dataset)),
    ...cellColumns(),
    ...tokenColumns,
    ...withValues([
      numberColumn("Cost alone", (cell) => cell.full_cost_usd, orMissing(dollars)),
      numberColumn("Context cost", (cell) => cell.context_cost_usd, orMissing(dollars)),
      numberColumn("Of it, building", (cell) => cell.build_cost_usd, orMissing(dollars)),
      numberColumn("Context time (s)", (cell) => cell.context_seconds, decimal),
    ], data.cells),
    numberColumn("Mean latency (ms)", (cell) => cell.mean_latency_ms),
  ];
  return [
    el("h1", {}, "Cost"),
    savings(),
    filterBar(view),
    methods(),
    data.spending.length > 0 && section("spending", "By model and role", table("spending", byModel, data.spending.filter((line) => !isFreeProgram(line)))),
    section("usage", "By cell",
      note("Cost is that of the tested model, and a call that cells share is borne by one of them. ",
        "Cost alone is what the cell would have cost by itself, with its helpers."),
      table("cost", byCell, data.cells.filter(isShown))),
  ];
}

function settingsView() {
  const name = textColumn("Name", (row) => row.name);
  const settings = textColumn("Settings hash", (row) => row.settings, hash);
  return [
    el("h1", {}, "Settings"),
    section("datasets", "Datasets", table("datasets", [name, textColumn("Content hash", (row) => row.hash, hash), settings], data.datasets)),
    section("models", "Models", table("models", [name, textColumn("Id", (row) => row.id), settings], data.models)),
    data.grid && section("grid", "Grid", el("pre", {}, JSON.stringify(data.grid, null, 2))),
  ];
}
