// Moves between sheets, and saves the answers.

import { FORMS } from "./forms.js";
import { $, showHistory } from "./reader.js";

let done = [];
let place = 0;
let shown = {};
let form;
let isEdited = false;
let isBusy = false;

async function ask(path, body) {
  const headers = { "x-secret": location.hash.slice(1), "x-sheet": shown.id };
  const request = { method: body === undefined ? "GET" : "POST", body, headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("`evalsweep annotate` is not running. What you saved is kept: start it again to go on.");
  });
  if (!response.ok) throw new Error(`That failed: ${await response.text()}`);
  return response.json();
}

/** One thing at a time, so that a double click cannot answer the next sheet. */
async function attempt(work) {
  if (isBusy) return;
  isBusy = true;
  try {
    await work();
    $("problem").hidden = true;
  } catch (error) {
    Object.assign($("problem"), { textContent: error.message, hidden: false });
  }
  isBusy = false;
}

function showProgress(progress) {
  done = progress.done;
  const count = done.filter(Boolean).length;
  document.title = $("title").textContent = progress.title;
  Object.assign($("bar"), { max: done.length, value: count });
  $("count").textContent = `${count} done`;
  Object.assign($("standing"), { textContent: `All done: ${progress.standing}`, hidden: !progress.standing });
}

async function show(index) {
  shown = await ask(`sheets/${index}`);
  const { sheet, reply } = shown;
  [place, isEdited] = [index, false];
  document.querySelector("main").hidden = false;
  showHistory(sheet.history, sheet.form.kind === "case");
  form = FORMS[sheet.form.kind](sheet.form, reply ?? "");
  for (const part of ["introduction", "question", "request"]) $(part).textContent = sheet[part];
  $("fields").replaceChildren(...form.fields);
  $("asked").scrollTop = 0;
  $("place").textContent = `${index + 1} of ${done.length}`;
  $("state").textContent = reply === null ? "" : reply ? "Saved. You can change it." : "Skipped. You can still answer.";
  $("previous").disabled = index === 0;
  $("next").disabled = index === done.length - 1;
}

/** The next sheet that is not done, from `start` on and round again. */
const open = (start) => [done.indexOf(false, start), done.indexOf(false)].find((index) => index >= 0);

async function save(reply) {
  showProgress(await ask(`sheets/${place}`, reply));
  await show(open(place) ?? place);
}

const mayLeave = () => !isEdited || confirm("Leave this sheet without saving?");
const maySkip = () => !(isEdited || shown.reply) || confirm(`Skip this sheet, and erase ${isEdited ? "what you entered" : "its saved answer"}?`);
const start = () =>
  attempt(async () => {
    showProgress(await ask("progress"));
    if (!isEdited) await show(open(0) ?? 0);
  });

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(() => save(form.reply()));
});
$("skip").addEventListener("click", (event) => event.detail < 2 && maySkip() && attempt(() => save("")));
// A key that is held down would save or skip one sheet after another.
$("form").addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.tagName !== "TEXTAREA") event.preventDefault();
});
$("previous").addEventListener("click", () => mayLeave() && attempt(() => show(place - 1)));
$("next").addEventListener("click", () => mayLeave() && attempt(() => show(place + 1)));
for (const part of ["form", "history"]) $(part).addEventListener("input", () => (isEdited = true));
addEventListener("beforeunload", (event) => isEdited && event.preventDefault());
addEventListener("hashchange", start);
start();
