//! Whom a line is about, as far as its prefix and its words tell.

use super::digits::leading_number;
use super::reading::prefix::{self, LineOrigin, is_host};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Who {
    pub rank: Option<u32>,
    /// As torch or a logger signs a message. That is the global rank unless the message is of a smaller group.
    pub signed_rank: Option<u32>,
    /// Among the processes of its launcher.
    pub local_rank: Option<u32>,
    /// Slurm's, which is a rank unless each task starts several.
    pub task: Option<u32>,
    pub node: Option<String>,
    pub pid: Option<u32>,
    /// The same for all processes of one launcher, as far as the logs tell launchers apart.
    pub launcher: u64,
    pub file: usize,
}

impl Who {
    /// The writer of a line in this one's file.
    pub fn with_prefix(&self, origin: &LineOrigin) -> Self {
        let outer = prefix::hash(origin.task.map_or(0, u64::from), origin.node.unwrap_or_default());
        Self {
            rank: origin.rank,
            local_rank: origin.local_rank.or(self.local_rank),
            task: origin.task.or(self.task),
            node: origin.node.map(str::to_owned),
            launcher: match (origin.task, origin.node) {
                (None, None) => self.launcher,
                _ => self.launcher ^ outer,
            },
            ..self.clone()
        }
    }

    /// Adds what a message says of its writer `before` its known words. It may follow a progress
    /// bar, or another rank's message, on the same line.
    pub fn read_signature(&mut self, before: &str) {
        let glued = before.rsplit_once("[rank").and_then(|(_, rest)| leading_number(rest, "]:"));
        self.signed_rank = match GroupRank::last_in(before) {
            Some(signed) => Some(signed.rank).filter(|_| signed.may_be_global),
            None => logged_rank(before),
        };
        self.rank = glued.or(self.rank);
        if let Some((node, pid)) = host_and_pid(before) {
            (self.node, self.pid) = (Some(node.into()), Some(pid));
        }
    }

    /// The closest thing to a rank, for lists in which a local one will do.
    pub fn number(&self) -> Option<u32> {
        self.rank.or(self.signed_rank).or(self.local_rank).or(self.task)
    }
}

/// A rank within one process group, as torch signs its messages: `[PG 2 Rank 3]`.
pub struct GroupRank {
    pub rank: u32,
    /// The group is the default one, or is not named.
    pub may_be_global: bool,
}

impl GroupRank {
    pub fn last_in(text: &str) -> Option<Self> {
        let mut signatures = text.rmatch_indices("Rank ");
        signatures.find_map(|(at, words)| {
            let rank = leading_number(&text[at + words.len()..], "]")?;
            let (_, group) = text[..at].rsplit_once('[')?;
            let is_default = ["PG 0 ", "PG ID 0 "].iter().any(|name| group.starts_with(name));
            Some(Self { rank, may_be_global: group.is_empty() || is_default })
        })
    }
}

/// A logger's field: `rank=5`, `[rank: 5]`, `"rank":5` or `on rank 5:`.
fn logged_rank(text: &str) -> Option<u32> {
    text.match_indices("rank").find_map(|(at, word)| {
        let is_word = text[..at].ends_with([' ', '[', '|', '"', '(']) || at == 0;
        let value = text[at + word.len()..].trim_start_matches(['"', ':', '=', ' ']);
        let rank = ["]", ":", ",", "|", " |"].iter().find_map(|end| leading_number(value, end));
        let is_another =
            ["local ", "from ", "for ", "to "].iter().any(|other| text[..at].ends_with(other));
        rank.filter(|_| is_word && !is_another)
    })
}

/// The last of NCCL's `node7:812:845 [3]`, UCX's `[node7:812 :0:845]` and Open MPI's `[node7:00812]`.
fn host_and_pid(text: &str) -> Option<(&str, u32)> {
    text.rmatch_indices('[').find_map(|(at, _)| {
        let (before, inside) = (&text[..at], text[at + 1..].split_once(']')?.0);
        let numbers = inside.split(':').skip(1).filter(|it| it.trim().parse::<u32>().is_ok());
        let is_nccl = inside.parse::<u32>().is_ok();
        let is_ucx = numbers.count() == 3;
        let is_open_mpi = at == 0 && !inside.contains(['.', ' ', '/']);
        let word = if is_nccl {
            before.strip_suffix(' ')?.rsplit([' ', ']']).next()?.rsplit_once(':')?.0
        } else {
            (is_ucx || is_open_mpi).then_some(inside)?
        };
        let mut parts = word.split([':', ' ']);
        let (host, pid) = (parts.next()?, parts.next()?.parse().ok()?);
        (is_host(host) && host.contains(|c: char| c.is_ascii_alphabetic())).then_some((host, pid))
    })
}

/// `node7.cluster` is `node7`, but one address is not another.
pub fn short_name(node: &str) -> &str {
    let is_address = node.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    node.split('.').next().filter(|_| !is_address).unwrap_or(node)
}
