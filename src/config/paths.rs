//! Where the node's state is read, and where steadyd keeps its own.

use std::path::PathBuf;

const SYSTEM_RUNTIME: &str = "/run/steadyd";

#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    pub procfs: PathBuf,
    pub sysfs: PathBuf,
    pub rootfs: PathBuf,
    pub state: Option<PathBuf>,
    pub runtime: Option<PathBuf>,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            procfs: "/proc".into(),
            sysfs: "/sys".into(),
            rootfs: "/".into(),
            state: None,
            runtime: None,
        }
    }
}

impl Paths {
    pub fn state_dir(&self) -> PathBuf {
        self.state.clone().unwrap_or_else(|| self.rootfs.join("var/lib/steadyd"))
    }

    /// Where a daemon started by this user keeps its sockets.
    pub fn own_runtime_dir(&self) -> PathBuf {
        let users = user_runtime().filter(|_| !rustix::process::geteuid().is_root());
        self.runtime.clone().or(users).unwrap_or_else(|| SYSTEM_RUNTIME.into())
    }

    /// Where a running daemon may be found: the node's first, then this user's.
    pub fn runtime_dirs(&self) -> Vec<PathBuf> {
        match &self.runtime {
            Some(dir) => vec![dir.clone()],
            None => [SYSTEM_RUNTIME.into()].into_iter().chain(user_runtime()).collect(),
        }
    }

    /// False for a fixture tree, which must never lead to a call that touches the host.
    pub fn procfs_is_real(&self) -> bool {
        rustix::fs::statfs(&self.procfs).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC)
    }
}

fn user_runtime() -> Option<PathBuf> {
    let dir = PathBuf::from(std::env::var_os("XDG_RUNTIME_DIR")?);
    dir.is_absolute().then(|| dir.join("steadyd"))
}
