// What the read-out says about one step of the timeline.

import { html } from "./dom.js";
import { percent } from "./format.js";
import { cause, muted } from "./parts.js";
import { busyAt } from "./series.js";
import { full, span } from "./times.js";

const MOST_SENTENCES = 3;

export function describe(series, at) {
  const { step } = series;
  const from = series.origin + at * step;
  const overlaps = (start, end) => start < from + step && end > from;
  const row = (label, share) => html("p", {}, label, html("b", {}, percent(share)));
  const gpus = busyAt(series.lanes, at).sort((a, b) => a[1] - b[1]);
  const group = (kind, title, layers) => {
    const rows = layers.filter(([, shares]) => shares[at] >= 0.005).map(([name, shares]) => row(cause(name), shares[at]));
    return rows.length > 0 && html("div", { class: kind }, html("h3", {}, title), rows);
  };
  const idle = group("idle", "GPU time idle or waiting", series.idle);
  const stalls = group("stall", "Time stalled", series.stalls);
  const isGap = series.gaps.some((gap) => overlaps(...gap));
  const isEmpty = !idle && !stalls;
  const unobserved = series.lanes.length > 0 && gpus.length === 0;
  const remark = isGap
    ? `steadyd was not watching${isEmpty && gpus.length === 0 ? "" : " all of it"}`
    : unobserved ? "No GPU time observed" : isEmpty && "No stall measured";

  const marks = [...series.deaths, ...series.events].filter(({ time }) => overlaps(time - step, time + step));
  const incidents = series.incidents.filter(({ start, length_seconds: length }) => overlaps(start, start + length));
  const evidence = incidents.sort((a, b) => b.seconds - a.seconds).map((each) => `${each.cause}: ${each.evidence}`);
  const sentences = [...new Set([...marks.map(({ text }) => text), ...evidence])];
  const untold = sentences.length - MOST_SENTENCES;
  return [
    html("time", {}, step > 1 ? span(from, from + step) : full(from)),
    gpus.length > 0 && row(cause("busy"), series.mean[at]),
    gpus.length > 1 && row(muted(`least busy: GPU ${gpus[0][0]}`), gpus[0][1]),
    remark && html("p", {}, muted(remark)),
    idle,
    stalls,
    sentences.slice(0, MOST_SENTENCES).map((text) => html("p", { class: "sentence" }, text)),
    untold > 0 && html("p", { class: "sentence" }, muted(`and ${untold} more`)),
  ];
}
