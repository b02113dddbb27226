//! Which runs there are: each frame groups the ranks anew, and a run has to outlast that.

use std::collections::{BTreeMap, VecDeque};

use super::deaths::Evidence;
use super::followed::{Followed, rank_keys};
use crate::diagnose::history::History;
use crate::diagnose::history::seconds::SecondLog;
use crate::diagnose::history::sheets::Sheets;
use crate::diagnose::series::push_within;
use crate::diagnose::track::training::ranks::Ranks;
use crate::model::kept::{KeptRun, Origin, RankKey, RunHead};
use crate::model::report::Report;
use crate::model::snapshot::Snapshot;
use crate::model::time::Monotonic;

/// By then a run's name and its peers are known, and the kernel has logged what ended it.
const GRACE_SECONDS: f64 = 3.0;
/// While ranks come and go one by one, a frame can group them wrongly.
const REGROUP_SECONDS: f64 = 5.0;
/// An ended run goes on if a rank of it comes back, as one that only fell silent does.
const MOST_ENDED: usize = 16;
/// More wait for a store that is behind.
const MOST_UNSAVED: usize = 512;
const MOST_DEATHS: usize = 64;

#[derive(Default)]
pub struct Runs {
    /// Oldest first.
    followed: Vec<Followed>,
    absorbed: VecDeque<(Origin, Monotonic)>,
    pub deaths: VecDeque<RunHead>,
    /// When a run last began or ended.
    pub listed_changed: Monotonic,
    /// When the first frame with workloads came.
    watching_since: Option<Monotonic>,
    /// What the store has. `None` where there is none.
    saved: Option<Monotonic>,
}

#[derive(Default)]
pub struct News {
    pub started: Vec<RunHead>,
    pub ended: Vec<RunHead>,
}

enum Regrouping {
    /// A run, and the home of the ranks that leave it.
    Part(usize, usize),
    Join([usize; 2]),
}

/// The place in the snapshot of each rank's run.
type Homes = BTreeMap<RankKey, usize>;

fn homes_of<'a>(run: &'a Followed, homes: &'a Homes) -> impl Iterator<Item = usize> + Clone {
    run.kept.record.ranks.iter().filter_map(|key| homes.get(key).copied())
}

impl Runs {
    pub fn all(&self) -> &[Followed] {
        &self.followed
    }

    pub fn advance(
        &mut self,
        report: &Report,
        ranks: &Ranks,
        history: &History,
        evidence: &Evidence,
    ) -> News {
        let (snapshot, now) = (&report.snapshot, report.snapshot.at.monotonic);
        if !snapshot.has_fresh_tick || !snapshot.ready {
            self.followed.iter_mut().for_each(|run| run.expected = now);
            return News::default();
        }
        let is_early = now - *self.watching_since.get_or_insert(now) <= GRACE_SECONDS;
        let numbered = snapshot.runs.iter().enumerate();
        let homes: Homes =
            numbered.flat_map(|(at, run)| rank_keys(run).map(move |key| (key, at))).collect();
        self.regroup(&homes, &history.seconds, now);
        self.follow_new_ranks(snapshot, &homes, is_early);

        let mut news = News::default();
        for run in &mut self.followed {
            let home = homes_of(run, &homes).next();
            if let Some(home) = home {
                self.deaths
                    .retain(|dead| (dead.start, dead.pid) != (run.head().start, run.head().pid));
                run.note(&snapshot.runs[home], report, ranks, history);
            }
            if run.head().end.is_some() {
                continue;
            }
            evidence.note_fault(run, snapshot);
            let has_ended = now - run.expected >= GRACE_SECONDS;
            if !run.is_announced && (has_ended || now - run.head().start >= GRACE_SECONDS) {
                run.is_announced = true;
                news.started.push(run.head().clone());
            }
            if has_ended {
                let (end, last) = evidence.end_of(run, snapshot);
                (run.kept.record.head.end, run.kept.record.head.last) = (Some(end), last);
                (run.changed, self.listed_changed) = (now, now);
                news.ended.push(run.head().clone());
            }
        }
        for dead in news.ended.iter().filter(|run| run.has_died()) {
            push_within(&mut self.deaths, dead.clone(), MOST_DEATHS);
        }
        self.forget_the_ended();
        news
    }

    /// Each joins the run that has its peers, or starts one. `is_early` is just after steadyd started.
    fn follow_new_ranks(&mut self, snapshot: &Snapshot, homes: &Homes, is_early: bool) {
        let now = snapshot.at.monotonic;
        let mut followers = BTreeMap::new();
        for (index, run) in self.followed.iter().enumerate() {
            homes_of(run, homes).for_each(|home| _ = followers.entry(home).or_insert(index));
        }
        let known = self.followed.iter().flat_map(|run| &run.kept.record.ranks);
        let mut new = homes.clone();
        known.for_each(|key| _ = new.remove(key));
        for (key, home) in new {
            let index = *followers.entry(home).or_insert_with(|| {
                self.followed.push(Followed::new(&snapshot.runs[home], now, is_early));
                self.listed_changed = now;
                self.followed.len() - 1
            });
            if !self.followed[index].kept.record.ranks.contains(&key) {
                self.followed[index].add_rank(key, now);
            }
        }
    }

    /// Joins the runs that have turned out to be one, and parts those that are several.
    fn regroup(&mut self, homes: &Homes, log: &SecondLog, now: Monotonic) {
        let mut claims = BTreeMap::<usize, Vec<usize>>::new();
        for (index, run) in self.followed.iter().enumerate() {
            for home in homes_of(run, homes) {
                let claimants = claims.entry(home).or_default();
                claimants.extend((claimants.last() != Some(&index)).then_some(index));
            }
        }
        for (index, run) in self.followed.iter_mut().enumerate() {
            let first = homes_of(run, homes).next();
            let agrees = |home| Some(home) == first && claims[&home] == [index];
            let is_disputed = !homes_of(run, homes).all(agrees);
            run.disputed = is_disputed.then(|| run.disputed.unwrap_or(now));
        }
        let change = |(index, run): (usize, &Followed)| {
            let is_ripe = !run.is_announced || now - run.disputed? >= REGROUP_SECONDS;
            let first = homes_of(run, homes).next()?;
            let elsewhere = homes_of(run, homes).find(|home| *home != first).filter(|_| is_ripe);
            // An earlier daemon's run and this daemon's must not both count the same seconds.
            let shared = homes_of(run, homes).find_map(|home| claims[&home].first_chunk());
            let shared = shared.filter(|_| is_ripe || run.is_inherited);
            elsewhere
                .map(|home| Regrouping::Part(index, home))
                .or(shared.copied().map(Regrouping::Join))
        };
        match self.followed.iter().enumerate().find_map(change) {
            Some(Regrouping::Part(index, home)) => {
                let keys = self.followed[index].kept.record.ranks.iter().copied();
                let keys = Vec::from_iter(keys.filter(|key| homes.get(key) == Some(&home)));
                let other = self.followed[index].split_off(&keys);
                self.followed.insert(index + 1, other);
            }
            Some(Regrouping::Join([first, second])) => {
                let other = self.followed.remove(second);
                push_within(&mut self.absorbed, (other.kept.record.origin, now), MOST_UNSAVED);
                self.followed[first].absorb(other, log, &Sheets::new(log));
            }
            None => return,
        }
        self.listed_changed = now;
        self.regroup(homes, log, now);
    }

    fn forget_the_ended(&mut self) {
        let mut ended = self.followed.iter().filter(|run| run.head().end.is_some()).count();
        let saved = self.saved;
        self.followed.retain(|run| {
            let is_unsaved = saved.is_some_and(|saved| run.changed > saved);
            let goes = run.head().end.is_some()
                && ended > if is_unsaved { MOST_UNSAVED } else { MOST_ENDED };
            ended -= usize::from(goes);
            !goes
        });
    }

    pub fn resume(&mut self, open: Vec<KeptRun>, now: Monotonic) {
        let started = self.watching_since.unwrap_or(now) - 1e-3;
        let is_new = |kept: &KeptRun| {
            let (origin, last) = (kept.record.origin, kept.record.head.last);
            last < started && !self.followed.iter().any(|run| run.kept.record.origin == origin)
        };
        let inherited = open.into_iter().filter(is_new);
        let inherited = Vec::from_iter(inherited.map(|kept| Followed::inherit(kept, started, now)));
        self.followed.splice(..0, inherited);
    }

    /// With those that are no runs after all.
    pub fn export(
        &mut self,
        log: &SecondLog,
        sheets: &Sheets<'_>,
        saved: Monotonic,
        now: Monotonic,
    ) -> (Vec<KeptRun>, Vec<Origin>) {
        self.saved = Some(saved);
        let changed = self.followed.iter_mut();
        let changed = changed.filter(|run| run.changed > saved || run.is_settling(saved));
        let runs = changed.map(|run| run.export(log, sheets, now)).collect();
        let absorbed = self.absorbed.iter().filter(|(_, at)| *at > saved);
        (runs, absorbed.map(|(origin, _)| *origin).collect())
    }
}
