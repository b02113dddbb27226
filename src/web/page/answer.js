// The answer. The daemon sends its headline and notes, so they are those of `steadyd why`.

import { fill, html } from "./dom.js";
import { percent, sum } from "./format.js";
import { bar, cause, empty, muted, steps } from "./parts.js";

const NEGLIGIBLE = 0.005;

export function showAnswer({ why, report }) {
  const held = why.held_seconds;
  if (!report.ready || why.history_seconds < 2) {
    fill("answer", lead("steadyd has just started."), empty("The first figures come in a few seconds."));
  } else if (held > 0) {
    fill("answer", headline(why), columns(why, held));
  } else {
    const noGpu = report.gpus.length === 0 && empty(whyNoGpu(report));
    fill("answer", headline(why), noGpu, fixFirst(why));
  }
}

export function whyNoGpu(report) {
  const reason = report.sources.find((source) => source.name === "gpu")?.reason;
  return `No GPU is visible${reason ? `: ${reason}` : ""}. Stalls and settings are still watched.`;
}

const lead = (...text) => html("p", { id: "headline" }, text);

function headline(why) {
  const part = ({ text, tone }) =>
    tone === "plain" ? text : tone === "muted" ? muted(text) : html("strong", { class: tone }, text);
  return lead(...why.headline_parts.map(part));
}

function columns(why, held) {
  const idle = why.idle.filter((share) => share.cause !== "no_workload");
  const shares = [{ cause: "busy", seconds: held - sum(idle.map((share) => share.seconds)) }, ...idle];
  const row = (share) =>
    html("li", {}, cause(share.cause), html("b", {}, percent(share.seconds / held)), muted(share.evidence));
  const shown = shares.filter((share) => share.seconds >= held * NEGLIGIBLE);
  return [
    bar(shares.map((share) => [share.cause, share.seconds / held])),
    html(
      "div",
      { class: "columns" },
      html("div", {}, html("ul", { class: "shares" }, shown.map(row)), why.notes.map(empty)),
      fixFirst(why),
    ),
  ];
}

const fixFirst = ({ fix_first: advice }) =>
  advice &&
  html("aside", { "data-cause": advice.cause }, html("h2", {}, "Fix first"), html("p", {}, advice.summary), steps(advice.fix));
