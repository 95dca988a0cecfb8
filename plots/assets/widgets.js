// Building blocks of the report. widgets.js, items.js and report.js are joined into one script.

const PAGE_SIZE = 30;

/** An element. Strings among its children become text nodes, and so can never be markup. */
function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const MISSING = "–";
const orMissing = (format) => (value) => (value == null ? MISSING : format(value));
const count = orMissing((value) => Math.round(value).toLocaleString("en-US"));
const percent = orMissing((value) => (value * 100).toFixed(1));
const decimal = orMissing((value) => String(Number(value.toFixed(3))));
const pValue = orMissing((value) => (value < 0.001 ? "< 0.001" : value.toFixed(3)));

function dollars(value) {
  if (value == null) return "unknown";
  const small = value !== 0 && Math.abs(value) < 0.1;
  const digits = small ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const distinct = (values) => [...new Set(values)];
const aside = (...children) => el("span", { className: "aside" }, children);
const note = (...children) => el("p", { className: "note" }, children);
const sweptValues = (cell) => Object.entries(cell.sweep ?? {}).map(([axis, value]) => `${axis}=${value}`);
const cellName = (cell) => [cell.model, cell.context_mode, ...sweptValues(cell)].join(" · ");

/** A labelled drop-down list of [value, text] pairs. */
function picker(label, name, options, onchange) {
  const choices = options.map(([value, text]) => el("option", { value }, text));
  const select = el("select", { name, onchange }, choices);
  return { select, element: el("label", {}, label, select) };
}

/** A search box, whose `matches` asks that a text hold every word typed. */
function searchBox(placeholder, oninput) {
  const input = el("input", { type: "search", placeholder, ariaLabel: placeholder, oninput });
  const matches = (text) => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const haystack = words.length ? text().toLowerCase() : "";
    return words.every((word) => haystack.includes(word));
  };
  return { input, matches };
}

/** Fills `parent` a page at a time, with a button in `footer` for the next. */
function paginate(parent, footer, values, draw, pageSize = PAGE_SIZE) {
  let shown = 0;
  const showMore = () => {
    parent.append(...values.slice(shown, shown + pageSize).map(draw));
    shown += pageSize;
    const left = values.length - shown;
    const more = el("button", { onclick: showMore }, `Show more (${count(left)} left)`);
    footer.replaceChildren(left > 0 ? more : "");
  };
  parent.replaceChildren();
  showMore();
}

// A column has a `title`, the `value` of a row to sort by, and how to `show` that value.
const textColumn = (title, value, show = (text) => text) => ({ title, value, show });
const numberColumn = (title, value, show = count) => ({ title, value, show, numeric: true });

/** A column of means, each over its interval. */
function estimateColumn(title, estimateOf) {
  return numberColumn(title, (row) => estimateOf(row)?.mean, (mean, row) => {
    if (mean == null) return MISSING;
    const { ci_low, ci_high, n } = estimateOf(row);
    const interval = aside(`${percent(ci_low)} to ${percent(ci_high)}`);
    return el("span", { className: "estimate", title: `${count(n)} units` }, percent(mean), interval);
  });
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

/** A table that sorts by a click on a heading, and filters by its text columns. */
function table(columns, rows, { filter = rows.length > 8, rowClass = () => "" } = {}) {
  const [body, footer] = [el("tbody"), el("div", { className: "more" })];
  const align = (column) => (column.numeric ? "number" : "");
  const words = (row) => columns.filter((c) => !c.numeric).map((c) => c.value(row)).join(" ");
  const drawRow = (row) =>
    el("tr", { className: rowClass(row) },
      columns.map((c) => el("td", { className: align(c) }, c.show(c.value(row), row))));

  let sorted = rows;
  const search = searchBox("Filter rows", () => refresh());
  const refresh = () =>
    paginate(body, footer, sorted.filter((row) => search.matches(() => words(row))), drawRow);
  const sortBy = (column, heading) => {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : column.numeric;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    sorted = [...rows].sort(byColumn(column, descending ? -1 : 1));
    refresh();
  };
  const headings = columns.map((column) => {
    const heading = el("th", { className: align(column), scope: "col" });
    heading.append(el("button", { onclick: () => sortBy(column, heading) }, column.title));
    return heading;
  });

  refresh();
  const grid = el("table", {}, el("thead", {}, el("tr", {}, headings)), body);
  return el("div", {}, filter && search.input, el("div", { className: "scroll" }, grid), footer);
}
