//! Answers that need the store as well as a diagnoser: in the daemon, or in a command without one.

use crate::diagnose::{Answerer, Period, Recalled, compare};
use crate::model::answer::Answer;
use crate::model::kept::KeptRun;
use crate::model::part::{MOST_PARTS, Parts};
use crate::model::question::{Question, Refusal, RunQuestion};
use crate::model::runs::{Comparison, RunList, RunRow};
use crate::model::stored::{Extent, Query, Reply, RunFilter};
use crate::model::text::{clean, duration};
use crate::model::time::Monotonic;
use crate::model::timeline::Timeline;
use crate::model::usage::{By, Sums};

pub trait Memory {
    /// The store is never waited for inside this.
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T;

    fn extent(&self) -> Extent;

    fn fetch(&self, query: Query) -> impl Future<Output = Result<Reply, Refusal>>;
}

pub async fn why(memory: &impl Memory, question: &Question) -> Result<Answer, Refusal> {
    let extent = memory.extent();
    if let Some(name) = &question.run {
        let run = find_run(memory, name).await?;
        let span = memory.with_answerer(|it| it.period_of(&run.1).span(it.now().monotonic, None));
        let Reply::Past(past) = memory.fetch(Query::Happenings(span)).await? else {
            return Err(mismatch());
        };
        return Ok(memory.with_answerer(|it| it.answer_run(run, *past, extent)));
    }
    let period = period(memory, question).await?;
    let Some((cut, now)) = cut(memory, &period) else {
        return Ok(memory.with_answerer(|it| it.answer(&period, None, extent)));
    };
    match memory.fetch(Query::Past(period.span(now, Some(cut)))).await {
        Ok(Reply::Past(past)) => {
            let recalled = Recalled { past: *past, cut: Some(cut) };
            Ok(memory.with_answerer(|it| it.answer(&period, Some(&recalled), extent)))
        }
        // What memory has is still true, if the window reaches into it.
        Err(refusal) if period.bounds(now).1 > cut => {
            let mut why = memory.with_answerer(|it| it.answer(&period, None, Extent::default()));
            why.look_back
                .history_notes
                .push(format!("This is only what is in memory, since {refusal}."));
            Ok(why)
        }
        other => Err(other.err().unwrap_or_else(mismatch)),
    }
}

/// A node that knows no such run has no parts, which is no error: its peers may know it.
pub async fn parts(memory: &impl Memory, question: &Question) -> Result<Parts, Refusal> {
    let remembered = memory.with_answerer(|it| it.workloads_of_run(question));
    let mut names = Vec::from_iter(remembered.iter().map(ToString::to_string));
    if names.is_empty() {
        names = match &question.workload {
            Some(name) => vec![name.clone()],
            None => stored_workloads(memory, question).await,
        };
    }
    let mut parts = Vec::new();
    for name in names {
        let question = Question { workload: Some(name), run: None, ..question.clone() };
        match why(memory, &question).await {
            Ok(why) => parts.extend(memory.with_answerer(|it| it.part(&question, &why))),
            Err(Refusal::NotFound(_)) => {}
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(memory.with_answerer(|it| it.parts(parts)))
}

async fn stored_workloads(memory: &impl Memory, question: &Question) -> Vec<String> {
    let all = why(memory, question).await.map(|why| why.workloads).unwrap_or_default();
    all.into_iter().take(MOST_PARTS).map(|each| each.workload).collect()
}

pub async fn timeline(memory: &impl Memory, question: &Question) -> Result<Timeline, Refusal> {
    let period = match &question.run {
        Some(name) => {
            let (_, run) = find_run(memory, name).await?;
            memory.with_answerer(|it| it.period_of(&run))
        }
        None => period(memory, question).await?,
    };
    let mut stored = None;
    if let Some((cut, now)) = cut(memory, &period) {
        let grid = memory.with_answerer(|it| it.grid(&period));
        match memory.fetch(Query::Steps(period.span(now, Some(cut)), grid)).await {
            Ok(Reply::Steps(steps)) => stored = Some((*steps, cut)),
            Err(_) if period.bounds(now).1 > cut => {}
            other => return Err(other.err().unwrap_or_else(mismatch)),
        }
    }
    Ok(memory.with_answerer(|it| it.timeline(&period, stored)))
}

/// A run that is written just now was last seen after the frame that a period goes by.
fn with_the_latest(period: &Period, to: Monotonic) -> Monotonic {
    period.end.map_or(to + 60.0, |_| to)
}

pub async fn runs(memory: &impl Memory, question: &RunQuestion) -> Result<RunList, Refusal> {
    let RunQuestion { window, before, limit } = question;
    let (period, now) = (period(memory, window).await?, memory.with_answerer(|it| it.now()));
    let (from, to) = period.bounds(now.monotonic);
    let to = with_the_latest(&period, to);
    let filter =
        RunFilter { from, to, workload: period.selection.workload, before: *before, limit: *limit };
    match memory.fetch(Query::Runs(filter)).await? {
        Reply::Runs(runs, total) => Ok(RunList { time: now.wall, runs, total }),
        _ => Err(mismatch()),
    }
}

pub async fn sums(memory: &impl Memory, window: &Question, by: By) -> Result<Sums, Refusal> {
    let (period, now) = (period(memory, window).await?, memory.with_answerer(|it| it.now()));
    let mut span = period.span(now.monotonic, None);
    span.to = with_the_latest(&period, span.to);
    match memory.fetch(Query::Sums(span, by)).await? {
        Reply::Sums(sums) => Ok(sums),
        _ => Err(mismatch()),
    }
}

pub async fn comparison(memory: &impl Memory, a: &str, b: &str) -> Result<Comparison, Refusal> {
    let runs = [find_run(memory, a).await?, find_run(memory, b).await?];
    if runs[0].0.id == runs[1].0.id {
        return Err(Refusal::NotFound(format!("both of those are {}", runs[0].0.label())));
    }
    Ok(compare(memory.with_answerer(|it| it.now()).wall, runs))
}

fn mismatch() -> Refusal {
    Refusal::unavailable("the store has answered another question")
}

/// With the present time.
fn cut(memory: &impl Memory, period: &Period) -> Option<(Monotonic, Monotonic)> {
    let extent = memory.extent();
    memory.with_answerer(|it| Some((it.cut(period, extent)?, it.now().monotonic)))
}

async fn period(memory: &impl Memory, question: &Question) -> Result<Period, Refusal> {
    let mut only = None;
    if let Some(name) = &question.workload {
        only = Some(match memory.with_answerer(|it| it.find(name)) {
            Ok(found) => found,
            Err(unknown) => match memory.fetch(Query::Workload(name.clone())).await {
                Ok(Reply::Workload(Some((id, last)))) => (id, Some(last)),
                _ => return Err(Refusal::NotFound(unknown)),
            },
        });
    }
    Ok(memory.with_answerer(|it| it.period(question, only)))
}

async fn find_run(memory: &impl Memory, name: &str) -> Result<(RunRow, KeptRun), Refusal> {
    let (candidates, total) = match memory.fetch(Query::Run(name.into())).await? {
        Reply::Run(run) => return Ok(*run),
        Reply::Runs(candidates, total) => (candidates, total),
        _ => return Err(mismatch()),
    };
    let (name, now) = (clean(name), memory.with_answerer(|it| it.now()).wall);
    let line = |run: &RunRow| {
        let (ago, length) = (duration((now - run.start).max(1.0)), duration(run.seconds));
        let state = run.ended_by.map_or("running", |by| by.name());
        format!("\n  {} in {}, started {ago} ago, {length}, {state}", run.label(), run.title)
    };
    Err(Refusal::NotFound(match (total, candidates.first()) {
        (0, _) => format!("no run {name} is known; `steadyd runs` lists them"),
        (1, None) => format!("run {name} is damaged in the store"),
        _ => {
            let more = match total - candidates.len() {
                0 => String::new(),
                more => format!("\n  and {more} earlier ones"),
            };
            let lines: String = candidates.iter().map(line).collect();
            format!(
                "{name} fits {total} runs; give one's id, or {name}~0 for the latest:{lines}{more}"
            )
        }
    }))
}
