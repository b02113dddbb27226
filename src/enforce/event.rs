//! What a pass of the enforcer did, or left undone.

use super::problem::Problem;
use crate::diagnose::drift::Step;
use crate::model::setting::{Owner, Setting};

#[derive(Debug, PartialEq)]
pub enum Event {
    /// Done, or in a dry run, due.
    Reverted(Step),
    Failed(&'static Setting, Problem),
    Contested(Step, Option<Owner>),
    /// Left alone because of a hold or a rollback, which is named.
    Withheld(Step, &'static str),
    /// The status file could not be written. Reverting goes on.
    Unreported(Problem),
}
