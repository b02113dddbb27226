//! `steadyd enforce`: reverts drifted settings. It opens no socket to the network and never loads NVML.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::args::{Common, EnforceArgs};
use super::{Failure, Outcome, print};
use crate::daemon::log;
use crate::enforce::{EnforceError, Enforcer, Event, Mode};
use crate::policy::drift::{Correction, label};

const PERIOD: Duration = Duration::from_millis(500);
const REMINDER: Duration = Duration::from_secs(600);

pub fn run(args: &EnforceArgs) -> Outcome {
    let config = args.common.load()?;
    let mode = match (args.dry_run, args.once) {
        (true, _) => Mode::DryRun,
        (_, true) => Mode::Once,
        _ => Mode::Resident,
    };
    let mut enforcer = Enforcer::new(config.paths.clone(), config.policy.clone(), mode)?;
    if mode == Mode::Resident {
        log::init(&config).start_writing()?;
        tracing::info!(profile = config.policy.profile.name(), "enforcing the policy");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return Ok(log::finish(runtime.block_on(reside(enforcer, &args.common))));
    }

    let first = enforcer.pass()?;
    first.iter().try_for_each(|event| show(event, args.dry_run))?;
    enforcer.finish()?.iter().try_for_each(|event| show(event, args.dry_run))?;
    let compliant = enforcer.is_compliant();
    let disturbs = |event: &Event| match event {
        Event::Reverted(step) => {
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

fn change(step: &Correction) -> String {
    format!("{} from {} to {}", label(step.setting, &step.knob.part), step.knob.value, step.to)
}

fn describe(event: &Event) -> Result<String, &EnforceError> {
    match event {
        Event::Reverted(step) => Ok(format!("set {}", change(step))),
        Event::Withheld(step, reason) => {
            Ok(format!("not setting {}: {reason}, until `steadyd resume`", change(step)))
        }
        Event::Contested(step, owner) => {
            let owner = owner.as_ref().map_or(
                "a cron job, a prolog or a configuration manager".into(),
                ToString::to_string,
            );
            Ok(format!(
                "{} is contested: it keeps being set to {}, probably by {owner}; leaving it for an hour, or until `steadyd resume`",
                step.setting.name, step.knob.value
            ))
        }
        Event::Failed(_, problem) | Event::Unreported(problem) => Err(problem),
    }
}

fn show(event: &Event, dry_run: bool) -> Result<(), Failure> {
    match describe(event) {
        Ok(line) if dry_run && matches!(event, Event::Reverted(_)) => {
            print(&format!("would {line}\n"))?
        }
        Ok(line) => print(&format!("{line}\n"))?,
        Err(problem) => Failure::from(problem.clone()).print(),
    }
    Ok(())
}

/// A hold, or a fault that lasts, is logged when it starts and then only as a reminder.
#[derive(Default)]
struct News {
    /// When each line was logged, and about which setting.
    told: Vec<(Instant, Option<&'static str>, String)>,
}

impl News {
    fn is_new(&mut self, event: &Event, now: Instant) -> bool {
        self.told.retain(|(at, ..)| now - *at < REMINDER);
        let (setting, line) = match event {
            Event::Contested(..) => return true,
            Event::Reverted(step) => {
                self.told.retain(|(_, setting, _)| *setting != Some(step.setting.name));
                return true;
            }
            Event::Withheld(step, reason) => {
                (Some(step.setting.name), format!("{} {reason}", step.knob.part))
            }
            // The figures in a refusal to turn swap off differ at every try.
            Event::Failed(setting, problem) => {
                (Some(setting.name), problem.message.replace(char::is_numeric, ""))
            }
            Event::Unreported(problem) => (None, problem.message.clone()),
        };
        let known = self.told.iter().any(|told| told.1 == setting && told.2 == line);
        if !known {
            self.told.push((now, setting, line));
        }
        !known
    }
}

async fn reside(mut enforcer: Enforcer, common: &Common) -> Result<(), Failure> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let mut news = News::default();
    loop {
        let events = enforcer.pass().unwrap_or_else(|problem| vec![Event::Unreported(problem)]);
        for event in events.iter().filter(|event| news.is_new(event, Instant::now())) {
            match describe(event) {
                Ok(line) if matches!(event, Event::Contested(..)) => tracing::warn!("{line}"),
                Ok(line) => tracing::info!("{line}"),
                Err(problem) => tracing::error!(help = problem.help, "{}", problem.message),
            }
        }
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::select! {
            () = tokio::time::sleep(PERIOD) => {}
            _ = hangup.recv() => match common.load() {
                Ok(config) => {
                    tracing::info!(profile = config.policy.profile.name(), "reloaded the policy");
                    enforcer.set_policy(config.policy);
                }
                Err(failure) => tracing::error!("the old policy stays: {}", failure.message),
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    tracing::info!(
        "stopping; the settings stay as they are, and `steadyd rollback` restores the originals"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::reading::Gap;
    use crate::model::setting::{Knob, Setting};

    #[test]
    fn a_lasting_fault_is_logged_once_in_ten_minutes() {
        let setting = Setting::named("swap").unwrap();
        let failed = |reason: &str| Event::Failed(setting, Gap::Failed(reason.into()).into());
        let reverted =
            Event::Reverted(Correction { setting, knob: Knob::default(), to: "off".into() });
        let (mut news, start) = (News::default(), Instant::now());
        for (case, seconds, event, expected) in [
            ("it starts", 0, failed("12 GiB is swapped"), true),
            ("the next try", 10, failed("13 GiB is swapped"), false),
            ("another fault", 20, failed("no permission"), true),
            ("the reminder", 600, failed("13 GiB is swapped"), true),
            ("it is mended", 610, reverted, true),
            ("it returns", 620, failed("13 GiB is swapped"), true),
        ] {
            assert_eq!(
                news.is_new(&event, start + Duration::from_secs(seconds)),
                expected,
                "{case}"
            );
        }
    }
}
