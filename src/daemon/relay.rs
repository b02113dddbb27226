//! Keeps the latest frames for whoever is recording. While nobody is, it costs nothing.

use std::collections::VecDeque;

use axum::body::Bytes;

use crate::api::routes::{FrameReply, Relayed};
use crate::model::finding::Finding;
use crate::model::frame::Frame;
use crate::model::report::Report;
use crate::model::rules::Rules;
use crate::model::time::Monotonic;
use crate::store::recording::redact;

/// How long after the last request frames are still kept.
const LINGER_SECONDS: f64 = 30.0;
/// A recorder that falls further behind loses its place. The latest frame is always kept.
const KEPT_BYTES: usize = 1 << 20;

pub struct Relay {
    asked: Monotonic,
    /// The frames up to `next`, as they are sent.
    kept: VecDeque<Bytes>,
    next: u64,
}

impl Relay {
    pub fn new(started: Monotonic) -> Self {
        // Numbers start from the time, so that an earlier daemon's are never taken for ours.
        Self { asked: Monotonic::LONG_AGO, kept: VecDeque::new(), next: (started.0 * 1e6) as u64 }
    }

    pub fn note(&mut self, frame: Frame, rules: &Rules) {
        self.next += 1;
        if frame.at.monotonic - self.asked > LINGER_SECONDS {
            return self.kept.clear();
        }
        self.kept.push_back(self.encode(frame, rules, &[]));
        while self.kept.len() > 1 && self.kept.iter().map(Bytes::len).sum::<usize>() > KEPT_BYTES {
            self.kept.pop_front();
        }
    }

    /// `recap` stands for every frame so far.
    pub fn open(&mut self, now: Monotonic, recap: Frame, latest: &Report) -> FrameReply {
        if !recap.ready {
            return FrameReply::NotYet;
        }
        self.asked = now;
        FrameReply::Frame(self.encode(recap, &latest.rules, &latest.findings))
    }

    pub fn get(&mut self, now: Monotonic, number: u64) -> FrameReply {
        self.asked = now;
        let oldest = self.next - self.kept.len() as u64;
        match number.checked_sub(oldest).and_then(|at| self.kept.get(at as usize)) {
            Some(frame) => FrameReply::Frame(frame.clone()),
            None if number == self.next => FrameReply::NotYet,
            None => FrameReply::Gone,
        }
    }

    fn encode(&self, frame: Frame, rules: &Rules, findings: &[Finding]) -> Bytes {
        let (rules, findings) = (rules.clone(), findings.to_vec());
        let relayed = Relayed { frame: redact(frame), rules, findings, next: self.next };
        // Plain data into a vector cannot fail.
        serde_json::to_vec(&relayed).unwrap_or_default().into_boxed_slice().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Moment;

    fn frame(second: u32) -> Frame {
        let at = Moment { monotonic: Monotonic(second.into()), ..Moment::default() };
        Frame { at, ready: true, ..Frame::default() }
    }

    /// The frame's time and the next number, or why there is none.
    fn read(reply: FrameReply) -> Result<(f64, u64), &'static str> {
        match reply {
            FrameReply::Frame(body) => {
                let relayed: Relayed = serde_json::from_slice(&body).unwrap();
                Ok((relayed.frame.at.monotonic.0, relayed.next))
            }
            FrameReply::NotYet => Err("not yet"),
            FrameReply::Gone => Err("gone"),
        }
    }

    #[test]
    fn a_recorder_gets_every_frame_once_or_is_told_that_it_has_missed_some() {
        let (mut relay, rules, now) =
            (Relay::new(Monotonic(0.0)), Rules::default(), Monotonic(9.0));
        (1..=9).for_each(|second| relay.note(frame(second), &rules));
        assert!(relay.kept.is_empty(), "nobody has asked");
        assert_eq!(read(relay.open(now, frame(9), &Report::default())), Ok((9.0, 9)));
        (10..=11).for_each(|second| relay.note(frame(second), &rules));
        let replies = [8, 9, 10, 11, 12].map(|number| read(relay.get(now, number)));
        assert_eq!(
            replies,
            [Err("gone"), Ok((10.0, 10)), Ok((11.0, 11)), Err("not yet"), Err("gone")]
        );

        (12..=45).for_each(|second| relay.note(frame(second), &rules));
        assert_eq!((relay.kept.len(), read(relay.get(Monotonic(45.0), 11))), (0, Err("gone")));
    }

    #[test]
    fn large_frames_push_old_ones_out() {
        let rules = Rules { runtime_dir: "x".repeat(KEPT_BYTES), ..Rules::default() };
        let mut relay = Relay::new(Monotonic(0.0));
        relay.get(Monotonic(0.0), 0);
        (1..=3).for_each(|second| relay.note(frame(second), &rules));
        assert_eq!(
            [1, 2].map(|number| read(relay.get(Monotonic(3.0), number))),
            [Err("gone"), Ok((3.0, 3))]
        );
    }
}
