
// The items of a dataset: what one cell replied, or two side by side.

const ITEMS_PER_PAGE = 10;

const differ = (a, b) => a?.score != null && b?.score != null && a.score !== b.score;

/** The filters on offer. Each tests the first cell's unit, and the second's if it needs a pair. */
function itemFilters(view) {
  const failureMode = (metric) => ({ id: `metric:${metric}`, text: metric, test: (a) => a?.metrics?.[metric] > 0 });
  return [
    { id: "all", text: "All", test: () => true },
    { id: "differ", text: "Scores differ", pair: true, test: differ },
    { id: "first", text: "First is better", pair: true, test: (a, b) => differ(a, b) && a.score > b.score },
    { id: "second", text: "Second is better", pair: true, test: (a, b) => differ(a, b) && a.score < b.score },
    { id: "right", text: "Full score", test: (a) => a?.score === 1 },
    { id: "wrong", text: "Less than full score", test: (a) => a?.score != null && a.score < 1 },
    { id: "no_answer", text: "No answer", test: (a) => a?.status === "no_answer" },
    { id: "too_long", text: "Too long", test: (a) => a?.status === "too_long" },
    { id: "error", text: "Error", test: (a) => a?.status === "error" },
    ...view.failure_modes.map(failureMode),
  ];
}

/** For each item and seed, the units of `cells` in their order. */
function alignUnits(items, cells) {
  return items.flatMap(({ head, units }) => {
    const chosen = units.filter((unit) => cells.some((cell) => cell.id === unit.cell));
    return distinct(chosen.map((unit) => unit.seed)).map((seed) => ({
      head,
      seed,
      units: cells.map((cell) => chosen.find((unit) => unit.cell === cell.id && unit.seed === seed)),
    }));
  });
}

function searchableText({ head, units }) {
  const texts = units.flatMap((unit) => [unit?.reply, unit?.detail, unit?.expected, unit?.predicted]);
  return [head.id, head.cluster, ...Object.values(head.tags), ...texts].join(" ");
}

function verdict(unit) {
  if (unit.status !== "ok") return el("span", { className: "badge failed" }, unit.status.replace("_", " "));
  const kind = unit.score === 1 ? "right" : unit.score === 0 ? "wrong" : "";
  return el("span", { className: `badge ${kind}` }, `score ${decimal(unit.score)}`);
}

function traceView(trace) {
  const step = ([action, input, observation]) =>
    el("li", {}, el("b", {}, action), " ", el("code", {}, input), observation && el("pre", {}, observation));
  return el("details", { className: "trace" },
    el("summary", {}, `Agent's steps (${trace.length})`), el("ol", {}, trace.map(step)));
}

function unitView(unit, cell) {
  const name = el("b", {}, cellName(cell));
  if (!unit) return el("div", { className: "unit" }, name, note("Not run."));
  const field = (label, text) => text && [el("dt", {}, label), el("dd", {}, text)];
  const metrics = Object.entries(unit.metrics ?? {}).map(([metric, value]) => `${metric} ${decimal(value)}`);
  const [input, output] = unit.tokens;
  return el("div", { className: "unit" },
    el("div", {}, name, verdict(unit)),
    el("dl", {},
      field("Expected", unit.expected), field("Predicted", unit.predicted), field("Detail", unit.detail),
      field("Metrics", metrics.join(", ")),
      field("Tokens", input + output > 0 && `${count(input)} in, ${count(output)} out`)),
    unit.reply && el("pre", { className: "reply" }, unit.reply),
    unit.trace && traceView(unit.trace));
}

function itemView({ head, seed, units }, cells) {
  const facts = [["seed", seed], ["cluster", head.cluster], ...Object.entries(head.tags)];
  const known = facts.filter(([, value]) => value !== "").map((fact) => fact.join(": "));
  return el("article", { className: "item" },
    el("header", {}, el("b", {}, `Row ${head.row}`), " ", el("code", {}, head.id), aside(known.join(" · "))),
    el("div", { className: "units" }, units.map((unit, index) => unitView(unit, cells[index]))));
}

function tally(shown, all, pair) {
  const showing = `Showing ${count(shown.length)} of ${count(all.length)}.`;
  if (!pair) return showing;
  const both = all.map(({ units }) => units).filter((units) => units.every((unit) => unit?.score != null));
  const ahead = (sign) => count(both.filter(([a, b]) => Math.sign(a.score - b.score) === sign).length);
  return `${showing} Of the ${count(both.length)} here that both scored, the first is better on ${ahead(1)}, ` +
    `the second on ${ahead(-1)}, and they tie on ${ahead(0)}.`;
}

/** The item browser of one dataset: its `element`, and `open` to turn it to a cell. */
function itemBrowser(dataset, cells, items) {
  const filters = itemFilters(dataset.view);
  const names = cells.map((cell, index) => [index, cellName(cell)]);
  const [list, footer] = [el("div"), el("div", { className: "more" })];
  const status = el("p", { className: "note", role: "status" });

  const refresh = () => {
    const chosen = [first, second].map(({ select }) => cells[select.value]).filter(Boolean);
    const pair = chosen.length === 2;
    filters.forEach((filter, index) => (only.select.options[index].disabled = filter.pair && !pair));
    if (only.select.selectedOptions[0].disabled) only.select.value = "all";
    const { test } = filters[only.select.selectedIndex];
    const all = alignUnits(items, chosen);
    const shown = all.filter((entry) => test(...entry.units) && search.matches(() => searchableText(entry)));
    status.textContent = tally(shown, all, pair);
    paginate(list, footer, shown, (entry) => itemView(entry, chosen), ITEMS_PER_PAGE);
  };
  const first = picker("Cell", "first", names, refresh);
  const second = picker("Beside", "second", [["", "Nothing"], ...names], () => {
    if (second.select.value && only.select.value === "all") only.select.value = "differ";
    refresh();
  });
  const only = picker("Show", "only", filters.map(({ id, text }) => [id, text]), refresh);
  const search = searchBox("Search replies, ids and tags", refresh);

  const held = sum(items.map(({ units }) => units.length));
  const finished = sum(cells.map((cell) => cell.scored + cell.too_long + cell.errors));
  const element = el("section", { className: "items" },
    el("h3", {}, "Items"),
    note("For a unit's prompts and calls, use ", el("code", {}, "evalsweep show"), "."),
    held < finished && el("p", { className: "notice" },
      `This page holds a random sample of ${count(items.length)} items, the same for every cell: ` +
      `${count(held)} of ${count(finished)} units. All are in results.jsonl.`),
    el("div", { className: "controls" }, first.element, second.element, only.element, search.input),
    status, list, footer);

  const open = (cell, filter = "all") => {
    first.select.value = cells.indexOf(cell);
    second.select.value = "";
    only.select.value = filter;
    search.input.value = "";
    refresh();
    element.scrollIntoView();
  };
  refresh();
  return { element, open };
}
