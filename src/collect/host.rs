//! One pass over the host's files, with the collectors that `model/host.rs` lists.

use crate::config::Paths;
use crate::model::host::{self, Host, host_sources};
use crate::model::reading::Reading;

/// It keeps its files open, and reads them through the buffer that it is lent.
type Collector<T> = Box<dyn FnMut(&mut Vec<u8>) -> Reading<T>>;

macro_rules! host_files {
    ($($id:ident = $name:literal, $field:ident: $reading:ident from $collector:ident, $shows:literal;)*) => {
        pub struct HostFiles {
            $($field: Collector<host::$reading>,)*
            buffer: Vec<u8>,
        }

        impl HostFiles {
            pub fn new(paths: &Paths) -> Self {
                Self { $($field: Box::new(super::$collector::collector(paths)),)* buffer: Vec::new() }
            }

            pub fn read(&mut self) -> Host {
                Host { $($field: (self.$field)(&mut self.buffer),)* }
            }
        }
    };
}

host_sources!(host_files);
