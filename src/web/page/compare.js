// Two runs side by side. The daemon sends the verdict and the notes, so they are those of `steadyd compare`.

import { fill, html } from "./dom.js";
import { percent, stepTime } from "./format.js";
import { breakable, cause, empty, gauge, muted, runLabel, runLink, table } from "./parts.js";
import { FACTS } from "./run.js";
import { address } from "./view.js";

export function showComparison({ comparison }) {
  const { a, b, busy, causes, differences } = comparison;
  const part = (id, title, body) => html("div", { id }, html("h3", {}, title), body);
  const facts = Object.entries(FACTS)
    .map(([name, of]) => [name, name, of(a), of(b)])
    .filter(([, , first, second]) => first || second)
    .map((cells) => cells.map((cell) => cell || "–"));
  const changes = [...(busy ? [{ ...busy, cause: "busy" }] : []), ...causes].map((each) => change(each, comparison.is_too_short));
  const difference = ({ group, name, ...values }) =>
    [`${group} ${name}`, breakable(name), ...[values.a, values.b].map((value) => value ?? muted("not set"))];
  const time = comparison.of_gpu_time ? "Where the GPUs' time went" : "What the ranks waited for";
  document.body.removeAttribute("data-alarm");
  fill(
    "comparison",
    html("p", { id: "verdict" }, comparison.headline),
    html(
      "div",
      { class: "columns" },
      html(
        "div",
        {},
        changes.length > 0 && part("changes", time, table(time, ["Cause", a.id, b.id, "Change"], changes)),
        part(
          "differences",
          "What differed",
          differences.length > 0
            ? table("What differed", ["Setting", a.id, b.id], differences.map(difference))
            : empty("No setting or version that steadyd saw differed between them."),
        ),
        html("div", { id: "caveats" }, comparison.notes.map(empty)),
      ),
      part(
        "facts",
        ["The runs ", html("a", { href: address({ a: b.id, b: a.id }) }, "swap them")],
        table("The runs", ["Run", ...[a, b].map((run) => runLink(run.id, runLabel(run)))], facts),
      ),
    ),
  );
}

function change(each, isTooShort) {
  const { cause: name, a, b } = each;
  return [name, cause(name), gauge(name, a, percent(a)), gauge(name, b, percent(b)), isTooShort ? muted("too few samples to tell") : remark(each)];
}

/** By time in a step where there is one, since a share also grows when only the rest shrinks. */
function remark({ a, b, within_noise: isNoise, per_step: perStep }) {
  if (isNoise) return muted(perStep ? "within noise, by its time in a step" : "within noise");
  if (!perStep) return html("b", {}, `${b < a ? "−" : "+"}${Math.round(Math.abs(b - a) * 100)} points`);
  const [before, after] = perStep;
  return html("b", {}, `${stepTime(Math.abs(after - before))} ${after < before ? "less" : "more"} a step`);
}
