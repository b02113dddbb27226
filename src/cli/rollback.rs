//! `steadyd rollback`. It reads no config, so that a broken one cannot block an undo.

use std::process::ExitCode;

use super::common::Common;
use super::output::{Outcome, complain, print};
use crate::enforce::{self, Undo};
use crate::model::failure::Failure;

pub fn run(common: &Common) -> Outcome {
    let undone = enforce::rollback(&common.paths()?)?;
    for undo in &undone {
        match undo {
            Undo::Restored { name, from, to } => {
                print(&format!("restored {name} from {from} to {to}\n"))?
            }
            Undo::Left { name, value, original } => {
                print(&format!(
                    "left {name} at {value}: someone else has changed it since; the original was {original}\n"
                ))?;
            }
            Undo::Outdated => print(
                "The journal was of an earlier boot, and the reboot has undone its changes.\n",
            )?,
            Undo::Failed(problem) => complain(&Failure::from(problem.clone())),
        }
    }
    if undone.is_empty() {
        print("There was nothing to restore.\n")?;
    }
    if !undone.iter().any(|undo| matches!(undo, Undo::Failed(_))) {
        print("Reverting is paused until `steadyd resume` or a reboot.\n")?;
    }
    Ok(ExitCode::from(u8::from(
        undone.iter().any(|undo| matches!(undo, Undo::Left { .. } | Undo::Failed(_))),
    )))
}
