//! What the routes serve.

use std::sync::Arc;

use super::routes::FrameReply;
use crate::model::answer::{Answer, Timeline};
use crate::model::report::Report;

pub trait Answers: Send + Sync + 'static {
    /// `None` when reports have stopped coming: old values must not pass for current ones.
    fn report(&self) -> Option<Arc<Report>>;

    /// The last `since` seconds. An error says that the workload is not known.
    fn why(&self, since: f64, workload: Option<&str>) -> Result<Answer, String>;

    fn timeline(&self, since: f64, workload: Option<&str>) -> Result<Timeline, String>;

    fn frame(&self, number: Option<u64>) -> FrameReply;
}
