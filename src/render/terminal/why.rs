//! The answer that `steadyd why` prints.

use std::time::{Duration, UNIX_EPOCH};

use super::{BOLD, DIM, PLAIN, Page, Style, YELLOW, run};
use crate::model::answer::{Answer, Incident, Recording, RunPace};
use crate::model::cause::Cause;
use crate::model::finding::{Finding, Severity};
use crate::model::text::{duration, percent, step_time, three_digits};
use crate::model::time::Wall;
use crate::render::{headline, notes, times};

const BAR: f64 = 24.0;
const MOST_ROWS: usize = 8;

pub fn answer(why: &Answer, style: Style) -> String {
    let mut page = Page::new(style);
    let held = why.held_seconds;
    page.paragraph(0, BOLD, &headline::text(why));
    let death = why.look_back.endings.first().filter(|ending| !ending.fix.is_empty());
    // Among many jobs, what to do about one that is gone is not what was asked.
    let death = death.filter(|_| why.workloads.len() <= 1);
    death.iter().for_each(|ending| page.steps(2, &ending.fix));
    if let Some(recording) = &why.recording {
        origin(&mut page, recording);
    }
    if let Some(reason) =
        why.gpus_unseen.as_ref().filter(|_| why.gpus > 0 && why.driver_trouble.is_none())
    {
        page.paragraph(0, PLAIN, &format!("The GPUs are not being read now: {reason}."));
    }
    let is_alarm = |finding: &&Finding| {
        finding.severity == Severity::Critical
            || Some(&finding.summary) == why.driver_trouble.as_ref()
    };
    let (alarms, others): (Vec<_>, Vec<_>) = why.findings.iter().partition(is_alarm);
    alarms.iter().for_each(|finding| page.finding(finding));
    if held > 0.0 {
        bars(&mut page, why, held);
    }
    paces(&mut page, why);
    if let Some(advice) = &why.fix_first {
        let is_first = alarms.is_empty() && (death.is_none() || why.look_back.run.is_none());
        let lead = if is_first { "Fix first" } else { "After that" };
        let id = advice.finding.as_ref().map(|id| format!(" [{id}]")).unwrap_or_default();
        page.end_line().paragraph(0, BOLD, &format!("{lead}: {}{id}", advice.summary));
        page.steps(2, &advice.fix);
    }
    let others = others.into_iter().filter(|finding| !why.is_fixed_first(finding));
    others
        .filter(|finding| finding.severity > Severity::Info || why.is_about_time(finding))
        .for_each(|finding| page.finding(finding));

    deaths(&mut page, why);
    incidents(&mut page, why);
    events(&mut page, why);
    why.look_back.run.iter().for_each(|detail| run::facts(&mut page, detail));
    closing_notes(&mut page, why);
    page.text
}

fn origin(page: &mut Page, recording: &Recording) {
    let end = UNIX_EPOCH + Duration::from_secs_f64(recording.end.0);
    let (length, end) = (duration(recording.seconds), humantime::format_rfc3339_seconds(end));
    let cut =
        if recording.complete { "" } else { " It was cut short, so what came later is missing." };
    let text = format!("From a recording of {length}. Times count back from its end, {end}.{cut}");
    page.paragraph(0, if recording.complete { DIM } else { YELLOW }, &text);
    if !recording.earlier_findings.is_empty() {
        page.paragraph(
            0,
            YELLOW,
            "As it began, the daemon also said this, which the recording alone does not show:",
        );
    }
    for finding in &recording.earlier_findings {
        page.paragraph(2, YELLOW, &format!("- {} [{}]", finding.summary, finding.id));
    }
}

fn bars(page: &mut Page, why: &Answer, held: f64) {
    let shown: Vec<_> = why
        .idle
        .iter()
        .filter(|share| share.cause != Cause::NoWorkload && share.cost() >= held * 0.005)
        .collect();
    let Some(longest) = shown.iter().map(|share| share.cost() / held).reduce(f64::max) else {
        return;
    };
    // One block is one per cent, until that no longer fits.
    let blocks = |share: f64| (share * (BAR / longest).min(100.0)).round().max(1.0) as usize;
    page.end_line();
    for share in shown {
        let (ratio, width) = (share.cost() / held, blocks(longest));
        page.put(PLAIN, &format!("  {:<15} {:>4}  ", share.cause, percent(ratio)));
        page.put(
            if share.cause == Cause::Unexplained { DIM } else { YELLOW },
            &"█".repeat(blocks(ratio)),
        );
        let spun = (share.peer_seconds >= held * 0.005)
            .then(|| format!("{} is peers spinning", percent(share.peer_seconds / held)));
        let words =
            Some(share.evidence.clone()).filter(|text| !text.is_empty()).into_iter().chain(spun);
        if let Some(words) = words.reduce(|first, second| format!("{first}; {second}")) {
            page.put(PLAIN, &format!("{}  {words}", " ".repeat(width - blocks(ratio))));
        }
        page.end_line();
    }
}

fn paces(page: &mut Page, why: &Answer) {
    let mut runs: Vec<&RunPace> = why.runs.iter().rev().collect();
    runs.sort_by_key(|run| run.ended);
    if !runs.is_empty() {
        page.end_line();
    }
    for run in runs.iter().take(MOST_ROWS) {
        let rate =
            run.steps_per_second.map(|rate| format!(", {} steps a second", three_digits(rate)));
        let pace = run
            .step_seconds
            .map(|step| format!("{} a step{}", step_time(step), rate.unwrap_or_default()));
        let said = pace.or(run.no_steps.clone()).unwrap_or_default();
        let ended = if run.ended { " (ended)" } else { "" };
        page.paragraph(0, PLAIN, &format!("Steps of {}{ended}: {said}", run.title));
    }
    if runs.len() > MOST_ROWS {
        page.line(DIM, &format!("and of {} more runs, which --json lists", runs.len() - MOST_ROWS));
    }
}

/// In the present it is an age. In the past it is a time, since that window may be long ago.
fn when(why: &Answer, time: Wall) -> String {
    let age = why.time - time;
    match why.look_back.is_past || age > 86_400.0 {
        true => times::beside(time, why.look_back.end),
        false => format!("{} ago", duration(age.max(1.0))),
    }
}

/// The headline has told of the latest.
fn deaths(page: &mut Page, why: &Answer) {
    let all = &why.look_back.endings;
    if all.len() > 1 {
        page.end_line().line(BOLD, "Runs that died");
        for ending in all.iter().take(MOST_ROWS).rev() {
            page.put(DIM, &format!("  {:>11}  ", when(why, ending.time)))
                .line(PLAIN, &ending.summary);
        }
    }
    let left_out = all.len().saturating_sub(MOST_ROWS) + why.look_back.unlisted_endings;
    if left_out > 0 {
        page.line(DIM, &format!("  {:>11}  and {left_out} more, which `steadyd runs` lists", ""));
    }
}

fn incidents(page: &mut Page, why: &Answer) {
    let mut worst: Vec<&Incident> = why.incidents.iter().collect();
    worst.sort_by(|a, b| b.cost().total_cmp(&a.cost()));
    worst.truncate(MOST_ROWS);
    worst.sort_by(|a, b| a.start.total_cmp(&b.start));
    match why.incident_count() {
        0 => return,
        all if all > MOST_ROWS => {
            page.end_line().line(BOLD, &format!("The {MOST_ROWS} costliest of {all} incidents"))
        }
        _ => page.end_line().line(BOLD, "Incidents"),
    };
    for incident in worst {
        let known =
            why.workloads.iter().find(|each| Some(&each.workload) == incident.workload.as_ref());
        let whose = (why.look_back.run.as_ref().map(|run| run.row.id.as_str()))
            .or(known.map(|each| each.title.as_str()))
            .or(incident.workload.as_deref())
            .unwrap_or("the node");
        let going = if incident.ongoing { ", still going" } else { "" };
        let whole = duration(incident.seconds);
        let more = (whole != duration(incident.cost())).then(|| format!(", of {whole} in all"));
        page.put(DIM, &format!("  {:>11}  ", when(why, incident.start)));
        page.line(
            PLAIN,
            &format!(
                "{:<15} {:>6}  {whose}{}{going}: {}",
                incident.cause,
                duration(incident.cost()),
                more.unwrap_or_default(),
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
        let when = event.time.map(|time| when(why, time));
        page.put(DIM, &format!("  {:>11}  ", when.unwrap_or_default())).line(PLAIN, &event.text);
    }
    if left_out > 0 {
        page.line(DIM, &format!("  {:>11}  and {left_out} more, which --json lists", ""));
    }
    if why.look_back.unlisted_events > 0 {
        let earlier = why.look_back.unlisted_events;
        page.line(
            DIM,
            &format!("  {:>11}  and {earlier} earlier ones, which a shorter window lists", ""),
        );
    }
}

fn closing_notes(page: &mut Page, why: &Answer) {
    page.end_line();
    for note in notes::notes(why) {
        page.paragraph(0, PLAIN, &note);
    }
    if notes::is_largely_unexplained(why) {
        page.line(PLAIN, "Not examined:");
        why.not_examined.iter().for_each(|blind| page.paragraph(2, PLAIN, &format!("- {blind}")));
    }
    if let Some(hint) = &why.reporter_hint {
        page.paragraph(
            0,
            PLAIN,
            "No reporter is connected, so the job's steps, its code and its allocator are not seen.",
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
    use crate::model::answer::Event;

    fn text(why: &Answer) -> String {
        answer(why, Style { colour: false, width: 400 })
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
