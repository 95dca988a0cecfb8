// Building blocks of the report. All scripts of this folder are joined into one, with router.js last.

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
const points = orMissing((value) => `${value > 0 ? "+" : ""}${percent(value)}`);
const decimal = orMissing((value) => String(Number(value.toFixed(3))));
const pValue = orMissing((value) => (value < 0.001 ? "< 0.001" : value.toFixed(3)));

function dollars(value) {
  if (value == null) return "unknown";
  // What is left of two sums that cancel.
  if (Math.abs(value) < 1e-9) return "$0.00";
  const small = Math.abs(value) < 0.1;
  const digits = small ? { maximumSignificantDigits: 2 } : {};
  return value.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const distinct = (values) => [...new Set(values)];
const aside = (...children) => el("span", { className: "aside" }, children);
const note = (...children) => el("p", { className: "note" }, children);
const sweptValues = (cell) => Object.entries(cell.sweep ?? {}).map(([axis, value]) => `${axis}=${value}`);
const cellName = (cell) => [cell.model, cell.context_mode, ...sweptValues(cell)].join(" · ");
const printed = (name) => (Object.hasOwn(data.display_names ?? {}, name) ? data.display_names[name] : name);
const printedName = (cell) => [printed(cell.model), printed(cell.context_mode), ...sweptValues(cell)].join(" · ");

/** A labelled drop-down list of [value, text] pairs. */
function picker(label, name, options, chosen, choose) {
  const choices = options.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  return el("label", {}, label, el("select", { name, onchange: ({ target }) => choose(target.value) }, choices));
}

const wordsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const section = (className, title, ...children) => el("section", { className }, el("h2", {}, title), children);
const button = (text, onclick) => el("button", { type: "button", onclick }, text);

/** A link to a view, which is a plain object of texts. */
const address = (view) => `#${new URLSearchParams(Object.entries({ ...filters, ...view }).filter(([, value]) => value))}`;
const link = (text, view) => el("a", { href: address(view) }, text);
const itemsOf = (cell, more = {}) => ({ view: "items", dataset: cell.dataset, first: cellName(cell), ...more });

// A view is drawn anew whenever the run moves, so what the reader opened is kept by name.
const opened = new Map();

function fold(name, className, summary, ...children) {
  const ontoggle = ({ target }) => opened.set(name, target.open);
  return el("details", { className, open: opened.get(name) ?? false, ontoggle }, el("summary", {}, summary), children);
}

function meter(label, used, limit, text) {
  return el("span", { className: "meter" }, limit > 0 && el("progress", { max: limit, value: used, ariaLabel: label }), text);
}
