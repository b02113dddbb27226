//! Finds the name of a training run in the name of one of its pods.

use regex_lite::Regex;

/// Strips the endings that the Kubeflow operators, indexed Jobs and StatefulSets give their pods.
const DEFAULT: &str =
    r"^(.+?)(?:-(?:master|worker|launcher|chief|node))?(?:-\d+)+(?:-[a-z0-9]{5})?$";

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
    fn the_pods_of_one_run_share_a_group() {
        let pods = [
            "llama-7b-master-0",
            "llama-7b-worker-12",
            "llama-7b-node-0-3-x7k2p",
            "llama-7b-3",
            "notebook",
        ];
        let run = Some("llama-7b");
        assert_eq!(
            pods.map(|pod| GroupPattern::default().group_of(pod)),
            [run, run, run, run, None]
        );
    }
}
