use proptest::prelude::*;

use super::Flaw::{Ignored, Inert, Invalid};
use super::paddle::{EAGER_DELETE, FRACTION, LIMIT, STRATEGY, THRESHOLD};
use super::torch::{CONF, CUDA_CONF, HIP_CONF, NO_CACHING};
use super::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const EXPAND: &str = "expandable_segments:True";
const SPLIT: &str = "max_split_size_mb:128";

fn environment(pairs: Pairs) -> Environment {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn kinds(
    framework: &str,
    version: Option<Version>,
    pairs: Pairs,
    fraction: Option<bool>,
) -> Vec<Flaw> {
    complaints(framework, version, &environment(pairs), fraction).iter().map(|c| c.kind).collect()
}

#[test]
fn a_value_is_invalid_exactly_where_the_real_parsers_refused_it() {
    let table = include_str!("../../../tests/fixtures/cases/allocator-conf.tsv");
    let rows: Vec<Vec<_>> = table.lines().skip(2).map(|row| row.split('\t').collect()).collect();
    assert_eq!(rows.len(), 33);
    for row in rows {
        let value = &row[0][1..row[0].len() - 1];
        let is_invalid =
            |version| kinds("torch", version, &[(CUDA_CONF, value)], None).contains(&Invalid);
        let refused = |result: &&str| matches!(*result, "rejected" | "aborts");
        for (version, result) in [(2, 6), (2, 9), (2, 16)].into_iter().zip(&row[1..]) {
            assert_eq!(is_invalid(Some(version)), refused(result), "{value} on {version:?}");
        }
        assert_eq!(is_invalid(None), row[1..].iter().all(refused), "{value} on any version");
    }
}

#[test]
fn torch_settings_are_judged_for_their_version() {
    let rows: &[(&str, Option<Version>, Pairs, &[Flaw])] = &[
        ("nothing is set", Some((2, 6)), &[], &[]),
        ("a sound setting", Some((2, 1)), &[(CUDA_CONF, EXPAND)], &[]),
        ("a key from the future", Some((2, 0)), &[(CUDA_CONF, EXPAND)], &[Invalid]),
        ("a key newer than our table", Some((2, 30)), &[(CUDA_CONF, "novel_key:1")], &[]),
        (
            "a slip is one in any release",
            Some((2, 30)),
            &[(CUDA_CONF, "backends:native")],
            &[Invalid],
        ),
        ("2.9 ignores the new name", Some((2, 9)), &[(CONF, EXPAND)], &[Ignored]),
        ("2.10 reads it", Some((2, 10)), &[(CONF, EXPAND)], &[]),
        ("some version reads it", None, &[(CONF, EXPAND)], &[]),
        ("an empty old name still wins", None, &[(CUDA_CONF, ""), (CONF, EXPAND)], &[Ignored]),
        (
            "HIP's name beats the new one",
            Some((2, 10)),
            &[(HIP_CONF, SPLIT), (CONF, EXPAND)],
            &[Ignored],
        ),
        ("both names agree", Some((2, 9)), &[(CUDA_CONF, EXPAND), (CONF, EXPAND)], &[]),
        (
            "the backend ignores it",
            None,
            &[(CUDA_CONF, "backend:cudaMallocAsync,max_split_size_mb:64")],
            &[Ignored],
        ),
        (
            "the last duplicate wins",
            None,
            &[(CUDA_CONF, "max_split_size_mb:64,max_split_size_mb:32")],
            &[Ignored],
        ),
        ("a negative size is no limit", None, &[(CUDA_CONF, "max_split_size_mb:-1")], &[Inert]),
        ("the pool is off", None, &[(CUDA_CONF, EXPAND), (NO_CACHING, "1")], &[Inert]),
        ("Paddle's flags are not torch's", None, &[(STRATEGY, "fixed")], &[]),
    ];
    for (case, version, pairs, expected) in rows {
        assert_eq!(kinds("torch", *version, pairs, None), *expected, "{case}");
    }
}

#[test]
fn garbage_collection_is_inert_only_when_no_fraction_is_known_to_be_set() {
    let alone = "garbage_collection_threshold:0.8";
    let capped = "garbage_collection_threshold:0.8,per_process_memory_fraction:0.9";
    for (value, fraction, expected) in [
        (alone, Some(false), &[Inert][..]),
        (alone, Some(true), &[]),
        (alone, None, &[]),
        (capped, Some(false), &[]),
    ] {
        assert_eq!(
            kinds("torch", Some((2, 10)), &[(CUDA_CONF, value)], fraction),
            expected,
            "{value}"
        );
    }
}

#[test]
fn a_complaint_names_the_item_and_its_repair() {
    for (value, fix) in [
        ("expandable_segment:True", "Spell it expandable_segments."),
        ("expandable_segments:true", "Give expandable_segments exactly True or False."),
        ("max_split_size_mb:20", "Give max_split_size_mb a whole number of at least 21."),
    ] {
        let found = complaints("torch", Some((2, 6)), &environment(&[(CUDA_CONF, value)]), None);
        assert!(found[0].what.contains(value), "{found:?}");
        assert_eq!(found[0].fix, fix);
    }
}

#[test]
fn paddle_flags_are_judged() {
    let rows: &[(&str, Pairs, &[Flaw])] = &[
        ("there is no fixed strategy", &[(STRATEGY, "fixed")], &[Invalid]),
        ("the flag does not exist", &[(THRESHOLD, "0")], &[Ignored]),
        ("the real one does", &[(EAGER_DELETE, "0.0")], &[]),
        ("a fraction caps nothing", &[(FRACTION, "0.8")], &[Inert]),
        ("there is a real cap too", &[(FRACTION, "0.8"), (LIMIT, "8000")], &[]),
        (
            "it sizes this strategy's chunks",
            &[(FRACTION, "0.8"), (STRATEGY, "naive_best_fit")],
            &[],
        ),
        (
            "numbers are not",
            &[(FRACTION, "80"), (LIMIT, "8G"), (EAGER_DELETE, "on")],
            &[Invalid; 3],
        ),
    ];
    for (case, pairs, expected) in rows {
        assert_eq!(kinds("paddle", Some((3, 0)), pairs, None), *expected, "{case}");
    }
}

#[test]
fn fragmentation_advice_builds_on_what_is_set() {
    let rows: &[(Option<Version>, Pairs, &str)] = &[
        (Some((2, 6)), &[], "CUDA_ALLOC_CONF=expandable_segments:True"),
        (
            Some((2, 6)),
            &[(CUDA_CONF, "expandable_segments:False,backend:native")],
            "=backend:native,expandable_segments:True",
        ),
        (
            Some((2, 6)),
            &[(CUDA_CONF, "roundup_power2_divisions:[>:8]")],
            "='roundup_power2_divisions:[>:8],expandable_segments:True'",
        ),
        (
            Some((2, 6)),
            &[(CUDA_CONF, "max_split_size_mb:64$(id)")],
            "CONF=expandable_segments:True",
        ),
        (
            Some((2, 10)),
            &[(CUDA_CONF, "large_segment_size_mb:12,max_split_size_mb:16")],
            "CONF=expandable_segments:True",
        ),
        (
            None,
            &[(CUDA_CONF, "large_segment_size_mb:0,max_split_size_mb:0")],
            "CONF=expandable_segments:True",
        ),
        (
            Some((2, 11)),
            &[(CUDA_CONF, "large_segment_size_mb:12,max_split_size_mb:16")],
            "=large_segment_size_mb:12,max_split_size_mb:16,expandable_segments:True",
        ),
        (Some((2, 6)), &[(CUDA_CONF, EXPAND)], "on already"),
        (Some((2, 9)), &[(CONF, EXPAND)], "CUDA_ALLOC_CONF=expandable_segments:True"),
        (Some((2, 6)), &[(CUDA_CONF, "backend:cudaMallocAsync")], "has no setting"),
        (Some((2, 0)), &[], "CUDA_ALLOC_CONF=max_split_size_mb:128"),
        (Some((2, 0)), &[(CUDA_CONF, SPLIT)], "bucket inputs"),
        (None, &[], "On torch 2.1 or later"),
    ];
    for (version, pairs, expected) in rows {
        let fix = fragmentation_fix(*version, &environment(pairs));
        assert!(fix.contains(expected), "{version:?} {pairs:?}: {fix}");
    }
}

fn versions() -> Vec<Version> {
    (0..=16).map(|minor| (2, minor)).chain([(1, 13)]).collect()
}

fn environments() -> impl Strategy<Value = Environment> {
    let key = prop::sample::select(keys::KEYS.iter().map(|key| key.name).collect::<Vec<_>>());
    let value = r"True|False|native|cudaMallocAsync|0\.8|-1|8|20|128|\[256:1,>:8\]|(?s:.{0,4})";
    let item = (key, value).prop_map(|(key, value)| format!("{key}:{value}"));
    let conf = prop::collection::vec(item, 0..3).prop_map(|items| items.join(","));
    const VARIABLES: &[&str] = &[
        torch::CUDA_CONF,
        torch::HIP_CONF,
        torch::CONF,
        torch::NO_CACHING,
        paddle::STRATEGY,
        paddle::FRACTION,
        paddle::LIMIT,
        paddle::THRESHOLD,
        paddle::EAGER_DELETE,
    ];
    let name = prop::sample::select(VARIABLES).prop_map(String::from);
    prop::collection::btree_map(name, prop_oneof![4 => conf, 1 => "(?s:.{0,20})"], 0..6)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn with_no_version_only_what_is_always_wrong_is_raised(environment in environments()) {
        let anywhere = complaints("torch", None, &environment, Some(false));
        for version in versions() {
            let here = complaints("torch", Some(version), &environment, Some(false));
            prop_assert!(anywhere.is_empty() || !here.is_empty(), "{version:?}: {anywhere:?}");
        }
    }

    #[test]
    fn the_setting_that_is_advised_is_valid(environment in environments()) {
        for version in versions() {
            let fix = fragmentation_fix(Some(version), &environment);
            if let Some((_, value)) = fix.split_once("CONF=") {
                let advised = [(CUDA_CONF, value.trim_matches('\''))];
                prop_assert!(!kinds("torch", Some(version), &advised, None).contains(&Invalid), "{fix}");
            }
        }
    }

    #[test]
    fn a_value_cannot_steer_a_terminal(environment in environments()) {
        for framework in ["torch", "paddle"] {
            for Complaint { what, fix, .. } in complaints(framework, None, &environment, None) {
                prop_assert!(!what.contains(char::is_control) && !fix.contains(char::is_control));
            }
        }
    }
}
