// One run's facts, and what it ran under.

import { byId, fill, html } from "./dom.js";
import { bytes, count, duration, ranges, stepTime, threeDigits } from "./format.js";
import { breakable, fold, heading, muted, runLabel, runState, workloadLink } from "./parts.js";
import { full } from "./times.js";

/** Each gives nothing for what was not seen. */
export const FACTS = {
  In: (run) => workloadLink(run.workload, run.title),
  User: (run) => run.user,
  Started: (run) => full(run.start),
  Ended: (run) => run.end && full(run.end),
  Length: (run) => duration(run.seconds),
  "Ended by": runState,
  Ranks: (run) => `${run.ranks}, from pid ${run.pid}`,
  GPUs: (run) => ranges(run.gpus),
  "Steps a second": (run) => run.steps_per_second && threeDigits(run.steps_per_second),
  "Usual step": (run) => run.step_seconds && stepTime(run.step_seconds),
  "Workload's peak memory": (run) => run.peak_memory_bytes && bytes(run.peak_memory_bytes),
  "Peak on a GPU": (run) => run.peak_gpu_memory_bytes && bytes(run.peak_gpu_memory_bytes),
};

const pairs = (entries) =>
  html("dl", {}, entries.map(([name, value]) => html("div", {}, html("dt", {}, breakable(name)), html("dd", {}, value))));

export function showRun({ why: { run } }) {
  byId("run").hidden = !run;
  if (!run) return fill("run");
  const facts = Object.entries(FACTS).map(([name, of]) => [name, of(run)]);
  const group = ([name, values]) => {
    const entries = Object.entries(values);
    // The kernel's settings are many, and matter where they differ, which a comparison shows.
    return entries.length > 0 && fold(name, name !== "kernel", [name, muted(count(entries.length, "value"))], pairs(entries));
  };
  fill("run", heading(runLabel(run)), pairs(facts.filter(([, value]) => value)), Object.entries(run.setup).map(group));
}
