//! What a pass of the enforcer did, or left undone.

use super::error::EnforceError;
use crate::model::setting::{Correction, Owner, Setting};
use crate::policy::drift::label;

#[derive(Debug, PartialEq)]
pub enum EnforcerEvent {
    /// Done, or in a dry run, due.
    Reverted(Correction),
    Failed(&'static Setting, EnforceError),
    Contested(Correction, Option<Owner>),
    /// Left alone because of a hold or a rollback, which is named.
    Withheld(Correction, &'static str),
    /// The status file could not be written. Reverting goes on.
    Unreported(EnforceError),
}

impl EnforcerEvent {
    /// A line for the user, or the error.
    pub fn describe(&self) -> Result<String, &EnforceError> {
        match self {
            Self::Reverted(step) => Ok(format!("set {}", change(step))),
            Self::Withheld(step, reason) => {
                Ok(format!("not setting {}: {reason}, until `steadyd resume`", change(step)))
            }
            Self::Contested(step, owner) => {
                let owner = owner.as_ref().map_or(
                    "a cron job, a prolog or a configuration manager".into(),
                    ToString::to_string,
                );
                Ok(format!(
                    "{} is contested: it keeps being set to {}, probably by {owner}; leaving it for an hour, or until `steadyd resume`",
                    step.setting.name, step.knob.value
                ))
            }
            Self::Failed(_, problem) | Self::Unreported(problem) => Err(problem),
        }
    }
}

fn change(step: &Correction) -> String {
    format!("{} from {} to {}", label(step.setting, &step.knob.part), step.knob.value, step.to)
}
