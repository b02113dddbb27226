// The timeline section: its legend, and what a pointer, a finger or the keys do on it.

import { LEFT, draw } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { cause, muted } from "./parts.js";
import { describe } from "./readout.js";
import { arrange } from "./series.js";
import { between, go } from "./view.js";

/** A shorter drag is a click or a tap that slipped. */
const LEAST_DRAG_PIXELS = 8;

const [plot, cursor, readout, selection] = ["plot", "cursor", "readout", "selection"].map(byId);
let why = null;
let series = null;
/** Where the read-out is, from 0 at the left of the axis to 1 at its right. */
let position = null;
/** Where a drag began, likewise. */
let anchor = null;

export function showTimeline(scene) {
  // What is under a drag must not move.
  if (scene.why === why || anchor != null) return;
  why = scene.why;
  series = arrange(scene.timeline, why);
  const causes = new Set([...series.idle, ...series.stalls].map(([name]) => name));
  const names = [...(series.lanes.length ? ["busy"] : []), ...causes];
  const marks = [
    series.gaps.length > 0 && html("span", { class: "gap muted" }, "steadyd was not watching"),
    series.events.length > 0 && muted("┆ Xid, changed setting or other event"),
    series.deaths.length > 0 && html("span", { class: "critical" }, "│ a run died"),
  ];
  fill("legend", [...names.map(cause), ...marks.filter(Boolean)].map((each) => html("li", {}, each)));
  redraw();
}

function redraw() {
  if (!series || plot.clientWidth <= LEFT) return;
  const { shapes, height } = draw(series, plot.clientWidth);
  byId("chart").setAttribute("height", height);
  fill("chart", shapes);
  point(position);
}

const clamp = (share) => Math.min(Math.max(share, 0), 1);
const timeAt = (share) => series.start + share * (series.end - series.start);
const stepAt = (share) => Math.min(Math.floor((timeAt(share) - series.origin) / series.step), series.steps - 1);

function middleOf(at) {
  const { origin, start, end, step } = series;
  const [from, to] = [Math.max(origin + at * step, start), origin + (at + 1) * step];
  return ((from + to) / 2 - start) / (end - start);
}

const pixels = (share) => (plot.clientWidth - LEFT) * share;
const shareAt = ({ clientX }) => clamp((clientX - plot.getBoundingClientRect().left - LEFT) / pixels(1));

function point(to) {
  position = series && to != null ? clamp(to) : null;
  cursor.hidden = readout.hidden = position == null;
  if (position == null) return;
  const at = stepAt(position);
  fill("readout", describe(series, at));
  const x = LEFT + pixels(middleOf(at));
  const fitsRight = x + 12 + readout.offsetWidth <= plot.clientWidth;
  cursor.style.left = `${x}px`;
  readout.style.left = `${fitsRight ? x + 12 : Math.max(x - 12 - readout.offsetWidth, 0)}px`;
}

/** The two ends of the drag, if it has gone far enough to be one. */
function dragged(event) {
  const ends = [anchor, shareAt(event)].sort((a, b) => a - b);
  return anchor != null && pixels(ends[1] - ends[0]) >= LEAST_DRAG_PIXELS && ends;
}

function press(event) {
  if (series && event.isPrimary && event.button === 0) {
    anchor = shareAt(event);
    plot.setPointerCapture(event.pointerId);
  }
  follow(event);
}

function follow(event) {
  const ends = dragged(event);
  selection.hidden = !ends;
  point(ends ? null : shareAt(event));
  if (!ends) return;
  selection.style.left = `${LEFT + pixels(ends[0])}px`;
  selection.style.width = `${pixels(ends[1] - ends[0])}px`;
}

function release(event) {
  const ends = dragged(event);
  abandon();
  if (!ends) return;
  const [from, to] = ends.map(timeAt);
  // Where a step is all that is kept, a part of one may have no figures.
  const margin = Math.max(series.step - (to - from), 0) / 2;
  go(between(from - margin, to + margin, why));
}

function abandon() {
  anchor = null;
  selection.hidden = true;
}

function move(event) {
  if (!series || event.altKey || event.ctrlKey || event.metaKey) return;
  const [from, stride] = [stepAt(position ?? 1), event.shiftKey ? 10 : 1];
  const targets = { ArrowLeft: middleOf(from - stride), ArrowRight: middleOf(from + stride), Home: 0, End: 1, Escape: null };
  if (!Object.hasOwn(targets, event.key)) return;
  event.preventDefault();
  abandon();
  point(targets[event.key]);
}

plot.addEventListener("pointerdown", press);
plot.addEventListener("pointermove", follow);
plot.addEventListener("pointerup", release);
// The browser has taken the finger, to scroll with.
plot.addEventListener("pointercancel", abandon);
// A finger leaves as soon as it lifts, which is when its owner wants to read.
plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(null));
plot.addEventListener("focus", () => point(position ?? 1));
plot.addEventListener("blur", () => point(null));
plot.addEventListener("keydown", move);
// Also when it comes back from being hidden, with no width.
new ResizeObserver(() => requestAnimationFrame(redraw)).observe(plot);
