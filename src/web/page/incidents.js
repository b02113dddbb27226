// What went wrong in the window: incidents and other events, each with a link to its moment.

import { fill, html } from "./dom.js";
import { duration } from "./format.js";
import { moreButton, shownOf, unlisted } from "./more.js";
import { badge, cause, empty, fold, heading, momentLink, muted, runLink, steps } from "./parts.js";
import { zone } from "./times.js";

const FIRST_INCIDENTS = 8;
const FIRST_EVENTS = 5;
/** The gravest first. Each kind has its own list, so that a flood of one cannot hide another. */
const KINDS = {
  unclean_reboot: "Unclean reboots",
  xid: "Xids",
  oom_kill: "Kills for lack of memory",
  finding: "Findings that came and went",
  throttling: "Throttling",
  setting: "Changed settings",
};

const cost = (incident) => incident.seconds_in_window ?? incident.seconds;

export function showIncidents(scene) {
  const { why } = scene;
  const costliest = [...why.incidents].sort((a, b) => cost(b) - cost(a)).slice(0, shownOf("incidents", FIRST_INCIDENTS));
  const [shown, total] = [costliest.length, why.incidents.length + why.unlisted_incidents];
  const counted = shown < total ? `the ${shown} costliest of ${total}` : `${total} in this window`;
  fill(
    "incidents",
    heading("Incidents", total + why.events.length > 0 && `${counted}; times in ${zone(why.time)}`),
    total > 0 ? costliest.sort((a, b) => b.start - a.start).map((each) => row(each, scene)) : empty("No incident in this window."),
    moreButton("incidents", why.incidents.length - shown) || unlisted(why.unlisted_incidents),
    events(why),
    unlisted(why.unlisted_events),
  );
}

function row(incident, { why, hasRuns }) {
  const { start, length_seconds: length, workload } = incident;
  const title = why.workloads.find((each) => each.workload === workload)?.title ?? workload ?? "the node";
  return fold(
    // The start is converted from another clock for each answer, so its fraction wavers.
    `${Math.round(start)} ${incident.cause} ${workload}`,
    false,
    [
      momentLink(start, length, why),
      cause(incident.cause),
      html("b", {}, `${duration(cost(incident))} lost`),
      html("span", { class: "grow" }, title, muted(`: ${incident.evidence}`)),
      incident.slow_step && badge("info", "slow step"),
      incident.ongoing && badge("warning", "still going"),
      incident.run && hasRuns && !why.run && runLink(incident.run, "its run"),
    ],
    html("p", {}, extent(incident)),
    steps(incident.fix),
  );
}

function extent(incident) {
  const { seconds, length_seconds: length, gpu_idle_seconds: idle } = incident;
  const isCut = duration(seconds) !== duration(cost(incident));
  const whole = isCut ? ` and lost ${duration(seconds)}, partly outside this window` : "";
  const gpus = idle > 0 ? `GPUs sat idle for ${duration(idle)} in all.` : "No idle GPU time is put down to it.";
  return `From start to end it took ${duration(length)}${whole}. ${gpus}`;
}

function events(why) {
  const item = ({ time, text }) => html("li", {}, time ? momentLink(time, 0, why) : html("time", {}, "in all"), text);
  const kinds = new Set([...Object.keys(KINDS), ...why.events.map(({ kind }) => kind)]);
  return [...kinds].map((kind) => {
    const all = why.events.filter((event) => event.kind === kind).sort((a, b) => b.time - a.time);
    const latest = all.slice(0, shownOf(kind, FIRST_EVENTS));
    return (
      all.length > 0 &&
      html(
        "div",
        { "data-key": kind },
        html("h3", {}, KINDS[kind] ?? kind, latest.length < all.length && muted(` the latest ${latest.length} of ${all.length}`)),
        html("ul", { class: "events" }, latest.map(item)),
        moreButton(kind, all.length - latest.length),
      )
    );
  });
}
