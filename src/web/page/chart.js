// Draws the timeline: mean utilization, a lane for each GPU, then idle time and stalls stacked by cause.

import { svg } from "./dom.js";
import { percent, sum } from "./format.js";
import { ticks } from "./times.js";

export const LEFT = 48;
const TITLE = 26;
const PANEL = 84;
const TICK_PIXELS = 76;
const GAP_LABEL_PIXELS = 84;
const SCALES = [0.1, 0.2, 0.5, 1];

/** The shapes for `series` at `width` pixels, and the height that they take. */
export function draw(series, width) {
  const { origin, start, end, step, steps, mean, lanes, idle, stalls } = series;
  const xAt = (time) => LEFT + ((width - LEFT) * (time - start)) / (end - start);
  const x = (at) => Math.max(xAt(origin + at * step), LEFT).toFixed(1);
  // Hatched, because a plain grey is the colour of a cause.
  const hatch = { id: "hatch", width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  const shapes = [svg("pattern", hatch, svg("rect", { width: 2, height: 7 }))];
  const panels = [];
  let top = 0;

  const text = (kind, left, y, words) => shapes.push(svg("text", { class: kind, x: left, y }, words));
  const line = (kind, x1, x2, y1, y2) => shapes.push(svg("line", { class: kind, x1, x2, y1, y2 }));
  const area = (kind, name, low, high, y) =>
    shapes.push(svg("path", { class: kind, "data-cause": name, d: outline(low, high, x, y) }));
  const scale = (height, most) => (value) => (top + height * (1 - Math.min(value / most, 1))).toFixed(1);
  const panel = (title, most, message) => {
    top += TITLE;
    text("title", 0, top - 12, title);
    panels.push(top);
    const y = scale(PANEL, most);
    for (const value of [0, most / 2, most]) {
      line("grid", LEFT, width, y(value), y(value));
      text("end", LEFT - 8, Number(y(value)) + 4, percent(value));
    }
    if (message) text("middle", (LEFT + width) / 2, top + PANEL / 2 - 10, message);
    return y;
  };
  const zero = Array(steps).fill(0);
  const stack = (kind, title, layers, none) => {
    const peak = Math.max(...zero.map((_, at) => sum(layers.map(([, shares]) => shares[at] ?? 0))));
    const y = panel(title, SCALES.find((limit) => peak <= limit) ?? 1, layers.length === 0 && none);
    let below = zero;
    for (const [name, shares] of layers) {
      const above = below.map((base, at) => base + (shares[at] ?? 0));
      area(kind, name, below, above.map((value, at) => (shares[at] ? value : null)), y);
      below = above;
    }
    top += PANEL;
  };

  if (lanes.length > 0) {
    area("mean", "busy", zero, mean, panel(`GPU utilization${lanes.length > 1 ? ", mean and each" : ""}`, 1));
    top += PANEL + 12;
  }
  const laneHeight = lanes.length > 16 ? 9 : 11;
  for (const [gpu, busy] of lanes.length > 1 ? lanes : []) {
    text("end small", LEFT - 8, top + laneHeight - 2, `GPU ${gpu}`);
    // The grey shows through where it was idle; where nothing was observed there is none.
    area("track", null, zero, busy.map((value) => (value == null ? null : 1)), scale(laneHeight, 1));
    area("lane", "busy", zero, busy, scale(laneHeight, 1));
    top += laneHeight + 2;
  }
  if (lanes.length > 1) top += 10;

  if (lanes.length > 0) {
    stack("idle", "GPU time idle or waiting for peers, by cause", idle, "No idle GPU time in this window");
    top += 12;
  }
  stack("stall", "Time stalled, by cause", stalls, "No stall in this window");

  for (const [time, label] of ticks(start, end, ((end - start) * TICK_PIXELS) / (width - LEFT))) {
    line("grid", xAt(time), xAt(time), top, top + 5);
    if (xAt(time) < width - 32) text("middle", xAt(time), top + 18, label);
  }
  for (const [from, to] of series.gaps) {
    const [left, wide] = [xAt(from), Math.max(xAt(to) - xAt(from), 2)];
    shapes.push(...panels.map((y) => svg("rect", { class: "gap", x: left, y, width: wide, height: PANEL })));
    if (wide >= GAP_LABEL_PIXELS) text("middle gap-label", left + wide / 2, TITLE + PANEL / 2 - 10, "not watching");
  }
  for (const [kind, marks] of [["event", series.events], ["death", series.deaths]]) {
    // Hundreds may fall on one pixel.
    for (const left of new Set(marks.map(({ time }) => Math.min(Math.round(xAt(time)), width - 1)))) line(kind, left, left, TITLE, top);
  }
  return { shapes, height: top + 22 };
}

/** The path of a stepped band between two series, with a gap wherever `high` is null. */
function outline(low, high, x, y) {
  let path = "";
  let back = "";
  high.forEach((value, at) => {
    if (value == null) return;
    if (!back) path += `M${x(at)} ${y(low[at])}`;
    path += `V${y(value)}H${x(at + 1)}`;
    back = `V${y(low[at])}H${x(at)}${back}`;
    if (high[at + 1] == null) [path, back] = [`${path}${back}Z`, ""];
  });
  return path;
}
