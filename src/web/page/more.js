// Long lists start short, say how long they are, and grow when asked.

import { html } from "./dom.js";

const STRIDE = 100;
/** By list: how many more rows the reader has asked for. */
const extra = new Map();

export const shownOf = (list, first) => first + (extra.get(list) ?? 0);

export const extend = (list) => extra.set(list, shownOf(list, STRIDE));

export const shortenAll = () => extra.clear();

export function moreButton(list, hidden) {
  const words = hidden > STRIDE ? `Show ${STRIDE} more of the other ${hidden}` : `Show ${hidden} more`;
  return hidden > 0 && html("button", { type: "button", class: "more", "data-more": list, "data-key": list }, words);
}

/** For those that the daemon counted and did not send. */
export const unlisted = (number) =>
  number > 0 && html("p", { class: "muted" }, `${number} more ${number === 1 ? "is" : "are"} not listed. A shorter window lists them.`);
