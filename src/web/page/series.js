// Arranges the daemon's timeline and answer into what the chart and the read-out show.

import { sum } from "./format.js";
import { isDeath } from "./parts.js";

/** The causes that can be mended lie on the axis, where they are easiest to read. */
const TOP_LAYERS = ["waiting", "unexplained", "no_workload"];
/** As in the answer: less is a late sample. */
const LEAST_GAP_SECONDS = 5;

export function arrange(timeline, why) {
  // Before its first sample the daemon sends no steps at all.
  const [step, steps, end] = [timeline.step_seconds || 1, timeline.steps || 1, timeline.end || why.time];
  const [lanes, origin] = [Object.entries(timeline.busy), end - steps * step];
  // The first step may begin before the window, by most of a minute where only minutes are kept.
  const start = Math.max(origin, end - Math.max(why.end - why.start, 1));
  const mean = Array.from({ length: steps }, (_, at) => {
    const values = busyAt(lanes, at).map(([, value]) => value);
    return values.length ? sum(values) / values.length : null;
  });
  const layers = (lists) => Object.entries(lists).filter(([, shares]) => shares.some(Boolean));
  const place = ([name]) => TOP_LAYERS.indexOf(name);
  const idle = layers({ ...timeline.idle, waiting: timeline.waiting }).sort((a, b) => place(a) - place(b));
  const inside = (time) => Math.min(Math.max(time, start), end);
  // The answer about a run has no gaps of its own.
  const gaps = why.run ? unwatched(timeline.watched, origin, step) : why.gaps;
  const deaths = why.endings.filter(isDeath).map(({ time, summary }) => ({ time: inside(time), text: summary }));
  return {
    origin, start, end, step, steps, lanes, mean, idle, deaths,
    stalls: layers(timeline.stalls),
    gaps: gaps.map((gap) => gap.map(inside)).filter(([from, to]) => to > from),
    events: why.events.filter(({ time }) => time >= start && time <= end),
    incidents: why.incidents,
  };
}

export const busyAt = (lanes, at) => lanes.map(([gpu, busy]) => [gpu, busy[at]]).filter(([, value]) => value != null);

function unwatched(watched, origin, step) {
  const gaps = [];
  watched.forEach((isWatched, at) => {
    if (isWatched) return;
    if (watched[at - 1] !== false) gaps.push([origin + at * step]);
    gaps.at(-1)[1] = origin + (at + 1) * step;
  });
  return gaps.filter(([from, to]) => to - from >= LEAST_GAP_SECONDS);
}
