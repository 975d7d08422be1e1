// Line charts and a histogram, drawn on canvases in the page's colours.

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** Clear a canvas, and return a pen that draws in CSS pixels. */
export function begin(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = colour("card"); // a saved picture needs its own background
  pen.fillRect(0, 0, width, height);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.lineJoin = "round";
  return { pen, width, height };
}

export function stroke(pen, points, tone, width = 1, dash = []) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.strokeStyle = tone;
  pen.lineWidth = width;
  pen.setLineDash(dash);
  pen.stroke();
}

function fill(pen, points, tone, opacity) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.fillStyle = tone;
  pen.globalAlpha = opacity;
  pen.fill();
  pen.globalAlpha = 1;
}

function write(pen, text, x, y, align, tone = colour("faint")) {
  pen.fillStyle = tone;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

/** The least of 1, 2 or 5 times a power of ten that is at least `size`. */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= size);
}

/** Draw the grid, and return the pen with functions from data to pixels. */
function axes(canvas, from, to, most, xLabel, yLabel) {
  const { pen, width, height } = begin(canvas);
  const yStep = roundStep(most / Math.max(3, height / 35));
  const top = Math.ceil(most / yStep) * yStep;
  const x = (value) => 38 + ((value - from) / (to - from)) * (width - 54);
  const y = (value) => height - 20 - (value / top) * (height - 36);
  for (let value = 0; value <= top * 1.001; value += yStep) {
    stroke(pen, [[x(from), y(value)], [x(to), y(value)]], colour("line"));
    write(pen, yLabel(value), x(from) - 7, y(value) + 4, "right");
  }
  const xStep = roundStep(((to - from) * 70) / Math.max(width, 70));
  for (let value = Math.ceil(from / xStep) * xStep; value <= to; value += xStep) {
    write(pen, xLabel(value), x(value), height - 4, "center");
  }
  return { pen, x, y, top };
}

function timeAxes(canvas, history, most, yLabel) {
  const from = history[0]?.seconds ?? 0;
  const to = Math.max(history.at(-1)?.seconds ?? 0, from + 20);
  const chart = axes(canvas, from, to, most, (seconds) => `${seconds} s`, yLabel);
  const curve = (key) => history.filter((s) => s[key] != null).map((s) => [chart.x(s.seconds), chart.y(s[key])]);
  return { ...chart, from, curve };
}

export function drawError(canvas, history, events) {
  const most = Math.max(0.2, ...history.flatMap((sample) => [sample.worst ?? 0, sample.alone ?? 0]));
  const { pen, x, y, top, from, curve } = timeAxes(canvas, history, most, (share) => percent(share, 0));
  fill(pen, [...curve("worst"), ...curve("best").reverse()], colour("together"), 0.14);
  events.filter((event) => event.seconds >= from).forEach((event, count) => {
    const tone = colour(["drift", "detected"].includes(event.kind) ? event.kind : "faint");
    const at = x(event.seconds);
    const side = at > canvas.clientWidth - 80 ? -1 : 1;
    stroke(pen, [[at, y(0)], [at, y(top) - 14]], tone, 1.2, event.kind === "drift" ? [] : [3, 3]);
    // Labels take turns on three lines, since events come in bursts.
    write(pen, event.kind, at + 4 * side, y(top) - 5 + 16 * (count % 3), side > 0 ? "left" : "right", tone);
  });
  stroke(pen, curve("alone"), colour("alone"), 2);
  stroke(pen, curve("error"), colour("together"), 2.5);
}

export function drawTraffic(canvas, history) {
  const most = Math.max(10, ...history.map((sample) => sample.sent));
  const { pen, y, curve } = timeAxes(canvas, history, most, compact);
  for (const [key, tone] of [["sent", "together"], ["dropped", "drift"]]) {
    const points = curve(key);
    if (!points.length) return;
    fill(pen, [[points[0][0], y(0)], ...points, [points.at(-1)[0], y(0)]], colour(tone), 0.14);
    stroke(pen, points, colour(tone), 1.5);
  }
}

export function drawAges(canvas, peers) {
  const ages = peers.filter((peer) => peer.state !== "killed" && peer.age != null).map((peer) => peer.age);
  const step = roundStep(Math.max(20, ...ages) / 30);
  const bins = new Array(Math.floor(Math.max(20, ...ages) / step) + 1).fill(0);
  for (const age of ages) bins[Math.floor(age / step)] += 1;
  const { pen, x, y } = axes(canvas, 0, bins.length * step, Math.max(8, ...bins), compact, compact);
  pen.fillStyle = colour("together");
  bins.forEach((count, bin) => pen.fillRect(x(bin * step) + 1, y(count), x(step) - x(0) - 2, y(0) - y(count)));
}
