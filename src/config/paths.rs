//! Where the node's state is read, and where steadyd keeps its own.

use std::path::PathBuf;

use rustix::fs::Access;

const SYSTEM_RUNTIME: &str = "/run/steadyd";
const SYSTEM_HISTORY: &str = "var/lib/steadyd-history";

#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    pub procfs: PathBuf,
    pub sysfs: PathBuf,
    pub rootfs: PathBuf,
    pub state: Option<PathBuf>,
    pub runtime: Option<PathBuf>,
    pub history: Option<PathBuf>,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            procfs: "/proc".into(),
            sysfs: "/sys".into(),
            rootfs: "/".into(),
            state: None,
            runtime: None,
            history: None,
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

    /// Where a daemon started by this user keeps its history.
    pub fn own_history_dir(&self) -> PathBuf {
        let system = self.rootfs.join(SYSTEM_HISTORY);
        // The service's account is no ordinary user: it has been given the node's directory.
        let is_given = || rustix::fs::access(&system, Access::WRITE_OK).is_ok();
        let is_ordinary = || !rustix::process::geteuid().is_root() && !is_given();
        let users = || self.user_history().filter(|_| is_ordinary());
        self.history.clone().or_else(users).unwrap_or_else(|| system.clone())
    }

    /// Where a stopped daemon may have left it.
    pub fn history_dirs(&self) -> Vec<PathBuf> {
        match &self.history {
            Some(dir) => vec![dir.clone()],
            None => {
                self.user_history().into_iter().chain([self.rootfs.join(SYSTEM_HISTORY)]).collect()
            }
        }
    }

    fn user_history(&self) -> Option<PathBuf> {
        let variable =
            |name| Some(PathBuf::from(std::env::var_os(name)?)).filter(|it| it.is_absolute());
        // Another root is another node, whose history does not belong in this user's home.
        let home = variable("HOME").filter(|_| self.rootfs == Self::default().rootfs);
        let state = variable("XDG_STATE_HOME").or(home.map(|home| home.join(".local/state")))?;
        Some(state.join("steadyd-history"))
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
