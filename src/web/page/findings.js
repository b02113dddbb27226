// What is wrong now, and what went wrong in the window.

import { fill, html } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { badge, cause, empty, fold, heading, muted, steps } from "./parts.js";

const MOST_ROWS = 8;
const HANGS = ["hang", "probable_hang"];

/** It matters more than any share of the time, so the answer shows it. */
export const isAlarm = (why, { id, severity, summary }) =>
  severity === "critical" || summary === why.driver_trouble || HANGS.includes(id);

/** The advice is this finding, word for word. */
export const isAdvice = ({ fix_first: advice }, { id, subject }) => id === advice?.finding && subject === advice.workload;

export const findingRow = (finding, open) =>
  fold(
    `${finding.id} ${finding.subject}`,
    open,
    [badge(finding.severity), html("span", { class: "grow" }, finding.summary), muted(finding.id)],
    finding.evidence && html("p", {}, finding.evidence),
    steps(finding.fix),
  );

export function showFindings({ why, report }) {
  const others = why.findings.filter((finding) => !isAlarm(why, finding) && !isAdvice(why, finding));
  const hasAlarm = why.findings.some((finding) => isAlarm(why, finding));
  const hasMore = others.length < why.findings.length;
  const answered = ({ id, subject }) => id === why.fix_first?.cause && subject === why.fix_first.workload;
  // Opening every warning would push the timeline off the screen.
  const next = !hasAlarm && others.find((finding) => finding.severity !== "info" && !answered(finding));
  const none = report.ready ? `Nothing ${hasMore ? "else " : ""}needs attention now.` : "Waiting for the first samples.";
  fill(
    "findings",
    heading(hasMore ? "Other findings" : "Findings", "as of now"),
    others.length ? others.map((finding) => findingRow(finding, finding === next)) : empty(none),
  );
}

export function showIncidents({ why }) {
  const titleOf = (id) => why.workloads.find((each) => each.workload === id)?.title ?? id ?? "the node";
  const row = (incident) =>
    fold(
      // The start is converted from another clock for each answer, so its fraction wavers.
      `${Math.round(incident.start)} ${incident.cause} ${incident.workload}`,
      false,
      [
        html("time", {}, clock(incident.start)),
        cause(incident.cause),
        html("b", {}, `${duration(incident.seconds)} lost`),
        html("span", { class: "grow" }, titleOf(incident.workload), muted(`: ${incident.evidence}`)),
        incident.slow_step && badge("info", "slow step"),
        incident.ongoing && badge("warning", "still going"),
      ],
      html("p", {}, cost(incident)),
      steps(incident.fix),
    );
  const costliest = [...why.incidents].sort((a, b) => b.seconds - a.seconds).slice(0, MOST_ROWS * 8);
  const newestFirst = (incidents) => incidents.sort((a, b) => b.start - a.start).map(row);
  const [first, rest] = [costliest.slice(0, MOST_ROWS), costliest.slice(MOST_ROWS)];
  const event = ({ time, text }) => html("li", {}, html("time", {}, time ? clock(time) : "in all"), text);
  fill(
    "incidents",
    heading("Incidents", rest.length > 0 && `the ${MOST_ROWS} costliest of ${why.incidents.length}`),
    first.length ? newestFirst(first) : empty("No incident in this window."),
    rest.length > 0 && fold("rest", false, muted(count(rest.length, "smaller incident")), newestFirst(rest)),
    why.events.length > 0 && [
      html("h3", {}, "Also in this window"),
      html("ul", { class: "events" }, why.events.slice(-2 * MOST_ROWS).reverse().map(event)),
    ],
  );
}

function cost({ length_seconds: length, gpu_idle_seconds: idle }) {
  const gpus = idle > 0 ? `GPUs sat idle for ${duration(idle)} in all.` : "No idle GPU time is put down to it.";
  return `From start to end it took ${duration(length)}. ${gpus}`;
}
