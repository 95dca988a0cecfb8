
// What a run is doing now: its pace, spending, waits, workers and GPUs.

const PACE_SECONDS = 60;
/** The waits that do not end by themselves. */
const STUCK = ["worker", "key", "store", "budget", "resume"];

/** The coordinator's last answer, while one has the run. */
let live = null;
/** Its limits' counters over the last minute. */
let readings = [];

const isRunning = () => live?.runs[0].state === "running";

function noteStatus({ live: status, at: now }) {
  live = status;
  readings = live ? [...readings.filter(({ at }) => now - at <= PACE_SECONDS), { at: now, limits: live.limits }] : [];
}

/** A counter's rise in a minute. Nothing until there is some time to go by. */
function pace({ scope, ...limit }, counter) {
  const [first, last] = [readings[0], readings.at(-1)];
  const rise = limit[counter] - (first.limits.find((it) => it.scope === scope)?.[counter] ?? 0);
  return last.at - first.at >= 2 && rise >= 0 ? (60 * rise) / (last.at - first.at) : null;
}

const duration = orMissing((seconds) => {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 1.5 * size) ?? [1, "s"];
  return `${(seconds / size).toFixed(size > 60 ? 1 : 0)} ${unit}`;
});

/** The status has later scores than the last download, for the same cells in the same order. */
function withLatestScores(cell) {
  const latest = isRunning() && live.runs[0].cells.length === data.cells.length && live.runs[0].cells[cell.id];
  if (latest?.score == null || latest.model !== cell.model || latest.context_mode !== cell.context_mode) return cell;
  const { score, ci_low, ci_high, scored, planned, skipped, stopped, best } = latest;
  return { ...cell, score, ci_low, ci_high, scored, planned, skipped, stopped, best, group: null, left_out: cell.errors };
}

function pauseButton(models, isPaused) {
  const act = () => ask("pause", { models, resume: isPaused }).catch((error) => alert(`${isPaused ? "Resuming" : "Pausing"} failed: ${error.message}.`));
  return el("span", { className: "tools" }, button(isPaused ? "Resume" : "Pause", act));
}

const isStuck = (model) => model.done < model.planned && model.reason && (STUCK.includes(model.waiting_for) || (model.waiting_for === "limit" && model.units_per_second === 0));

function heldUp() {
  if (!isRunning()) return null;
  const lines = [
    ...live.runs[0].models.filter(isStuck).map((model) => model.reason),
    ...live.nodes.flatMap((node) => node.failures.map((failure) => `${node.worker}: ${failure}`)),
  ];
  const MOST_LINES = 8;
  return lines.length > 0 && el("div", { className: "notice warnings stuck" }, el("b", {}, "Held up"),
    el("ul", {}, [...lines.slice(0, MOST_LINES), lines.length > MOST_LINES && `and ${count(lines.length - MOST_LINES)} more`].map((line) => line && el("li", {}, line))));
}

function liveFacts() {
  const [run] = live.runs;
  const open = run.models.filter((model) => model.done < model.planned);
  const known = open.map((model) => model.seconds_left).filter((seconds) => seconds != null);
  const left = known.length === 0 ? "unknown" : `${known.length < open.length ? "at least " : ""}${duration(Math.max(...known))}`;
  const budget = run.budget_usd != null && ` of ${dollars(run.budget_usd)}`;
  const doubt = run.in_doubt_usd > 0 && aside(` and ${dollars(run.in_doubt_usd)} in doubt`);
  const gpus = sum(live.nodes.map((node) => node.gpus));
  const isPaused = isRunning() && open.length > 0 && open.every((model) => model.waiting_for === "resume");
  return [
    ["State", [isPaused ? "paused" : run.state, isRunning() && pauseButton([], isPaused)]],
    ["Units", meter("Units done", run.done, run.planned, `${count(run.done)} of ${count(run.planned)}`)],
    ["Spent", meter("Budget spent", (run.cost_usd ?? 0) + run.in_doubt_usd, run.budget_usd, el("span", {}, dollars(run.cost_usd), budget, doubt))],
    isRunning() && ["Time left", left],
    ["Workers", count(live.workers)],
    gpus > 0 && ["GPUs in use", `${count(gpus - sum(live.nodes.map((node) => node.idle_gpus)))} of ${count(gpus)}`],
  ];
}

function liveSections() {
  const models = [
    textColumn("Model", (model) => model.name),
    numberColumn("Done", (model) => model.done, (done, { planned }) => meter("Done", done, planned, `${count(done)} of ${count(planned)}`)),
    numberColumn("Failed", (model) => model.errors),
    numberColumn("Running", (model) => model.running),
    numberColumn("Units a minute", (model) => 60 * model.units_per_second),
    numberColumn("Spent", (model) => model.cost_usd, orMissing(dollars)),
    numberColumn("Time left", (model) => model.seconds_left, duration),
    textColumn("State", (model) => model.reason?.replace(`${model.name} is `, "")),
  ];
  const pause = textColumn("Pause", () => "", (_, model) => model.done < model.planned && pauseButton([model.name], model.waiting_for === "resume"));
  const stuckFirst = () => [...live.runs[0].models].sort((a, b) => Boolean(isStuck(b)) - Boolean(isStuck(a)));
  const against = (title, used, most) => numberColumn(title, used, (value, limit) =>
    meter(title, value ?? 0, limit[most], `${count(value)}${limit[most] == null ? "" : ` of ${count(limit[most])}`}`));
  const limits = [
    textColumn("Scope", (limit) => limit.scope),
    against("Requests a minute", (limit) => pace(limit, "requests"), "requests_per_minute"),
    against("Tokens a minute", (limit) => pace(limit, "tokens"), "tokens_per_minute"),
    against("Calls in flight", (limit) => limit.in_flight, "concurrency"),
    numberColumn("Refused for their rate", (limit) => limit.throttled),
  ];
  const nodes = [
    textColumn("Worker", (node) => node.worker),
    numberColumn("GPUs", (node) => node.gpus),
    numberColumn("Idle", (node) => node.idle_gpus),
    ...["Serving", "Loading", "Failures"].map((title) => textColumn(title, (node) => node[title.toLowerCase()].join(", "))),
  ];
  return isRunning() && [
    section("progress", "Models", table("progress", [...models, pause], stuckFirst(), { exported: models })),
    live.limits.length > 0 && section("limits", "Pace against the limits",
      note("Of all the coordinator's runs, over the last minute that this page was open."), table("limits", limits, live.limits)),
    live.nodes.length > 0 && section("nodes", "GPU nodes", table("nodes", nodes, live.nodes)),
  ];
}
