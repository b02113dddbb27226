// What the page asks the daemon for a view, and how often.

import { shownOf } from "./more.js";
import { address, view } from "./view.js";

/** In seconds. One worker reads the store, so what needs it is asked seldom. */
const [OFTEN, SOMETIMES, SELDOM] = [2, 10, 30];
const SHORT_WINDOWS = ["1m", "5m", "15m", "1h"];
const ALL_HISTORY = "3650d";
export const FIRST_RUNS = 10;
export const MOST_RUNS = 2000;

export function questions() {
  const { since, until, workload, run, a, b } = view();
  const chosen = address({ since, until, workload, run });
  return {
    answer: b ? `compare${address({ a, b })}` : `why${chosen}`,
    timeline: !b && `timeline${chosen}`,
    // Beside a run or a comparison, the list is there to pick any other from.
    runs: `runs${since ? chosen : address({ since: ALL_HISTORY })}`,
  };
}

/** A run that goes on is live, though its figures end where it was last stored. */
export const isLive = (why) => (why.run ? why.run.end == null : !why.is_past);

/** The answer's own window, which may be shorter than was asked and so have finer steps. */
function timelineOf(why, { workload }) {
  if (why.run) return address({ run: why.run.id });
  const since = `${Math.max(Math.round(why.end - why.start), 1)}s`;
  return address({ since, until: why.is_past && why.end.toFixed(3), workload });
}

export function answerPause({ why, comparison }) {
  if (comparison) return comparison.a.end == null || comparison.b.end == null ? SELDOM : Infinity;
  // A workload that has ended may start again, or be followed by a finding about its GPU.
  if (!isLive(why) && (why.run || view().until)) return Infinity;
  if (why.since_seconds > 3600) return SELDOM;
  return why.run || why.is_past || why.since_seconds > 900 ? SOMETIMES : OFTEN;
}

export const REPORT = { load: (path, ask) => ask(path), pause: () => OFTEN };

export const ANSWER = {
  async load(path, ask) {
    const chosen = view();
    if (chosen.b) return { comparison: await ask(path) };
    const why = await ask(path);
    return { why, timeline: await ask(`timeline${timelineOf(why, chosen)}`) };
  },
  pause({ data, error }) {
    if (error?.status === 400) return Infinity;
    return data ? answerPause(data) : SELDOM;
  },
};

export const RUNS = {
  load: (path, ask) => ask(`${path}&limit=${Math.min(shownOf("runs", FIRST_RUNS), MOST_RUNS)}`),
  pause({ data, error }) {
    if (error) return SELDOM;
    const { since, until } = view();
    if (until && until < data.time && data.runs.every((run) => run.end != null)) return Infinity;
    return SHORT_WINDOWS.includes(since) ? SOMETIMES : SELDOM;
  },
};
