// Figures in words, written as the terminal writes them.

/** Missing is never shown as zero. */
const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const percent = orDash((ratio) => `${Math.round(ratio * 100)}%`);

export const whole = (value, unit) => orDash(() => `${Math.round(value)} ${unit}`)(value);

export const duration = orDash((seconds) => {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${(seconds / 3600).toFixed(1)} h`;
  return `${(seconds / 86_400).toFixed(1)} days`;
});

export function threeDigits(figure) {
  const decimals = figure > 0 ? 2 - Math.floor(Math.log10(figure)) : 0;
  return figure.toFixed(Math.min(Math.max(decimals, 0), 4));
}

export const stepTime = (seconds) => (seconds < 1 ? `${threeDigits(seconds * 1000)} ms` : `${threeDigits(seconds)} s`);

export const bytes = orDash((size) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  const value = size / 1024 ** power;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${units[power]}`;
});

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const list = (items) =>
  items.length > 1 ? `${items.slice(0, -1).join(", ")} and ${items.at(-1)}` : items.join("");

/** "0–3, 6" for 0, 1, 2, 3 and 6. */
export function ranges(numbers) {
  const runs = [];
  for (const number of [...new Set(numbers)].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([from, to]) => (from === to ? from : `${from}–${to}`)).join(", ");
}

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
