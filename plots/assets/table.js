
// Tables that sort, filter and page.

const PAGE_SIZE = 30;

// A column has a `title`, the `value` of a row to sort by, how to `show` that, and its plain `text`.
function textColumn(title, value, show = (text) => text) {
  return { title, value, show, text: (row) => String(value(row) ?? MISSING) };
}

function numberColumn(title, value, show = count) {
  const plain = (shown, row) => (typeof shown === "string" ? shown : count(value(row)));
  return { title, value, show, numeric: true, text: (row) => plain(show(value(row), row), row) };
}

/** A column of means, each over its interval. */
function estimateColumn(title, estimateOf) {
  const part = (suffix, field) => ({ title: title + suffix, value: (row) => estimateOf(row)?.[field] });
  const column = numberColumn(title, (row) => estimateOf(row)?.mean, (mean, row) => {
    if (mean == null) return MISSING;
    const { ci_low, ci_high, n } = estimateOf(row);
    const interval = aside(`${percent(ci_low)} to ${percent(ci_high)}`);
    return el("span", { className: "estimate", title: `${count(n)} units` }, percent(mean), interval);
  });
  const text = (row) => {
    const { mean, ci_low, ci_high } = estimateOf(row) ?? {};
    return mean == null ? MISSING : `${percent(mean)} [${percent(ci_low)}, ${percent(ci_high)}]`;
  };
  return { ...column, text, parts: [part("", "mean"), part(" low", "ci_low"), part(" high", "ci_high")] };
}

/** Orders rows by a column. Rows without a value come last in either direction. */
function byColumn({ value }, direction) {
  const collator = new Intl.Collator("en", { numeric: true });
  return (rowA, rowB) => {
    const [a, b] = [value(rowA), value(rowB)];
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  };
}

// By a table's name: how the reader has sorted, filtered and unfolded it.
const tableStates = new Map();
let isPrinting = false;

function table(name, columns, rows, { filter = rows.length > 8, rowClass = () => "", pageSize = PAGE_SIZE, exported = columns } = {}) {
  if (!tableStates.has(name)) tableStates.set(name, { search: "", shown: pageSize });
  const state = tableStates.get(name);
  const [body, footer] = [el("tbody"), el("div", { className: "more" })];
  const align = (column) => `${column.numeric ? "number" : ""} ${column.className ?? ""}`;
  const words = (row) => columns.filter((c) => !c.numeric).map((c) => c.value(row)).join(" ").toLowerCase();
  const drawRow = (row) =>
    el("tr", { className: rowClass(row) }, columns.map((c) => el("td", { className: align(c) }, c.show(c.value(row), row))));
  const sorted = () => (columns[state.by] ? [...rows].sort(byColumn(columns[state.by], state.direction)) : rows);

  const more = button("", () => refresh({ shown: state.shown + pageSize }));
  const refresh = (change) => {
    Object.assign(state, change);
    const wanted = wordsOf(state.search);
    const found = sorted().filter((row) => wanted.every((word) => words(row).includes(word)));
    const shown = isPrinting ? found : found.slice(0, state.shown);
    body.replaceChildren(...shown.map(drawRow));
    Object.assign(more, { textContent: `Show more (${count(found.length - shown.length)} left)`, hidden: found.length === shown.length });
    footer.firstChild.textContent = found.length < rows.length ? `The filter “${state.search}” hides ${count(rows.length - found.length)} rows.` : "";
    headings.forEach((heading, index) => (heading.ariaSort = index !== state.by ? null : state.direction > 0 ? "ascending" : "descending"));
  };
  const headings = columns.map((column, by) => {
    const sort = () => refresh({ by, direction: state.by === by ? -state.direction : column.numeric ? -1 : 1 });
    return el("th", { className: align(column), scope: "col" }, button(column.title, sort));
  });
  const search = filter && el("input", {
    type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows", value: state.search,
    oninput: ({ target }) => refresh({ search: target.value }),
  });

  footer.append(note(), more);
  refresh();
  return el("div", { className: "table", refresh },
    el("div", { className: "tools" }, search, exportTools(name, exported, sorted)),
    el("div", { className: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body)), footer);
}

for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    isPrinting = event === "beforeprint";
    for (const table of document.querySelectorAll(".table")) table.refresh();
    for (const folded of document.querySelectorAll("details:has(.table)")) folded.open ||= isPrinting;
  });
}
