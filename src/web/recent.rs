//! The replies made since the last report. Open pages and scrapers ask the same questions, and
//! the answers change only with the report.

use std::collections::VecDeque;

use axum::body::Bytes;

use crate::model::time::Monotonic;

const MOST_REPLIES: usize = 64;
/// The newest reply is kept whatever its size.
const MOST_BYTES: usize = 1 << 20;

/// All that a reply depends on, besides the report.
#[derive(Clone, PartialEq)]
pub struct Asked {
    /// The path and the query.
    pub target: String,
    pub gzip: bool,
    pub sees_places: bool,
}

#[derive(Default)]
pub struct RecentReplies {
    report_at: Monotonic,
    replies: VecDeque<(Asked, Bytes)>,
}

impl RecentReplies {
    pub fn get(&mut self, report_at: Monotonic, asked: &Asked) -> Option<Bytes> {
        if std::mem::replace(&mut self.report_at, report_at) != report_at {
            self.replies.clear();
        }
        self.replies.iter().find(|(earlier, _)| earlier == asked).map(|(_, body)| body.clone())
    }

    /// A reply that was begun before the latest report is not kept.
    pub fn keep(&mut self, report_at: Monotonic, asked: Asked, body: Bytes) {
        if report_at != self.report_at {
            return;
        }
        let mut bytes = body.len() + self.replies.iter().map(|(_, it)| it.len()).sum::<usize>();
        while (bytes > MOST_BYTES || self.replies.len() >= MOST_REPLIES)
            && let Some((_, oldest)) = self.replies.pop_front()
        {
            bytes -= oldest.len();
        }
        self.replies.push_back((asked, body));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Monotonic = Monotonic(1.0);

    fn asked(number: usize) -> Asked {
        Asked { target: format!("/why?since={number}s"), gzip: false, sees_places: true }
    }

    fn after(sizes: &[usize]) -> RecentReplies {
        let mut recent = RecentReplies::default();
        for (number, size) in sizes.iter().enumerate() {
            assert_eq!(recent.get(NOW, &asked(number)), None);
            recent.keep(NOW, asked(number), vec![0; *size].into());
        }
        recent
    }

    #[test]
    fn a_reply_serves_only_the_same_question_from_the_same_kind_of_caller() {
        let mut recent = after(&[10]);
        let others =
            [asked(1), Asked { gzip: true, ..asked(0) }, Asked { sees_places: false, ..asked(0) }];
        assert!(others.iter().all(|other| recent.get(NOW, other).is_none()));
        assert_eq!(recent.get(NOW, &asked(0)).map(|body| body.len()), Some(10));
    }

    #[test]
    fn no_reply_outlasts_its_report() {
        let mut recent = after(&[10]);
        assert_eq!(recent.get(NOW + 1.0, &asked(0)), None);
        recent.keep(NOW, asked(0), Bytes::new());
        assert_eq!(recent.get(NOW + 1.0, &asked(0)), None);
    }

    #[test]
    fn the_oldest_replies_make_room() {
        assert_eq!(after(&[1; 1000]).replies.len(), MOST_REPLIES);
        assert_eq!(after(&[MOST_BYTES / 2; 5]).replies.len(), 2);
        assert!(after(&[1, 2 * MOST_BYTES]).replies.iter().map(|it| &it.0).eq([&asked(1)]));
    }
}
