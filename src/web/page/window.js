// Names the timeline's window, and moves it without a pointer: by links, or by two times.

import { byId, fill, html } from "./dom.js";
import { muted } from "./parts.js";
import { clock, day, span, zone } from "./times.js";
import { between, go, view, windowQuery } from "./view.js";

const form = byId("range");
const { from, to } = form.elements;
let shown;
/** An update must not overwrite what the reader is typing. */
let isEdited = false;

export function showWindow({ why }) {
  shown = why;
  const { start, end, time } = why;
  const length = Math.max(end - start, 1);
  const isOldest = start - (time - why.history_seconds) < 2;
  const workload = why.run?.workload ?? view().workload;
  // A window that reaches the present follows it.
  const moved = (first, last) =>
    last < time ? between(first, last, why) : windowQuery({ since: `${Math.round(last - first)}s`, until: null, workload });
  const link = (words, href) => html("a", { href, "data-key": words, "aria-disabled": !href && "true" }, words);
  fill("span", span(start, end), isOldest && !why.run && muted(". History goes back no further."));
  fill(
    "moves",
    link("← Earlier", !isOldest && between(start - length / 2, end - length / 2, why)),
    link("Zoom out", moved(start - length / 2, end + length / 2)),
    link("Later →", why.is_past && moved(start + length / 2, end + length / 2)),
  );
  fill("zone", zone(end));
  if (isEdited || (!why.is_past && form.contains(document.activeElement))) return;
  [from.value, to.value] = [start, end].map((each) => `${day(each)}T${clock(each)}`);
}

form.addEventListener("input", () => {
  isEdited = true;
  to.setCustomValidity("");
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first, last] = [from, to].map((input) => new Date(input.value) / 1000);
  const fault = first >= last ? "The end must come after the start." : first >= shown.time && "The start must be in the past.";
  to.setCustomValidity(fault || "");
  if (!form.reportValidity()) return;
  go(between(first, Math.min(last, Math.floor(shown.time)), shown));
});

for (const change of ["viewchange", "popstate"]) {
  addEventListener(change, () => {
    isEdited = false;
    to.setCustomValidity("");
  });
}
