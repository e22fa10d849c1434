// Names, keys and errors come from users, so they reach the page only as text nodes.

const refreshMillis = 1000;
const timeoutMillis = 10000;
const maxSamples = 600; // for each pool; past that, the charts keep fewer points of the whole time

const byId = (id) => document.getElementById(id);
const fromTemplate = (id) => byId(id).content.cloneNode(true);
const field = (root, name) => root.querySelector(`[data-field="${name}"]`);

function element(tag, className, ...children) {
  const e = document.createElement(tag);
  e.className = className;
  e.append(...children);
  return e;
}

// setText leaves an unchanged text alone, so that a selection in it survives a refresh.
function setText(e, text) {
  if (e.textContent !== text) e.textContent = text;
}

function setFields(root, texts) {
  for (const [name, text] of Object.entries(texts)) setText(field(root, name), text);
}

// setChildren moves only the children that are out of place, for the same reason.
function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
}

const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const orUnnamed = (name) => name || "(unnamed)";

function duration(seconds) {
  const s = Math.floor(seconds);
  if (s < 1) return `${Math.floor(seconds * 1000)} ms`;
  if (s < 60) return `${Math.floor(seconds * 10) / 10} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
}

// Pools.

const pools = new Map(); // by ID: {card, samples, step}

// record adds a sample to a pool's history. The last sample is always the latest, and the others are about a step apart.
function record(entry, pool, time) {
  const { samples } = entry;
  const sample = { time, ran: pool.succeeded + pool.failed + pool.panicked, queued: pool.queued, workers: pool.workers };
  if (samples.length > 1 && samples.at(-1).time - samples.at(-2).time < entry.step) samples.pop();
  samples.push(sample);
  if (samples.length > maxSamples) {
    entry.samples = samples.filter((_, i) => i % 2 === 0);
    entry.step = (time - samples[0].time) / entry.samples.length;
  }
}

// rates returns the tasks that ran each second, from one sample to the next.
function rates(samples) {
  return samples.slice(1).map((s, i) => [s.time, Math.max(0, s.ran - samples[i].ran) / Math.max(s.time - samples[i].time, 0.001)]);
}

// drawChart draws points, each a time and a value, from zero up to their peak.
function drawChart(chart, points, seconds) {
  if (!chart.firstChild) chart.append(fromTemplate("chart"));
  const peak = Math.max(0, ...points.map(([, value]) => value));
  setFields(chart, { span: seconds < 1 ? "since now" : `last ${duration(Math.round(seconds))}`, peak: `peak ${count(peak)}` });
  if (points.length < 2) return;
  const first = points[0][0];
  const width = points.at(-1)[0] - first || 1;
  const line = points.map(([time, value]) => `${(100 * (time - first)) / width},${100 - (100 * value) / (peak || 1)}`).join("L");
  chart.querySelector(".line").setAttribute("d", `M${line}`);
  chart.querySelector(".area").setAttribute("d", `M0,100L${line}L100,100Z`);
}

// table takes a class for each column's name, and rows of texts.
function table(className, title, note, columns, rows) {
  const section = fromTemplate("table").firstElementChild;
  const classes = Object.values(columns);
  const cells = (tag, texts) => texts.map((text, i) => element(tag, classes[i], text));
  section.className = className;
  setFields(section, { title, count: note });
  section.querySelector("tr").append(...cells("th", Object.keys(columns)));
  section.querySelector("tbody").append(...rows.map((row) => element("tr", "", ...cells("td", row))));
  section.querySelector("table").hidden = rows.length === 0;
  return section;
}

function keysTable({ name, keys, longest }) {
  const note = `${counted(keys, "key")} in use` + (keys > longest.length ? `, of which the first ${longest.length}` : "");
  const length = (k) => k.waiting + k.blocked;
  const sorted = longest.toSorted((a, b) => length(b) - length(a) || b.running - a.running || a.key.localeCompare(b.key));
  return table("keys", name ? `Longest lines: ${name}` : "Longest lines", note,
    { Key: "", Running: "number", Waiting: "number", Blocked: "number" },
    sorted.map((k) => [k.key, count(k.running), count(k.waiting), count(k.blocked)]));
}

function failuresTable(failures) {
  return table("failures", "Latest failures", "", { Task: "short", Key: "short", Error: "", Ago: "number" },
    failures.map((f) => [orUnnamed(f.name) + (f.attempt > 1 ? `, attempt ${f.attempt}` : ""), f.key, f.error, duration(f.ageSeconds)]));
}

function drawPool(pool) {
  const { card, samples } = pools.get(pool.id);
  const throughput = rates(samples);
  // Tasks in lines do not count against the capacity. The keys are read a moment after the pool.
  const inLines = Math.min(pool.queued, pool.keyed.reduce((sum, keyed) => sum + keyed.waiting, 0));
  const state = pool.paused ? "paused" : pool.state;
  setFields(card, {
    name: orUnnamed(pool.name),
    state,
    throughput: throughput.length ? count(throughput.at(-1)[1]) : "–",
    queued: count(pool.queued),
    queue: [
      inLines > 0 && `${count(inLines)} in keys' lines`,
      pool.queueCap === null ? "unbounded" : `capacity ${count(pool.queueCap)}`,
      pool.blocked > 0 && `${counted(pool.blocked, "submitter")} blocked`,
    ].filter(Boolean).join(", "),
    workers: count(pool.workers),
    sizes: `core ${count(pool.core)}, ${pool.max === null ? "no max" : `max ${count(pool.max)}`}`,
  });
  field(card, "state").className = `badge ${{ running: "good", terminated: "muted" }[state] ?? "warn"}`;
  for (const dd of card.querySelectorAll("[data-counter]")) {
    setText(dd, count(pool[dd.dataset.counter]));
    dd.classList.toggle("zero", pool[dd.dataset.counter] === 0);
  }
  const seconds = samples.at(-1).time - samples[0].time;
  drawChart(card.querySelector(".throughput .chart"), throughput, seconds);
  for (const name of ["queued", "workers"]) {
    drawChart(card.querySelector(`.${name} .chart`), samples.map((s) => [s.time, s[name]]), seconds);
  }
  const tables = card.querySelector(".tables");
  const fresh = [...pool.keyed.map(keysTable), ...(pool.failures.length ? [failuresTable(pool.failures)] : [])];
  setChildren(tables, fresh.map((t, i) => (t.isEqualNode(tables.children[i] ?? null) ? tables.children[i] : t)));
  return card;
}

function recordPools(view) {
  const ids = new Set(view.pools.map((pool) => pool.id));
  for (const id of pools.keys()) if (!ids.has(id)) pools.delete(id);
  for (const pool of view.pools) {
    // A count that has fallen means that the program was restarted.
    if (!pools.has(pool.id) || pool.accepted < pools.get(pool.id).accepted) {
      pools.set(pool.id, { card: fromTemplate("pool").firstElementChild, samples: [], step: 0 });
    }
    pools.get(pool.id).accepted = pool.accepted;
    record(pools.get(pool.id), pool, Date.parse(view.time) / 1000);
  }
}

// Tasks.

let taskRows = new Map(); // by ID, in the order shown

function frameList(frames) {
  const here = frames.findIndex((f) => !f.library);
  return element("ol", "", ...frames.map((f, i) => {
    // Only the last element of a path is shown, but for the innermost frame of the program's own code.
    const short = (path) => path.replace(/^[^[(]*\//, "");
    const li = element("li", f.library ? "library" : i === here ? "here" : "",
      element("span", "", short(f.function)), element("span", "", i === here ? f.location : short(f.location)));
    li.title = `${f.function}\n${f.location}`;
    return li;
  }));
}

async function toggleStack(row, id) {
  const box = row.querySelector(".stack");
  box.hidden = !box.hidden;
  row.querySelector("button").setAttribute("aria-expanded", !box.hidden);
  if (box.hidden) return;
  const say = (text) => element("p", "", text);
  box.replaceChildren(say("Reading the stack"));
  try {
    const { note, stacks } = await ask(`stack=${id}`);
    const heading = stacks.length ? `At ${new Date().toLocaleTimeString()}. ${note}` : "No goroutine was found for the task. Try again.";
    box.replaceChildren(say(heading), ...stacks.map(frameList));
  } catch (error) {
    box.replaceChildren(say(error.message));
  }
}

function drawTasks(view) {
  const isStuck = (task) => view.stuckAfterSeconds > 0 && task.ageSeconds >= view.stuckAfterSeconds;
  const listed = new Set(view.tasks.map((task) => task.id));
  // A task whose stack is open stays after it has ended, so that the stack can be read.
  const rows = new Map([...taskRows].filter(([id, row]) => !listed.has(id) && !row.querySelector(".stack").hidden));
  for (const row of rows.values()) {
    row.className = "ended";
    setFields(row, { mark: "ended" });
  }
  for (const task of view.tasks) {
    let row = taskRows.get(task.id);
    if (!row) {
      row = fromTemplate("task").firstElementChild;
      row.querySelector("button").onclick = () => toggleStack(row, task.id);
    }
    row.className = isStuck(task) ? "stuck" : "";
    setFields(row, {
      name: orUnnamed(task.name), mark: row.className, key: task.key, pool: orUnnamed(task.pool),
      attempt: count(task.attempt), age: duration(task.ageSeconds),
    });
    rows.set(task.id, row);
  }
  taskRows = rows;
  setChildren(byId("tasks"), [...rows.values()]);
  document.querySelector(".heading").hidden = rows.size === 0;

  const more = view.running > view.tasks.length;
  setText(byId("task-count"),
    view.running === 0 ? "none" : more ? `the oldest ${view.tasks.length} of ${count(view.running)}` : `${count(view.running)}, oldest first`);

  const stuck = view.tasks.filter(isStuck).length;
  const howMany = (more && stuck === view.tasks.length ? "At least " : "") + counted(stuck, "task");
  byId("warning").hidden = stuck === 0;
  setText(byId("warning").firstChild, `${howMany} ${stuck === 1 ? "has" : "have"} run for more than ${duration(view.stuckAfterSeconds)}.`);
}

// Refreshing.

let frozen = false;
let problem = ""; // why the last refresh failed

// ask uses an address that is only a query, so the page works under any path and behind any proxy.
async function ask(query, signal) {
  const address = new URL(`?${query}`, location.href);
  address.username = address.password = ""; // fetch refuses them, and the browser sends them anyway
  const response = await fetch(address, { signal });
  if (!response.ok) throw new Error((await response.text()).trim().slice(0, 200) || response.statusText);
  return response.json();
}

function drawStatus() {
  const [className, text] = problem ? ["bad", `No answer, still trying: ${problem}`] : frozen ? ["warn", "Frozen"] : ["good", "Live"];
  byId("status").className = className;
  setText(byId("status"), text);
  document.body.classList.toggle("offline", problem !== "");
}

async function refresh() {
  try {
    const view = await ask("format=json", AbortSignal.timeout(timeoutMillis));
    problem = "";
    recordPools(view);
    if (!frozen) {
      byId("no-pools").hidden = view.pools.length > 0;
      setChildren(byId("pools"), view.pools.map(drawPool));
      drawTasks(view);
    }
  } catch (error) {
    problem = error.message;
  }
  drawStatus();
  setTimeout(refresh, refreshMillis); // after the answer, so that a slow program is not asked faster than it answers
}

byId("freeze").onclick = () => {
  frozen = !frozen;
  byId("freeze").setAttribute("aria-pressed", frozen);
  drawStatus();
};
refresh();
