// The timeline section: its series, its legend, and the read-out that the panels share.

import { LEFT, draw } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { clock, percent, sum } from "./format.js";
import { cause, muted } from "./parts.js";

const SHORTEST_SECONDS = 60;
/** The causes that can be mended lie on the axis, where they are easiest to read. */
const TOP_LAYERS = ["waiting", "unexplained", "no_workload"];

const [plot, cursor, readout] = ["plot", "cursor", "readout"].map(byId);
let series = null;
/** Where the read-out is, from 0 at the left of the axis to 1 at its right. */
let position = null;

export function showTimeline({ timeline, why }) {
  series = arrange(timeline, why);
  const causes = new Set([...series.idle, ...series.stalls].map(([name]) => name));
  const names = [...(series.lanes.length ? ["busy"] : []), ...causes];
  const marks = series.events.length > 0 && html("li", {}, muted("┆ Xid or changed setting"));
  fill("legend", names.map((name) => html("li", {}, cause(name))), marks);
  redraw();
}

function arrange(timeline, why) {
  // Before its first sample the daemon sends no steps at all.
  const [step, end] = [timeline.step_seconds || 1, timeline.end || why.time];
  // A young daemon's few seconds would be a sliver of the whole window.
  const known = Math.ceil(Math.max(why.history_seconds, SHORTEST_SECONDS) / step);
  const steps = Math.min(known, timeline.steps || known);
  const recent = (lists) => Object.entries(lists).map(([name, values]) => [name, values.slice(-steps)]);
  const [lanes, start] = [recent(timeline.busy), end - steps * step];
  const mean = Array.from({ length: steps }, (_, at) => {
    const values = busyAt(lanes, at).map(([, value]) => value);
    return values.length ? sum(values) / values.length : null;
  });
  const layers = (lists) => recent(lists).filter(([, shares]) => shares.some(Boolean));
  const place = ([name]) => TOP_LAYERS.indexOf(name);
  const idle = layers({ ...timeline.idle, waiting: timeline.waiting }).sort((a, b) => place(a) - place(b));
  const stalls = layers(timeline.stalls);
  const events = why.events.filter(({ time }) => time >= start && time <= end);
  return { start, end, step, steps, lanes, mean, idle, stalls, events };
}

const busyAt = (lanes, at) => lanes.map(([gpu, busy]) => [gpu, busy[at]]).filter(([, value]) => value != null);

function redraw() {
  if (!series || plot.clientWidth <= LEFT) return;
  const { shapes, height } = draw(series, plot.clientWidth);
  byId("chart").setAttribute("height", height);
  fill("chart", shapes);
  point(position);
}

const stepAt = (share) => Math.min(Math.floor(share * series.steps), series.steps - 1);

function point(to) {
  position = series && to != null ? Math.min(Math.max(to, 0), 1) : null;
  cursor.hidden = readout.hidden = position == null;
  if (position == null) return;
  const at = stepAt(position);
  fill("readout", describe(at));
  const x = LEFT + ((plot.clientWidth - LEFT) * (at + 0.5)) / series.steps;
  const fitsRight = x + 12 + readout.offsetWidth <= plot.clientWidth;
  cursor.style.left = `${x}px`;
  readout.style.left = `${fitsRight ? x + 12 : Math.max(x - 12 - readout.offsetWidth, 0)}px`;
}

function describe(at) {
  const from = series.start + at * series.step;
  const row = (label, share) => html("p", {}, label, html("b", {}, percent(share)));
  const gpus = busyAt(series.lanes, at).sort((a, b) => a[1] - b[1]);
  const group = (kind, title, layers) => {
    const rows = layers.filter(([, shares]) => shares[at] >= 0.005).map(([name, shares]) => row(cause(name), shares[at]));
    return rows.length > 0 && html("div", { class: kind }, html("h3", {}, title), rows);
  };
  const idle = group("idle", "GPU time idle or waiting", series.idle);
  const stalls = group("stall", "Time stalled", series.stalls);
  const unobserved = series.lanes.length > 0 && gpus.length === 0;
  const nearby = ({ time }) => Math.abs(time - from - series.step / 2) <= series.step * 1.5;
  return [
    html("time", {}, clock(from), series.step > 1 && ` to ${clock(from + series.step)}`),
    gpus.length > 0 && row(cause("busy"), series.mean[at]),
    gpus.length > 1 && row(muted(`least busy: GPU ${gpus[0][0]}`), gpus[0][1]),
    unobserved && html("p", {}, muted("No GPU time observed")),
    idle,
    stalls,
    !unobserved && !idle && !stalls && html("p", {}, muted("No stall measured")),
    series.events.filter(nearby).map(({ text }) => html("p", {}, text)),
  ];
}

function follow(event) {
  const box = plot.getBoundingClientRect();
  point((event.clientX - box.left - LEFT) / (box.width - LEFT));
}

function move(event) {
  if (!series || event.altKey || event.ctrlKey || event.metaKey) return;
  const stride = (event.shiftKey ? 10 : 1) / series.steps;
  // From the middle of a step, a stride cannot be lost to rounding.
  const from = (stepAt(position ?? 1) + 0.5) / series.steps;
  const targets = { ArrowLeft: from - stride, ArrowRight: from + stride, Home: 0, End: 1, Escape: null };
  if (!Object.hasOwn(targets, event.key)) return;
  event.preventDefault();
  point(targets[event.key]);
}

plot.addEventListener("pointermove", follow);
plot.addEventListener("pointerdown", follow);
// A finger leaves as soon as it lifts, which is when its owner wants to read.
plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(null));
plot.addEventListener("focus", () => point(position ?? 1));
plot.addEventListener("blur", () => point(null));
plot.addEventListener("keydown", move);
addEventListener("resize", redraw);
