//! What Slurm tells without being asked: a job's environment, and how the node's GPUs are counted.

use std::path::Path;

use super::placement::is_number;
use crate::collect::file::read;
use crate::model::allocation::{Order, SlurmJob};
use crate::model::gpu::MAX_GPUS;
use crate::model::text::clean;

/// The first is where a node without its own configuration keeps the controller's.
const GRES_FILES: [&str; 3] =
    ["run/slurm/conf/gres.conf", "etc/slurm/gres.conf", "etc/slurm-llnl/gres.conf"];

/// `None` for a process that Slurm did not start.
pub fn job<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Option<SlurmJob> {
    let number = |name| variable(name).filter(|text| is_number(text));
    let text = |name| variable(name).filter(|text| !text.is_empty()).map(clean);
    let gpus = |name| {
        let each = variable(name).unwrap_or_default().split(',');
        each.filter_map(|number| number.parse().ok()).take(MAX_GPUS as usize).collect()
    };
    let array = number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID"));
    let job = SlurmJob {
        number: number("SLURM_JOB_ID").unwrap_or_default().to_owned(),
        account: text("SLURM_JOB_ACCOUNT"),
        partition: text("SLURM_JOB_PARTITION"),
        name: text("SLURM_JOB_NAME"),
        array_id: array.map(|(job, task)| format!("{job}_{task}")),
        nodes: variable("SLURM_JOB_NUM_NODES").and_then(|count| count.parse().ok()),
        job_gpus: gpus("SLURM_JOB_GPUS"),
        step_gpus: gpus("SLURM_STEP_GPUS"),
    };
    (job != SlurmJob::default()).then_some(job)
}

pub fn order(rootfs: &Path) -> Order {
    let text = GRES_FILES.iter().find_map(|file| read(&rootfs.join(file)).ok());
    text.map_or(Order::Bus, |text| order_in(&text))
}

/// Slurm sorts GPUs by their files, and then by their links, which detection fills in.
fn order_in(gres_conf: &str) -> Order {
    let lines = gres_conf.lines().filter_map(|line| line.split('#').next());
    let mut settings = lines.flat_map(str::split_whitespace).map(str::to_ascii_lowercase);
    let has_links = |setting: String| {
        setting.starts_with("links=")
            || setting.strip_prefix("autodetect=").is_some_and(|how| how != "off")
    };
    if settings.any(has_links) { Order::Bus } else { Order::Files }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn job_of(variables: &[(&str, &'static str)]) -> Option<SlurmJob> {
        job(|name| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| *value))
    }

    #[test]
    fn an_array_id_is_two_numbers_and_nothing_else() {
        let id = |job, task| {
            let ids = [("SLURM_ARRAY_JOB_ID", job), ("SLURM_ARRAY_TASK_ID", task)];
            job_of(&[("SLURM_JOB_ID", "8"), ids[0], ids[1]]).and_then(|job| job.array_id)
        };
        assert_eq!([id("1", "7"), id("1", ""), id("x", "7")], [Some("1_7".into()), None, None]);
        assert_eq!(job_of(&[("SLURM_JOB_NAME", "")]), None);
    }

    #[test]
    fn gpus_are_counted_along_the_bus_only_where_slurm_knows_their_links() {
        for (text, expected) in [
            ("AutoDetect=nvml", Order::Bus),
            ("Name=gpu File=/dev/nvidia0 Links=-1,2", Order::Bus),
            ("Name=gpu File=/dev/nvidia[0-7]", Order::Files),
            ("#AutoDetect=nvml\r\nAutoDetect=off Name=gpu File=/dev/nvidia0\r\n", Order::Files),
        ] {
            assert_eq!(order_in(text), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_value_gives_bounded_text(value in "(?s).{0,300}|([0-9]{1,3},){0,300}") {
            if let Some(job) = job(|_| Some(&value)) {
                prop_assert!(job.job_gpus.len() <= MAX_GPUS as usize);
                prop_assert_eq!(job.name.as_deref().map(clean), job.name);
            }
        }
    }
}
