// What the reader chose to look at. It lives in the address, so that a view can be shared.

export const WINDOWS = {
  "1m": "1 min", "5m": "5 min", "15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "24 h", "7d": "7 d", "30d": "30 d",
};
export const USUAL_WINDOW = "15m";
const SHORTEST_SECONDS = 5;

/** `a` and `b` are the runs to compare. With `a` alone, the second is yet to be picked. */
export function view() {
  const chosen = new URLSearchParams(location.search);
  const get = (name) => chosen.get(name) || null;
  const [a, run] = [get("a"), get("run")];
  if (a && get("b")) return { a, b: get("b") };
  if (run) return { run, a };
  return { since: get("since") ?? USUAL_WINDOW, until: get("until"), workload: get("workload"), a };
}

export const address = (fields) => `?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;

/** The present view with some changes. */
export const query = (changes = {}) => address({ ...view(), ...changes });

/** A window with some changes, also from the view of a run or of a comparison. */
export function windowQuery(changes) {
  const { since = USUAL_WINDOW, until, workload, a, b } = view();
  return address({ since, until, workload, a: !b && a, ...changes });
}

export const runQuery = (run) => address({ run, a: !view().b && view().a });

/** The window between two Unix times. From a run it keeps to that run's workload. */
export function between(from, to, why) {
  const until = Math.round(Math.max(to, from + SHORTEST_SECONDS));
  const workload = why.run?.workload ?? view().workload;
  return windowQuery({ since: `${until - Math.round(from)}s`, until, workload });
}

/** The window around something that happened, with room to see what led to it. Old figures are whole minutes. */
export function around(time, length, why) {
  const margin = Math.max(length / 4, 30);
  return between(time - margin, Math.min(time + length + margin, Math.floor(why.time)), why);
}

/** Goes there as a link would, so that Back returns. */
export function go(target) {
  if (target !== location.search) history.pushState(null, "", target);
  dispatchEvent(new Event("viewchange"));
}
