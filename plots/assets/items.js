
// The items of a dataset: what one cell replied, or two side by side.

const ITEMS_PER_PAGE = 10;
/** A longer prompt is folded, since a history can have megabytes. */
const LONGEST_OPEN_PROMPT = 4000;

const differ = (a, b) => a?.score != null && b?.score != null && a.score !== b.score;

/** The filters on offer. Each tests the first cell's unit, and the second's if it needs a pair. */
function itemFilters(view) {
  const failureMode = (metric) => ({ id: `metric:${metric}`, text: metric, test: (a) => a?.metrics?.[metric] > 0 });
  return [
    { id: "", text: "All", test: () => true },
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

/** For each item and seed, the unit of each list. */
function alignUnits(lists) {
  const entries = new Map();
  lists.forEach((units, side) => {
    for (const unit of units) {
      const key = `${unit.row} ${unit.seed}`;
      if (!entries.has(key)) entries.set(key, { row: unit.row, seed: unit.seed, units: lists.map(() => null) });
      entries.get(key).units[side] = unit;
    }
  });
  return [...entries.values()].sort((a, b) => a.row - b.row || a.seed - b.seed);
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

function callView({ role = "a program's call", model, messages, reply }) {
  const message = ({ role: speaker, content }) => el("details", { open: content.length <= LONGEST_OPEN_PROMPT },
    el("summary", {}, speaker, " ", content.length > LONGEST_OPEN_PROMPT && aside(`${count(content.length)} characters`)), el("pre", { tabIndex: 0 }, content));
  const replies = (reply ?? []).filter(({ content }) => content);
  return el("li", {}, el("b", {}, role, model && `: ${model}`), [...messages, ...replies].map(message), !reply && note("No reply is stored."));
}

function promptsView(cell, entry) {
  const body = el("div", {}, note("Loading…"));
  const load = async () => {
    const { calls, problem } = await source.prompts(cell, entry).catch((error) => ({ calls: [], problem: error.message }));
    body.replaceChildren(
      problem ? el("p", { className: "notice" }, `Not every prompt could be built again: ${problem}`) : "",
      calls.length || problem ? el("ol", {}, calls.map(callView)) : note("This unit made no call."));
  };
  const element = el("details", { className: "prompts" }, el("summary", {}, "Exact prompts"), body);
  element.addEventListener("toggle", load, { once: true });
  return element;
}

function unitView(unit, cell, entry) {
  const name = el("b", {}, printedName(cell));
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
    unit.trace && traceView(unit.trace),
    isLive && promptsView(cell, entry));
}

function questionView({ question, options }, units) {
  const option = (text, index) => {
    const letter = String.fromCharCode(65 + index);
    const pickers = units.flatMap((unit, side) => (unit?.predicted === letter ? [side] : []));
    const picked = (side) => (units.length === 1 ? "picked" : `picked by the ${["first", "second"][side]}`);
    const isRight = units.some((unit) => unit?.expected === letter);
    return el("li", {}, text, isRight && el("span", { className: "badge right" }, "expected"),
      pickers.map((side) => el("span", { className: `badge ${isRight ? "" : "wrong"}` }, picked(side))));
  };
  return el("div", { className: "question" }, el("p", {}, question), options.length > 0 && el("ol", { type: "A" }, options.map(option)));
}

function itemFacts({ cluster, tags }, seed) {
  const facts = [["seed", seed], ["cluster", cluster], ...Object.entries(tags)];
  return facts.filter(([, value]) => value !== "").map((fact) => fact.join(": ")).join(" · ");
}

async function itemView(entry, cells, view) {
  const { head, question, units: held } = await source.item(cells, entry);
  const units = cells.map((cell) => held.find((unit) => unit.cell === cell.id));
  const { dataset, first, second } = view;
  return el("article", { className: "item" },
    el("header", {}, el("b", {}, link(`Row ${head.row}`, { view: "items", dataset, first, second, row: `${head.row}` })),
      " ", el("code", {}, head.id), aside(itemFacts(head, entry.seed)),
      aside(link("All models", { view: "item", dataset, row: `${head.row}`, seed: entry.seed }))),
    question && questionView(question, units),
    el("div", { className: "units" }, units.map((unit, side) => unitView(unit, cells[side], entry))));
}

function tally(shown, all, isPair) {
  const showing = `Showing ${count(shown.length)} of ${count(all.length)}.`;
  if (!isPair) return showing;
  const both = all.map(({ units }) => units).filter((units) => units.every((unit) => unit?.score != null));
  const ahead = (sign) => count(both.filter(([a, b]) => Math.sign(a.score - b.score) === sign).length);
  return `${showing} Of the ${count(both.length)} here that both scored, the first is better on ${ahead(1)}, ` +
    `the second on ${ahead(-1)}, and they tie on ${ahead(0)}.`;
}

function pairView(pair) {
  const lacking = isLive ? "No item is scored in both yet." : "This page lacks their paired difference; evalsweep view and evalsweep compare give it.";
  return el("p", { className: "notice difference" }, !pair ? lacking : [
    "First minus second: ", el("b", {}, `${points(pair.mean)} points`),
    `, 95% interval ${points(pair.ci_low)} to ${points(pair.ci_high)}, p ${pValue(pair.p).replace(/^\d/, "= $&")}, `,
    `paired on all ${count(pair.n)} items that both scored. This is one comparison, not corrected for others.`,
  ]);
}

function sampleNotice(cells) {
  const items = data.items.filter(({ head }) => head.dataset === cells[0].dataset);
  const held = sum(items.map(({ units }) => units.length));
  const finished = sum(cells.map((cell) => cell.scored + cell.too_long + cell.errors));
  return [
    note("For a unit's exact prompts, use ", el("code", {}, "evalsweep view"), " or ", el("code", {}, "evalsweep show"), "."),
    held < finished && el("p", { className: "notice" },
      `This page holds a random sample of ${count(items.length)} items, the same for every cell: ` +
      `${count(held)} of ${count(finished)} units. evalsweep view reaches all.`),
  ];
}

async function itemsView(asked) {
  const dataset = datasetOf(asked);
  const cells = rankedCells(dataset);
  const named = (name) => cells.find((cell) => cellName(cell) === name);
  const heading = el("h1", {}, "Items");
  if (cells.length === 0) return heading;
  const chosen = [named(asked.first) ?? cells.find(isShown) ?? cells[0], named(asked.second)].filter(Boolean);
  const view = { ...asked, dataset: dataset.name, first: cellName(chosen[0]) };
  const isPair = chosen.length === 2;
  const kinds = itemFilters(dataset.view).filter(({ pair }) => isPair || !pair);
  const filter = kinds.find(({ id }) => id === view.only) ?? kinds[0];
  const [lists, pair] = await Promise.all([source.units(chosen, wordsOf(view.search ?? "")), isPair && source.pair(chosen)]);
  const all = alignUnits(lists);
  const shown = all.filter(({ row, units }) =>
    (!view.row || row === Number(view.row)) && filter.test(...units) && units.some((unit) => unit?.found));
  const pages = Math.ceil(shown.length / ITEMS_PER_PAGE);
  const page = Math.max(1, Math.min(pages, Math.floor(Number(view.page)) || 1));
  const entries = shown.slice((page - 1) * ITEMS_PER_PAGE, page * ITEMS_PER_PAGE);

  const change = (more) => go({ ...view, page: "", ...more });
  const field = (label, name, type) =>
    el("label", {}, label, el("input", { name, type, value: view[name] ?? "", onchange: ({ target }) => change({ [name]: target.value }) }));
  const ofSide = (cell, side) => [
    textColumn(`${cellName(cell)} status`, ({ units }) => units[side]?.status),
    numberColumn(`${cellName(cell)} score`, ({ units }) => units[side]?.score, decimal),
  ];
  const exported = [numberColumn("Row", (entry) => entry.row, String), textColumn("Seed", (entry) => entry.seed), ...chosen.flatMap(ofSide)];
  const turn = (text, to) => to >= 1 && to <= pages && link(text, { ...view, page: `${to}` });
  const absent = [asked.first, asked.second].filter((name) => name && !named(name));
  return el("section", { className: "items" }, heading,
    !isLive && sampleNotice(cells),
    absent.map((name) => el("p", { className: "notice warnings" }, `These results have no cell ${name}.`)),
    el("div", { className: "controls" },
            datasetPicker("items", dataset),
      cellPicker("Model", "first", cells, chosen[0], (first) => change({ first })),
      cellPicker("Beside", "second", cells, chosen[1], (second) => change({ second, only: view.only ?? (second && !view.row ? "differ" : "") }), chosen[0])),
    el("div", { className: "controls" },
      picker("Show", "only", kinds.map(({ id, text }) => [id, text]), filter.id, (only) => change({ only })),
field("Search", "search", "search"), field("Row", "row", "number")),
    isPair && pairView(pair),
    el("p", { className: "note", role: "status" }, tally(shown, all, isPair)),
    el("div", { className: "tools" }, exportTools(`${dataset.name}-items`, exported, () => shown)),
    await Promise.all(entries.map((entry) => itemView(entry, chosen, view))),
    pages > 1 && el("p", { className: "pages" }, turn("Previous", page - 1), `Page ${count(page)} of ${count(pages)}`, turn("Next", page + 1)));
}
