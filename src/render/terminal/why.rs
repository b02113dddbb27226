//! The answer that `steadyd why` prints.

use super::{BOLD, DIM, PLAIN, Page, Style, YELLOW};
use crate::model::answer::{Answer, Incident, WorkloadTime};
use crate::model::cause::Cause;
use crate::model::finding::Severity;
use crate::model::text::{count, duration, list, percent};

const BAR: f64 = 24.0;
const MOST_ROWS: usize = 8;
/// Below this share of idle time, a job is simply doing well.
const NOTABLE_IDLE: f64 = 0.1;

pub fn answer(why: &Answer, style: Style) -> String {
    let mut page = Page::new(style);
    let seconds_of = |cause| {
        why.idle.iter().find(|share| share.cause == cause).map_or(0.0, |share| share.seconds)
    };
    let held = why.held_seconds;
    let lead = if held > 0.0 { headline(why) } else { headline_without_gpu_time(why) };
    page.paragraph(0, BOLD, &lead);
    if let Some(reason) = why.gpus_unseen.as_ref().filter(|_| why.gpus > 0) {
        page.paragraph(0, PLAIN, &format!("The GPUs are not being read now: {reason}."));
    }
    if held > 0.0 {
        bars(&mut page, why, held);
    }
    if let Some(advice) = &why.fix_first {
        page.end_line().paragraph(0, BOLD, &format!("Fix first: {}", advice.summary));
        page.steps(2, &advice.fix);
    }
    let others = why.findings.iter().filter(|finding| !why.is_fixed_first(finding));
    others
        .filter(|finding| finding.severity > Severity::Info || why.is_about_time(finding))
        .for_each(|finding| page.finding(finding));

    incidents(&mut page, why);
    events(&mut page, why);
    let mysterious = seconds_of(Cause::Unexplained) + why.waiting_seconds >= held * NOTABLE_IDLE;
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

fn headline(why: &Answer) -> String {
    let held = why.held_seconds;
    let lost = why.idle.iter().filter(|share| share.cause != Cause::NoWorkload);
    let idle = lost.map(|share| share.seconds / held).sum::<f64>().min(1.0);
    let holders = titles(why.workloads.iter().filter(|each| each.gpu_seconds > 0.0))
        .unwrap_or("unidentified processes".into());
    let gpus = match count(why.gpus, "GPU") {
        all if why.held_gpus < why.gpus => format!("{} of {all}", why.held_gpus),
        all => all,
    };
    let (were, them) = if why.held_gpus == 1 { ("was", "it") } else { ("were", "them") };
    let state = if idle < NOTABLE_IDLE {
        format!("{were} busy {}", percent(1.0 - idle))
    } else {
        format!("sat idle {}", percent(idle))
    };
    let last = duration(why.window_seconds);
    let mut line = format!("Last {last}: {gpus} {state} of the time while {holders} held {them}.");
    if why.waiting_seconds >= held * 0.05 {
        let share = percent((why.waiting_seconds / held).min(1.0));
        line += &format!(" But {share} of that time was probably spent waiting for peers.");
    }
    let free = 1.0 - held / why.observed_seconds;
    if free >= 0.05 {
        line += &format!(" No workload had {} of the node's GPU time.", percent(free));
    }
    if why.unwatched_seconds >= (why.window_seconds * 0.05).max(3.0) {
        line += &format!(" For {} no GPU could be read.", duration(why.unwatched_seconds));
    }
    // A throttled or hung GPU is busy, and that must not read as all being well.
    let worst = why.findings.iter().find(|finding| why.is_about_time(finding));
    let answer = worst.filter(|worst| worst.severity > Severity::Info && why.fix_first.is_none());
    line.extend(answer.map(|finding| format!(" {}.", finding.summary)));
    line
}

fn headline_without_gpu_time(why: &Answer) -> String {
    let last = format!("Last {}", duration(why.window_seconds));
    let ended = |each: &WorkloadTime| Some(why.time - each.ended_at?);
    let start = match &why.workloads[..] {
        [only] if ended(only).is_some_and(|ago| ago > why.window_seconds) => format!(
            "No figures are left of {}, which ended {} ago",
            only.title,
            duration(ended(only).unwrap_or_default())
        ),
        _ if why.gpus == 0 => format!("{last}: no GPU time was observed"),
        _ if why.gpus == 1 => format!("{last}: no workload used the GPU"),
        _ => format!("{last}: no workload used the {} GPUs", why.gpus),
    };
    let blamed = why.fix_first.as_ref().and_then(|first| {
        let mut all = why.workloads.iter();
        let each = all.find(|each| first.workload.as_ref() == Some(&each.workload))?;
        Some((&each.title, first.cause, *each.stalls.get(&first.cause)?))
    });
    match blamed {
        Some((title, cause, seconds)) => {
            format!("{start}; {title} lost {} to {cause}.", duration(seconds))
        }
        None if why.incidents.is_empty() => format!("{start}, and there was no incident."),
        None => format!(
            "{start}; {} cost {}.",
            count(why.incidents.len(), "incident"),
            duration(why.incidents.iter().map(|each| each.seconds).sum())
        ),
    }
}

fn bars(page: &mut Page, why: &Answer, held: f64) {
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
        page.put(PLAIN, &format!("  {:<14} {:>4}  ", share.cause, percent(ratio)));
        page.put(
            if share.cause == Cause::Unexplained { DIM } else { YELLOW },
            &"█".repeat(blocks(ratio)),
        );
        if !share.evidence.is_empty() {
            page.put(PLAIN, &format!("{}  {}", " ".repeat(width - blocks(ratio)), share.evidence));
        }
        page.end_line();
    }
}

fn incidents(page: &mut Page, why: &Answer) {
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
            PLAIN,
            &format!(
                "{:<14} {:>6}  {whose}{going}: {}",
                incident.cause,
                duration(incident.seconds),
                incident.evidence
            ),
        );
    }
}

/// Shows the latest of each kind, so that a setting that flaps cannot push an Xid out.
fn events(page: &mut Page, why: &Answer) {
    if !why.events.is_empty() {
        page.end_line().line(BOLD, "Also in this window");
    }
    let mut left_out = 0;
    for (at, event) in why.events.iter().enumerate() {
        if why.events[at..].iter().filter(|later| later.kind == event.kind).count() > MOST_ROWS {
            left_out += 1;
            continue;
        }
        let when = event.time.map(|time| format!("{} ago", duration((why.time - time).max(1.0))));
        page.put(DIM, &format!("  {:>11}  ", when.unwrap_or_default())).line(PLAIN, &event.text);
    }
    if left_out > 0 {
        page.line(DIM, &format!("  {:>11}  and {left_out} more, which --json lists", ""));
    }
}

fn closing_notes(page: &mut Page, why: &Answer, mysterious: bool) {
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
                PLAIN,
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
                PLAIN,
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
        page.paragraph(0, PLAIN, &format!("Ruled out: {}.", list(&names, "and")));
    }
    if mysterious {
        page.line(PLAIN, "Not examined:");
        why.not_examined.iter().for_each(|blind| page.paragraph(2, PLAIN, &format!("- {blind}")));
    }
    if let Some(hint) = &why.reporter_hint {
        page.paragraph(
            0,
            PLAIN,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::answer::{Event, Share};
    use crate::model::time::Wall;

    fn text(why: &Answer) -> String {
        answer(why, Style { colour: false, width: 400 })
    }

    fn job(gpu_seconds: f64, ended_at: Option<Wall>) -> Vec<WorkloadTime> {
        let (title, ended) = ("Slurm job 7".into(), ended_at.is_some());
        vec![WorkloadTime { title, gpu_seconds, ended, ended_at, ..WorkloadTime::default() }]
    }

    #[test]
    fn the_first_line_counts_only_the_gpus_that_were_held() {
        let node = Answer {
            time: Wall(9000.0),
            window_seconds: 100.0,
            gpus: 8,
            observed_seconds: 800.0,
            ..Answer::default()
        };
        let idle = [(Cause::Swap, 50.0), (Cause::NoWorkload, 570.0)];
        let idle =
            idle.map(|(cause, seconds)| Share { cause, seconds, evidence: String::new() }).into();
        for (why, expected) in [
            (
                Answer {
                    held_gpus: 2,
                    held_seconds: 200.0,
                    idle,
                    workloads: job(200.0, None),
                    ..node.clone()
                },
                "Last 100 s: 2 of 8 GPUs sat idle 25% of the time while Slurm job 7 held them. No workload had 75% of the node's GPU time.",
            ),
            (
                Answer { busy_seconds: 30.0, ..node.clone() },
                "Last 100 s: no workload used the 8 GPUs, and there was no incident.",
            ),
            (
                Answer { gpus: 0, workloads: job(0.0, Some(Wall(1800.0))), ..node.clone() },
                "No figures are left of Slurm job 7, which ended 2.0 h ago, and there was no incident.",
            ),
        ] {
            assert_eq!(text(&why).lines().next(), Some(expected));
        }
    }

    #[test]
    fn a_setting_that_flaps_does_not_hide_an_xid() {
        let event =
            |kind: &str| Event { time: None, kind: kind.into(), text: format!("one {kind}") };
        let events = [vec![event("xid")], vec![event("setting"); 50]].concat();
        let text = text(&Answer { events, ..Answer::default() });
        assert!(text.contains("one xid") && text.contains("and 42 more"), "{text}");
    }
}
