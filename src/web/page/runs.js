// The list of runs, from which one is opened or two are compared.

import { byId, fill, html } from "./dom.js";
import { duration, percent, ranges, threeDigits } from "./format.js";
import { moreButton, unlisted } from "./more.js";
import { badge, cause, empty, heading, muted, runLabel, runLink, runState, table, workloadLink } from "./parts.js";
import { MOST_RUNS } from "./questions.js";
import { dated, zone } from "./times.js";
import { address, query, view } from "./view.js";

/** A cause with less of a run's GPU time is not named. */
const NOTABLE = 0.03;

export function showRuns({ data, error }, { why }) {
  // The answer may have said it already.
  byId("run-list").hidden = error != null && !data && (why?.history_notes ?? []).some((note) => note.includes(error.message));
  if (!data) {
    const reason = error?.status ? `No runs can be listed: ${error.message.replace(/\.?$/, ".")}` : "Cannot reach steadyd.";
    return fill("run-list", heading("Runs"), empty(error ? reason : "Loading…"));
  }
  const { runs, total, time } = data;
  const { since, a, b } = view();
  const counted = `${runs.length < total ? `the latest ${runs.length} of ` : ""}${total} ${since ? "in this window" : "kept"}`;
  const columns = ["Run", "Compare", `Started, ${zone(time)}`, "Length", "GPUs", "Busy", "Most lost to", "Steps/s", "Ended by", "User", "In"];
  const cancel = html("a", { href: query({ a: null }), "data-stay": true }, "Cancel");
  fill(
    "run-list",
    heading("Runs", total > 0 && `${counted}${error ? ", not up to date" : ""}`),
    a && !b && html("p", { id: "picking" }, `Pick the run to compare with ${a}. `, since && "A longer window has more. ", cancel),
    total > 0
      ? table("Runs", columns, runs.map((run) => cells(run, time, why?.run?.id)))
      : empty("No run in this window. A run is listed once it uses a GPU, or reports with STEADYD_WATCH=1."),
    runs.length < MOST_RUNS ? moreButton("runs", total - runs.length) : unlisted(total - runs.length),
  );
}

function cells(run, now, open) {
  const share = (seconds) => (run.held_seconds > 0 ? seconds / run.held_seconds : null);
  const costs = Object.entries(run.idle).map(([name, idle]) => [name, idle + (run.peer_seconds[name] ?? 0)]);
  const [worst] = costs.sort((a, b) => b[1] - a[1]);
  return [
    run.id,
    [runLink(run.id, runLabel(run)), run.id === open && badge("info", "chosen")],
    comparer(run.id, open),
    dated(run.start, now),
    duration(run.seconds),
    ranges(run.gpus) || "–",
    percent(share(run.busy_seconds)),
    worst && share(worst[1]) >= NOTABLE ? [cause(worst[0]), ` ${percent(share(worst[1]))}`] : "–",
    run.steps_per_second == null ? "–" : threeDigits(run.steps_per_second),
    runState(run),
    run.user ?? "–",
    workloadLink(run.workload, run.title),
  ];
}

/** Beside one run's view, that run is the first of the two. */
function comparer(id, open) {
  const { a, b } = view();
  const first = a ?? open;
  if (id === first || id === b) return muted(id === b ? "second" : "first");
  const link = first ? { href: address({ a: first, b: id }) } : { href: query({ a: id }), "data-stay": true };
  return html("a", { ...link, class: "compare" }, first ? `with ${first}` : "pick");
}
