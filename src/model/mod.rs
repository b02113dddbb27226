//! Plain data shared by every other module.

pub mod allocation;
pub mod answer;
pub mod blocks;
pub mod cause;
pub mod circumstances;
pub mod cpus;
pub mod explanation;
pub mod failure;
pub mod figures;
pub mod finding;
mod finding_kind;
pub mod fitness;
pub mod fleet;
pub mod frame;
pub mod gpu;
pub mod gpu_model;
pub mod histogram;
pub mod host;
pub mod hostlist;
pub mod imbalance;
pub mod kept;
pub mod kmsg;
pub mod lines;
pub mod look;
pub mod measure;
pub mod oom;
pub mod part;
pub mod place;
pub mod placement;
pub mod policy;
pub mod process;
pub mod profile;
pub mod question;
pub mod rdma;
pub mod reading;
pub mod recent;
pub mod recovery;
pub mod report;
pub mod rules;
pub mod run;
pub mod runs;
pub mod setting;
pub mod snapshot;
pub mod source;
pub mod state;
pub mod stored;
pub mod subject;
#[cfg(test)]
pub(crate) mod testing;
pub mod text;
pub mod tick;
pub mod time;
pub mod timeline;
pub mod training;
pub mod trouble;
pub mod usage;
pub mod work;
pub mod workload;
pub mod xid;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Declares a fieldless enum whose variants have the names that users see.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize,
        )]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|item| item.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;
