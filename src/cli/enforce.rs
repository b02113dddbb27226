//! `steadyd enforce`: reverts drifted settings. It opens no socket to the network and never loads NVML.

use std::process::ExitCode;

use super::args::EnforceArgs;
use super::output::{Outcome, complain, print};
use crate::daemon;
use crate::enforce::{Enforcer, EnforcerEvent, Mode};
use crate::model::failure::Failure;

pub fn run(args: &EnforceArgs) -> Outcome {
    let config = args.common.load()?;
    let mode = match (args.dry_run, args.once) {
        (true, _) => Mode::DryRun,
        (_, true) => Mode::Once,
        _ => Mode::Resident,
    };
    let mut enforcer = Enforcer::new(config.paths.clone(), config.policy.clone(), mode)?;
    if mode == Mode::Resident {
        return daemon::enforcer::run(enforcer, &config, || args.common.load());
    }

    let first = enforcer.pass()?;
    first.iter().try_for_each(|event| show(event, args.dry_run))?;
    enforcer.finish()?.iter().try_for_each(|event| show(event, args.dry_run))?;
    let compliant = enforcer.is_compliant();
    let disturbs = |event: &EnforcerEvent| match event {
        EnforcerEvent::Reverted(step) => {
            step.setting.disturbed().filter(|other| config.policy.rule(other).is_some())
        }
        _ => None,
    };
    if let Some(other) = first.iter().find_map(disturbs).filter(|_| args.dry_run) {
        print(&format!(
            "Writing huge page settings can change {}, which would then be set too.\n",
            other.name
        ))?;
    }
    print(match (compliant, args.dry_run) {
        (true, _) => "Every setting matches the policy.\n",
        (false, true) => "Nothing was changed.\n",
        (false, false) => "Drift remains.\n",
    })?;
    Ok(ExitCode::from(u8::from(args.once && !compliant)))
}

fn show(event: &EnforcerEvent, dry_run: bool) -> Result<(), Failure> {
    match event.describe() {
        Ok(line) if dry_run && matches!(event, EnforcerEvent::Reverted(_)) => {
            print(&format!("would {line}\n"))?
        }
        Ok(line) => print(&format!("{line}\n"))?,
        Err(problem) => complain(&Failure::from(problem.clone())),
    }
    Ok(())
}
