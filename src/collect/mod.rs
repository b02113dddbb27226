//! Reads the kernel and the driver. A collector is a thin read and a pure parse.

mod buddyinfo;
pub mod clock;
mod counters;
mod cpu;
pub mod ebpf;
pub mod file;
pub mod gpu;
pub mod host;
pub mod kmsg;
pub mod library_places;
pub mod meminfo;
pub mod nfs;
pub mod node;
pub mod own_usage;
pub mod own_waits;
pub mod owners;
pub mod pci;
mod pressure;
pub mod reporter;
pub mod settings;
mod shm;
pub mod state;
mod thp;
mod vmstat;
pub mod waits;
pub mod workload;
