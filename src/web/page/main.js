// Follows the address, and hands what the daemon answers to the sections.

import { showAnswer } from "./answer.js";
import { showComparison } from "./compare.js";
import { Feed } from "./feed.js";
import { showFindings } from "./findings.js";
import { showFrame } from "./frame.js";
import { showIncidents } from "./incidents.js";
import { extend, shortenAll } from "./more.js";
import { showGpus, showSettings, showUnseen, showWorkloads } from "./node.js";
import { ANSWER, REPORT, RUNS, questions } from "./questions.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { showState } from "./state.js";
import { showTimeline } from "./timeline.js";
import { go, view } from "./view.js";
import { showWindow } from "./window.js";

const SECTIONS = [
  showAnswer, showRun, showWindow, showTimeline, showFindings, showIncidents, showGpus, showWorkloads, showSettings, showUnseen,
];

const feeds = {
  report: new Feed({ ...REPORT, onChange: onReport }),
  answer: new Feed({ ...ANSWER, onChange: show }),
  runs: new Feed({ ...RUNS, onChange: show }),
};
let wasDown = false;

/** The report is cheap, so it is what finds out that the daemon is back. */
function onReport() {
  const isDown = feeds.report.error != null || feeds.report.isLate;
  if (wasDown && !isDown) [feeds.answer, feeds.runs].forEach((feed) => feed.error && feed.refresh());
  wasDown = isDown;
  show();
}

function show() {
  const report = feeds.report.data;
  const { why, timeline, comparison } = feeds.answer.data ?? {};
  // The address may name a workload in other ways than by its id.
  const chosen = why?.run ?? (view().workload && why?.workloads[0]);
  const hasRuns = feeds.runs.error?.status !== 503;
  const scene = { report, why, timeline, comparison, chosen: chosen?.workload, title: chosen?.title, hasRuns };
  showFrame(scene);
  showState(feeds);
  if (!report || !feeds.answer.data) return;
  document.querySelector("main").dataset.shows = comparison ? "comparison" : "window";
  if (comparison) showComparison(scene);
  else SECTIONS.forEach((section) => section(scene));
  showRuns(feeds.runs, scene);
}

let asked;

function follow() {
  const { answer, runs } = questions();
  if (answer !== asked) shortenAll();
  asked = answer;
  feeds.report.follow("report");
  feeds.answer.follow(answer);
  feeds.runs.follow(runs);
  show();
}

document.addEventListener("click", (event) => {
  const list = event.target.closest("[data-more]")?.dataset.more;
  if (list) {
    extend(list);
    return list === "runs" ? feeds.runs.refresh() : show();
  }
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const stays = link.closest("[data-stay]");
  go(link.getAttribute("href"));
  if (!stays) scrollTo(0, 0);
});
addEventListener("popstate", follow);
addEventListener("viewchange", follow);

follow();
