// Times, in the browser's zone and in the form that `steadyd why --until` takes.

const at = (time) => new Date(Math.round(time) * 1000);
const two = (number) => String(number).padStart(2, "0");
const ZONE = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });

export const zone = (time) => ZONE.formatToParts(at(time)).find(({ type }) => type === "timeZoneName").value;

export const day = (time) => `${at(time).getFullYear()}-${two(at(time).getMonth() + 1)}-${two(at(time).getDate())}`;

export const clock = (time, withSeconds = true) => at(time).toTimeString().slice(0, withSeconds ? 8 : 5);

export const full = (time) => `${day(time)} ${clock(time)} ${zone(time)}`;

/** For a list whose heading names the zone at `now`. Across a change of the clocks, it names its own. */
export const dated = (time, now) => (zone(time) === zone(now) ? `${day(time)} ${clock(time)}` : full(time));

export function span(from, to) {
  if (zone(from) !== zone(to)) return `${full(from)} to ${full(to)}`;
  return `${day(from)} ${clock(from)} to ${day(from) === day(to) ? `${clock(to)} ${zone(to)}` : full(to)}`;
}

const DAY = 86_400;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const TICK_DAYS = [1, 2, 7, 14, 30, 90, 365];

/** Round times between two others, at least `least` seconds apart, each with its label. */
export function ticks(start, end, least) {
  const tick = [...TICK_SECONDS, ...TICK_DAYS.map((days) => days * DAY)].find((each) => each >= least) ?? least;
  // Counted on the local clock, so that a day's tick is at midnight.
  const offset = (time) => -60 * at(time).getTimezoneOffset();
  const times = new Set();
  for (let local = Math.ceil((start + offset(start)) / tick) * tick; local < end + offset(end); local += tick) {
    times.add(local - offset(local - offset(start)));
  }
  const label = (time) => (tick >= DAY || clock(time) === "00:00:00" ? day(time) : clock(time, tick < 60));
  return [...times].filter((time) => time >= start && time < end).map((time) => [time, label(time)]);
}
