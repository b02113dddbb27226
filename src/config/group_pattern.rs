//! Finds the name of a training run in the name of one of its pods.

use regex_lite::Regex;

/// Strips the ending that its operator gave a pod. The shortest name that leaves one wins.
const DEFAULT: &str = concat!(
    "^(.+?)(?:",
    // Kubeflow, Volcano and JobSet: a role, one or two indices, and a Job's random suffix.
    r"-(?:master|worker|workers|launcher|chief|node|ps|evaluator|leader|driver|trainer|mpimaster|mpiworker)(?:-\d+){1,2}(?:-[a-z0-9]{5})?",
    // MPI's launcher, and Ray's head.
    "|-(?:launcher|head)(?:-[a-z0-9]{5})?",
    // Ray's workers, whose group has a name of one word and may end in "-group".
    "|-[a-z][a-z0-9]*(?:-group)?-worker-[a-z0-9]{5}|-worker-[a-z][a-z0-9]*(?:-group)?-[a-z0-9]{5}",
    // An indexed Job or a StatefulSet. Only one index is theirs, so `exp-12` keeps its number.
    r"|-\d+(?:-[a-z0-9]{5})?",
    ")$",
);

#[derive(Clone, Debug)]
pub struct GroupPattern(Regex);

impl GroupPattern {
    pub fn new(pattern: &str) -> Option<Self> {
        Regex::new(pattern).ok().filter(|regex| regex.captures_len() == 2).map(Self)
    }

    pub fn group_of<'a>(&self, pod: &'a str) -> Option<&'a str> {
        Some(self.0.captures(pod)?.get(1)?.as_str()).filter(|group| !group.is_empty())
    }
}

impl Default for GroupPattern {
    fn default() -> Self {
        Self::new(DEFAULT).expect("the default pattern is tested")
    }
}

impl PartialEq for GroupPattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl std::fmt::Display for GroupPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pods_of_one_run_share_a_group_and_no_others_do() {
        for (maker, group, endings) in [
            ("PyTorchJob", "llama-7b", &["master-0", "worker-12"][..]),
            ("a numbered PyTorchJob", "exp-12", &["master-0", "worker-0"]),
            ("TFJob", "bert", &["chief-0", "ps-1", "worker-3", "evaluator-0"]),
            ("MPIJob", "resnet", &["launcher", "launcher-x7k2p", "worker-1"]),
            ("TrainJob", "exp-12", &["node-0-0-x7k2p", "node-0-13-b9q4z"]),
            ("JobSet", "llama", &["workers-0-3-x7k2p", "workers-1-0-b9q4z", "driver-0-0-2c4fd"]),
            ("Volcano", "lm", &["master-0", "worker-7", "mpimaster-0", "mpiworker-1"]),
            (
                "KubeRay",
                "ray",
                &["head", "head-x7k2p", "gpu-group-worker-b9q4z", "gpus-worker-2c4fd"],
            ),
            ("KubeRay before 1.2", "ray", &["worker-gpu-group-b9q4z", "worker-workergroup-2c4fd"]),
            ("an indexed Job", "exp-12", &["0-x7k2p", "1-b9q4z", "10-24567"]),
            ("the next one", "exp-13", &["0-b9q4z"]),
            ("StatefulSet", "llama-7b", &["0", "3"]),
            ("a numbered StatefulSet", "exp-12", &["0", "1"]),
        ] {
            for pod in endings.iter().map(|ending| format!("{group}-{ending}")) {
                assert_eq!(GroupPattern::default().group_of(&pod), Some(group), "{maker}: {pod}");
            }
        }
        for pod in ["notebook", "train-x7k2p", "serve-5d8f7c6b9d-x7k2p"] {
            assert_eq!(GroupPattern::default().group_of(pod), None, "{pod}");
        }
    }
}
