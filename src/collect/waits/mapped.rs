//! Where a process's mapped data lies. A page fault names no file, so this places one where
//! several kinds of storage were at work.

use std::collections::BTreeMap;

use super::channel::Place;

/// Mappings of memory and of devices, which no storage backs.
const NO_FILES: [&str; 5] = ["/dev/shm/", "/dev/nvidia", "/dev/zero", "/memfd:", "/SYSV"];
/// Less is locale files and the like.
const LEAST_BYTES: u64 = 8 << 20;
const MOSTLY: f64 = 0.9;

/// `remote` has the index of each remote mount by its device, as in `0:41`.
pub fn data_place(maps: &str, remote: &BTreeMap<String, usize>) -> Option<Place> {
    let mut bytes = BTreeMap::<Option<usize>, u64>::new();
    for (device, size) in maps.lines().filter_map(data_mapping) {
        let total = bytes.entry(remote.get(&device).copied()).or_default();
        *total = total.saturating_add(size);
    }
    let all: f64 = bytes.values().map(|size| *size as f64).sum();
    let (at, _) =
        bytes.into_iter().find(|(_, size)| *size >= LEAST_BYTES && *size as f64 >= all * MOSTLY)?;
    Some(at.map_or(Place::Local, Place::Remote))
}

/// Its device and its size. A program's and its libraries' pages are read once, as it starts.
fn data_mapping(line: &str) -> Option<(String, u64)> {
    let path = &line[line.find('/')?..];
    let mut fields = line.split_ascii_whitespace();
    let (range, access, device) = (fields.next()?, fields.next()?, fields.nth(1)?);
    let is_code = access.contains('x') || path.ends_with(".so") || path.contains(".so.");
    if is_code || NO_FILES.iter().any(|start| path.starts_with(start)) {
        return None;
    }
    let pair = |text: &str, between| {
        let (first, second) = text.split_once(between)?;
        u64::from_str_radix(first, 16).ok().zip(u64::from_str_radix(second, 16).ok())
    };
    let ((start, end), (major, minor)) = (pair(range, '-')?, pair(device, ':')?);
    Some((format!("{major}:{minor}"), end.checked_sub(start)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LOCAL: &str = "40000000-80000000 r--s 00000000 103:01 12 /nvme/train.bin\n";
    const REMOTE: &str = "80000000-c0000000 r--s 00000000 00:29 12 /data/train.bin\n";
    const REST: &str = "00000000-30000000 r--p 00000000 00:29 7 /data/env/libtorch_cuda.so\n\
                        c0000000-f0000000 rw-s 00000000 00:1a 9 /dev/shm/torch_1 (deleted)\n\
                        f0000000-f0300000 r--p 00000000 103:01 5 /usr/lib/locale/locale-archive\n";

    fn place(maps: &str) -> Option<Place> {
        data_place(maps, &[("0:41".into(), 3)].into())
    }

    #[test]
    fn only_data_that_is_all_in_one_place_is_placed() {
        let places = [LOCAL, REMOTE, &[LOCAL, REMOTE].concat(), ""]
            .map(|data| place(&[REST, data].concat()));
        assert_eq!(places, [Some(Place::Local), Some(Place::Remote(3)), None, None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_odd_line_costs_only_itself(junk in "\\PC{0,60}") {
            prop_assert_eq!(place(&format!("{junk}\n{REMOTE}")), Some(Place::Remote(3)));
        }
    }
}
