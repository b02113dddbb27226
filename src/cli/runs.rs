//! `steadyd runs` and `steadyd compare`: ask the daemon, or with none, read its store.

use std::process::ExitCode;

use super::args::{CompareArgs, RunsArgs};
use super::output::{Outcome, print, style};
use crate::api::client;
use crate::config::Paths;
use crate::daemon::offline::Offline;
use crate::daemon::recall;
use crate::model::failure::Failure;
use crate::model::question::{Question, Refusal, RunQuestion};
use crate::model::runs::RunList;
use crate::model::stored::MOST_RUNS;
use crate::model::text::clean_lines;
use crate::model::usage::By;
use crate::render::{json, terminal};

/// What fills a terminal.
const SHOWN_RUNS: usize = 40;

pub fn list(args: &RunsArgs) -> Outcome {
    let paths = args.common.paths()?;
    let since = args.since.seconds(args.until).map_err(Failure::new)?;
    let window = Question { since, until: args.until, workload: args.workload.clone(), run: None };
    if let Some(by) = args.by {
        return sums(&paths, &window, by, args.json);
    }
    let most = args.limit.map_or(if args.json { usize::MAX } else { SHOWN_RUNS }, |it| it as usize);
    let mut question = RunQuestion { window, before: None, limit: most.min(MOST_RUNS) };
    let mut all = page(&paths, &question)?;
    while all.runs.len() < most.min(all.total) {
        question.before = all.runs.last().and_then(|run| run.number());
        question.limit = (most - all.runs.len()).min(MOST_RUNS);
        let earlier = page(&paths, &question)?.runs;
        if earlier.is_empty() {
            break;
        }
        all.runs.extend(earlier);
    }
    match args.json {
        // Cleaned as text, since a tree of thousands of runs takes longer to build than to read.
        true => print(&(clean_lines(&serde_json::to_string_pretty(&all)?) + "\n"))?,
        false => print(&terminal::runs::list(&all, since, style()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn sums(paths: &Paths, window: &Question, by: By, as_json: bool) -> Outcome {
    let all = match client::sums(paths, window, by)? {
        Some(all) => all,
        None => finish(recall::sums(&Offline::open(paths)?, window, by))?,
    };
    match as_json {
        true => print(&format!("{:#}\n", json::cleaned(&all)))?,
        false => print(&terminal::usage::sums(&all, style()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn page(paths: &Paths, question: &RunQuestion) -> Result<RunList, Failure> {
    match client::runs(paths, question)? {
        Some(list) => Ok(list),
        None => finish(recall::runs(&Offline::open(paths)?, question)),
    }
}

pub fn compare(args: &CompareArgs) -> Outcome {
    let paths = args.common.paths()?;
    let comparison = match client::compare(&paths, &args.first, &args.second)? {
        Some(comparison) => comparison,
        None => finish(recall::comparison(&Offline::open(&paths)?, &args.first, &args.second))?,
    };
    match args.json {
        true => print(&format!("{:#}\n", json::cleaned(&json::comparison(&comparison))))?,
        false => print(&terminal::compare::comparison(&comparison, style()))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn finish<T>(answer: impl Future<Output = Result<T, Refusal>>) -> Result<T, Failure> {
    Ok(tokio::runtime::Builder::new_current_thread().build()?.block_on(answer)?)
}
