// The pieces that several sections share.

import { html, svg } from "./dom.js";
import { dated, full } from "./times.js";
import { around, runQuery, windowQuery } from "./view.js";

/** A command, up to the end of its clause, or a variable with its value. */
const CODE = /(\b(?:sudo|echo) .*?(?=[,;] |\. |\.?$)|\b[A-Z][A-Z_]+=\S*[^\s.,])/;

export const heading = (title, note) =>
  html("div", { class: "heading" }, html("h2", {}, title), note && muted(note));

export const muted = (...text) => html("span", { class: "muted" }, text);

export const empty = (text) => html("p", { class: "muted" }, text);

export const badge = (tone, text = tone) => html("span", { class: `badge ${tone}` }, text);

export const cause = (name) => html("span", { class: "cause", "data-cause": name }, name);

/** A name that may wrap after a dot or an underscore. */
export const breakable = (name) =>
  html("span", { class: "name" }, name.split(/(?<=[._])/).map((piece, at) => [at > 0 && html("wbr"), piece]));

export const workloadLink = (id, title) => html("a", { href: windowQuery({ workload: id }) }, title ?? id);

export const runLink = (run, words) => html("a", { class: "run", href: runQuery(run) }, words);

export const momentLink = (time, length, why) =>
  html(
    "a",
    { class: "moment", href: around(time, length, why), title: `Zoom to ${full(time)}` },
    html("time", {}, dated(time, why.time)),
  );

export const runLabel = ({ id, name }) => (name ? `${name} (${id})` : id);

export const isDeath = ({ ended_by: by }) => by != null && by !== "exit" && by !== "unknown";

export const runState = (run) => badge(isDeath(run) ? "critical" : run.ended_by ? "plain" : "good", run.ended_by ?? "running");

export function steps(fix) {
  const marked = (step) => step.split(CODE).map((part, at) => (at % 2 ? html("code", {}, part) : part));
  const items = fix.split("\n").filter(Boolean).map((step) => html("li", {}, marked(step)));
  return items.length > 0 && html("ul", { class: "steps" }, items);
}

/** Pairs of a cause and its share, end to end. In SVG, because the CSP forbids a style attribute. */
export function bar(shares) {
  let start = 0;
  const rects = shares.map(([name, share]) => {
    const rect = { x: `${start * 100}%`, width: `${Math.max(share, 0) * 100}%`, height: "100%" };
    start += share;
    return svg("rect", { ...rect, "data-cause": name });
  });
  return svg("svg", { class: "bar", "aria-hidden": "true" }, rects);
}

export const gauge = (name, share, text) => html("span", { class: "gauge" }, share != null && bar([[name, share]]), text);

export const fold = (key, open, summary, ...body) =>
  html("details", { "data-key": key, open }, html("summary", {}, summary), html("div", {}, body));

/** Each row is a key and then its cells. A wide table scrolls by itself, also by keyboard. */
export function table(label, columns, rows) {
  const head = html("tr", {}, columns.map((name) => html("th", { scope: "col" }, name)));
  const row = ([key, ...cells]) =>
    html("tr", { "data-key": key }, cells.map((cell) => html("td", {}, cell)));
  return html(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": label },
    html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(row))),
  );
}
