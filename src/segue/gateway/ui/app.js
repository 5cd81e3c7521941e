// Everything from the server is put in as text, never as markup.
const $ = (id) => document.getElementById(id);
const COLOURS = ["#4f6bed", "#e8873a", "#2fa58b", "#c957a8", "#8a63d2", "#c9a227", "#3aa0d8"];
const OTHERS = "#98a0ae";
const colour = (rank) => COLOURS[rank] ?? OTHERS;
// A browser refuses to fetch an address that holds a password, as the page's own may.
const root = location.origin + location.pathname.replace(/\/ui\/?$/, "");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 2, roundingPriority: "morePrecision" });
const dollars = (v) => (v == null ? "unknown" : v && v < 0.1 ? money.format(v) : `$${v.toFixed(2)}`);
const seconds = (v) => (v == null ? "–" : v < 1 ? `${Math.round(v * 1000)} ms` : `${v.toFixed(1)} s`);
const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
const count = (v) => v.toLocaleString("en");
const spend = (total) => dollars(total.cost) + (total.unpriced ? ` + ${count(total.unpriced)} unpriced` : "");
const badge = (text, good) => element("span", `badge ${good ? "good" : "bad"}`, text);

function table(id, heads, rows, empty) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  $(id).replaceChildren(...(rows.length ? [line("th", heads), ...rows.map((row) => line("td", row))] : [line("td", [empty])]));
}

/** The periods of the span, the oldest first, named as the server names them. */
function periods(since) {
  const [step, length] = since === "24h" ? [3600e3, 24] : [86400e3, parseInt(since)];
  return Array.from({ length: length + 1 }, (_, n) => {
    const time = new Date(Date.now() - (length - n) * step).toISOString();
    return since === "24h" ? `${time.slice(0, 10)} ${time.slice(11, 13)}:00` : time.slice(0, 10);
  });
}

/** Draws axes, then has `draw` add marks with the functions that place a period and a value. */
function chart(id, names, top, format, draw) {
  const width = 410 / names.length;
  const x = (n) => 62 + (n + 0.5) * width;
  const y = (value) => 145 - (135 * value) / (top || 1);
  const marks = [0, 0.5, 1].flatMap((share) => [
    shape("line", { x1: 62, x2: 472, y1: 145 - 135 * share, y2: 145 - 135 * share, class: "grid" }),
    shape("text", { x: 56, y: 149 - 135 * share, "text-anchor": "end" }, top || !share ? format(top * share) : ""),
  ]);
  const every = Math.ceil(names.length / 6);
  names.forEach((name, n) => {
    if (n % every === 0) marks.push(shape("text", { x: x(n), y: 163, "text-anchor": "middle" }, name.length > 10 ? `${name.slice(11)}Z` : name.slice(5)));
  });
  $(id).replaceChildren(...marks, ...draw(x, y, width));
}

function charts(series, ranks, by, period, since) {
  const names = periods(since);
  const points = series
    .map((total) => ({ ...total, n: names.indexOf(total.group[period]), rank: ranks.get(total.group[by]) }))
    .filter((point) => point.n >= 0)
    .sort((a, b) => a.rank - b.rank || a.n - b.n);
  const tip = (point, value) => shape("title", {}, `${point.group[by] ?? "(none)"}, ${names[point.n]} UTC: ${value}`);
  const stacked = names.map(() => 0);
  for (const point of points) point.top = stacked[point.n] += point.cost;
  chart("spend", names, Math.max(...stacked), dollars, (x, y, width) =>
    points.map((p) => shape("rect", { x: x(p.n) - width * 0.4, width: width * 0.8, y: y(p.top), height: y(0) - y(p.cost), fill: colour(p.rank) }, tip(p, dollars(p.cost)))),
  );
  const timed = points.filter((point) => point.p50 != null && point.rank < COLOURS.length);
  chart("latency", names, Math.max(0, ...timed.map((point) => point.p50)), seconds, (x, y) => [
    ...COLOURS.map((stroke, rank) => shape("polyline", { stroke, points: timed.filter((p) => p.rank === rank).map((p) => `${x(p.n)},${y(p.p50)}`).join(" ") })),
    ...timed.map((p) => shape("circle", { cx: x(p.n), cy: y(p.p50), r: 2.2, fill: colour(p.rank) }, tip(p, seconds(p.p50)))),
  ]);
}

function show({ total: [all], groups, series, health, calls, models }, by, period, since) {
  const totals = {
    Spend: all ? spend(all) : dollars(0),
    Attempts: count(all?.attempts ?? 0),
    Errors: percent(all?.errors, all?.attempts),
    "Cache hits": percent(all?.usage.cache_read, all?.usage.input),
    "p95 latency": seconds(all?.p95),
  };
  $("totals").replaceChildren(...Object.entries(totals).map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
  charts(series, new Map(groups.map((total, rank) => [total.group[by], rank])), by, period, since);
  const dot = (rank) => shape("svg", { viewBox: "0 0 2 2", class: "dot" }, shape("circle", { cx: 1, cy: 1, r: 1, fill: colour(rank) }));
  table("groups", [by, "Spend", "Attempts", "Errors", "Tokens in", "Tokens out", "p50", "p95"], groups.slice(0, 20).map((t, rank) => [
    element("span", "", dot(rank), t.group[by] ?? "(none)"), spend(t), count(t.attempts), percent(t.errors, t.attempts),
    count(t.usage.input), count(t.usage.output), seconds(t.p50), seconds(t.p95),
  ]), "No calls in this span yet.");
  table("health", ["Instance", "State", "In flight", "Queued", "First output", "Errors"], health.map((s) => [
    s.instance, badge(s.state === "closed" ? "healthy" : `${s.cause}, ${s.state === "open" ? `back in ${seconds(s.retry_in)}` : "probing"}`, s.state === "closed"),
    s.in_flight, s.queued, seconds(s.latency), percent(s.error_rate, 1),
  ]), "No instance has been called yet.");
  table("calls", ["Time", "Model", "Try", "Outcome", "User", "Cost", "Latency", "Changes"], calls.toReversed().map((c) => [
    new Date(c.time * 1000).toLocaleTimeString("en-GB"), c.model, c.number, badge(c.outcome, !c.error), c.user ?? c.key ?? "", dollars(c.cost), seconds(c.latency),
    element("span", "notes", [c.error, ...c.changes.map((change) => change.detail)].filter(Boolean).join("; ")),
  ]), "None yet.");
  if ($("models").children.length !== models.length) $("models").replaceChildren(...models.map((name) => new Option(name)));
  if (!$("model").value && document.activeElement !== $("model")) $("model").value = models[0] ?? "";
}

async function fetched(path, options) {
  const response = await fetch(root + path, options);
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function refresh() {
  const by = $("by").value, since = $("since").value, period = since === "24h" ? "hour" : "day";
  try {
    show(await (await fetched(`/ui/figures?${new URLSearchParams({ by, since, period })}`)).json(), by, period, since);
    $("problem").textContent = "";
  } catch (problem) {
    $("problem").textContent = problem.message;
  }
}

let messages = [];

function say(className, ...children) {
  const item = element("li", className, ...children);
  $("talk").append(item);
  $("talk").scrollTop = $("talk").scrollHeight;
  return item;
}

async function send(event) {
  event.preventDefault();
  const question = { role: "user", content: $("text").value };
  if (!question.content.trim() || $("send").disabled) return;
  const asked = say("user", question.content);
  $("text").value = "";
  $("send").disabled = $("clear").disabled = true;
  try {
    const body = JSON.stringify({ model: $("model").value, messages: [...messages, question] });
    const response = await fetched("/v1/chat/completions", { method: "POST", headers: { "content-type": "application/json" }, body });
    const { message } = (await response.json()).choices[0], cost = response.headers.get("x-segue-cost");
    messages.push(question, message);
    const changes = JSON.parse(response.headers.get("x-segue-changes") ?? "[]").map((change) => element("small", "change", change));
    say("assistant", element("small", "", `${response.headers.get("x-segue-model")} · ${dollars(cost && Number(cost))}`), message.content ?? "", ...changes);
  } catch (problem) {
    asked.remove();
    $("text").value ||= question.content;
    say("failure", problem.message);
  }
  $("send").disabled = $("clear").disabled = false;
  refresh();
}

$("chat").onsubmit = send;
$("text").onkeydown = (event) => {
  // Enter also confirms a word in an input method, as for Chinese.
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
};
$("clear").onclick = () => {
  messages = [];
  $("talk").replaceChildren();
};
// The list offers only what matches the field's text, so the field is emptied while it is chosen from.
$("model").onfocus = ({ target }) => ([target.placeholder, target.value] = [target.value, ""]);
$("model").onblur = ({ target }) => (target.value ||= target.placeholder);
$("by").onchange = $("since").onchange = refresh;
setInterval(() => document.hidden || refresh(), 10e3);
refresh();
