use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::model::policy::Rule;

fn load_bytes(bytes: &[u8]) -> Result<Config, String> {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("a.toml");
    std::fs::write(&file, bytes).unwrap();
    let shorten = |error: ConfigError| error.to_string().replace(dir.path().to_str().unwrap(), "");
    let config = load(Paths::default(), Some(&file), [], &[]).map_err(shorten)?;
    Ok(Config { files: Vec::new(), ..config })
}

#[test]
fn a_mistake_is_refused_with_file_line_key_and_what_is_allowed() {
    for (text, expected) in [
        (
            "[sampling]\n\nintervall = \"1s\"",
            "/a.toml:3: unknown key sampling.intervall (did you mean sampling.interval?)",
        ),
        (
            "[sampling]\ninterval = 0.4",
            "/a.toml:2: sampling.interval must be a duration from \"10ms\" to \"60s\", not 0.4",
        ),
        ("sampling.interval = \"0s\"", "/a.toml:1: sampling.interval must be a duration"),
        ("[gpu]\nenabled = 1", "/a.toml:2: gpu.enabled must be true or false, not 1"),
        ("[gpu]\nmax_processes = -5", "/a.toml:2: gpu.max_processes must be a whole number"),
        ("gpu = true", "/a.toml:1: gpu must be a table of keys"),
        ("[nonsense]", "/a.toml:1: unknown key nonsense; the sections are [web]"),
        (
            "[policy]\nthp.defrag = 'off'",
            "/a.toml:2: policy.thp.defrag must be \"always\", \"defer\"",
        ),
        (
            "[policy]\nvm.swappiness = { min = 9, max = 1 }",
            "/a.toml:2: policy.vm.swappiness must be",
        ),
        (
            "[policy]\nvm.dirty_bytes = 0",
            "/a.toml:2: policy.vm.dirty_bytes must be a whole number from 8192",
        ),
        ("[policy]\nvm.drop_caches = 3", "/a.toml:2: unknown key policy.vm.drop_caches"),
        ("[policy]\nvm.dirty_ratio = 5\nvm.dirty_bytes = 9000", "/a.toml:3: the policy names both"),
        (
            "[policy]\nvm.dirty_ratio = 5\nvm.dirty_bytes = 9000\nvm.swappiness = 1",
            "/a.toml:3: the policy names both",
        ),
        ("gpu.enabled = 'yes'", "/a.toml:1: gpu.enabled must be true or false, not \"yes\""),
        ("gpu.max_processes = '4'", "/a.toml:1: gpu.max_processes must be a whole number"),
        ("findings.mute = ['nope']", "/a.toml:1: findings.mute must be a list of finding ids"),
        ("version = 2", "/a.toml:1: version must be 1"),
        ("[gpu]\nenabled = true\nenabled = false", "/a.toml:3: duplicate key in `enabled = false`"),
    ] {
        let error = load_bytes(text.as_bytes()).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    assert!(load_bytes(&vec![b'#'; 300_000]).unwrap_err().contains("256 KiB"));
    assert!(load_bytes(b"\n# caf\xe9").unwrap_err().starts_with("/a.toml:2: is not UTF-8"));
}

#[test]
fn files_load_as_people_save_them() {
    let text = "\u{feff}# 設定\r\n[gpu]\r\nenabled = false\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert!(!load_bytes(bytes).unwrap().gpu_enabled);
    }
}

#[test]
fn the_last_layer_wins() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("etc/steadyd");
    std::fs::create_dir_all(dir.join("conf.d")).unwrap();
    let all =
        "gpu.max_processes = 1\nsampling.interval = '2s'\nlog.level = 'warn'\nlog.format = 'json'";
    std::fs::write(dir.join("steadyd.toml"), all).unwrap();
    std::fs::write(dir.join("conf.d/20.toml"), "gpu.max_processes = 3").unwrap();
    std::fs::write(dir.join("conf.d/10.toml"), "gpu.max_processes = 2").unwrap();
    std::fs::write(dir.join("conf.d/30.toml.bak"), "nonsense").unwrap();
    let variables = [
        ("STEADYD_SAMPLING__INTERVAL", "3s"),
        ("STEADYD_LOG__LEVEL", "error"),
        ("STEADYD_PORT", "tcp://10.0.0.1:19841"),
    ];
    let config = load(
        Paths { rootfs: root.path().into(), ..Paths::default() },
        None,
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())),
        &[("--log.level", "log.level", "debug")],
    )
    .unwrap();
    assert_eq!(config.log_format, LogFormat::Json);
    assert_eq!(config.gpu_max_processes, 3);
    assert_eq!(config.interval, Duration::from_secs(3));
    assert_eq!(config.log_level, LogLevel::Debug);
}

fn load_over(file: &str, drop_in: &str) -> Result<Config, ConfigError> {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("etc/steadyd");
    std::fs::create_dir_all(dir.join("conf.d")).unwrap();
    std::fs::write(dir.join("steadyd.toml"), file).unwrap();
    std::fs::write(dir.join("conf.d/10.toml"), drop_in).unwrap();
    load(Paths { rootfs: root.path().into(), ..Paths::default() }, None, [], &[])
}

#[test]
fn a_mistake_is_refused_though_a_later_layer_overrides_it() {
    let error = load_over("\ngpu.enabled = 1", "gpu.enabled = true").unwrap_err().to_string();
    assert!(error.contains("steadyd.toml:2: gpu.enabled must be"), "{error}");
}

#[test]
fn a_later_layer_replaces_whole_values_and_nothing_else() {
    let file =
        "policy.vm.swappiness = { min = 9 }\nworkloads.cgroups = ['/a', '/b']\ngpu.enabled = false";
    let drop_in = "policy.vm.swappiness = { max = 5 }\nworkloads.cgroups = ['/c']\n[gpu]";
    let config = load_over(file, drop_in).unwrap();
    let range = Rule::Range { min: None, max: Some(5) };
    assert_eq!(config.policy.overrides["vm.swappiness"], Some(range));
    assert_eq!(config.cgroups, ["/c"]);
    assert!(!config.gpu_enabled);
}

#[test]
fn printed_config_loads_to_the_same_config() {
    let policy = "[policy]\nprofile = 'strict'\nswap = 'ignore'\nvm.swappiness = { max = 5 }\n\
        thp.enabled = ['madvise', 'never']\n'vm.zone_reclaim_mode' = 1";
    assert!(
        load_bytes(b"[policy]").unwrap().policy.chosen && !load_bytes(b"").unwrap().policy.chosen
    );
    for text in ["", "[policy]", policy, "web.listen_address = ':80'\nsampling.interval = '1500ms'"]
    {
        let config = load_bytes(text.as_bytes()).unwrap();
        assert_eq!(load_bytes(print(&config).as_bytes()).unwrap(), config);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_damage_loads_or_names_the_file(at in 0_usize..400, junk in any::<Vec<u8>>()) {
        let mut bytes = print(&Config::default()).into_bytes();
        let at = at.min(bytes.len());
        bytes.splice(at..at, junk);
        if let Err(error) = load_bytes(&bytes) {
            prop_assert!(error.starts_with("/a.toml"), "{error}");
            prop_assert!(!error.contains(char::is_control), "{error:?}");
        }
    }
}
