// The answer. The daemon sends its headline and notes, so they are those of `steadyd why`.

import { deaths } from "./deaths.js";
import { fill, html } from "./dom.js";
import { findingRow, isAdvice, isAlarm } from "./findings.js";
import { count, percent, stepTime, sum, threeDigits } from "./format.js";
import { bar, cause, empty, fold, muted, steps, workloadLink } from "./parts.js";
import { full } from "./times.js";

const NEGLIGIBLE = 0.005;
const MOST_RUNS = 4;

export function showAnswer(scene) {
  const { why, report } = scene;
  const held = why.held_seconds;
  const alarms = why.findings.filter((finding) => isAlarm(why, finding));
  const isSaid = alarms.some((finding) => isAdvice(why, finding));
  const advice = !isSaid && fixFirst(why, alarms.length > 0 ? "After that" : "Fix first");
  document.body.toggleAttribute("data-alarm", alarms.length > 0);
  if (!why.is_past && (!report.ready || why.history_seconds < 2)) {
    const critical = why.headline_parts.filter(({ tone }) => tone === "critical").map(part);
    const soon = empty("The first figures come in a few seconds.");
    fill("answer", lead(critical, "steadyd has just started."), urgent(alarms), soon);
  } else if (held > 0) {
    fill("answer", headline(why), unread(scene), urgent(alarms), deaths(scene), columns(why, held, advice));
  } else {
    const rest = [culprit(why), paces(why), advice, why.history_notes.map(empty)];
    fill("answer", headline(why), unread(scene), urgent(alarms), deaths(scene), rest);
  }
}

const lead = (...text) => html("p", { id: "headline" }, text);

function part({ text, tone, time }) {
  const words = time == null ? text : full(time);
  return tone === "plain" ? words : tone === "muted" ? muted(words) : html("strong", { class: tone }, words);
}

const headline = (why) => lead(why.headline_parts.map(part));

/** The reason is long and raw, so the page gives it once: here if it can, or else among the sources. */
export const tellsWhyNoGpu = (why) =>
  why.gpus_unseen != null && why.history_seconds >= 2 && !why.findings.some((finding) => isAlarm(why, finding));

function unread({ why, report }) {
  if (!tellsWhyNoGpu(why)) return null;
  const what = report.gpus.length > 0 || why.gpus > 0 ? "The GPUs are not being read now" : "No GPU is visible";
  return empty(`${what}: ${why.gpus_unseen}. Stalls and settings are still watched.`);
}

const notes = (why) => why.notes.map((note) => empty(note.replace(`; the GPUs: ${why.gpus_unseen}`, "")));

const urgent = (alarms) =>
  alarms.length > 0 &&
  html(
    "aside",
    { id: "alarms", "data-key": "alarms" },
    html("h2", {}, "Fix first"),
    alarms.map((finding) => findingRow(finding, true)),
  );

/** Shares of the held time, which add up to 1. A cause's share includes what peers spun for it. */
function sharesOf(why, held) {
  const idle = why.idle.filter((share) => share.cause !== "no_workload");
  const lost = idle.map(({ cause, seconds, peer_seconds: peers, evidence }) => ({
    name: cause,
    share: (seconds + peers) / held,
    words: [evidence, peers / held >= NEGLIGIBLE && `${percent(peers / held)} is peers spinning`],
  }));
  const charged = sum(idle.map((share) => share.peer_seconds));
  const waiting = {
    name: "waiting",
    share: Math.max(why.waiting_seconds - charged, 0) / held,
    words: ["probably spinning for peers, and not put down to any cause"],
  };
  const busy = {
    name: "busy",
    share: 1 - sum([...lost, waiting].map(({ share }) => share)),
    words: [why.waiting_seconds / held >= NEGLIGIBLE && "not counting the wait for peers"],
  };
  return [busy, ...lost, waiting];
}

function columns(why, held, advice) {
  const shares = sharesOf(why, held);
  const row = ({ name, share, words }) =>
    html("li", {}, cause(name), html("b", {}, percent(share)), muted(words.filter(Boolean).join("; ")));
  const rows = shares.filter(({ share }) => share >= NEGLIGIBLE).map(row);
  return [
    bar(shares.map(({ name, share }) => [name, share])),
    html(
      "div",
      { class: "columns" },
      html("div", {}, html("ul", { class: "shares" }, rows), culprit(why), paces(why), notes(why)),
      advice,
    ),
  ];
}

function culprit({ culprit: late, workloads, fix_first: advice }) {
  // A hang's alarm names its rank.
  if (!late || late.hung) return null;
  const job = workloads.find((each) => each.workload === late.workload);
  const gpu = late.gpu == null ? "" : `, GPU ${late.gpu}`;
  return html(
    "p",
    { id: "culprit" },
    html("b", {}, late.rank == null ? "The late rank" : `Rank ${late.rank}`),
    " of ",
    workloadLink(late.workload, job?.title),
    ` (pid ${late.pid}${gpu}${late.node ? ` on ${late.node}` : ""}) held the others up. `,
    !advice?.summary.includes(late.evidence) && muted(late.evidence),
  );
}

/** Those that still run come first, and among them the newest. */
function paces({ runs }) {
  if (runs.length === 0) return null;
  const rows = [...runs].reverse().sort((a, b) => a.ended - b.ended).map(pace);
  const rest = rows.slice(MOST_RUNS);
  return html(
    "div",
    { id: "runs", "data-key": "runs" },
    rows.slice(0, MOST_RUNS),
    rest.length > 0 && fold("rest", false, muted(count(rest.length, "more run")), rest),
  );
}

function pace({ workload, title, pid, ended, step_seconds: step, steps_per_second: rate, no_steps: reason }) {
  const perSecond = rate != null && [", ", html("b", {}, threeDigits(rate)), " steps a second"];
  return html(
    "p",
    { "data-key": `${workload} ${pid}` },
    "Steps of ",
    workloadLink(workload, title),
    ended ? " (ended): " : ": ",
    step == null ? muted(reason) : [html("b", {}, stepTime(step)), " a step", perSecond],
  );
}

function fixFirst({ fix_first: advice }, label) {
  if (!advice) return null;
  const { title, summary } = advice;
  // Where there are several jobs, the summary starts with the name that the heading shows.
  const repeats = title && summary.toLowerCase().startsWith(`${title.toLowerCase()}: `);
  return html(
    "aside",
    { id: "advice", "data-cause": advice.cause },
    html("h2", {}, label, title && [": ", workloadLink(advice.workload, title)]),
    html("p", {}, repeats ? summary.slice(title.length + 2) : summary),
    steps(advice.fix),
  );
}
