//! Device handles, and a scenario as one GPU or MIG instance sees it.

use std::sync::Arc;

use crate::scenario::{LINKS, Place, SLOTS, Scenario, Value};
use crate::status::{Result, Status, require};

/// `nvmlDevice_t`. It encodes the place, so a stale or made-up one is refused, never followed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    const TAG: usize = 0x4e56;

    pub fn gpu(index: u32) -> Self {
        Self((Self::TAG << 48) | ((index as usize) << 8))
    }

    /// `System` for a value that is no handle.
    pub fn place(self) -> Place {
        let gpu = (self.0 >> 8) as u32;
        match (self.0 >> 48, self.0 as u8) {
            (Self::TAG, 0) => Place::Gpu(gpu),
            (Self::TAG, slot) => Place::Slot(gpu, u32::from(slot) - 1),
            _ => Place::System,
        }
    }
}

pub struct Device {
    pub scenario: Arc<Scenario>,
    pub place: Place,
    /// For a MIG instance, its parent's.
    pub index: u32,
}

impl Device {
    pub fn open(scenario: &Arc<Scenario>, place: Place) -> Result<Self> {
        let index = place.gpu().ok_or(Status::INVALID_ARGUMENT)?;
        let count = scenario.number(Place::System, "gpus")?;
        require(u64::from(index) < count, Status::INVALID_ARGUMENT)?;
        let gpu = Self::unchecked(scenario, index);
        require(!gpu.flag("lost")?, Status::GPU_IS_LOST)?;
        match place {
            Place::Slot(_, slot) => gpu.instance(slot).or(Err(Status::INVALID_ARGUMENT)),
            _ => Ok(gpu),
        }
    }

    /// A GPU that may be lost.
    pub fn unchecked(scenario: &Arc<Scenario>, index: u32) -> Self {
        Self { scenario: Arc::clone(scenario), place: Place::Gpu(index), index }
    }

    pub fn handle(&self) -> Handle {
        let gpu = Handle::gpu(self.index);
        match self.place {
            Place::Slot(_, slot) => Handle(gpu.0 | (slot as usize + 1)),
            _ => gpu,
        }
    }

    pub fn number(&self, key: &str) -> Result<u64> {
        self.scenario.number(self.place, key)
    }

    pub fn uint(&self, key: &str) -> Result<u32> {
        self.number(key).map(|number| number as u32)
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        self.number(key).map(|number| number != 0)
    }

    pub fn optional_number(&self, key: &str) -> Option<Result<u64>> {
        self.scenario.optional_number(self.place, key)
    }

    pub fn get(&self, key: &str) -> Result<Option<&Value>> {
        self.scenario.get(self.place, key)
    }

    pub fn uuid(&self) -> Result<String> {
        let index = self.index;
        Ok(match (self.scenario.text(self.place, "uuid")?, self.place) {
            (Some(uuid), _) => uuid.to_owned(),
            (None, Place::Slot(_, slot)) => {
                format!("MIG-00000000-0000-0000-{index:04}-{slot:012}")
            }
            (None, _) => format!("GPU-00000000-0000-0000-0000-{index:012}"),
        })
    }

    pub fn is_instance(&self) -> bool {
        matches!(self.place, Place::Slot(..))
    }

    pub fn mig_enabled(&self) -> bool {
        self.flag("mig") == Ok(true)
    }

    /// For the readings that MIG takes away.
    pub fn without_mig(&self) -> Result<&Self> {
        require(!self.mig_enabled(), Status::NOT_SUPPORTED).map(|()| self)
    }

    pub fn instance(&self, slot: u32) -> Result<Self> {
        require(self.mig_enabled(), Status::NOT_SUPPORTED)?;
        require(slot < SLOTS, Status::INVALID_ARGUMENT)?;
        let place = Place::Slot(self.index, slot);
        self.scenario.number(place, "gpu_instance")?;
        Ok(Self { place, ..Self::unchecked(&self.scenario, self.index) })
    }

    pub fn instances(&self) -> impl Iterator<Item = Self> {
        let slots = if self.is_instance() { 0 } else { SLOTS };
        (0..slots).filter_map(|slot| self.instance(slot).ok())
    }

    pub fn link(&self, link: u32, key: &str) -> Result<u64> {
        require(link < LINKS, Status::INVALID_ARGUMENT)?;
        require(link < self.uint("nvlinks")?, Status::NOT_SUPPORTED)?;
        self.scenario.number(Place::Link(self.index, link), key)
    }

    pub fn all_links(&self, key: &str) -> Result<u64> {
        let count = self.uint("nvlinks")?.min(LINKS);
        require(count > 0, Status::NOT_SUPPORTED)?;
        (0..count).try_fold(0, |sum: u64, link| Ok(sum.wrapping_add(self.link(link, key)?)))
    }
}
