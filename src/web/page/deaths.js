// The runs that died in the window, each with what to do about it.

import { html } from "./dom.js";
import { count } from "./format.js";
import { moreButton, shownOf, unlisted } from "./more.js";
import { badge, fold, isDeath, momentLink, runLink, steps } from "./parts.js";

const FIRST_DEATHS = 3;

export function deaths({ why, hasRuns }) {
  const all = why.endings.filter(isDeath);
  if (all.length === 0) return null;
  const row = ({ run, time, ended_by: by, summary, fix }, at) =>
    fold(
      run,
      at === 0,
      [
        badge("critical", by),
        html("span", { class: "grow" }, summary),
        momentLink(time, 0, why),
        hasRuns && !why.run && runLink(run, "its run"),
      ],
      steps(fix),
    );
  const latest = all.slice(0, shownOf("deaths", FIRST_DEATHS));
  return html(
    "aside",
    { id: "deaths", "data-key": "deaths" },
    html("h2", {}, why.run ? "How it died" : `${count(all.length + why.unlisted_endings, "run")} died`),
    latest.map(row),
    moreButton("deaths", all.length - latest.length) || unlisted(why.unlisted_endings),
  );
}
