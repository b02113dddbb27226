// The answer, as `steadyd why` gives it. Keep the wording and limits in step with the terminal's.

import { fill, html } from "./dom.js";
import { count, duration, list, percent, sum } from "./format.js";
import { bar, cause, empty, muted, steps } from "./parts.js";

/** Below this share of idle time, a job is simply doing well. */
const NOTABLE_IDLE = 0.1;
const NEGLIGIBLE = 0.005;

const idleFor = (why, name) => why.idle.find((share) => share.cause === name)?.seconds ?? 0;

export function showAnswer({ why, report }) {
  const held = why.held_seconds;
  if (!report.ready || why.history_seconds < 2) {
    fill("answer", lead("steadyd has just started."), empty("The first figures come in a few seconds."));
  } else if (held > 1e-3) {
    fill("answer", headline(why, held), columns(why, held));
  } else {
    const noGpu = report.gpus.length === 0 && empty(whyNoGpu(report));
    fill("answer", headlineWithoutGpuTime(why), noGpu, fixFirst(why));
  }
}

export function whyNoGpu(report) {
  const reason = report.sources.find((source) => source.name === "gpu")?.reason;
  return `No GPU is visible${reason ? `: ${reason}` : ""}. Stalls and settings are still watched.`;
}

const lead = (...text) => html("p", { id: "headline" }, text);

const last = (why) => muted(`Last ${duration(why.window_seconds)}: `);

const lostShares = (why) => why.idle.filter((share) => share.cause !== "no_workload");

function headline(why, held) {
  const idle = Math.min(sum(lostShares(why).map((share) => share.seconds)) / held, 1);
  const free = 1 - held / why.observed_seconds;
  const [were, them] = why.held_gpus === 1 ? ["was", "it"] : ["were", "them"];
  // A throttled or hung GPU is busy, and that must not read as all being well.
  const worst = why.findings.find(
    ({ subject }) => subject.startsWith("GPU ") || why.workloads.some((each) => each.workload === subject),
  );
  const titles = why.workloads
    .filter((each) => each.gpu_seconds > 0)
    .map((each) => (each.ended ? `${each.title} (ended)` : each.title));
  const holders = titles.length > 3 ? count(titles.length, "workload") : list(titles);
  return lead(
    last(why),
    `${why.held_gpus < why.gpus ? `${why.held_gpus} of ` : ""}${count(why.gpus, "GPU")} `,
    idle < NOTABLE_IDLE
      ? html("strong", { class: "good" }, `${were} busy ${percent(1 - idle)}`)
      : html("strong", { class: "warning" }, `sat idle ${percent(idle)}`),
    ` of the time while ${holders || "unidentified processes"} held ${them}.`,
    why.waiting_seconds >= held * 0.05 &&
      ` But ${percent(why.waiting_seconds / held)} of that time was probably spent waiting for peers.`,
    worst && worst.severity !== "info" && !why.fix_first && ` ${worst.summary}.`,
    free >= 0.05 && muted(` No workload had ${percent(free)} of the node's GPU time.`),
    why.unwatched_seconds >= Math.max(why.window_seconds * 0.05, 3) &&
      muted(` For ${duration(why.unwatched_seconds)} no GPU could be read.`),
  );
}

function headlineWithoutGpuTime(why) {
  const start = why.gpus ? `no workload used the ${count(why.gpus, "GPU")}` : "no GPU time was observed";
  const blamed = why.workloads.find((each) => each.workload === why.fix_first?.workload);
  const lost = blamed?.stalls[why.fix_first.cause];
  const cost = duration(sum(why.incidents.map((incident) => incident.seconds)));
  if (lost) {
    return lead(last(why), `${start}; ${blamed.title} lost ${duration(lost)} to ${why.fix_first.cause}.`);
  }
  if (why.incidents.length === 0) return lead(last(why), `${start}, and there was no incident.`);
  return lead(last(why), `${start}; ${count(why.incidents.length, "incident")} cost ${cost}.`);
}

function columns(why, held) {
  const idle = lostShares(why);
  const shares = [{ cause: "busy", seconds: held - sum(idle.map((share) => share.seconds)) }, ...idle];
  const row = (share) =>
    html("li", {}, cause(share.cause), html("b", {}, percent(share.seconds / held)), muted(share.evidence));
  const shown = shares.filter((share) => share.seconds >= held * NEGLIGIBLE);
  return [
    bar(shares.map((share) => [share.cause, share.seconds / held])),
    html(
      "div",
      { class: "columns" },
      html("div", {}, html("ul", { class: "shares" }, shown.map(row)), notes(why, held).map(empty)),
      fixFirst(why),
    ),
  ];
}

const fixFirst = ({ fix_first: advice }) =>
  advice &&
  html("aside", { "data-cause": advice.cause }, html("h2", {}, "Fix first"), html("p", {}, advice.summary), steps(advice.fix));

function notes(why, held) {
  const mysterious = idleFor(why, "unexplained") >= held * NOTABLE_IDLE;
  const least = Math.max(why.window_seconds * 0.01, 0.5);
  const ofWorkload = (each) => {
    const absorbed = Object.entries(each.stalls)
      .filter(([name, seconds]) => why.ruled_out.includes(name) && seconds >= least && each.gpu_seconds > 0)
      .map(([name, seconds]) => `${duration(seconds)} of ${name}`);
    return [
      absorbed.length > 0 && `Measured in ${each.title}, but no GPU waited for it: ${list(absorbed)}.`,
      each.phase_seconds > 0 &&
        `Recurring pauses, such as checkpoints, have taken ${duration(each.phase_seconds)} of ${each.title} so far.`,
    ];
  };
  return [
    ...why.workloads.slice(0, 8).flatMap(ofWorkload),
    why.ruled_out.length > 0 && (mysterious || !why.fix_first) && `Ruled out: ${list(why.ruled_out)}.`,
    mysterious && `Not examined: ${why.not_examined.join("; ")}.`,
  ].filter(Boolean);
}
