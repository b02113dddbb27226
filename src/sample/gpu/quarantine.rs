//! Which NVML calls to avoid for a while, so that one that hangs or crashes costs only itself.

use crate::model::gpu::Skip;
use crate::model::measure::Call;
use crate::model::reading::Gap;
use crate::model::time::Monotonic;

const SECONDS: f64 = 20.0;
/// A fault soon after a quarantine ends renews it whole, instead of being narrowed down again.
const REMEMBERED_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct Quarantine(Vec<Entry>);

struct Entry {
    skip: Skip,
    gap: Gap,
    until: Monotonic,
    /// A poll has succeeded since it ended.
    passed: bool,
}

impl Quarantine {
    /// Records a fault. A second fault of one call, or on one GPU, widens the quarantine to all.
    pub fn strike(&mut self, gpu: Option<u32>, call: Call, gap: Gap, now: Monotonic) -> Skip {
        let alone = Skip { gpu, call: Some(call).filter(|call| *call != Call::Identity) };
        let widened = |entry: &Entry| match entry.skip {
            skip if skip.covers(gpu, call) => Some(skip),
            Skip { gpu: Some(_), call: Some(own) } if own == call => {
                Some(Skip { gpu: None, call: Some(own) })
            }
            Skip { gpu: Some(own), .. } if Some(own) == gpu => Some(Skip { gpu, call: None }),
            _ => None,
        };
        let related = self.0.iter().enumerate().find_map(|(at, entry)| Some((at, widened(entry)?)));
        let skip = related.map_or(alone, |(at, skip)| {
            self.0.remove(at);
            skip
        });
        self.0.push(Entry { skip, gap, until: now + SECONDS, passed: false });
        skip
    }

    pub fn skips(&self, now: Monotonic) -> Vec<Skip> {
        self.0.iter().filter(|entry| now < entry.until).map(|entry| entry.skip).collect()
    }

    /// Notes that a poll which started at `started` came back.
    pub fn succeeded(&mut self, started: Monotonic) {
        self.0.retain(|entry| started < entry.until + REMEMBERED_SECONDS);
        self.0.iter_mut().for_each(|entry| entry.passed = started >= entry.until);
    }

    /// The latest fault that has not been seen to heal.
    pub fn fault(&self) -> Option<&Gap> {
        self.0.iter().rev().find(|entry| !entry.passed).map(|entry| &entry.gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarantine_is_as_narrow_as_the_faults_allow() {
        let skip = |gpu, call| Skip { gpu, call };
        let (power, memory) = (Call::Power, Call::Memory);
        for (case, faults, expected) in [
            ("one call on one GPU", vec![(3, power)], skip(Some(3), Some(power))),
            ("the same again", vec![(3, power), (3, power)], skip(Some(3), Some(power))),
            ("one call on two GPUs", vec![(0, power), (1, power)], skip(None, Some(power))),
            ("two calls on one GPU", vec![(3, memory), (3, power)], skip(Some(3), None)),
            ("the handle lookup", vec![(3, Call::Identity)], skip(Some(3), None)),
        ] {
            let mut quarantine = Quarantine::default();
            for (gpu, call) in faults {
                quarantine.strike(Some(gpu), call, Gap::Stale, Monotonic(0.0));
            }
            assert_eq!(quarantine.skips(Monotonic(1.0)), [expected], "{case}");
        }
    }

    #[test]
    fn a_fault_stands_until_the_call_has_been_made_again() {
        let mut quarantine = Quarantine::default();
        quarantine.strike(Some(0), Call::Power, Gap::Stale, Monotonic(0.0));
        quarantine.succeeded(Monotonic(19.0));
        assert_eq!(
            (quarantine.skips(Monotonic(21.0)), quarantine.fault()),
            (vec![], Some(&Gap::Stale))
        );
        quarantine.succeeded(Monotonic(21.0));
        assert_eq!(quarantine.fault(), None);
    }
}
