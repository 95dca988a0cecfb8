// Each kind of form shows a saved reply, and gives `{fields, reply}`. `reply()` is what a model
// would have written, and throws if a part is missing.

import { element, evidenceBoxes } from "./reader.js";

function option(value, checked, ...label) {
  const input = element("input", { type: "radio", name: "option", value, checked });
  return element("label", { className: "option" }, input, ...label);
}

const chosen = (options) => options.map((label) => label.firstChild).find((input) => input.checked)?.value;

function needed(value, advice) {
  if (!value) throw new Error(advice);
  return value;
}

function choice({ options }, saved) {
  const fields = options.map((text, index) => {
    const letter = String.fromCharCode(65 + index);
    return option(letter, letter === saved, element("b", {}, letter), element("span", {}, text));
  });
  return { fields, reply: () => needed(chosen(fields), "Pick an option, or skip.") };
}

function text(_, saved) {
  const box = element("textarea", { rows: 5, value: saved, ariaLabel: "Your answer" });
  return { fields: [box], reply: () => needed(box.value.trim(), "Write an answer, or skip.") };
}

/** Nested data as a list of names and values. */
function facts(value) {
  if (value === null || typeof value !== "object") return String(value);
  if (Array.isArray(value)) return element("div", {}, ...value.map((one) => element("div", {}, facts(one))));
  const known = Object.entries(value).filter(([, fact]) => !["[]", "{}"].includes(JSON.stringify(fact)));
  known.sort(([a], [b]) => b.endsWith("name") - a.endsWith("name"));
  const row = ([name, fact]) => [element("dt", {}, name.replaceAll("_", " ")), element("dd", {}, facts(fact))];
  return element("dl", {}, ...known.flatMap(row));
}

/** A list, an object or a number that is written as JSON stays one, unless that would change `3.10` or a long number. */
function parameterValue(typed) {
  try {
    const numbers = typed.replace(/"(\\.|[^"\\])*"/g, "").match(/-?\d[\d.eE+-]*/g) ?? [];
    return numbers.every((number) => String(Number(number)) === number) ? JSON.parse(typed) : typed;
  } catch {
    return typed;
  }
}

function investigation({ person, actions }, saved) {
  const given = saved ? JSON.parse(saved) : { retrieved_documents: [], bottleneck: "", action: {} };
  const cited = () => evidenceBoxes().filter((box) => box.checked).map((box) => box.value);
  evidenceBoxes().forEach((box) => (box.checked = given.retrieved_documents.includes(box.value)));
  const problem = element("textarea", { rows: 4, value: given.bottleneck, ariaLabel: "The problem" });
  const options = actions.map(({ id, description, constraints }) => {
    const about = element("small", {}, [description, constraints].flat().filter(Boolean).join(" · "));
    return option(id, id === given.action.function_name, element("span", {}, id, about));
  });
  const parameters = element("div");
  const typed = new Map(Object.entries(given.action.parameters ?? {}));
  const names = () => actions.find(({ id }) => String(id) === chosen(options))?.params_schema?.required ?? [];
  const showParameters = () => {
    const field = (name) => {
      const known = typed.get(name) ?? "";
      const value = parameterValue(known) === known && typeof known === "string" ? known : JSON.stringify(known);
      const input = element("input", { value, oninput: () => typed.set(name, parameterValue(input.value.trim())) });
      return element("label", { className: "parameter" }, name, input);
    };
    parameters.replaceChildren(...names().map(field));
  };
  options.forEach((label) => label.addEventListener("change", showParameters));
  showParameters();
  const fields = [
    element("details", { open: true }, element("summary", {}, "The person"), facts(person)),
    element("h3", {}, "Who is held up, by whom, in what task and why? Give any deadline, system and consequence."),
    problem,
    element("h3", {}, "Which action clears it?"),
    ...options,
    parameters,
  ];
  const reply = () => {
    needed(cited().length, "Tick the documents that are evidence, or skip.");
    const filled = (name) => {
      needed((typed.get(name) ?? "") !== "", `Fill in ${name}, or skip.`);
      return [name, typed.get(name)];
    };
    return JSON.stringify({
      retrieved_documents: cited(),
      bottleneck: needed(problem.value.trim(), "Describe the problem, or skip."),
      action: {
        function_name: needed(chosen(options), "Pick an action, or skip."),
        parameters: Object.fromEntries(names().map(filled)),
      },
    });
  };
  return { fields, reply };
}

export const FORMS = { choice, text, case: investigation };
