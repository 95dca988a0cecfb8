// The history, and searching it.

const MOST_MARKS = 2000;

export const $ = (id) => document.getElementById(id);

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

let sections = [];
let marks = [];
let current = -1;

/** With `citable`, each section has a box that names it as evidence. */
export function showHistory(history, citable) {
  sections = history.map(({ id, heading, entries }) => {
    const article = element("article");
    const texts = [];
    const searchable = (tag, text) => texts[texts.push({ text, node: element(tag, {}, text) }) - 1].node;
    if (citable) {
      article.append(element("label", {}, element("input", { type: "checkbox", value: id }), " Evidence"));
    }
    article.append(searchable("h2", heading));
    for (const [author, text] of entries) {
      article.append(element("p", {}, searchable("b", author && `${author}: `), searchable("span", text)));
    }
    return { article, texts };
  });
  $("history").replaceChildren();
  sections.forEach(({ article }) => $("history").append(article));
  $("reader").hidden = history.length === 0;
  $("history").scrollTop = 0;
  $("search").value = "";
  search();
}

export const evidenceBoxes = () => [...$("history").querySelectorAll("input")];

/** Marks the matches, and hides the sections that have none. */
function search() {
  const wanted = $("search").value.trim();
  const pattern = new RegExp(`(${wanted.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`, "iu");
  let found = 0;
  [marks, current] = [[], -1];
  for (const { article, texts } of sections) {
    const before = found;
    for (const { text, node } of texts) {
      const pieces = wanted ? text.split(pattern) : [text];
      found += (pieces.length - 1) / 2;
      if (pieces.length === 1 && !node.firstElementChild) continue;
      node.replaceChildren();
      pieces.forEach((piece, index) => {
        const isMarked = index % 2 === 1 && marks.length < MOST_MARKS;
        node.append(isMarked ? marks[marks.push(element("mark", {}, piece)) - 1] : piece);
      });
    }
    article.hidden = wanted !== "" && found === before;
  }
  const limit = found > MOST_MARKS ? `, the first ${MOST_MARKS} marked` : "";
  $("matches").textContent = wanted && `${found} ${found === 1 ? "match" : "matches"}${limit}`;
  step(1);
}

function step(by) {
  if (marks.length === 0) return;
  marks[current]?.classList.remove("current");
  current = (current + by + marks.length) % marks.length;
  marks[current].classList.add("current");
  marks[current].scrollIntoView({ block: "center" });
}

$("search").addEventListener("input", search);
$("search").addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));
