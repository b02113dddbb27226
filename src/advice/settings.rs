//! How to change a setting now, and how to make the change last.

use crate::model::setting::{Correction, Home, Owner, THP_DEFRAG, THP_ENABLED};

pub const ENFORCE: &str = "sudo systemctl enable --now steadyd-enforce";
pub const NUMPY_FIX: &str = "For one job: start it with NUMPY_MADVISE_HUGEPAGE=0.";

/// One command for all of `corrections`, which write the same value as `correction`.
pub fn command(correction: &Correction, corrections: &[Correction]) -> String {
    let (name, to) = (correction.setting.name, &correction.to);
    match correction.setting.home {
        Home::Thp(file) => {
            let path = |Correction { knob, .. }: &Correction| {
                let slash = if knob.part.is_empty() { "" } else { "/" };
                format!(" /sys/kernel/mm/transparent_hugepage/{}{slash}{file}", knob.part)
            };
            format!("echo {to} | sudo tee{}", corrections.iter().map(path).collect::<String>())
        }
        Home::Sysctl => format!("sudo sysctl {name}={to}"),
        Home::Governor => {
            format!("echo {to} | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor")
        }
        Home::Swap => "sudo swapoff -a, if what is swapped fits in memory".into(),
        Home::Gpu => format!("sudo nvidia-smi -pm {}", u8::from(to == "on")),
    }
}

pub fn lasting(correction: &Correction, owner: Option<&Owner>) -> String {
    let (name, to) = (correction.setting.name, &correction.to);
    match owner {
        Some(Owner::SysctlFile(file)) if file.starts_with("/etc/") => {
            format!("change the line in {file} to {name} = {to}")
        }
        Some(Owner::SysctlFile(_)) => {
            format!("echo '{name} = {to}' | sudo tee -a /etc/sysctl.d/zz-local.conf")
        }
        Some(Owner::Tuned(profile)) => {
            let line = match name {
                THP_ENABLED => format!("transparent_hugepages={to} under [vm]"),
                THP_DEFRAG => format!("transparent_hugepage.defrag={to} under [vm]"),
                "cpu.governor" => format!("governor={to} under [cpu]"),
                _ => match correction.setting.home {
                    Home::Thp(file) => {
                        format!("/sys/kernel/mm/transparent_hugepage/{file}={to} under [sysfs]")
                    }
                    _ => format!("{name}={to} under [sysctl]"),
                },
            };
            format!(
                "make a tuned profile with include={} under [main] and {line}, then select it with tuned-adm profile",
                profile.replace(' ', ",")
            )
        }
        Some(Owner::CommandLine(option)) if option == "numa_balancing" => {
            format!(
                "boot with numa_balancing={} on the kernel command line",
                if to == "0" { "disable" } else { "enable" }
            )
        }
        Some(Owner::CommandLine(option)) => {
            format!("boot with {option}={to} on the kernel command line")
        }
        Some(Owner::Fstab) => "remove the swap line from /etc/fstab".into(),
        None if correction.setting.home == Home::Gpu && to == "on" => {
            "sudo systemctl enable --now nvidia-persistenced".into()
        }
        None if correction.setting.home == Home::Gpu => {
            "sudo systemctl disable --now nvidia-persistenced".into()
        }
        None => ENFORCE.into(),
    }
}
