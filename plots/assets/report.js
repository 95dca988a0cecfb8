
// The page: a section for each dataset, then the run's cost and settings.

const data = JSON.parse(document.getElementById("data").textContent);

const section = (className, title, ...children) => el("section", { className }, el("h3", {}, title), children);
const link = (text, onclick) => el("button", { className: "link", onclick }, text);
const hash = (text) => el("code", { className: "hash" }, text);

/** A column for each swept setting and label. They are text, so that rows can be filtered by them. */
function sweepColumns(cellOf = (row) => row) {
  const axes = distinct(data.cells.flatMap((cell) => Object.keys(cell.sweep ?? {}))).sort();
  return axes.map((axis) => textColumn(axis, (row) => cellOf(row).sweep?.[axis], orMissing(String)));
}

/** The columns that name a row's cell. The model's name leads to the cell's items. */
function cellColumns(browser, cellOf = (row) => row, filterOf = () => "all") {
  const open = (row) => () => browser.open(cellOf(row), filterOf(row));
  return [
    textColumn("Model", (row) => cellOf(row).model, (model, row) => link(model, open(row))),
    textColumn("Context", (row) => cellOf(row).context_mode),
    ...sweepColumns(cellOf),
  ];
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

function leftOut(total, cell) {
  const causes = [[cell.too_long, "too long"], [cell.errors, "failed"], [cell.not_run, "not run"]];
  const parts = causes.filter(([units]) => units > 0).map(([units, cause]) => aside(`${count(units)} ${cause}`));
  return el("span", { className: total > 0 ? "estimate attention" : "" }, count(total), parts);
}

function leaderboard(cells, browser) {
  const columns = [
    numberColumn("Rank", (cell) => cell.rank),
    numberColumn("Group", (cell) => cell.group),
    ...cellColumns(browser),
    estimateColumn("Score", (cell) => ({ ...cell, mean: cell.score, n: cell.scored })),
    numberColumn("Scored", (cell) => cell.scored),
    numberColumn("Left out", (cell) => cell.left_out, leftOut),
    numberColumn("No answer", (cell) => cell.no_answer),
    numberColumn("Cost", (cell) => cell.cost_usd, dollars),
  ];
  const rowClass = (cell) => (cell.group === 1 ? "leading" : "");
  return section("leaderboard", "Leaderboard",
    note("Scores are percentages, over their 95% intervals. Cells of one group cannot be told apart from ",
      "the group's best. Click a heading to sort, or a model to see its items."),
    table(columns, cells, { filter: true, rowClass }));
}

function measures(dataset, cells, browser) {
  const columns = [...viewColumns(dataset.view), ...seedColumns(cells)].filter((column) => cells.some((cell) => column.value(cell) != null));
  return columns.length > 0 && section("measures", "Other measures",
    table([...cellColumns(browser), ...columns, leftOutColumn()], cells));
}

function figures(dataset) {
  const figure = ({ url, subject, stem }) =>
    el("figure", {}, el("img", { src: url, alt: `${dataset.name}: ${subject}` }),
      el("figcaption", {}, `plots/${stem}.svg, .png, .pdf`));
  const shown = data.figures.filter((figure) => figure.dataset === dataset.name);
  return shown.length > 0 && section("figures", "Figures", el("div", { className: "gallery" }, shown.map(figure)));
}

/** A tag's values are columns while they fit across the page, and rows after that. */
function breakdownTable({ tag, values }, cells, browser) {
  const MOST_COLUMNS = 8;
  const scores = Object.entries(values).map(([value, tuples]) => ({
    value,
    byCell: new Map(tuples.map(([id, n, mean, ci_low, ci_high]) => [id, { n, mean, ci_low, ci_high }])),
  }));
  if (scores.length <= MOST_COLUMNS) {
    const columns = scores.map(({ value, byCell }) => estimateColumn(value, (cell) => byCell.get(cell.id)));
    return table([...cellColumns(browser), ...columns, leftOutColumn()], cells);
  }
  const rows = cells.flatMap((cell) => scores.map(({ value, byCell }) => ({ cell, value, score: byCell.get(cell.id) })));
  return table([
    ...cellColumns(browser, (row) => row.cell),
    textColumn(tag, (row) => row.value),
    estimateColumn("Score", (row) => row.score),
    numberColumn("Scored", (row) => row.score.n),
    leftOutColumn((row) => row.cell),
  ], rows.filter((row) => row.score));
}

function breakdowns(dataset, cells, browser) {
  const tags = data.breakdowns.filter((breakdown) => breakdown.dataset === dataset.name);
  if (tags.length === 0) return null;
  const holder = el("div");
  const refresh = () => holder.replaceChildren(breakdownTable(tags[by.select.value], cells, browser));
  const by = picker("Score by", "tag", tags.map(({ tag }, index) => [index, tag]), refresh);
  by.select.selectedIndex = Math.max(0, tags.findIndex(({ tag }) => tag === dataset.view.tags[0]));
  refresh();
  return section("breakdowns", "Breakdowns", el("div", { className: "controls" }, by.element), holder);
}

function failures(cells, browser) {
  const rows = cells.flatMap((cell) => cell.failures.map((failure) => ({ cell, ...failure })));
  const columns = [
    ...cellColumns(browser, (row) => row.cell, (row) => row.status),
    textColumn("Status", (row) => row.status),
    textColumn("Cause", (row) => row.cause),
    numberColumn("Units", (row) => row.count),
  ];
  rows.sort((a, b) => b.count - a.count);
  return section("failures", "Failures by cause", rows.length ? table(columns, rows) : note("No finished unit failed."));
}

function failureModes(dataset, cells, browser) {
  const column = (metric) => {
    const hits = ({ metrics }) => metrics[metric] && Math.round(metrics[metric].mean * metrics[metric].n);
    return numberColumn(metric, hits, (units, cell) => units == null ? MISSING :
      [link(count(units), () => browser.open(cell, `metric:${metric}`)), aside(` of ${count(cell.metrics[metric].n)}`)]);
  };
  const measured = dataset.view.failure_modes.filter((metric) => cells.some((cell) => cell.metrics[metric]));
  return measured.length > 0 &&
    section("failure-modes", "Failure modes", table([...cellColumns(browser), ...measured.map(column)], cells));
}

function datasetSection(dataset) {
  const cells = data.cells.filter((cell) => cell.dataset === dataset.name);
  cells.sort(byColumn(numberColumn("Rank", (cell) => cell.rank), 1));
  const items = data.items.filter(({ head }) => head.dataset === dataset.name);
  const browser = itemBrowser(dataset, cells, items.sort((a, b) => a.head.row - b.head.row));
  const chance = dataset.chance != null && `Guessing scores ${percent(dataset.chance)}%. `;
  return [
    el("h2", {}, dataset.name, " ", dataset.title !== dataset.name && aside(dataset.title)),
    note(chance, dataset.view.note),
    leaderboard(cells, browser),
    measures(dataset, cells, browser),
    figures(dataset),
    breakdowns(dataset, cells, browser),
    failures(cells, browser),
    failureModes(dataset, cells, browser),
    browser.element,
  ];
}

const tokenColumns = [
  numberColumn("Input tokens", (row) => row.input_tokens),
  numberColumn("Of them cached", (row) => row.cached_tokens),
  numberColumn("Output tokens", (row) => row.output_tokens),
  numberColumn("Cost", (row) => row.cost_usd, dollars),
];

function costSection() {
  const byModel = [
    textColumn("Role", (row) => row.role),
    textColumn("Model", (row) => row.model),
    numberColumn("Calls", (row) => row.calls),
    ...tokenColumns,
    numberColumn("Saved by caching", (row) => row.saved_usd, dollars),
  ];
  const byCell = [
    textColumn("Dataset", (cell) => cell.dataset),
    textColumn("Model", (cell) => cell.model),
    textColumn("Context", (cell) => cell.context_mode),
    ...sweepColumns(),
    ...tokenColumns,
    numberColumn("Mean latency (ms)", (cell) => cell.mean_latency_ms),
  ];
  return [
    el("h2", {}, "Cost"),
    data.spending.length > 0 && section("spending", "By model and role", table(byModel, data.spending)),
    section("usage", "By cell, without judge and summarizer", table(byCell, data.cells)),
  ];
}

function settingsSection() {
  const name = textColumn("Name", (row) => row.name);
  const settings = textColumn("Settings hash", (row) => row.settings, hash);
  return [
    el("h2", {}, "Settings"),
    section("datasets", "Datasets", table([name, textColumn("Content hash", (row) => row.hash, hash), settings], data.datasets)),
    section("models", "Models", table([name, textColumn("Id", (row) => row.id), settings], data.models)),
    data.grid && section("grid", "Grid", el("pre", {}, JSON.stringify(data.grid, null, 2))),
  ];
}

function totalCost() {
  const lines = data.spending.length > 0 ? data.spending : data.cells;
  const known = sum(lines.map((line) => line.cost_usd ?? 0));
  if (lines.every((line) => line.cost_usd != null)) return dollars(known);
  return known > 0 ? `at least ${dollars(known)}` : "unknown";
}

function overview() {
  const total = (field) => count(sum(data.cells.map((cell) => cell[field])));
  const kinds = (field) => count(distinct(data.cells.map((cell) => cell[field])).length);
  const facts = [
    ["Datasets", kinds("dataset")], ["Models", kinds("model")], ["Context modes", kinds("context_mode")],
    ["Units scored", total("scored")], ["Units left out", total("left_out")], ["Cost", totalCost()],
  ];
  const notice = (className, title, lines) => lines.length > 0 &&
    el("details", { className: `notice ${className}`, open: lines.length <= 8 },
      el("summary", {}, `${title} (${lines.length})`), el("ul", {}, lines.map((line) => el("li", {}, line))));
  return [
    el("h1", {}, data.name || "evalsweep report"),
    el("dl", { className: "facts" }, facts.map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value)))),
    notice("warnings", "Warnings", data.warnings),
    notice("omissions", "Left out to keep this page under 20 MB", data.omissions),
  ];
}

function showPage() {
  const parts = [
    ...data.datasets.map((dataset) => [dataset.name, datasetSection(dataset)]),
    ["Cost", costSection()],
    ["Settings", settingsSection()],
  ];
  if (data.name) document.title = `${data.name} · evalsweep report`;
  document.body.append(
    el("nav", {}, el("a", { href: "#top" }, "Overview"),
      parts.map(([title], index) => el("a", { href: `#part-${index}` }, title))),
    el("main", {}, overview(), parts.map(([, content], index) => el("section", { id: `part-${index}` }, content))));
}

showPage();
