// Choosing cells by their parts: the filters of the whole page, and one cell among many.

/** The filters in the address. Every link carries them on. */
let filters = {};

const sweptAxes = () => distinct(data.cells.flatMap((cell) => Object.keys(cell.sweep ?? {}))).sort();
const isFiltered = () => Object.keys(filters).length > 0;
const filtersOf = (view) => Object.fromEntries(Object.entries(view).filter(([key]) => key === "mode" || key.startsWith("sweep.")));

/** What names a cell within its dataset. */
function cellParts() {
  const swept = (axis) => ({ key: `sweep.${axis}`, title: axis, valueOf: (cell) => cell.sweep?.[axis]?.toString() });
  return [
    { key: "model", title: "Model", valueOf: (cell) => cell.model },
    { key: "mode", title: "Mode", valueOf: (cell) => cell.context_mode },
    ...sweptAxes().map(swept),
  ];
}

/** A cell that was not swept over a setting stands for all its values. */
function isShown(cell) {
  const valueOf = (key) => (key === "mode" ? cell.context_mode : cell.sweep?.[key.slice("sweep.".length)]?.toString());
  return Object.entries(filters).every(([key, wanted]) => (valueOf(key) ?? wanted) === wanted);
}

const choicesOf = (cells, { valueOf }) => distinct(cells.map(valueOf)).filter((value) => value != null).map((value) => [value, printed(value)]);

function filterBar(view) {
  const pickers = cellParts().slice(1).map((part) => {
    const choices = choicesOf(data.cells, part);
    return (choices.length > 1 || filters[part.key]) && picker(part.title, part.key, [["", "All"], ...choices], filters[part.key], (value) => go({ ...view, [part.key]: value }));
  });
  const shown = data.cells.filter(isShown).length;
  return pickers.some(Boolean) && el("div", { className: "controls filters" }, pickers,
    isFiltered() && note(`Showing ${count(shown)} of ${count(data.cells.length)} cells. Ranks and tests are among all.`));
}

/** A list for each part. A change goes to the cell that is otherwise most like `chosen`, or else like `beside`. */
function cellPicker(title, name, cells, chosen, choose, beside) {
  const parts = cellParts();
  const likeness = (cell) => parts.filter(({ valueOf }) => valueOf(cell) === valueOf(chosen ?? beside)).length;
  const nearest = (part, value) => cells.filter((cell) => part.valueOf(cell) === value)
    .sort((a, b) => (a === beside) - (b === beside) || likeness(b) - likeness(a))[0];
  const inGridOrder = [...cells].sort((a, b) => a.id - b.id);
  return el("div", { className: "controls" }, parts.map((part, index) => {
    const choices = choicesOf(inGridOrder, part);
    const change = (value) => choose(value && cellName(nearest(part, value)));
    if (index === 0) return picker(title, name, beside ? [["", "Nothing"], ...choices] : choices, chosen?.model, change);
    return chosen && choices.length > 1 && picker(part.title, `${name}-${part.key}`, choices, part.valueOf(chosen), change);
  }));
}

function datasetPicker(view, chosen) {
  const choices = data.datasets.map(({ name }) => [name, printed(name)]);
  return choices.length > 1 && picker("Dataset", "dataset", choices, chosen.name, (dataset) => go({ view, dataset }));
}

