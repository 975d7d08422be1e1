// Elements and charts. Strings only ever become text nodes, so a name can never become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const brief = (number) =>
  number.toLocaleString("en", { maximumSignificantDigits: 3, notation: Math.abs(number) < 1e4 ? "standard" : "compact" });
const amount = (number) => (number === null ? "–" : number.toLocaleString("en", { maximumSignificantDigits: 5 }));

function table(head, rows, empty) {
  if (!rows.length) return html("p", { class: "faint" }, empty);
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, line("th", head), rows.map((row) => line("td", row)));
}

// Round values that cover low to high.
function ticks(low, high, count) {
  const rough = (high - low) / count || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step), last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
}

// `lines` maps a CSS class to [x, y] points, and `marks` has [x, text] for vertical lines.
function lineChart(lines, { width, height, xText = brief, yText = brief, marks = [], cover = [0] }) {
  const points = Object.values(lines).flat(), xs = points.map(([x]) => x), ys = [...cover, ...points.map(([, y]) => y)];
  const [left, right] = [Math.min(...xs), Math.max(...xs)], levels = ticks(Math.min(...ys), Math.max(...ys), height / 45);
  const across = (x) => 40 + ((x - left) / (right - left || 1)) * (width - 48);
  const down = (y) => height - 20 - ((y - levels[0]) / (levels.at(-1) - levels[0])) * (height - 36);
  const rule = (x1, y1, x2, y2) => svg("line", { x1, y1, x2, y2 });
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  return svg(
    "svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
    levels.flatMap((y) => [rule(40, down(y), width - 8, down(y)), text(35, down(y) + 4, "end", yText(y))]),
    [[left, "start"], [(left + right) / 2, "middle"], [right, "end"]].map(([x, anchor]) =>
      text(across(x), height - 4, anchor, xText(x))),
    marks.filter(([x]) => x >= left && x <= right).map(([x, words]) =>
      svg("g", { class: "mark" }, rule(across(x), 14, across(x), height - 20), text(across(x), 10, "middle", words))),
    Object.entries(lines).map(([name, line]) =>
      line.length === 1
        ? svg("circle", { class: name, cx: across(line[0][0]), cy: down(line[0][1]), r: 3 })
        : svg("polyline", { class: name, points: line.map(([x, y]) => `${across(x)},${down(y)}`).join(" ") })),
  );
}

// A bar to the left or right of zero for each [name, value], the largest first.
function bars(entries, most, text) {
  const shown = entries.toSorted((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const largest = Math.abs(shown[0][1]) || 1;
  return html("div", { class: "bars" }, shown.slice(0, most).flatMap(([name, value]) => {
    const size = (50 * Math.abs(value)) / largest;
    const style = `width: ${size}%; margin-left: ${value < 0 ? 50 - size : 50}%`;
    return [
      html("span", {}, String(name)),
      html("span", {}, html("i", { style, class: value > 0 ? "up" : "" })),
      html("span", { class: "figure" }, (value > 0 ? "+" : "") + text(value)),
    ];
  }));
}
