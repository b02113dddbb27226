// What the reader chose to look at. It lives in the address, so that a view can be shared.

export const WINDOWS = { "1m": "1 min", "5m": "5 min", "15m": "15 min", "1h": "1 h", "24h": "24 h" };

export function view() {
  const chosen = new URLSearchParams(location.search);
  const since = chosen.get("since");
  return {
    since: Object.hasOwn(WINDOWS, since) ? since : "15m",
    workload: chosen.get("workload") || null,
  };
}

/** The query of the present view with some changes. The page and the API take the same one. */
export function query(changes = {}) {
  const fields = Object.entries({ ...view(), ...changes }).filter(([, value]) => value);
  return `?${new URLSearchParams(fields)}`;
}
