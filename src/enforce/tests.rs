use proptest::prelude::*;

use super::crash::simulated::{RIVAL, crash_at};
use super::*;
use crate::collect::settings;
use crate::config::Paths;
use crate::model::policy::{Policy, Profile};
use crate::model::setting::Setting;

const KNOBS: [(&str, &str, [&str; 3]); 5] = [
    ("thp.defrag", "", ["always", "madvise", "never"]),
    ("thp.enabled", "", ["always", "madvise", "never"]),
    ("thp.enabled", "hugepages-64kB", ["always", "inherit", "madvise"]),
    ("vm.swappiness", "", ["60", "30", "1"]),
    ("vm.min_free_kbytes", "", ["3000", "35000", "9"]),
];

struct Node {
    paths: Paths,
    _dir: tempfile::TempDir,
}

impl Node {
    fn new(choices: [usize; 5]) -> Self {
        // On a disk, the fsyncs would make these tests slow.
        let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let root = dir.path();
        let paths = Paths {
            procfs: root.join("proc"),
            sysfs: root.join("sys"),
            rootfs: root.into(),
            ..Paths::default()
        };
        let node = Self { paths, _dir: dir };
        (0..5).for_each(|knob| node.set(knob, KNOBS[knob].2[choices[knob]]));
        node
    }

    fn set(&self, knob: usize, value: &str) {
        let path =
            settings::path(&self.paths, Setting::named(KNOBS[knob].0).unwrap(), KNOBS[knob].1)
                .unwrap();
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, value).unwrap();
    }

    fn values(&self) -> [String; 5] {
        KNOBS.map(|(name, part, _)| {
            settings::value(&self.paths, Setting::named(name).unwrap(), part).unwrap()
        })
    }

    fn enforce(&self, profile: Profile) -> Vec<EnforcerEvent> {
        let policy = Policy { profile, ..Policy::default() };
        Enforcer::new(self.paths.clone(), policy, Mode::Once).unwrap().pass().unwrap()
    }

    fn journal(&self) -> std::path::PathBuf {
        self.paths.state_dir().join(journal::FILE)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

    #[test]
    fn a_crash_at_any_step_loses_no_original(choices in [0_usize..3, 0..3, 0..3, 0..3, 0..3], finish: bool) {
        for step in 0.. {
            let node = Node::new(choices);
            let original = node.values();
            let crashed = crash_at(step, || {
                node.enforce(Profile::Steady);
                node.enforce(Profile::Strict);
                rollback(&node.paths).unwrap();
            });
            if finish {
                orders::resume(&node.paths).unwrap();
                node.enforce(Profile::Strict);
                prop_assert_eq!(&node.values()[..2], ["never", "never"]);
            }
            let undone = rollback(&node.paths).unwrap();
            prop_assert!(undone.iter().all(|undo| matches!(undo, Undo::Restored { .. })), "{undone:?}");
            prop_assert_eq!(node.values(), original, "crash at step {}", step);
            if !crashed {
                prop_assert!(step >= 9);
                break;
            }
        }
    }

    #[test]
    fn a_torn_last_line_loses_no_original(cut in 0_usize..33, junk in "[^\n]{0,40}") {
        let node = Node::new([0; 5]);
        let original = node.values();
        node.enforce(Profile::Strict);
        let text = std::fs::read_to_string(node.journal()).unwrap();
        std::fs::write(node.journal(), format!("{}{junk}", &text[..text.len() - cut])).unwrap();
        rollback(&node.paths).unwrap();
        prop_assert_eq!(node.values(), original);
    }
}

#[test]
fn rollback_leaves_what_someone_else_has_changed() {
    let node = Node::new([0; 5]);
    node.enforce(Profile::Steady);
    node.set(3, "5");
    let left =
        Undo::Left { name: "vm.swappiness".into(), value: "5".into(), original: "60".into() };
    assert!(rollback(&node.paths).unwrap().contains(&left));
    assert_eq!([&node.values()[0], &node.values()[3]], ["always", "5"]);
}

#[test]
fn endless_reverts_keep_the_first_original_and_the_journal_small() {
    let node = Node::new([0; 5]);
    node.enforce(Profile::Steady);
    let journal = std::fs::read(node.journal()).unwrap();
    for value in 100..150 {
        node.set(3, &value.to_string());
        assert_eq!(node.enforce(Profile::Steady).len(), 1);
    }
    assert_eq!(std::fs::read(node.journal()).unwrap(), journal);
}

#[test]
fn a_rival_that_is_faster_than_the_read_back_is_contested() {
    let node = Node::new([2, 0, 0, 0, 0]);
    let swappiness = node.paths.procfs.join("sys/vm/swappiness");
    RIVAL.set(Some(Box::new(move || std::fs::write(&swappiness, "60").unwrap())));
    let mut enforcer =
        Enforcer::new(node.paths.clone(), Policy::default(), Mode::Resident).unwrap();
    for _ in 0..contest::REVERTS {
        assert!(matches!(enforcer.pass().unwrap()[..], [EnforcerEvent::Failed(..)]));
    }
    assert!(matches!(enforcer.pass().unwrap()[..], [EnforcerEvent::Contested(..)]));
    RIVAL.set(None);
}

#[test]
fn no_journal_no_write() {
    for damage in [
        "{\"version\":2,\"boot_id\":\"unknown\"}\n",
        "{\"version\":1,\"boot_id\":\"unknown\"}\nrubbish\n{}\n",
    ] {
        let node = Node::new([0; 5]);
        let original = node.values();
        std::fs::create_dir_all(node.paths.state_dir()).unwrap();
        std::fs::write(node.journal(), damage).unwrap();
        let events = node.enforce(Profile::Strict);
        assert!(
            !events.is_empty()
                && events.iter().all(|event| matches!(event, EnforcerEvent::Failed(..)))
        );
        assert!(rollback(&node.paths).is_err());
        assert_eq!(
            (node.values(), std::fs::read_to_string(node.journal()).unwrap()),
            (original, damage.into())
        );
    }
}

#[test]
fn a_journal_of_an_earlier_boot_restores_nothing() {
    let node = Node::new([0; 5]);
    node.enforce(Profile::Strict);
    let enforced = node.values();
    let random = node.paths.procfs.join("sys/kernel/random");
    std::fs::create_dir_all(&random).unwrap();
    std::fs::write(random.join("boot_id"), "another\n").unwrap();
    assert_eq!((rollback(&node.paths).unwrap(), node.values()), (vec![Undo::Outdated], enforced));
}

#[test]
fn a_version_1_journal_opens() {
    let node = Node::new([2; 5]);
    std::fs::create_dir_all(node.paths.state_dir()).unwrap();
    let stored = r#"{"version":1,"boot_id":"unknown"}
{"setting":"thp.enabled","part":"hugepages-64kB","original":"always","ours":["madvise"],"side_effect":false,"unsettled":false}
{"setting":"vm.min_free_kbytes","part":"","original":"77","ours":[],"side_effect":true,"unsettled":true}
{"end":"of the steadyd journal"}
"#;
    std::fs::write(node.journal(), stored).unwrap();
    rollback(&node.paths).unwrap();
    assert_eq!(node.values(), ["never", "never", "always", "1", "77"]);
}
