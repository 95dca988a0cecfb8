
// Tables and figures as files.

const MOST_ROWS_ON_A_PAGE = 45;
const LATEX_WORDS = { "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater", "|": "textbar" };

const oneLine = (text) => text.replace(/\p{Cc}/gu, " ");
const markdownField = (text) => oneLine(text).replaceAll("](", "] (").replace(/[\\`*_|<>&~$#]/g, "\\$&");
const latexField = (text) =>
  oneLine(text).replace(/[\\~^<>|&%$#_{}–]/g, (it) => (it === MISSING ? "--" : LATEX_WORDS[it] ? `\\${LATEX_WORDS[it]}{}` : `\\${it}`));

/** Text that a spreadsheet would run as a formula gets an apostrophe, as in results.csv. */
function csvField(value) {
  const text = typeof value === "string" && /^([\t\r]|\s*[=+\-@])/.test(value) ? `'${value}` : String(value ?? "");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Numbers are unrounded, and an interval takes two more columns. */
function asCsv(columns, rows) {
  const fields = columns.flatMap((column) => column.parts ?? column);
  const lines = [fields.map(({ title }) => title), ...rows.map((row) => fields.map(({ value }) => value(row)))];
  return lines.map((line) => `${line.map(csvField).join(",")}\n`).join("");
}

function asTexts(columns, rows, escape) {
  const lines = [columns.map(({ title }) => title), ...rows.map((row) => columns.map(({ text }) => text(row)))];
  return lines.map((line) => line.map(escape));
}

function asMarkdown(columns, rows) {
  const lines = asTexts(columns, rows, markdownField);
  lines.splice(1, 0, columns.map(({ numeric }) => (numeric ? "---:" : ":---")));
  return lines.map((line) => `| ${line.join(" | ")} |\n`).join("");
}

/** Floats that span a paper's columns, and are scaled down to its width. */
function asLatex(columns, rows, name) {
  // These are also files of the output folder.
  const ready = !isFiltered() && data.latex.find(([own]) => own === name);
  if (ready) return ready[1];
  // The braces keep a leading `[` or `*` from being read as part of the line break before.
  const [header, ...lines] = asTexts(columns, rows, latexField).map((line) => `{}${line.join(" & ")} \\\\`);
  const float = (_, part) => [
    "\\begin{table*}[tp]", "\\centering\\footnotesize",
    part > 0 ? `\\caption{${latexField(name)}, continued.}` : `\\caption{${latexField(name)}.}\\label{tab:${name.replace(/[^A-Za-z0-9]/g, "-")}}`,
    "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
    `\\begin{tabular}{${columns.map(({ numeric }) => (numeric ? "r" : "l")).join("")}}`,
    "\\toprule", header, "\\midrule", ...lines.slice(part * MOST_ROWS_ON_A_PAGE, (part + 1) * MOST_ROWS_ON_A_PAGE), "\\bottomrule",
    "\\end{tabular}}", "\\end{table*}",
    // LaTeX holds back only so many floats, and then fails.
    part % 8 === 7 ? "\\clearpage\n" : "",
  ].join("\n");
  return ["% Needs \\usepackage{booktabs,graphicx}.", ...Array.from({ length: Math.ceil(lines.length / MOST_ROWS_ON_A_PAGE) }, float)].join("\n");
}

const FORMATS = { csv: ["CSV", asCsv], md: ["Markdown", asMarkdown], tex: ["LaTeX", asLatex] };
let tableFormat = "csv";

const save = (download, href) => el("a", { download, href }).click();

function saveBlob(name, blob) {
  const url = URL.createObjectURL(blob);
  save(name, url);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

function savePng(name, image) {
  const SCALE = 2;
  const canvas = el("canvas", { width: SCALE * image.naturalWidth, height: SCALE * image.naturalHeight });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => saveBlob(name, blob));
}

/** The buttons that give up a whole table, whatever part of it is shown. */
function exportTools(name, columns, allRows) {
  const text = () => FORMATS[tableFormat][1](columns, allRows(), name);
  const choose = ({ target }) => {
    tableFormat = target.value;
    for (const other of document.querySelectorAll("select[name=format]")) other.value = tableFormat;
  };
  const formats = Object.entries(FORMATS).map(([value, [title]]) => el("option", { value, selected: value === tableFormat }, title));
  const copy = async ({ target }) => {
    const copied = await navigator.clipboard?.writeText(text()).then(() => true, () => false);
    target.textContent = copied ? "Copied" : "Not allowed";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  return [
    el("select", { name: "format", ariaLabel: "Format", onchange: choose }, formats),
    button("Copy", copy),
    button("Download", () => saveBlob(`${name}.${tableFormat}`, new Blob([text()]))),
  ];
}
