//! What the routes serve.

use std::pin::Pin;
use std::sync::Arc;

use super::routes::FrameReply;
use crate::model::answer::Answer;
use crate::model::part::Parts;
use crate::model::question::{Question, Refusal, RunQuestion};
use crate::model::report::Report;
use crate::model::runs::{Comparison, RunList};
use crate::model::timeline::Timeline;
use crate::model::usage::{By, Sums};

/// It may have to wait for the store, and no scrape may wait with it.
pub type Later<'a, T> = Pin<Box<dyn Future<Output = Result<T, Refusal>> + Send + 'a>>;

pub trait Answers: Send + Sync + 'static {
    /// `None` when reports have stopped coming: old values must not pass for current ones.
    fn report(&self) -> Option<Arc<Report>>;

    fn node_name(&self) -> Option<&str>;

    fn why<'a>(&'a self, question: &'a Question) -> Later<'a, Answer>;

    fn parts<'a>(&'a self, question: &'a Question) -> Later<'a, Parts>;
    fn timeline<'a>(&'a self, question: &'a Question) -> Later<'a, Timeline>;

    fn runs<'a>(&'a self, question: &'a RunQuestion) -> Later<'a, RunList>;

    fn sums<'a>(&'a self, window: &'a Question, by: By) -> Later<'a, Sums>;
    fn compare<'a>(&'a self, a: &'a str, b: &'a str) -> Later<'a, Comparison>;

    fn frame(&self, number: Option<u64>) -> FrameReply;
}
