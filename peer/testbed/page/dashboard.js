// Polls the testbed, shows what it finds, and wires up the controls.

import { compact, drawAges, drawError, drawTraffic, percent } from "./charts.js";
import { drawOverlay } from "./overlay.js";

const POLL_MS = 500;
const PAGE_SIZE = 7;

const $ = (id) => document.getElementById(id);
const whole = (count) => count?.toLocaleString("en") ?? "–";
const view = { chosen: 0, page: 0, sort: "index", descending: false };
let state = null;
let example = null;
let peerAt = () => undefined;

/** GET a route, or POST `body` to it. Throws the server's own message. */
async function ask(route, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, request);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function notify(text) {
  $("notice").hidden = !text;
  $("notice").textContent = text ?? "";
}

function showFigures() {
  const now = state.history.at(-1);
  $("title").textContent = state.title;
  if (!now) return;
  $("error").textContent = percent(now.error);
  $("alone").textContent = percent(now.alone);
  $("online").textContent = `${whole(now.online)} of ${whole(state.peers.length)}`;
  $("messages").textContent = compact(Math.round(now.sent));
  $("dropped").textContent = percent(now.sent ? now.dropped / now.sent : 0, 0);
  $("cycles").textContent = percent(now.cycles_achieved, 0);
}

function showControls() {
  const [least, most] = state.delay;
  // A slider that is being dragged is ahead of the server.
  if (!$("drop").matches(":active")) $("drop").value = state.drop;
  if (!$("delay").matches(":active")) $("delay").value = most;
  $("drop-value").value = `${percent(state.drop, 0)} of messages`;
  $("delay-value").value = most ? `${least} to ${most} cycles` : "none";
  const split = state.peers.some((peer) => peer.side);
  $("split").disabled = split;
  $("heal").disabled = !split;
  $("kill").disabled = state.peers.every((peer) => peer.state === "killed");
  $("revive").disabled = state.peers.every((peer) => peer.state !== "killed");
  const event = state.events.at(-1);
  $("last-event").textContent = event ? `${event.seconds.toFixed(0)} s: ${event.text}` : "";
}

function sortedPeers() {
  const key = (peer) => peer[view.sort] ?? -1;
  const sign = view.descending ? -1 : 1;
  return state.peers.toSorted((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
}

function showPeers() {
  const pages = Math.max(1, Math.ceil(state.peers.length / PAGE_SIZE));
  view.page = (view.page + pages) % pages;
  $("page").textContent = `page ${view.page + 1} of ${pages}`;
  $("chosen").textContent = view.chosen;
  const shown = sortedPeers().slice(view.page * PAGE_SIZE, (view.page + 1) * PAGE_SIZE);
  // Rows are reused, so a click or the keyboard's focus survives the next poll.
  [...$("peers").rows].forEach((row, rank) => {
    const peer = shown[rank];
    row.hidden = !peer;
    if (!peer) return;
    Object.assign(row.dataset, { index: peer.index, state: peer.state });
    row.classList.toggle("chosen", peer.index === view.chosen);
    [peer.index, peer.state, peer.url, percent(peer.error), whole(peer.age), whole(peer.rows), whole(peer.view)]
      .forEach((text, column) => (row.cells[column].textContent = text));
    row.querySelector("button").textContent = peer.state === "killed" ? "Revive" : "Kill";
  });
}

function show() {
  if (!state) return;
  showFigures();
  showControls();
  showPeers();
  drawError($("error-chart"), state.history, state.events);
  drawTraffic($("traffic-chart"), state.history);
  drawAges($("age-chart"), state.peers);
  peerAt = drawOverlay($("overlay"), state.peers, view.chosen);
}

function look(change) {
  Object.assign(view, change);
  show();
}

async function refresh() {
  try {
    state = await ask("state");
  } catch {
    return notify("The testbed has stopped. This is the last that it showed.");
  }
  notify(state.warning);
  show();
  // After a drift the example's label is out of date. A row that the user has edited stays.
  if (!example || (example.drifts < state.drifts && example.text === $("row").value)) await loadExample();
}

async function control(name, settings = {}) {
  try {
    await ask(`control/${name}`, settings);
    await refresh();
  } catch (error) {
    $("last-event").textContent = error.message;
  }
}

async function loadExample() {
  const shorten = (_, cell) => (typeof cell === "number" && cell % 1 ? Number(cell.toPrecision(4)) : cell);
  example = await ask("example");
  $("row").value = example.text = JSON.stringify(example.row, shorten).replaceAll(',"', ', "');
  $("answer").textContent = "";
}

async function predict() {
  try {
    const text = $("row").value;
    const answer = await ask("predict", { peer: view.chosen, row: JSON.parse(text) });
    const said = answer.values
      ? `${compact(answer.values[0])}, with a 90% interval of ${answer.intervals[0].map(compact).join(" to ")}`
      : `“${answer.labels[0]}”, ${percent(Math.max(...answer.probabilities[0]), 0)} sure`;
    const current = example.label !== null && text === example.text && example.drifts === state.drifts;
    const truth = answer.values ? `value is ${compact(example.label)}` : `label is “${example.label}”`;
    $("answer").textContent = `Peer ${view.chosen} says ${said}.${current ? ` The true ${truth}.` : ""}`;
  } catch (error) {
    $("answer").textContent = error.message;
  }
}

for (let rank = 0; rank < PAGE_SIZE; rank++) {
  const row = $("peers").insertRow();
  row.hidden = true;
  for (const _ of document.querySelectorAll("th")) row.insertCell();
  row.onclick = () => look({ chosen: Number(row.dataset.index) });
  row.lastChild.appendChild(document.createElement("button")).onclick = (event) => {
    event.stopPropagation();
    control(row.dataset.state === "killed" ? "revive" : "kill", { peers: [Number(row.dataset.index)] });
  };
}
for (const button of document.querySelectorAll("[data-sort]")) {
  button.onclick = () => {
    const { sort } = button.dataset;
    look({ sort, descending: sort === view.sort && !view.descending, page: 0 });
    document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    button.parentElement.ariaSort = view.descending ? "descending" : "ascending";
  };
}
for (const name of ["drift", "kill", "revive", "split", "heal"]) $(name).onclick = () => control(name);
$("drop").onchange = () => control("drop", { share: $("drop").valueAsNumber });
$("delay").onchange = () => control("delay", { most: $("delay").valueAsNumber });
$("previous").onclick = () => look({ page: view.page - 1 });
$("next").onclick = () => look({ page: view.page + 1 });
$("overlay").onclick = (event) => {
  const chosen = peerAt(event.offsetX, event.offsetY);
  if (chosen === undefined) return;
  look({ chosen, page: Math.floor(sortedPeers().findIndex((peer) => peer.index === chosen) / PAGE_SIZE) });
};
$("predict").onclick = predict;
$("another").onclick = loadExample;
$("save-picture").onclick = (event) =>
  Object.assign(event.target, { download: "run.png", href: $("error-chart").toDataURL() });
addEventListener("resize", show);

for (;;) {
  if (!document.hidden) await refresh().catch(console.error);
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
