//! Counts each Xid once, though both NVML and the kernel log may report it.

use std::collections::BTreeMap;

use crate::model::gpu::Gpus;
use crate::model::time::{CLOCK_STEP_SECONDS, Moment, Monotonic, Wall};
use crate::model::xid::{FALLEN_OFF_THE_BUS, LogEvent, PciAddress, XidClass, XidCount};

/// Reports from the two origins this close together are of one event.
const PAIRING_SECONDS: f64 = 60.0;
/// The most pairs of GPU and code kept. Known codes have as much room again, and those that need a
/// repair once more, so that a flood cannot hide something worse.
const MAX_ENTRIES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Log,
    Nvml,
}

struct Entry {
    count: u64,
    last: Monotonic,
    /// The last report from either origin. NVML can be minutes behind the log in a flood.
    heard: Monotonic,
    /// It follows a step of the wall clock, but not its jitter.
    last_seen: Option<Wall>,
    /// Reports from one origin that the other has not yet matched.
    unmatched: (Origin, u64),
    repaired: bool,
}

impl Entry {
    fn last_seen(&mut self, now: Moment) -> Wall {
        let afresh = now.wall - (now.monotonic - self.last).max(0.0);
        self.last_seen.take_if(|shown| (*shown - afresh).abs() > CLOCK_STEP_SECONDS);
        *self.last_seen.get_or_insert(afresh)
    }
}

#[derive(Default)]
pub struct XidTracker(BTreeMap<(PciAddress, u32), Entry>);

impl XidTracker {
    pub fn logged(&mut self, at: Monotonic, event: LogEvent) {
        match event {
            LogEvent::Xid(pci, xid) => self.add(Origin::Log, at, pci, xid),
            LogEvent::DriverLoaded => self.repair(at, |_| true),
            LogEvent::Recovered(pci) => self.repair(at, |own| own == pci),
        }
    }

    pub fn signalled(&mut self, at: Monotonic, pci: PciAddress, xid: u32) {
        self.add(Origin::Nvml, at, pci, xid);
    }

    fn repair(&mut self, at: Monotonic, covers: impl Fn(PciAddress) -> bool) {
        for ((pci, _), entry) in &mut self.0 {
            entry.repaired |= covers(*pci) && entry.last <= at;
        }
    }

    fn add(&mut self, origin: Origin, at: Monotonic, pci: PciAddress, xid: u32) {
        let room = match XidClass::of(xid) {
            XidClass::Unclassified => MAX_ENTRIES,
            class if class.needs_repair() => 3 * MAX_ENTRIES,
            _ => 2 * MAX_ENTRIES,
        };
        if self.0.len() >= room && !self.0.contains_key(&(pci, xid)) {
            return;
        }
        let fresh = Entry {
            count: 0,
            last: at,
            heard: at,
            last_seen: None,
            unmatched: (origin, 0),
            repaired: false,
        };
        let entry = self.0.entry((pci, xid)).or_insert(fresh);
        let near = (at - entry.heard).abs() <= PAIRING_SECONDS;
        let waiting = if near { entry.unmatched.1 } else { 0 };
        if waiting > 0 && entry.unmatched.0 != origin {
            entry.unmatched.1 -= 1;
            entry.heard = entry.heard.max(at);
            return;
        }
        // The driver logs one fall from the bus twice, in different words.
        if xid == FALLEN_OFF_THE_BUS && near && entry.count > 0 && !entry.repaired {
            return;
        }
        *entry = Entry {
            count: entry.count + 1,
            last: entry.last.max(at),
            heard: entry.heard.max(at),
            last_seen: None,
            unmatched: (origin, waiting + 1),
            repaired: false,
        };
    }

    pub fn counts(&mut self, now: Moment, gpus: &Gpus) -> Vec<XidCount> {
        for gpu in &gpus.devices {
            if let Some(reset_at) = gpu.reset_at {
                self.repair(reset_at, |pci| Some(pci) == gpu.identity.pci);
            }
        }
        let count = |((pci, xid), entry): (&(PciAddress, u32), &mut Entry)| XidCount {
            pci: *pci,
            xid: *xid,
            count: entry.count,
            last_seen: entry.last_seen(now),
            unrepaired: XidClass::of(*xid).needs_repair() && !entry.repaired,
        };
        self.0.iter_mut().map(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Origin::{Log, Nvml};
    use super::*;

    const PCI: PciAddress = PciAddress { domain: 0, bus: 1, device: 0 };

    fn only(ledger: &mut XidTracker) -> XidCount {
        ledger
            .counts(Moment { monotonic: Monotonic(500.0), wall: Wall(9500.0) }, &Gpus::default())
            .remove(0)
    }

    #[test]
    fn each_event_counts_once() {
        for (case, xid, reports, expected) in [
            ("both origins saw it", 48, vec![(Log, 1.0), (Nvml, 2.0)], 1),
            ("NVML was first", 48, vec![(Nvml, 2.0), (Log, 1.0)], 1),
            ("a burst seen by both", 13, vec![(Log, 1.0), (Log, 1.0), (Nvml, 2.0), (Nvml, 2.0)], 2),
            ("NVML missed one", 13, vec![(Log, 1.0), (Log, 1.0), (Nvml, 2.0)], 2),
            ("an old line, then a new event", 48, vec![(Log, 1.0), (Nvml, 400.0)], 2),
            ("NVML is far behind", 13, vec![(Log, 1.0), (Log, 1.0), (Nvml, 50.0), (Nvml, 99.0)], 2),
            ("one fall, two lines", 79, vec![(Log, 1.0), (Log, 1.0), (Nvml, 2.0)], 1),
        ] {
            let mut ledger = XidTracker::default();
            reports
                .into_iter()
                .for_each(|(origin, at)| ledger.add(origin, Monotonic(at), PCI, xid));
            assert_eq!(only(&mut ledger).count, expected, "{case}");
        }
    }

    #[test]
    fn a_reset_class_xid_stays_until_the_reset() {
        let mut ledger = XidTracker::default();
        ledger.logged(Monotonic(10.0), LogEvent::Xid(PCI, 48));
        ledger.logged(Monotonic(5.0), LogEvent::DriverLoaded);
        ledger.logged(Monotonic(20.0), LogEvent::Recovered(PciAddress { bus: 2, ..PCI }));
        assert!(only(&mut ledger).unrepaired);
        assert_eq!(only(&mut ledger).last_seen, Wall(9010.0));
        ledger.logged(Monotonic(30.0), LogEvent::Recovered(PCI));
        assert!(!only(&mut ledger).unrepaired);
        ledger.logged(Monotonic(40.0), LogEvent::Xid(PCI, 48));
        assert!(only(&mut ledger).unrepaired);
    }

    #[test]
    fn a_flood_of_codes_cannot_hide_a_hardware_fault() {
        let mut ledger = XidTracker::default();
        (1000..9000).chain([79]).for_each(|xid| ledger.signalled(Monotonic(1.0), PCI, xid));
        assert_eq!((ledger.0.len(), only(&mut ledger).xid), (MAX_ENTRIES + 1, 79));
    }
}
