// The header and the footer: which node this is, what is chosen, and the same view as JSON.

import { fill, html } from "./dom.js";
import { duration } from "./format.js";
import { runLabel } from "./parts.js";
import { isLive, questions } from "./questions.js";
import { USUAL_WINDOW, WINDOWS, address, view, windowQuery } from "./view.js";

export function showFrame(scene) {
  const { report, why } = scene;
  const name = chosenName(scene);
  document.title = [report?.node, name, "steadyd"].filter(Boolean).join(" · ");
  fill("node", report?.node);
  fill("windows", presets());
  fill("filter", name && chip(name), backToLive(why));
  fill("about", report && `steadyd ${report.version}. `, why && depth(why));
  const link = (path) => html("a", { href: `api/v1/${path}` }, path.split("?")[0]);
  const links = [...Object.values(questions()), "report"].filter(Boolean).map(link);
  fill("json", "JSON: ", links.map((each, at) => [at > 0 && " · ", each]));
}

function chosenName({ why, title }) {
  const { workload, run, a, b } = view();
  if (b) return `${a} and ${b}`;
  if (run) return why?.run ? runLabel(why.run) : `run ${run}`;
  return workload && (title ?? workload);
}

const chip = (name) =>
  html("a", { class: "chip", href: windowQuery({ workload: null }), title: "Show the whole node" }, `Only ${name} ×`);

function presets() {
  const { since, until } = view();
  const current = !until && since;
  const own = current && !Object.hasOwn(WINDOWS, current) ? [[current, current]] : [];
  const choice = ([value, label]) =>
    html("a", { href: windowQuery({ since: value, until: null }), "aria-current": value === current && "true" }, label);
  return [...Object.entries(WINDOWS), ...own].map(choice);
}

function backToLive(why) {
  const { since, until, workload, b } = view();
  if (!(b || until || (why && !isLive(why)))) return null;
  // The window of a workload that has ended would end with it.
  const isRunning = why?.workloads[0]?.ended === false;
  const href = address({ since: Object.hasOwn(WINDOWS, since) ? since : USUAL_WINDOW, workload: isRunning && workload });
  return html("a", { id: "live", class: "chip", "data-key": "live", href }, "Back to live");
}

function depth({ history_seconds: figures, incident_history_seconds: incidents }) {
  const longer = incidents > figures + 60 ? `, and incidents ${duration(incidents)}` : "";
  return `History goes back ${duration(figures)}${longer}.`;
}
