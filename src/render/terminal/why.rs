//! The answer that `steadyd why` prints.

use super::{BOLD, DIM, Page, Style};
use crate::model::cause::Cause;
use crate::model::finding::Severity;
use crate::model::text::{count, duration, list, percent};
use crate::model::why::{Incident, Why, WorkloadTime};

const BAR: f64 = 24.0;
const MOST_ROWS: usize = 8;
/// Below this share of idle time, a job is simply doing well.
const NOTABLE_IDLE: f64 = 0.1;

pub fn answer(why: &Why, style: Style) -> String {
    let mut page = Page::new(style);
    let seconds_of = |cause| {
        why.idle.iter().find(|share| share.cause == cause).map_or(0.0, |share| share.seconds)
    };
    let held = why.observed_seconds - seconds_of(Cause::NoWorkload);
    // A job's first second can pass before its process is listed, which is no basis for shares.
    let held = if held > 1e-3 { held } else { 0.0 };
    page.paragraph(0, BOLD, &headline(why, held, seconds_of(Cause::NoWorkload)));
    if held > 0.0 {
        bars(&mut page, why, held);
    }
    if let Some(advice) = &why.fix_first {
        page.end_line().paragraph(0, BOLD, &format!("Fix first: {}", advice.summary));
        page.steps(2, &advice.fix);
    }
    let covered = |id: &str, subject: &str| {
        why.fix_first.as_ref().is_some_and(|first| {
            first.cause.name() == id && first.workload.as_deref() == Some(subject)
        })
    };
    let others = why.findings.iter().filter(|finding| !covered(&finding.id, &finding.subject));
    // Notes about the node belong to `check`; those about a job or a GPU may be the answer.
    let about_time = |subject: &str| {
        subject.starts_with("GPU ") || why.workloads.iter().any(|each| each.workload == subject)
    };
    others
        .filter(|finding| finding.severity > Severity::Info || about_time(&finding.subject))
        .for_each(|finding| page.finding(finding));

    incidents(&mut page, why);
    if !why.events.is_empty() {
        page.end_line().line(BOLD, "Also in this window");
    }
    for event in why.events.iter().rev().take(2 * MOST_ROWS).rev() {
        let when = event
            .time
            .map(|time| format!("{} ago", duration((why.time - time).max(1.0))))
            .unwrap_or_default();
        page.put(DIM, &format!("  {when:>11}  ")).line("", &event.text);
    }
    let mysterious = held == 0.0 || seconds_of(Cause::Unexplained) >= held * NOTABLE_IDLE;
    closing_notes(&mut page, why, mysterious);
    page.text
}

fn titles<'a>(workloads: impl Iterator<Item = &'a WorkloadTime>) -> Option<String> {
    let title = |each: &WorkloadTime| {
        if each.ended { format!("{} (ended)", each.title) } else { each.title.clone() }
    };
    let all: Vec<_> = workloads.map(title).collect();
    Some(if all.len() > 3 { count(all.len(), "workload") } else { list(&all, "and") })
        .filter(|text| !text.is_empty())
}

fn headline(why: &Why, held: f64, free: f64) -> String {
    let (last, gpus) = (format!("Last {}", duration(why.window_seconds)), count(why.gpus, "GPU"));
    if held == 0.0 {
        let worst = why.workloads.iter().flat_map(|each| {
            each.stalls.iter().map(move |(cause, seconds)| (each, *cause, *seconds))
        });
        let blamed = |(each, cause, _): &(&WorkloadTime, Cause, f64)| {
            why.fix_first.as_ref().is_some_and(|first| {
                first.cause == *cause && first.workload.as_ref() == Some(&each.workload)
            })
        };
        let start = match why.gpus {
            0 => "no GPU time was observed".into(),
            _ => format!("no workload used the {gpus}"),
        };
        return match worst.into_iter().find(blamed) {
            Some((each, cause, seconds)) => {
                format!("{last}: {start}; {} lost {} to {cause}.", each.title, duration(seconds))
            }
            None if why.incidents.is_empty() => {
                format!("{last}: {start}, and there was no incident.")
            }
            None => format!(
                "{last}: {start}; {} cost {}.",
                count(why.incidents.len(), "incident"),
                duration(why.incidents.iter().map(|each| each.seconds).sum())
            ),
        };
    }
    let idle = ((held - why.busy_seconds) / held).max(0.0);
    let holders = titles(why.workloads.iter().filter(|each| each.gpu_seconds > 0.0))
        .unwrap_or("unidentified processes".into());
    let (were, them) = if why.gpus == 1 { ("was", "it") } else { ("were", "them") };
    let state = if idle < NOTABLE_IDLE {
        format!("{were} busy {}", percent(1.0 - idle))
    } else {
        format!("sat idle {}", percent(idle))
    };
    let mut line = format!("{last}: {gpus} {state} of the time while {holders} held {them}.");
    if why.waiting_seconds >= held * 0.05 {
        line += &format!(
            " But {} of that time was probably spent waiting for peers.",
            percent(why.waiting_seconds / held)
        );
    }
    if free >= why.observed_seconds * 0.05 {
        line += &format!(
            " For {} of all GPU time, no workload had {them}.",
            percent(free / why.observed_seconds)
        );
    }
    line
}

fn bars(page: &mut Page, why: &Why, held: f64) {
    let shown: Vec<_> = why
        .idle
        .iter()
        .filter(|share| share.cause != Cause::NoWorkload && share.seconds >= held * 0.005)
        .collect();
    let Some(longest) = shown.iter().map(|share| share.seconds / held).reduce(f64::max) else {
        return;
    };
    // One block is one per cent, until that no longer fits.
    let blocks = |share: f64| (share * (BAR / longest).min(100.0)).round().max(1.0) as usize;
    page.end_line();
    for share in shown {
        let (ratio, width) = (share.seconds / held, blocks(longest));
        page.put("", &format!("  {:<14} {:>4}  ", share.cause, percent(ratio)));
        page.put(
            if share.cause == Cause::Unexplained { DIM } else { "33" },
            &"█".repeat(blocks(ratio)),
        );
        if !share.evidence.is_empty() {
            page.put("", &format!("{}  {}", " ".repeat(width - blocks(ratio)), share.evidence));
        }
        page.end_line();
    }
}

fn incidents(page: &mut Page, why: &Why) {
    let mut worst: Vec<&Incident> = why.incidents.iter().collect();
    worst.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    worst.truncate(MOST_ROWS);
    worst.sort_by(|a, b| a.start.total_cmp(&b.start));
    match why.incidents.len() {
        0 => return,
        all if all > MOST_ROWS => {
            page.end_line().line(BOLD, &format!("The {MOST_ROWS} costliest of {all} incidents"))
        }
        _ => page.end_line().line(BOLD, "Incidents"),
    };
    for incident in worst {
        let known =
            why.workloads.iter().find(|each| Some(&each.workload) == incident.workload.as_ref());
        let whose = known
            .map(|each| each.title.as_str())
            .or(incident.workload.as_deref())
            .unwrap_or("the node");
        let going = if incident.ongoing { ", still going" } else { "" };
        page.put(DIM, &format!("  {:>7} ago  ", duration((why.time - incident.start).max(1.0))));
        page.line(
            "",
            &format!(
                "{:<14} {:>6}  {whose}{going}: {}",
                incident.cause,
                duration(incident.seconds),
                incident.evidence
            ),
        );
    }
}

fn closing_notes(page: &mut Page, why: &Why, mysterious: bool) {
    page.end_line();
    for each in why.workloads.iter().take(MOST_ROWS) {
        let absorbed = each.stalls.iter().filter(|(cause, seconds)| {
            why.ruled_out.contains(cause) && **seconds >= (why.window_seconds * 0.01).max(0.5)
        });
        let absorbed: Vec<_> =
            absorbed.map(|(cause, seconds)| format!("{} of {cause}", duration(*seconds))).collect();
        if !absorbed.is_empty() && each.gpu_seconds > 0.0 {
            page.paragraph(
                0,
                "",
                &format!(
                    "Measured in {}, but no GPU waited for it: {}.",
                    each.title,
                    list(&absorbed, "and")
                ),
            );
        }
        if each.phase_seconds > 0.0 {
            page.paragraph(
                0,
                "",
                &format!(
                    "Recurring pauses, such as checkpoints, have taken {} of {} so far.",
                    duration(each.phase_seconds),
                    each.title
                ),
            );
        }
    }
    if !why.ruled_out.is_empty() && (mysterious || why.fix_first.is_none()) {
        let names: Vec<_> = why.ruled_out.iter().map(|cause| cause.name()).collect();
        page.paragraph(0, "", &format!("Ruled out: {}.", list(&names, "and")));
    }
    if mysterious {
        page.line("", "Not examined:");
        why.not_examined.iter().for_each(|blind| page.paragraph(2, "", &format!("- {blind}")));
    }
    if let Some(hint) = &why.reporter_hint {
        page.paragraph(
            0,
            "",
            "No reporter is connected, so step time, loader wait and the allocator are not seen.",
        );
        page.steps(2, hint);
    }
    let (figures, incidents) =
        (duration(why.history_seconds), duration(why.incident_history_seconds));
    let longer = if why.incident_history_seconds > why.history_seconds + 60.0 {
        format!(", and incidents {incidents}")
    } else {
        String::new()
    };
    page.line(DIM, &format!("History goes back {figures}{longer}."));
}
