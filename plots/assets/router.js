
// Draws the view that the address names, and follows a live source.

const POLL_MS = 1000;
const VIEWS = new Map([["dataset", datasetView], ["items", itemsView], ["hardest", hardestView], ["item", acrossModelsView], ["cost", costView], ["settings", settingsView]]);

const [nav, main] = [el("nav"), el("main")];
const problem = el("p", { className: "notice warnings problem", role: "alert", hidden: true });
const newer = el("p", { className: "notice newer", hidden: true }, "There are newer results. ", button("Show them", () => draw()));
document.body.append(nav, problem, newer, main);

const go = (view) => (location.hash = address(view));
const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const controls = () => [...main.querySelectorAll("a, button, input, select, summary")];
const complain = (text) => Object.assign(problem, { textContent: text ?? "", hidden: !text });

/** Data that has come, and waits until the view is next drawn. */
let pending = null;
let turn = 0;
/** The part of the address that makes a page of its own, and where each such page was left. */
let place = null;
const scrolls = new Map();

function drawNav(view) {
  const shown = view.view === "dataset" ? datasetOf(view)?.name : undefined;
  const entries = [
    ["Overview", {}],
    ...data.datasets.map(({ name }) => [printed(name), { view: "dataset", dataset: name }]),
    ["Items", { view: "items" }], ["Hardest", { view: "hardest" }], ["Cost", { view: "cost" }], ["Settings", { view: "settings" }],
  ];
  if (nav.textContent !== entries.map(([title]) => title).join("")) nav.replaceChildren(...entries.map(([title, to]) => link(title, to)));
  entries.forEach(([, to], index) =>
    Object.assign(nav.children[index], { href: address(to), ariaCurrent: to.view === view.view && to.dataset === shown ? "page" : null }));
}

async function draw() {
  const [view, own] = [currentView(), ++turn];
  [data, pending, newer.hidden, main.ariaBusy] = [pending ?? data, null, true, "true"];
  filters = filtersOf(view);
  const drawView = (data.datasets.length > 0 && VIEWS.get(view.view)) || overview;
  const content = await Promise.resolve(drawView(view)).catch((error) => [el("h1", {}, "That failed"), note(error.message)]);
  if (own !== turn) return;
  const [focused, top] = [controls().indexOf(document.activeElement), scrollY];
  const across = [...main.querySelectorAll(".scroll")].map((it) => it.scrollLeft);
  const [before, after] = [place, address({ view: view.view, dataset: view.dataset ?? data.datasets[0]?.name, page: view.page, row: view.view === "item" && view.row })];
  const wasInField = document.activeElement.matches("input, select");
  main.replaceChildren(...el("div", {}, content).childNodes);
  drawNav(view);
  const heading = Object.assign(main.querySelector("h1"), { tabIndex: -1 });
  document.title = [...distinct([heading.firstChild?.textContent, data.name]), "evalsweep report"].filter(Boolean).join(" · ");
  [place, main.ariaBusy] = [after, null];
  if (before === after || wasInField) {
    controls()[focused]?.focus({ preventScroll: true });
    main.querySelectorAll(".scroll").forEach((it, index) => (it.scrollLeft = across[index] ?? 0));
    scrollTo(0, top);
  } else if (before !== null) {
    scrolls.set(before, top);
    heading.focus({ preventScroll: true });
    scrollTo(0, view.view === "items" ? 0 : scrolls.get(after) ?? 0);
  }
}

/** Drawing anew would end what the reader is in the middle of. */
const isReaderBusy = () => isPrinting || main.matches(":active") || main.querySelector("input:focus, select:focus") || !getSelection().isCollapsed;

async function follow() {
  for (let version, seen; ; await new Promise((wake) => setTimeout(wake, POLL_MS))) {
    if (document.hidden && data) continue;
    try {
      const status = await ask("status");
      if (status.version !== version) pending = await ask("data");
      version = status.version;
      noteStatus(status);
      complain(status.problem);
      const standing = JSON.stringify([status.version, status.live]);
      if (!data || data.cells.length === 0 || (!VIEWS.has(currentView().view) && (standing !== seen || isRunning()) && !isReaderBusy())) {
        seen = standing;
        await draw();
      }
      newer.hidden = !pending || !VIEWS.has(currentView().view);
    } catch (error) {
      version = undefined;
      complain(`This page is not being updated: ${error.message}.`);
    }
  }
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  keepSecret();
  if (data) draw();
});
keepSecret();
if (isLive) follow();
else draw();
