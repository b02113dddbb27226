//! The sentences that lead an answer. The terminal prints them, and the page is sent them.

use serde::Serialize;

use super::times;
use crate::model::answer::{Answer, Culprit, Incident, LookBack, WorkloadTime};
use crate::model::cause::Cause;
use crate::model::finding::{Finding, Kind, Severity};
use crate::model::kept::{EndedBy, EventKind};
use crate::model::runs::RunDetail;
use crate::model::text::{count, duration, list, percent};
use crate::model::time::Wall;

/// Below this share of idle time, a job is simply doing well.
pub const NOTABLE_IDLE: f64 = 0.1;
const NOTABLE_WAITING: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Muted,
    Good,
    Warning,
    Critical,
}

#[derive(Debug, Serialize)]
pub struct Part {
    pub text: String,
    pub tone: Tone,
    /// The time that the text is, for the page to word in its reader's zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Wall>,
}

impl Tone {
    fn says(self, text: String) -> Part {
        Part { text, tone: self, time: None }
    }

    fn tells(self, time: Wall, text: String) -> Part {
        Part { text, tone: self, time: Some(time) }
    }
}

pub fn text(why: &Answer) -> String {
    parts(why).into_iter().map(|part| part.text).collect()
}

pub fn parts(why: &Answer) -> Vec<Part> {
    let figures = if why.held_seconds > 0.0 { of_gpu_time(why) } else { without_gpu_time(why) };
    let blind = why.blind_spots.iter().map(|reason| Tone::Muted.says(format!(" {reason}")));
    let alarms = endings(why).into_iter().chain(kill(why)).chain(alarms(why));
    alarms.chain(figures).chain(gaps(why)).chain(blind).collect()
}

/// How the run in question ended, or else the latest that died, or else the node itself.
fn endings(why: &Answer) -> Vec<Part> {
    let LookBack { endings, unlisted_endings, run, .. } = &why.look_back;
    let at = |tone: Tone, time, sentence: String| {
        vec![tone.says("At ".into()), tone.tells(time, times::full(time)), tone.says(sentence)]
    };
    let crash = why.events.iter().rfind(|event| event.kind == EventKind::UncleanReboot.name());
    match (endings.first(), run, crash.and_then(|it| Some((it.time?, &it.text)))) {
        (Some(ending), ..) => {
            let tone = if ending.ended_by.is_death() { Tone::Critical } else { Tone::Plain };
            let more = match endings.len() - 1 + unlisted_endings {
                0 => String::new(),
                more => format!("; {} died in this window", count(more, "more run")),
            };
            at(tone, ending.time, format!(", {}{more}. ", ending.summary))
        }
        (None, Some(RunDetail { row, .. }), _) => {
            vec![Tone::Plain.says(format!("{} in {} is still running. ", row.label(), row.title))]
        }
        (None, None, Some((time, text))) => {
            at(Tone::Critical, time, format!(", {}. ", text.replacen("The", "the", 1)))
        }
        _ => Vec::new(),
    }
}

/// A job can outlive a killed rank by many minutes, and look busy.
fn kill(why: &Answer) -> Option<Part> {
    let is_told = why.look_back.endings.iter().any(|ending| ending.ended_by == EndedBy::OomKill);
    let kill = why.look_back.last_kill.as_ref().filter(|_| !is_told)?;
    Some(Tone::Warning.says(format!("{}. ", kill.text)))
}

fn gaps(why: &Answer) -> Option<Part> {
    let missed: f64 = why.look_back.gaps.iter().map(|(from, to)| *to - *from).sum();
    (missed > 0.0 && why.window_seconds > 0.0).then(|| {
        Tone::Muted.says(format!(" For {} of it steadyd was not watching.", duration(missed)))
    })
}

/// What matters more than any share of the time. Each ends in a space.
fn alarms(why: &Answer) -> impl Iterator<Item = Part> {
    let mut critical = why.critical_findings();
    let worst = critical.next().map(|first| match critical.count() {
        0 => first.summary.clone(),
        more => format!("{}, with {}", first.summary, count(more, "more critical finding")),
    });
    let hangs = why.hangs().map(|hang| {
        let is_its_own = |it: &&Culprit| it.hung && hang.subject.is_workload(&it.workload);
        match why.culprit.as_ref().filter(is_its_own) {
            Some(culprit) => format!("{}, and waits for {}", hang.summary, culprit.name()),
            None => hang.summary.clone(),
        }
    });
    let sentences = worst.into_iter().chain(why.driver_trouble.clone()).chain(hangs.take(3));
    sentences.map(|sentence| Tone::Critical.says(format!("{sentence}. ")))
}

fn is_alarming(why: &Answer) -> bool {
    endings(why)
        .into_iter()
        .chain(kill(why))
        .chain(alarms(why))
        .any(|part| part.tone != Tone::Plain)
}

fn window(why: &Answer) -> Vec<Part> {
    let LookBack { start, end, is_past, run, gaps, .. } = &why.look_back;
    let say = |text: &str| Tone::Muted.says(text.into());
    match run {
        Some(run) => vec![say(&format!("In its {}: ", duration(run.row.seconds)))],
        None if *is_past => vec![
            say(&format!("The {} up to ", duration(*end - *start))),
            Tone::Muted.tells(*end, times::full(*end)),
            say(": "),
        ],
        None if gaps.is_empty() && why.window_seconds > 0.0 || *end == *start => {
            vec![say(&format!("Last {}: ", duration(why.window_seconds)))]
        }
        None => vec![say(&format!("Last {}: ", duration(*end - *start)))],
    }
}

fn holders(why: &Answer) -> String {
    let title = |each: &WorkloadTime| {
        if each.ended { format!("{} (ended)", each.title) } else { each.title.clone() }
    };
    let holding = why.workloads.iter().filter(|each| each.gpu_seconds > 0.0);
    let titles: Vec<_> = holding.map(title).collect();
    match titles.len() + why.look_back.unlisted_workloads {
        1 if why.look_back.run.is_some() => "it".into(),
        0 => "unidentified processes".into(),
        1..=3 => list(&titles, "and"),
        many => count(many, "workload"),
    }
}

fn of_gpu_time(why: &Answer) -> Vec<Part> {
    let held = why.held_seconds;
    let lost = why.idle.iter().filter(|share| share.cause != Cause::NoWorkload);
    let idle = lost.map(|share| share.seconds / held).sum::<f64>().min(1.0);
    let gpus = match count(why.gpus, "GPU") {
        all if why.held_gpus < why.gpus => format!("{} of {all} ", why.held_gpus),
        all => format!("{all} "),
    };
    let (were, them) = if why.held_gpus == 1 { ("was", "it") } else { ("were", "them") };
    let waiting = (why.waiting_seconds / held).min(1.0);
    let worst = why.findings.iter().find(|finding| why.is_about_time(finding));
    let is_well = waiting < NOTABLE_WAITING && why.culprit.is_none() && !is_alarming(why);
    let state = if idle < NOTABLE_IDLE {
        if is_well { Tone::Good } else { Tone::Plain }
            .says(format!("{were} busy {}", percent(1.0 - idle)))
    } else {
        Tone::Warning.says(format!("sat idle {}", percent(idle)))
    };
    let whose = format!(" of the time while {} held {them}.", holders(why));
    let mut parts = window(why);
    parts.extend([Tone::Plain.says(gpus), state, Tone::Plain.says(whose)]);
    let mut add = |tone: Tone, sentence: String| parts.push(tone.says(format!(" {sentence}.")));
    if waiting >= NOTABLE_WAITING {
        let share = percent(waiting);
        add(
            Tone::Plain,
            match idle < NOTABLE_IDLE {
                true => format!("But {share} of that time was probably spent waiting for peers"),
                false => format!("Another {share} was probably spent waiting for peers"),
            },
        );
    }
    who_is_waited_for(why).into_iter().for_each(|sentence| add(Tone::Warning, sentence));
    let free = 1.0 - held / why.observed_seconds;
    if free >= 0.05 {
        add(
            Tone::Muted,
            format!("{} of the node's GPU time belonged to no workload", percent(free)),
        );
    }
    if why.unwatched_seconds >= (why.window_seconds * 0.05).max(3.0) {
        add(Tone::Muted, format!("For {} no GPU could be read", duration(why.unwatched_seconds)));
    }
    let is_said = |finding: &Finding| why.culprit.is_some() && finding.is(Kind::SlowRank);
    // A throttled or hung GPU is busy, and that must not read as all being well.
    if let Some(worst) = worst.filter(|worst| {
        worst.severity == Severity::Warning && why.fix_first.is_none() && !is_said(worst)
    }) {
        add(Tone::Plain, worst.summary.clone());
    }
    parts
}

fn who_is_waited_for(why: &Answer) -> Option<String> {
    let Some(culprit) = why.culprit.as_ref().filter(|culprit| !culprit.hung) else {
        let uneven = why.findings.iter().find(|finding| finding.is(Kind::UnevenWork));
        return uneven.map(|finding| finding.summary.clone());
    };
    let cause = match culprit.cause {
        Cause::Unexplained if culprit.slowdown.is_some() => String::new(),
        Cause::Unexplained => ", for no reason that was seen".into(),
        Cause::Stopped => ", which is stopped".into(),
        cause => format!(", because of {cause}"),
    };
    let cost = match culprit.slowdown {
        Some(factor) => format!("its work takes {} longer than theirs", percent(factor - 1.0)),
        None => {
            let lost = (culprit.seconds + culprit.peer_seconds) / why.held_seconds.max(1e-3);
            format!("its delay and their wait take {} of the time", percent(lost))
        }
    };
    Some(format!("The others wait for {}{cause}: {cost}", culprit.name()))
}

fn without_gpu_time(why: &Answer) -> Vec<Part> {
    let ago = |each: &WorkloadTime| Some(why.time - each.ended_at?);
    if let [only] = &why.workloads[..]
        && why.look_back.run.is_none()
        && let Some(ago) = ago(only).filter(|_| why.window_seconds == 0.0)
    {
        let gone =
            format!("No figures are left of {}, which ended {} ago", only.title, duration(ago));
        return vec![Tone::Plain.says(gone + &losses(why))];
    }
    if why.window_seconds == 0.0 && !why.look_back.gaps.is_empty() {
        let nothing = "there are no figures, as steadyd was not watching or has dropped them";
        return window(why)
            .into_iter()
            .chain([Tone::Plain.says(nothing.to_owned() + &losses(why))])
            .collect();
    }
    let gpus = match why.gpus {
        0 => "no GPU time was observed".into(),
        1 => "no workload used the GPU".into(),
        many => format!("no workload used the {many} GPUs"),
    };
    let late = who_is_waited_for(why).map(|sentence| Tone::Warning.says(format!(" {sentence}.")));
    window(why).into_iter().chain([Tone::Plain.says(gpus + &losses(why))]).chain(late).collect()
}

/// Ends the sentence.
fn losses(why: &Answer) -> String {
    let blamed = why.fix_first.as_ref().and_then(|first| {
        let mut all = why.workloads.iter();
        let each = all.find(|each| first.workload.as_ref() == Some(&each.workload))?;
        Some((&each.title, first.cause, *each.stalls.get(&first.cause)?))
    });
    match blamed {
        Some((title, cause, seconds)) => {
            format!("; {title} lost {} to {cause}.", duration(seconds))
        }
        None if why.incidents.is_empty()
            && (is_alarming(why)
                || !why.blind_spots.is_empty()
                || !why.look_back.gaps.is_empty()) =>
        {
            ".".into()
        }
        None if why.incidents.is_empty() => ", and there was no incident.".into(),
        None if why.look_back.unlisted_incidents > 0 => {
            format!("; there were {}.", count(why.incident_count(), "incident"))
        }
        None => format!(
            "; {} cost {}.",
            count(why.incidents.len(), "incident"),
            duration(why.incidents.iter().map(Incident::cost).sum())
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::answer::Share;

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
        let idle = idle
            .map(|(cause, seconds)| Share {
                cause,
                seconds,
                peer_seconds: 0.0,
                evidence: String::new(),
            })
            .into();
        for (why, expected) in [
            (
                Answer {
                    held_gpus: 2,
                    held_seconds: 200.0,
                    idle,
                    workloads: job(200.0, None),
                    ..node.clone()
                },
                "Last 100 s: 2 of 8 GPUs sat idle 25% of the time while Slurm job 7 held them. 75% of the node's GPU time belonged to no workload.",
            ),
            (
                Answer { busy_seconds: 30.0, ..node.clone() },
                "Last 100 s: no workload used the 8 GPUs, and there was no incident.",
            ),
            (
                Answer {
                    gpus: 0,
                    window_seconds: 0.0,
                    workloads: job(0.0, Some(Wall(1800.0))),
                    ..node.clone()
                },
                "No figures are left of Slurm job 7, which ended 2.0 h ago, and there was no incident.",
            ),
        ] {
            assert_eq!(text(&why), expected);
        }
    }
}
