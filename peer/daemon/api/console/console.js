// The console. It reads its own page again every few seconds, since a browser's password opens only that.

const REFRESH_MS = 3000, MOST_CURVES = 24, MOST_BARS = 12;
const MODELS = ["site", "shared", "alone"];
const $ = (id) => document.getElementById(id);
const page = location.origin + location.pathname;
let data = JSON.parse($("data").textContent);
let token = null; // in memory only
let curves = null; // the answer of /v1/columns
const drawn = new Map();

const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
const decimal = (number) => (number === null ? "–" : number.toFixed(3));
// Contributions are in log-odds, or in a target's own unit.
const effect = data.target === null ? (number) => number.toFixed(2) : brief;
// The figures of quality, with their titles. The first two have a history.
const FIGURES = data.target === null
  ? { error: ["Error", percent], log_loss: ["Log loss", decimal], auc: ["AUC", decimal], average_precision: ["Average precision", decimal] }
  : { rmse: ["RMSE", amount], mae: ["MAE", amount], coverage: ["Coverage", percent] };
const count = (number) => html("span", { class: "figure" }, number.toLocaleString("en"));
const tag = (word) => html("span", { class: `tag ${word}` }, word);
const moment = (time) => new Date(time).toLocaleString("sv"); // as 2024-01-31 09:30:00
const when = (iso) => html("time", { datetime: iso }, moment(iso));

function say(text) {
  $("message").textContent = text;
  $("message").hidden = !text;
}

async function call(path, body) {
  if (!token) throw new Error("Unlock the console with the peer's token first.");
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(new URL(path, page), { ...request, headers: { Authorization: `Bearer ${token}` } });
  const answer = await response.json();
  if (response.ok) return answer;
  if (response.status === 401) token = null;
  const advice = {
    401: "That is not this peer's token.",
    403: "A peer takes this from a browser only at localhost. Use an SSH tunnel, or the driftpeer command.",
  };
  throw new Error(advice[response.status] ?? answer.error);
}

// An event handler that shows what goes wrong, and then the peer's new state.
const acting = (action) => async (event) => {
  event.preventDefault();
  say("");
  await action().catch((error) => say(error.message));
  await refresh();
};

function button(text, path, body, question) {
  const made = html("button", token ? {} : { disabled: "", title: "Needs the token" }, text);
  made.onclick = acting(async () => (!question || confirm(question)) && call(path, body));
  return made;
}

// Only what has changed is drawn again, so that focus and selections last.
function draw(id, inputs, make) {
  const key = JSON.stringify([inputs, Boolean(token)]);
  if (drawn.get(id) !== key) $(id).replaceChildren(...[make()].flat());
  drawn.set(id, key);
}

function quality() {
  const { history } = data.quality, measure = $("measure").value;
  if (!history.length) return html("p", { class: "faint" }, "No labelled row has met a model at this site yet.");
  // Along the rows, since labels often come in bursts. The axis gives their times.
  let rows = 0;
  const places = history.map((point) => (rows += point.rows));
  const line = (name) => history.flatMap((point, at) => (point[name] ? [[places[at], point[name][measure]]] : []));
  const chart = lineChart(Object.fromEntries(MODELS.toReversed().map((name) => [name, line(name)])), {
    width: Math.min($("quality").clientWidth, 800), height: 220,
    xText: (x) => moment(history[places.findIndex((place) => place >= x)].time),
    yText: measure === "error" ? (share) => `${brief(100 * share)}%` : brief,
    marks: data.events.filter((event) => event.kind === "drift" && event.time >= history[0].time)
      .map((event) => [places[history.findLastIndex((point) => point.time <= event.time)], "drift"]),
  });
  const row = (title, figure) => [title, ...MODELS.map((name) => figure(data.quality[name]))];
  return [chart, table(["", ...MODELS.map((name) => html("b", { class: name }, name))], [
    row("Latest rows", (model) => count(model.rows)),
    ...Object.entries(FIGURES).map(([name, [title, text]]) => row(title, (model) => html("span", { class: "figure" }, text(model[name])))),
    ...data.classes.slice(0, MOST_BARS).map((name) => row(`Recall of ${name}`, (model) => percent(model.recall[name]))),
  ])];
}

function sites() {
  const actions = (site) => [
    site.self && site.held ? button("Release", "v1/sites/release", {}, "Share the rows that conflict with the cluster?") : "",
    " ",
    site.state === "excluded"
      ? button("Include", "v1/sites/include", { name: site.id })
      : button("Exclude", "v1/sites/exclude", { name: site.id }, `Exclude ${site.name} at every peer?`),
  ];
  return table(["Name", "State", "Rows", "Held", "Updated", ""], data.sites.map((site) => [
    site.self ? html("b", { title: "This site" }, site.name) : site.name,
    tag(site.state), count(site.rows), count(site.held), when(site.updated), actions(site),
  ]), "No site has shared rows yet.");
}

function versions() {
  return table(["Version", "Since", "Rows", "", ""], data.versions.toReversed().map(({ version, time, age }) => [
    html("code", {}, version), when(time), count(age),
    version === data.pinned ? tag("pinned") : version === data.serving ? tag("serving") : "",
    version === data.pinned ? button("Unpin", "v1/pin", { version: null }) : button("Pin", "v1/pin", { version }),
  ]), "There is no model yet.");
}

function events() {
  const rows = data.events.toReversed().map((e) => [when(e.time), tag(e.kind), e.sites.join(", "), e.text]);
  return table(["Time", "Event", "Sites", "What"], rows, "No drift, held row, pin or exclusion so far.");
}

function columns() {
  const shown = curves.columns.slice(0, MOST_CURVES), curve = (column) => column.curves[data.target ?? $("class").value];
  const cover = [0, ...shown.filter((column) => column.kind === "number").flatMap(curve)]; // one scale for all
  return shown.map((column) => {
    // The buckets that other values share come last, and mostly hold noise.
    const listed = data.columns.find(({ name }) => name === column.name).values?.length;
    const points = column.values.slice(0, listed).map((value, at) => [value, curve(column)[at]]);
    return html("figure", {},
      html("figcaption", {}, column.name, " ", html("small", {}, effect(column.importance))),
      column.kind === "number" ? lineChart({ site: points }, { width: 280, height: 110, cover }) : bars(points, 5, effect));
  });
}

async function explain() {
  const cell = (column, text) => (text === "" ? null : column.kind === "number" ? Number(text) : text);
  const inputs = $("cells").querySelectorAll("input");
  const row = Object.fromEntries(data.columns.map((column, at) => [column.name, cell(column, inputs[at].value)]));
  const answer = await call("v1/explain", { rows: [row] });
  const [base] = [answer.base].flat();
  const [prediction, doubt, meaning] = data.target === null
    ? [answer.labels[0], `with ${percent(Math.max(...answer.probabilities[0]))}`,
      `towards ${answer.toward[0]}, in log-odds, from a base of ${effect(base)}`]
    : [amount(answer.values[0]), `with a 90% interval of ${answer.intervals[0].map(amount).join(" to ")}`,
      `on ${data.target}, from a base of ${amount(base)}`];
  $("answer").replaceChildren(
    html("p", {}, html("b", {}, prediction), `, ${doubt}, by version `, html("code", {}, answer.model.version)),
    bars(Object.entries(answer.contributions[0]), MOST_BARS, effect),
    html("small", {}, `Each column's push ${meaning}.`),
  );
}

function show() {
  draw("quality", [data.quality, data.events, $("measure").value], quality);
  draw("sites", data.sites.map((site) => ({ ...site, updated: site.updated.slice(0, 19) })), sites);
  draw("versions", [data.versions, data.pinned, data.serving], versions);
  draw("events", data.events, events);
  if (curves) draw("columns", [curves, $("class").value], columns);
  $("unlock").style.display = token ? "none" : "";
}

async function refresh() {
  try {
    const response = await fetch(page);
    if (!response.ok) throw new Error(`status ${response.status}`);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    data = JSON.parse(fresh.getElementById("data").textContent);
    for (const id of ["banner", "counters"]) $(id).replaceWith(fresh.getElementById(id));
  } catch (error) {
    $("banner").replaceChildren(html("p", { class: "bad" }, `The peer does not answer (${error.message}).`));
  }
  if (token && data.serving && curves?.model.version !== data.serving) {
    curves = await call("v1/columns").catch((error) => say(error.message));
  }
  show();
}

$("cells").append(...data.columns.map((column, at) => {
  const choices = column.kind === "boolean" ? ["true", "false"] : (column.values ?? []);
  const kind = column.kind === "number" ? { type: "number", step: "any" } : { list: `choices-${at}` };
  return html("label", {}, column.name, html("input", { ...kind, placeholder: "missing" }),
    html("datalist", { id: `choices-${at}` }, choices.map((value) => html("option", { value }))));
}));
$("class").append(...data.classes.slice(data.classes.length === 2 ? 1 : 0).map((value) => html("option", { value }, value)));
$("class").hidden = data.classes.length <= 2;
$("measure").append(...Object.entries(FIGURES).slice(0, 2).map(([value, [title]]) => html("option", { value }, title)));
$("score").textContent = data.target ?? "the log-odds";
$("class").onchange = $("measure").onchange = show;
$("ask").onsubmit = acting(explain);
$("unlock").onsubmit = acting(async () => {
  [token, $("token").value] = [$("token").value.trim(), ""];
  if (data.serving) curves = await call("v1/columns");
});
$("forget").onsubmit = acting(async () => {
  const ids = $("ids").value.split("\n").map((id) => id.trim()).filter(Boolean);
  if (!confirm(`Erase the rows of ${ids.length} ids? This cannot be undone.`)) return;
  const { forgotten, unknown, warning } = await call("v1/forget", { ids });
  $("forgotten").textContent = `${forgotten} forgotten, ${unknown.length} unknown${warning ? `; ${warning}` : ""}`;
  $("ids").value = unknown.join("\n");
});
show();
(async function follow() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh();
  follow();
})();
