//! The GPUs that the kubelet has given to pods, from the file in which it remembers them.
//!
//! Its pod-resources socket has the same, but only root may connect to that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;

use crate::collect::file::read;
use crate::model::allocation::Device;
use crate::model::gpu::MAX_GPUS;
use crate::model::reading::{Gap, Reading};
use crate::model::text::clean;
use crate::model::workload::MAX_WORKLOADS;

/// `--root-dir` does not move it.
const CHECKPOINT: &str = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";
const UUID_LENGTH: usize = "GPU-".len() + 36;

/// By the pod's uid. Pods that have ended stay listed until the next one is given a device.
pub type PodDevices = BTreeMap<String, BTreeSet<Device>>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Checkpoint {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    pod_device_entries: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "PodUID")]
    pod: String,
    /// By NUMA node.
    #[serde(rename = "DeviceIDs")]
    devices: Option<BTreeMap<String, Vec<String>>>,
}

/// Runs in the workload worker, as the file is root's.
pub fn pod_devices(rootfs: &Path) -> Reading<PodDevices> {
    let path = rootfs.join(CHECKPOINT);
    parse(&read(&path)?)
        .ok_or_else(|| Gap::Failed(format!("{} is in an unknown format", path.display())))
}

fn parse(text: &str) -> Option<PodDevices> {
    let entries = serde_json::from_str::<Checkpoint>(text).ok()?.data.pod_device_entries;
    let mut pods = PodDevices::new();
    for Entry { pod, devices } in entries.into_iter().flatten() {
        let ids = devices.iter().flat_map(BTreeMap::values).flatten();
        for device in ids.filter_map(|id| device(id)).take(MAX_GPUS as usize) {
            if pods.len() < MAX_WORKLOADS {
                pods.entry(clean(&pod)).or_default().insert(device);
            }
        }
    }
    Some(pods)
}

/// A share of a GPU, as in `GPU-…::3` and GKE's `nvidia0/vgpu1`, keeps no other pod from it.
fn device(id: &str) -> Option<Device> {
    match id.strip_prefix("nvidia") {
        Some(rest) => rest.parse().ok().map(Device::Minor),
        None => {
            (id.starts_with("GPU-") && id.len() == UUID_LENGTH).then(|| Device::Uuid(clean(id)))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const UUID: &str = "GPU-00000000-0000-0000-0000-000000000003";

    fn checkpoint(id: &str) -> String {
        let entry = json!({ "PodUID": "a", "DeviceIDs": { "-1": [id] } });
        json!({ "Data": { "PodDeviceEntries": [entry] }, "Checksum": 1 }).to_string()
    }

    #[test]
    fn only_whole_gpus_are_taken_from_it() {
        for (id, expected) in [
            (UUID, Some(Device::Uuid(UUID.into()))),
            (&format!("{UUID}::3"), None),
            ("nvidia2", Some(Device::Minor(2))),
            ("nvidia2/vgpu1", None),
            ("nvidia2/gi1", None),
            ("MIG-00000000-0000-0000-0001-000000000002", None),
            ("0000:3b:00.2", None),
        ] {
            let mut pods = parse(&checkpoint(id)).expect("it parses");
            assert_eq!(pods.remove("a").and_then(|mut all| all.pop_first()), expected, "{id}");
        }
        assert_eq!(parse(r#"{"Data": {"PodDeviceEntries": null}}"#), Some(PodDevices::new()));
        assert_eq!(parse("{}"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_id_costs_the_file(id in "(GPU-|nvidia)?(?s).{0,60}") {
            prop_assert!(parse(&checkpoint(&id)).is_some());
        }
    }
}
