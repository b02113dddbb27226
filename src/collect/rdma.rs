//! RDMA ports, from `/sys/class/infiniband`. On mlx5 each read is a firmware command, and can hang.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::{self, names_in, parse_line, read, read_number};
use crate::model::rdma::PortCounter::{self, *};
use crate::model::rdma::{Link, PortName, PortReading};
use crate::model::reading::Gap;
use crate::model::text::{clean, clean_to};

const MELLANOX: &str = "0x15b3";

/// Each counter's file, the bytes in one of its units, and its width in bits. The first file found counts.
const COUNTERS: &[(PortCounter, &str, u64, u32)] = &[
    (Transmitted, "counters/port_xmit_data", 4, 32),
    (Transmitted, "hw_counters/tx_bytes", 1, 64),
    (Received, "counters/port_rcv_data", 4, 32),
    (Received, "hw_counters/rx_bytes", 1, 64),
    (Downs, "counters/link_downed", 1, 8),
    (Downs, "hw_counters/link_downed", 1, 64),
    (Symbol, "counters/symbol_error", 1, 16),
    (LinkRecovery, "counters/link_error_recovery", 1, 8),
    (Receive, "counters/port_rcv_errors", 1, 16),
    (LinkIntegrity, "counters/local_link_integrity_errors", 1, 4),
    (BufferOverrun, "counters/excessive_buffer_overrun_errors", 1, 4),
    (TransmitDiscard, "counters/port_xmit_discards", 1, 16),
    (Sequence, "hw_counters/packet_seq_err", 1, 32),
    (Sequence, "hw_counters/rcvd_seq_err", 1, 64),
    (AckTimeout, "hw_counters/local_ack_timeout_err", 1, 32),
    (GaveUp, "hw_counters/req_transport_retries_exceeded", 1, 32),
    (GaveUp, "hw_counters/unresponsive_remote_events", 1, 64),
    (GaveUp, "hw_counters/retry_exceeded_err", 1, 64),
    (Dropped, "hw_counters/rx_drops", 1, 64),
    (Retransmitted, "hw_counters/retrans_pkts", 1, 64),
    (TransmitWait, "counters/port_xmit_wait", 1, 32),
    (CnpHandled, "hw_counters/rp_cnp_handled", 1, 64),
    (CnpSent, "hw_counters/np_cnp_sent", 1, 64),
];

/// Each ConnectX function's vital product data, by PCI address. Only root may open the files.
#[derive(Default)]
pub struct ProductData(BTreeMap<String, File>);

impl ProductData {
    /// Opening them asks nothing of the hardware.
    pub fn open(sysfs: &Path) -> Self {
        let devices = sysfs.join("bus/pci/devices");
        let opened = |address: String| {
            let dir = devices.join(&address);
            let is_wanted = word(&dir.join("vendor"))? == MELLANOX && !dir.join("physfn").exists();
            Some((address, is_wanted.then(|| file::open(&dir.join("vpd")))?.ok()?))
        };
        Self(names_in(&devices).into_iter().filter_map(opened).collect())
    }

    /// On B200 nodes some functions manage NVLink. They refuse to be read, and log each refusal.
    pub fn is_for_switch_management(&self, port: &PortFiles) -> bool {
        let device = port.adapter.join("device");
        let address = device.canonicalize().ok();
        let kept =
            address.and_then(|path| self.0.get(path.file_name()?.to_str()?)?.try_clone().ok());
        let mut data = [0; 4096];
        let file = kept.or_else(|| file::open(&device.join("vpd")).ok());
        let length = file.and_then(|file| file.read_at(&mut data, 0).ok()).unwrap_or(0);
        data[..length].windows(6).any(|bytes| bytes == b"SW_MNG")
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PortFiles {
    pub name: PortName,
    adapter: PathBuf,
    dir: PathBuf,
}

/// Without virtual functions: they come and go with their users, and share their parent's cable.
pub fn ports(sysfs: &Path) -> Vec<PortFiles> {
    let (class, mut found) = (sysfs.join("class/infiniband"), Vec::new());
    for device in names_in(&class) {
        let adapter = class.join(&device);
        if adapter.join("device/physfn").exists() {
            continue;
        }
        let numbers = names_in(&adapter.join("ports")).into_iter();
        found.extend(numbers.filter_map(|name| name.parse().ok()).map(|number: u32| PortFiles {
            name: PortName { device: clean(&device), number },
            dir: adapter.join(format!("ports/{number}")),
            adapter: adapter.clone(),
        }));
    }
    found
}

fn word(path: &Path) -> Option<String> {
    parse_line(path, |text| Some(clean_to(text.trim(), 32)))
}

impl PortFiles {
    pub fn exists(&self) -> bool {
        self.dir.exists()
    }

    /// What does not change, with nothing else read yet.
    pub fn describe(&self) -> PortReading {
        let model =
            ["board_id", "device/device"].iter().find_map(|it| word(&self.adapter.join(it)));
        PortReading {
            name: self.name.clone(),
            model: model.unwrap_or_default(),
            link_layer: word(&self.dir.join("link_layer")).unwrap_or_default(),
            link: None,
            counters: BTreeMap::new(),
        }
    }

    /// On InfiniBand an interface is optional, and may be down while the port works.
    fn had_carrier(&self) -> Option<bool> {
        let owned = names_in(&self.adapter.join("device/net"));
        let only = <[String; 1]>::try_from(owned).ok().map(|[name]| name);
        let interface = only.or_else(|| word(&self.adapter.join("parent")))?;
        let class = self.adapter.ancestors().nth(2)?;
        let dir = class.join("net").join(interface);
        let ups: u64 = read_number(&dir.join("carrier_up_count"))?;
        let flags =
            word(&dir.join("flags")).and_then(|it| i32::from_str_radix(it.get(2..)?, 16).ok());
        Some(ups > 0 && flags.is_none_or(|flags| flags & libc::IFF_UP != 0))
    }

    pub fn link(&self, link_layer: &str) -> Option<Link> {
        let link = Link {
            state: parse_line(&self.dir.join("state"), parse_state)?,
            physical_state: parse_line(&self.dir.join("phys_state"), parse_state)
                .unwrap_or_default(),
            rate: parse_line(&self.dir.join("rate"), parse_rate),
            had_carrier: None,
        };
        let is_in_doubt = !link.is_up() && link_layer == "Ethernet";
        Some(Link { had_carrier: is_in_doubt.then(|| self.had_carrier()).flatten(), ..link })
    }

    /// A file that fails is added to `refused`, and those there are not read: firmware logs each try.
    pub fn counters(&self, refused: &mut Vec<&'static str>) -> BTreeMap<PortCounter, Option<u64>> {
        let mut counters = BTreeMap::new();
        for &(counter, file, unit, bits) in COUNTERS {
            if counters.contains_key(&counter) || refused.contains(&file) {
                continue;
            }
            match read(&self.dir.join(file)) {
                Ok(text) => counters.extend(parse_count(&text, unit, bits).map(|it| (counter, it))),
                Err(Gap::Unsupported(_)) => {}
                Err(_) => refused.push(file),
            }
        }
        counters
    }
}

/// From `4: ACTIVE`.
fn parse_state(text: &str) -> Option<String> {
    Some(clean_to(text.split_once(": ")?.1.trim(), 32))
}

/// From `400 Gb/sec (4X NDR)`.
fn parse_rate(text: &str) -> Option<f32> {
    text.split_once(" Gb/sec")?.0.parse().ok().filter(|rate| (0.1..1e6).contains(rate))
}

/// InfiniBand's counters stop when they are full. Some adapters keep wider ones, and pass that mark.
fn parse_count(text: &str, unit: u64, bits: u32) -> Option<Option<u64>> {
    let count: u64 = text.trim().parse().ok()?;
    Some(count.checked_mul(unit).filter(|_| count != u64::MAX >> (64 - bits) && count != u64::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_full_counter_is_unknown_and_not_quiet() {
        for (text, unit, bits, expected) in [
            ("65534\n", 1, 16, Some(Some(65_534))),
            ("65535\n", 1, 16, Some(None)),
            ("65535\n", 1, 32, Some(Some(65_535))),
            ("5000000000\n", 4, 32, Some(Some(20_000_000_000))),
            ("18446744073709551615\n", 1, 32, Some(None)),
            ("N/A (no PMA)\n", 1, 16, None),
        ] {
            assert_eq!(parse_count(text, unit, bits), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_rate_reads_back_and_no_text_gives_a_wild_one(tenths in 1_u16..20_000, text in ".{0,9}") {
            let rate = f32::from(tenths) / 10.0;
            prop_assert_eq!(parse_rate(&format!("{rate} Gb/sec (4X NDR)\n")), Some(rate));
            let any = parse_rate(&format!("{text} Gb/sec"));
            prop_assert!(any.is_none_or(|rate| rate.is_finite() && rate > 0.0));
        }
    }
}
