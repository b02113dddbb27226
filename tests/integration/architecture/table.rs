//! The rules, as data. A change of layout is an edit to this file alone.

/// Each top-level module, and the others that it may import.
pub const IMPORTS: &[(&str, &[&str])] = &[
    ("lock", &[]),
    ("model", &[]),
    ("config", &["model"]),
    ("collect", &["model", "config"]),
    ("sample", &["lock", "model", "config", "collect"]),
    ("policy", &["model"]),
    ("advice", &["model"]),
    ("diagnose", &["model", "policy", "advice"]),
    ("explain", &["model"]),
    ("enforce", &["model", "config", "collect", "policy"]),
    ("store", &["model", "advice"]),
    ("render", &["model"]),
    ("api", &["model", "config"]),
    ("web", &["lock", "model", "config", "render", "api"]),
    (
        "daemon",
        &[
            "lock", "model", "config", "collect", "sample", "diagnose", "enforce", "store", "api",
            "web",
        ],
    ),
];

/// These may import anything, and need no row above.
pub const WIRING: &[&str] = &["cli", "main"];

/// A module, and all of its folders and files in order. Each imports only those before it.
pub const ORDERS: &[(&str, &[&str])] = &[(
    "diagnose",
    &[
        "series",
        "track",
        "account",
        "history",
        "rules",
        "chronicle",
        "answer",
        "questions",
        "fleet",
    ],
)];

/// Each crate that one module alone may use.
pub const OWNERS: &[(&str, &str)] = &[
    ("procfs", "collect"),
    ("nvml_wrapper", "collect"),
    ("nvml_wrapper_sys", "collect"),
    ("aya", "collect"),
    ("prometheus", "render"),
    ("rusqlite", "store"),
];

/// These have no I/O, clock, lock or log, so they name nothing in the three lists below.
pub const PURE: &[&str] = &["model", "policy", "advice", "diagnose", "explain"];
pub const IMPURE_STD: &[&str] = &["env", "fs", "io", "net", "os", "process", "thread"];
pub const IMPURE_CRATES: &[&str] = &["libc", "nix", "rustix", "tokio", "tracing"];
pub const IMPURE_NAMES: &[&str] =
    &["Instant", "SystemTime", "Mutex", "RwLock", "Condvar", "mpsc", "println", "eprintln", "dbg"];

/// Reading these holds a lock that the workload needs.
pub const STALLING_FILES: &[&str] = &["smaps", "numa_maps", "pagetypeinfo"];
