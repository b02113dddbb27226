// Says whether the figures are live, past or stale, and what went wrong in asking for them.

import { fill, html } from "./dom.js";
import { answerPause, isLive } from "./questions.js";
import { clock, full, zone } from "./times.js";
import { USUAL_WINDOW, address, view, windowQuery } from "./view.js";

const main = document.querySelector("main");

export function showState({ report, answer }) {
  const isRefused = !report.error && !answer.data && answer.error?.status;
  const error = report.error ?? answer.error;
  const isStale = !isRefused && (error || report.isLate);
  const isKnown = report.data && answer.data;
  // The last view's figures stay, dimmed, only for the moment that the next takes to load.
  if (isKnown || isRefused || isStale || answer.isLate) main.hidden = !isKnown;

  const [state, words] = isRefused ? ["refused", ""] : isStale ? ["stale", "Not live"] : isKnown ? age(answer) : ["loading", "Loading"];
  document.body.dataset.state = state;
  main.setAttribute("aria-busy", state === "loading");
  fill("status", words);
  const problem = isRefused ? refusal(answer.error) : isStale && silence(error, isKnown && answer.data);
  fill("problem", problem && html("p", { class: "banner" }, problem));
}

function age({ data, isLate }) {
  const { why } = data;
  if (!why || !isLive(why)) return ["past", "Looking back"];
  if (isLate) return ["stale", "Not live"];
  const pause = answerPause(data);
  return ["live", `Live, ${clock(why.time)} ${zone(why.time)}${pause >= 10 ? `, every ${pause} s` : ""}`];
}

function refusal({ status, message }) {
  const isFilter = status === 404 && view().workload;
  const [href, words] = isFilter
    ? [windowQuery({ workload: null }), "Show the whole node"]
    : [address({ since: USUAL_WINDOW }), "Back to live"];
  const reason = html("span", { class: "lines" }, message.replace(/\.?$/, ". "));
  return [html("b", {}, isFilter ? "Cannot filter the page: " : "Cannot show this view: "), reason, html("a", { href }, words)];
}

function silence(error, shown) {
  const what = error?.status ? `steadyd answered ${error.status}: ${error.message}` : error ? "Cannot reach steadyd" : "steadyd is not answering";
  return [
    html("b", {}, what.replace(/\.?$/, ". ")),
    shown && `The figures below are from ${full((shown.why ?? shown.comparison).time)}. `,
    "The page keeps trying. On the node, see ",
    html("code", {}, "systemctl status steadyd"),
  ];
}
