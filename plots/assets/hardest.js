// Items by models, hardest first, and one item across all models.

const mean = (values) => (values.length > 0 ? sum(values) / values.length : null);
const inGridOrder = (dataset) => data.cells.filter((cell) => cell.dataset === dataset.name);

function heat(score) {
  const box = el("span", { className: "entry" }, score == null ? MISSING : count(100 * score));
  box.style.setProperty("--heat", score ?? 0);
  return box;
}

async function hardestView(view) {
  const dataset = datasetOf(view);
  const cells = inGridOrder(dataset);
  const items = cells.length > 0 ? await source.hardest(cells[0]) : [];
  const scoreAmong = (chosen) => {
    const places = chosen.map((cell) => cells.indexOf(cell));
    return (item) => mean(places.map((place) => item.scores[place]).filter((score) => score != null));
  };
  const shown = cellsOf(dataset);
  const score = numberColumn("Mean", scoreAmong(shown), percent);
  const ofModel = (model) => {
    const column = numberColumn(printed(model), scoreAmong(shown.filter((cell) => cell.model === model)), percent);
    return { ...column, show: heat, className: "upright" };
  };
  const columns = [
    textColumn("Item", (item) => item.item_id, (id, { row }) => link(id, { view: "item", dataset: dataset.name, row: `${row}` })),
    score,
    textColumn("Expected", (item) => item.expected),
    textColumn("Commonest other answer", (item) => item.other_answer),
    numberColumn("Given", (item) => item.other_units || null),
    ...distinct(shown.map((cell) => cell.model)).map(ofModel),
  ];
  return el("section", { className: "hardest" }, el("h1", {}, "Hardest items"),
    el("div", { className: "controls" }, datasetPicker("hardest", dataset), filterBar(view)),
    note(`Scores in %, for the ${count(items.length)} hardest items; items.csv has them all. `,
      "Where most models give the same other answer, check the label. That answer is counted over all cells."),
    table(`${dataset.name}-hardest`, columns, [...items].sort(byColumn(score, 1))));
}

async function acrossModelsView(view) {
  const dataset = datasetOf(view);
  const [cells, row] = [cellsOf(dataset), Number(view.row)];
  const [units = []] = await source.units(cells.slice(0, 1), []);
  const seeds = units.filter((unit) => unit.row === row).map((unit) => unit.seed);
  const item = await source.item(cells, { row, seed: view.seed ?? seeds[0] ?? "" });
  if (!item) return [el("h1", {}, `Row ${view.row}`), note("This page lacks the item's replies; evalsweep view reaches all.")];
  const entry = { row, seed: item.seed };
  const rows = item.units.map((unit) => ({ unit, cell: cells.find((cell) => cell.id === unit.cell) })).filter(({ cell }) => cell);
  const reply = (text, { unit, cell }) => fold(`reply ${row} ${cellName(cell)}`, "", (text || unit.detail).slice(0, 80) || "Details", unitView(unit, cell, entry));
  const columns = [
    ...cellColumns((it) => it.cell),
    numberColumn("Score", (it) => it.unit.score, (_, it) => verdict(it.unit)),
    textColumn("Expected", (it) => it.unit.expected),
    textColumn("Predicted", (it) => it.unit.predicted),
    textColumn("Reply", (it) => it.unit.reply, reply),
  ];
  const exported = columns.map((column) => (column.numeric ? numberColumn("Score", column.value, decimal) : column));
  return el("section", { className: "across" }, el("h1", {}, `${printed(dataset.name)}, row ${row}`),
    el("div", { className: "controls" }, filterBar(view),
      seeds.length > 1 && picker("Seed", "seed", seeds.map((seed) => [seed, seed]), item.seed, (seed) => go({ ...view, seed }))),
    el("article", { className: "item" }, el("header", {}, el("code", {}, item.head.id), aside(itemFacts(item.head, item.seed))),
      item.question && questionView(item.question, rows.slice(0, 1).map(({ unit }) => ({ expected: unit.expected })))),
    table(`${dataset.name}-row-${row}`, columns, rows, { exported }));
}

