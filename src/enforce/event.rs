//! What a pass of the enforcer did, or left undone.

use super::error::EnforceError;
use crate::model::setting::{Owner, Setting};
use crate::policy::drift::Correction;

#[derive(Debug, PartialEq)]
pub enum Event {
    /// Done, or in a dry run, due.
    Reverted(Correction),
    Failed(&'static Setting, EnforceError),
    Contested(Correction, Option<Owner>),
    /// Left alone because of a hold or a rollback, which is named.
    Withheld(Correction, &'static str),
    /// The status file could not be written. Reverting goes on.
    Unreported(EnforceError),
}
