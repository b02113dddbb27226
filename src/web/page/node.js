// What the node has: its GPUs, workloads and settings, and the sources that do not answer.

import { tellsWhyNoGpu } from "./answer.js";
import { fill, html } from "./dom.js";
import { bytes, count, duration, percent, ranges, whole } from "./format.js";
import { moreButton, shownOf, unlisted } from "./more.js";
import { badge, breakable, cause, empty, fold, gauge, heading, muted, steps, table, workloadLink } from "./parts.js";
import { isLive } from "./questions.js";
import { full } from "./times.js";

const FIRST_WORKLOADS = 16;

const outOf = (used, limit) => [used, limit && muted(` of ${limit}`)];

export function showGpus({ why, report, chosen }) {
  const holders = (gpu) => report.workloads.filter((each) => !each.ended && each.gpus.includes(gpu.index));
  const row = (gpu) => {
    const { utilization, memory_used: used, memory_total: total, ...read } = gpu.readings;
    const links = holders(gpu).map((each, at) => [at > 0 && ", ", workloadLink(each.workload, each.title)]);
    const silent = report.held_until ? badge("info", "held") : badge("warning", "no answer");
    const fault = gpu.up === false ? badge("critical", "down") : silent;
    return [
      gpu.index,
      [html("b", {}, gpu.index), " ", html("span", { class: "muted", title: gpu.uuid }, gpu.name)],
      gpu.up ? gauge("busy", utilization, percent(utilization)) : fault,
      outOf(bytes(used), total && bytes(total)),
      outOf(whole(read.power, "W"), read.power_limit && whole(read.power_limit, "W")),
      whole(read.temperature, "°C"),
      whole(read.sm_clock && read.sm_clock / 1e6, "MHz"),
      links.length ? links : gpu.up ? muted(gpu.processes.length ? "unidentified" : "none") : "–",
    ];
  };
  // A lost GPU lists no process, but a filtered answer keeps the findings about the workload's own.
  const isChosen = (gpu) =>
    holders(gpu).some((each) => each.workload === chosen) ||
    why.findings.some(({ subject }) => subject === `GPU ${gpu.index}`);
  const shown = report.gpus.filter((gpu) => !chosen || isChosen(gpu));
  const columns = ["GPU", "Utilization", "Memory", "Power", "Temperature", "SM clock", "Workload"];
  const none = report.gpus.length ? "This workload is not seen on any GPU now." : "No GPU is visible.";
  const held = report.held_until && `released for maintenance until ${full(report.held_until)}`;
  fill(
    "gpus",
    heading("GPUs", held || (!isLive(why) && "as of now")),
    shown.length ? table("GPUs", columns, shown.map(row)) : empty(none),
  );
}

export function showWorkloads({ why, report, chosen }) {
  const byId = (workloads) => new Map(workloads.map((each) => [each.workload, each]));
  // One that has ended is only in the history, and one that was filtered out only in the report.
  const [present, past] = [byId(report.workloads), byId(why.workloads)];
  const row = (id) => {
    const [now, time] = [present.get(id) ?? {}, past.get(id) ?? {}];
    const idle = time.gpu_seconds > 0 ? time.gpu_idle_seconds / time.gpu_seconds : null;
    const [worst] = Object.entries(time.stalls ?? {}).sort((a, b) => b[1] - a[1]);
    return [
      id,
      [
        workloadLink(id, now.title ?? time.title),
        id === chosen && badge("info", "chosen"),
        (now.ended ?? true) && badge("plain", "ended"),
        now.reporting && badge("good", "reporting"),
      ],
      now.user ?? "–",
      ranges(now.gpus ?? []) || "–",
      gauge("unexplained", idle, percent(idle)),
      worst ? [cause(worst[0]), ` ${duration(worst[1])}`] : "–",
      outOf(bytes(now.anonymous_bytes), now.memory_limit_bytes && bytes(now.memory_limit_bytes)),
      now.cpus == null ? "–" : Number(now.cpus.toFixed(1)),
      bytes(now.shm_size_bytes),
    ];
  };
  // What has started since is no part of a past window.
  const ids = [...new Set([...(isLive(why) ? present.keys() : []), ...past.keys()])];
  const first = ids.slice(0, shownOf("workloads", FIRST_WORKLOADS));
  const columns = ["Workload", "User", "GPUs", "GPU idle", "Largest stall", "Memory", "CPUs", "/dev/shm"];
  fill(
    "workloads",
    heading("Workloads", ids.length > 0 && "choose one to filter the page"),
    ids.length ? table("Workloads", columns, first.map(row)) : empty("No workload has been seen in this window."),
    moreButton("workloads", ids.length - first.length) || unlisted(why.unlisted_workloads),
  );
}

export function showSettings({ why, report: { settings, policy } }) {
  const row = ({ name, value, wanted, drifted }) => [
    name,
    breakable(name),
    [value, drifted && badge(policy.chosen ? "warning" : "info", "differs")],
    muted(wanted),
  ];
  const ruled = settings.filter((setting) => setting.wanted != null);
  const others = settings.filter((setting) => setting.wanted == null);
  const columns = ["Setting", "Value", policy.chosen ? "Wanted" : "Advised"];
  const plain = others.map(({ name, value }) => [name, breakable(name), value]);
  fill(
    "settings",
    heading("Settings", `${isLive(why) ? "" : "as of now; "}${policy.chosen ? `${policy.profile} profile` : "no policy is chosen"}`),
    settings.length === 0 && empty("No setting could be read."),
    ruled.length > 0 && table("Settings", columns, ruled.map(row)),
    others.length > 0 &&
      fold("others", false, muted(`${count(others.length, "setting")} with no rule`), table("Other settings", columns.slice(0, 2), plain)),
  );
}

export function showUnseen({ why, report }) {
  const source = ({ name, state, reason }) => {
    const tone = ["failed", "stale"].includes(state) ? "warning" : "plain";
    const isTold = name === "gpu" && tellsWhyNoGpu(why);
    return html("li", {}, html("b", {}, name), badge(tone, state), " ", muted(isTold ? "see the top of the page" : reason));
  };
  const blind = why.not_examined.map((each) => (each === `the GPUs: ${why.gpus_unseen}` ? "the GPUs" : each));
  const silent = report.sources.filter(({ state }) => state !== "ok");
  fill(
    "unseen",
    heading("Not seen"),
    silent.length ? html("ul", { class: "sources" }, silent.map(source)) : empty("Every source answers."),
    html("h3", {}, "Not examined"),
    html("ul", { class: "bullets" }, blind.map((each) => html("li", {}, each))),
    why.reporter_hint &&
      fold("reporter", false, "The job's steps, its code and its allocator need the reporter", steps(why.reporter_hint)),
  );
}
