// Asks the daemon while the page is visible, and hands each answer to the sections.

import { showAnswer } from "./answer.js";
import { byId, fill, html } from "./dom.js";
import { showFindings, showIncidents } from "./findings.js";
import { clock, duration } from "./format.js";
import { showGpus, showSettings, showUnseen, showWorkloads } from "./node.js";
import { showTimeline } from "./timeline.js";
import { WINDOWS, query, view } from "./view.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 10_000;
const SECTIONS = [showAnswer, showFindings, showTimeline, showIncidents, showGpus, showWorkloads, showSettings, showUnseen];

const main = document.querySelector("main");
let timer;
/** Counts requests, so that a slow answer for an earlier view is dropped. */
let latest = 0;
let shownAt = null;

async function ask(path) {
  const response = await fetch(`api/v1/${path}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim().slice(0, 600)), { status: response.status });
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  if (document.hidden) return;
  const paths = ["report", `why${query()}`, `timeline${query()}`];
  const answers = await Promise.all(paths.map(ask)).catch((error) => error);
  if (mine !== latest) return;
  timer = setTimeout(refresh, POLL_MS);
  if (Array.isArray(answers)) show(...answers);
  else showProblem(answers);
}

function show(report, why, timeline) {
  // The address may name a workload in other ways than by its id.
  const chosen = view().workload && why.workloads[0];
  main.hidden = false;
  shownAt = report.time;
  SECTIONS.forEach((section) => section({ report, why, timeline, chosen: chosen?.workload }));
  showState("live", `Live, ${clock(shownAt)}`, chosen?.title);
  fill("problem");
  const [figures, incidents] = [why.history_seconds, why.incident_history_seconds];
  const longer = incidents > figures + 60 ? `, and incidents ${duration(incidents)}` : "";
  fill("about", `steadyd ${report.version}. History goes back ${duration(figures)}${longer}.`);
}

function showProblem(error) {
  const banner = (...text) => fill("problem", html("p", { class: "banner" }, text));
  if (error.status === 404 && view().workload) {
    main.hidden = true;
    showState("live", "");
    banner(`Cannot filter the page: ${error.message}. `, html("a", { href: query({ workload: null }) }, "Show the whole node"));
    return;
  }
  showState("stale", "Not live");
  banner(
    html("b", {}, error.status ? `steadyd answered ${error.status}: ${error.message} ` : "Cannot reach steadyd. "),
    !main.hidden && `The figures below are from ${clock(shownAt)}. `,
    "The page keeps trying. On the node, see ",
    html("code", {}, "systemctl status steadyd"),
  );
}

function showState(state, words, title) {
  const { since, workload } = view();
  const choice = ([value, label]) =>
    html("a", { href: query({ since: value }), "aria-current": value === since && "true" }, label);
  const clear = { href: query({ workload: null }), title: "Show the whole node" };
  document.body.dataset.state = state;
  fill("status", words);
  fill("windows", Object.entries(WINDOWS).map(choice));
  fill("filter", workload && html("a", clear, `Only ${title ?? workload} ×`));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  scrollTo(0, link.closest("#windows") ? scrollY : 0);
  refresh();
});
addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", refresh);

showState("stale", "Connecting");
refresh();
