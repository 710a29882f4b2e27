"use strict";

const COLOURS = 8; // in style.css
const MARGIN = { left: 58, right: 14, top: 8, bottom: 22 };
const FONT = "11px system-ui, sans-serif";
const DASHES = [[], [6, 4], [2, 3], [8, 3, 2, 3]];

const runs = JSON.parse(document.getElementById("runs").textContent);
const charts = [];
// All charts show the same updates.
const view = { zoom: null, pointer: null, dragFrom: null };

// Text goes in as text nodes, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function lineOf(run, series, set = "", dash = 0) {
  const steps = series.steps ?? series.values.map((_, i) => series.first + i);
  return { run: runs.indexOf(run), set, dash: DASHES[dash % DASHES.length], steps, values: series.values };
}

function shown(value, digits) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-2 || size >= 1e9)) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

// Round numbers from `low` to `high`, about `count` of them.
function ticks(low, high, count, leastGap = 0) {
  const rough = Math.max((high - low) / count, leastGap);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.max(Math.floor(high / gap) - first + 1, 0) }, (_, i) => (first + i) * gap || 0);
}

function logTicks(low, high) {
  if (high - low < 1) return ticks(10 ** low, 10 ** high, 5).filter((value) => value > 0);
  if (high - low >= 3) return ticks(low, high, 5, 1).map((power) => 10 ** power);
  const values = ticks(Math.floor(low), high, 3, 1).flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power));
  return values.filter((value) => value >= 10 ** low && value <= 10 ** high);
}

// The first index whose step is at least `step`.
function indexFrom(steps, step) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle] < step) low = middle + 1;
    else high = middle;
  }
  return low;
}

function shownUpdates() {
  const last = Math.max(1, ...charts.flatMap((chart) => chart.lines.map((line) => line.steps.at(-1))));
  return view.zoom ?? [0, last];
}

// Points that share a few pixels become their mean and their range, so that no spike is lost.
function columnsOf(line, [from, to], count, scaled) {
  const columns = [];
  const end = Math.min(indexFrom(line.steps, to) + 1, line.steps.length);
  for (let i = Math.max(indexFrom(line.steps, from) - 1, 0); i < end; i++) {
    const value = line.values[i] === null ? NaN : scaled(line.values[i]);
    if (!Number.isFinite(value)) continue;
    const place = Math.floor(((line.steps[i] - from) / (to - from)) * count);
    if (columns.at(-1)?.place !== place) columns.push({ place, points: 0, step: 0, mean: 0, low: value, high: value });
    const column = columns.at(-1);
    column.points++;
    column.step += (line.steps[i] - column.step) / column.points;
    column.mean += (value - column.mean) / column.points;
    column.low = Math.min(column.low, value);
    column.high = Math.max(column.high, value);
  }
  return columns;
}

class Chart {
  constructor(title, lines, { wide = false, fromZero = false } = {}) {
    Object.assign(this, { lines, fromZero, left: MARGIN.left, canvas: element("canvas"), readout: element("output") });
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `${title} by update`);
    this.log = element("input", { type: "checkbox", onchange: () => this.draw() });
    const caption = element("figcaption", {}, element("h2", {}, title), this.readout, element("label", {}, this.log, " log"));
    this.figure = element("figure", { className: wide ? "wide" : "" }, caption, this.canvas);

    this.canvas.onpointermove = (event) => update({ pointer: this.stepAt(event) });
    this.canvas.onpointerleave = () => update({ pointer: null, dragFrom: null });
    this.canvas.onpointerdown = (event) => update({ dragFrom: this.stepAt(event) });
    this.canvas.ondblclick = () => update({ zoom: null });
    this.canvas.onpointerup = (event) => {
      const ends = [view.dragFrom ?? this.stepAt(event), this.stepAt(event)].sort((a, b) => a - b);
      const isDrag = ends[1] - ends[0] >= 2 && this.x(ends[1]) - this.x(ends[0]) > 4;
      update({ zoom: isDrag ? ends : view.zoom, dragFrom: null });
    };
  }

  get width() { return this.canvas.clientWidth - this.left - MARGIN.right; }
  get height() { return this.canvas.clientHeight - MARGIN.top - MARGIN.bottom; }
  x(step) { return this.left + ((step - this.updates[0]) / (this.updates[1] - this.updates[0])) * this.width; }
  y(value) { return MARGIN.top + ((this.high - value) / (this.high - this.low)) * this.height; }

  stepAt(event) {
    const share = Math.min(Math.max((event.offsetX - this.left) / this.width, 0), 1);
    return Math.round(this.updates[0] + share * (this.updates[1] - this.updates[0]));
  }

  // Only when what is shown has changed, since it reads every point.
  measure() {
    this.updates = shownUpdates();
    const key = [this.updates, this.canvas.clientWidth, this.log.checked].join();
    if (key === this.measured) return;
    this.measured = key;
    const scaled = this.log.checked ? Math.log10 : (value) => value;
    this.columns = this.lines.map((line) => columnsOf(line, this.updates, this.width / 2, scaled));
    const all = this.columns.flat();
    const fromZero = this.fromZero && !this.log.checked;
    const low = all.reduce((least, column) => Math.min(least, column.low), fromZero ? 0 : all[0]?.low ?? 0);
    const high = all.reduce((most, column) => Math.max(most, column.high), low);
    const room = 0.05 * (high - low || Math.abs(high) || 1);
    [this.low, this.high] = [fromZero ? 0 : low - room, high + room];
    this.levels = this.log.checked ? logTicks(this.low, this.high) : ticks(this.low, this.high, 5);
    const pen = Object.assign(this.canvas.getContext("2d"), { font: FONT });
    this.left = Math.max(MARGIN.left, ...this.levels.map((value) => Math.ceil(pen.measureText(shown(value, 4)).width) + 10));
  }

  draw() {
    this.measure();
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.drawAxes(pen, colour);
    pen.beginPath();
    pen.rect(this.left - 4, 0, this.width + 8, MARGIN.top + this.height + 4);
    pen.clip();
    this.lines.forEach((line, i) => this.drawLine(pen, line, this.columns[i], colour(`c${line.run % COLOURS}`)));

    pen.fillStyle = colour("faint");
    if (view.pointer !== null) {
      const [from, to] = [this.x(view.dragFrom ?? view.pointer), this.x(view.pointer)];
      pen.globalAlpha = from === to ? 0.8 : 0.2;
      pen.fillRect(from, MARGIN.top, to - from || 1, this.height);
    }
    this.readout.replaceChildren(...this.readings());
  }

  drawAxes(pen, colour) {
    pen.font = FONT;
    pen.textAlign = "right";
    for (const value of this.levels) {
      const y = Math.round(this.y(this.log.checked ? Math.log10(value) : value));
      pen.fillStyle = colour("line");
      pen.fillRect(this.left, y, this.width, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(shown(value, 4), this.left - 8, y + 4);
    }
    pen.textAlign = "center";
    for (const step of ticks(...this.updates, this.width / 100, 1)) {
      const text = step.toLocaleString("en");
      const x = Math.min(this.x(step), this.canvas.clientWidth - pen.measureText(text).width / 2);
      pen.fillText(text, x, MARGIN.top + this.height + 17);
    }
  }

  drawLine(pen, line, columns, colour) {
    pen.fillStyle = pen.strokeStyle = colour;
    pen.globalAlpha = 0.6;
    for (const step of runs[line.run].resumes) {
      for (let y = 0; y < this.height; y += 6) pen.fillRect(this.x(step), MARGIN.top + y, 1, 2);
    }
    pen.globalAlpha = 0.25;
    for (const { step, low, high } of columns) pen.fillRect(this.x(step) - 1, this.y(high), 2, this.y(low) - this.y(high));

    pen.globalAlpha = 1;
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    pen.setLineDash(line.dash);
    pen.beginPath();
    for (const { step, mean } of columns) pen.lineTo(this.x(step), this.y(mean));
    pen.stroke();
    for (const { step, mean } of columns.length <= 40 ? columns : []) {
      pen.beginPath();
      pen.arc(this.x(step), this.y(mean), 2.5, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  // Each line's latest value at the pointer, or at its end.
  readings() {
    const parts = this.lines.map((line) => {
      const index = indexFrom(line.steps, (view.pointer ?? Infinity) + 1) - 1;
      const value = index < 0 ? "–" : line.values[index] === null ? "not finite" : shown(line.values[index], 4);
      return element("span", { className: `run c${line.run % COLOURS}`, title: runs[line.run].name }, `${line.set} ${value}`);
    });
    return view.pointer === null ? parts : [`update ${view.pointer.toLocaleString("en")}`, ...parts];
  }
}

function update(changes = {}) {
  Object.assign(view, changes);
  for (const chart of charts) chart.draw();
}

function addChart(title, lines, options) {
  const drawn = lines.filter((line) => line.steps.length > 0);
  if (drawn.length > 0) charts.push(new Chart(title, drawn, options));
}

const linesOf = (name) => runs.map((run) => lineOf(run, run[name]));
const evaluations = runs.flatMap((run) => run.evaluations.map(([set, series], i) => lineOf(run, series, set, i)));
addChart("Loss", linesOf("loss"), { wide: evaluations.length > 0 });
addChart("Evaluation loss", evaluations);
for (const title of new Set(runs.flatMap((run) => Object.keys(run.more)))) {
  addChart(title, runs.flatMap((run) => (run.more[title] ?? []).map(([name, series], i) => lineOf(run, series, name, i))));
}
addChart("Learning rate", linesOf("lr"), { fromZero: true });
addChart("Gradient norm", linesOf("norm"), { fromZero: true });
addChart("Tokens per second", linesOf("speed"), { fromZero: true });
addChart("Busiest expert's tokens over the mean", linesOf("load"), { fromZero: true });
addChart("Share of experts with no token", linesOf("idle"), { fromZero: true });
addChart("Balancing loss", linesOf("balancing"));

const hint = "Drag to zoom, and double-click to go back. A band is the range of the updates that share a point; a dotted line is a resume.";
if (charts.length > 0) document.getElementById("charts").append(...charts.map((chart) => chart.figure), element("p", {}, hint));
addEventListener("resize", () => update());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => update());
update();
