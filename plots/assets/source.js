
// Where the data comes from: the page itself, or `evalsweep view`. Both give a cell's `units` in
// brief, one `item` in full, the `hardest` items, and the difference of a `pair` of cells.

let data = JSON.parse(document.getElementById("data").textContent);
const isLive = data === null;

function embeddedSource() {
  const itemsOfDataset = (cell) => data.items.filter(({ head }) => head.dataset === cell.dataset);
  const questionOf = ({ questions }, seed) => questions.find(({ seeds }) => seeds.includes(seed));
  const searchableText = (item, unit) => {
    const [{ head }, asked] = [item, questionOf(item, unit.seed)];
    const own = [unit.reply, unit.detail, unit.expected, unit.predicted, asked?.question, asked?.options];
    return [head.id, head.cluster, ...Object.values(head.tags), ...own].join(" ").toLowerCase();
  };
  const unitsOf = (cell, words) => itemsOfDataset(cell).flatMap((item) =>
    item.units.filter((unit) => unit.cell === cell.id).map((unit) =>
      ({ ...unit, row: item.head.row, found: words.every((word) => searchableText(item, unit).includes(word)) })));
  return {
    units: (cells, words) => cells.map((cell) => unitsOf(cell, words)),
        item([cell], { row, seed: asked }) {
      const item = cell && itemsOfDataset(cell).find(({ head }) => head.row === row);
      if (!item) return null;
      const seed = asked || item.units[0].seed;
      return { head: item.head, seed, question: questionOf(item, seed), units: item.units.filter((unit) => unit.seed === seed) };
    },
    hardest: (cell) => data.hardest.find(([dataset]) => dataset === cell.dataset)?.[1] ?? [],
pair([first, second]) {
      const find = (a, b) => data.pairs.find(([cells]) => cells[0] === a.id && cells[1] === b.id);
      const [forward, backward] = [find(first, second), find(second, first)];
      if (!forward && !backward) return null;
      const [, n, [mean, low, high, p]] = forward ?? backward;
      return forward ? { n, mean, ci_low: low, ci_high: high, p } : { n, mean: -mean, ci_low: -high, ci_high: -low, p };
    },
  };
}

/** The secret leaves the address, which is needed for the view, and is kept for this port's other tabs. */
function keepSecret() {
  if (!isLive || !/^#[0-9a-f]{32}$/.test(location.hash)) return;
  localStorage.setItem("secret", location.hash.slice(1));
  history.replaceState(null, "", "#");
}

async function ask(path, query) {
  const headers = { "x-secret": localStorage.getItem("secret") ?? "", "content-type": "application/json" };
  const response = await fetch(path, { method: query ? "POST" : "GET", headers, body: JSON.stringify(query) }).catch(() => {
    throw new Error("evalsweep view is not running");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function servedSource() {
  const names = (cells) => cells.map(({ dataset, model, context_mode, sweep }) => ({ dataset, model, context_mode, sweep }));
  return {
    units: (cells, words) => ask("units", { cells: names(cells), words }),
    async item(cells, { row, seed }) {
      const item = await ask("item", { cells: names(cells), row, seed });
      return { ...item, question: item.questions[0] };
    },
    async pair(cells) {
      const pair = await ask("pair", { cells: names(cells) });
      return pair && { ...pair.difference, p: pair.p_value };
    },
    hardest: (cell) => ask("hardest", { cells: names([cell]) }),
    prompts: (cell, { row, seed }) => ask("prompts", { cells: names([cell]), row, seed }),
  };
}

const source = isLive ? servedSource() : embeddedSource();
