// What is wrong now, or was as a past window ended.

import { fill, html } from "./dom.js";
import { badge, empty, fold, heading, muted, steps } from "./parts.js";
import { isLive } from "./questions.js";
import { view } from "./view.js";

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
  const needs = isLive(why) ? "needs attention now" : "needed attention";
  const none = report.ready || why.is_past ? `Nothing ${hasMore ? "else " : ""}${needs}.` : "Waiting for the first samples.";
  // Those of a workload that has ended may be of its end or of now, and the answer does not say.
  const when = isLive(why) ? "as of now" : (why.run || view().until) && "as the window ended";
  fill(
    "findings",
    heading(hasMore ? "Other findings" : "Findings", when),
    others.length ? others.map((finding) => findingRow(finding, finding === next)) : empty(none),
  );
}
