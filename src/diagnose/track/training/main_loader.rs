//! Which of a rank's loaders it has lately waited for.

use crate::model::training::{MainLoader, Message};

/// With a datagram a second, a wait is half forgotten after half a minute.
const FADING: f64 = 0.98;
const MOST_REMEMBERED: usize = 16;

struct Known {
    loader: MainLoader,
    /// Its total in the last datagram.
    waited: f64,
    lately: f64,
}

#[derive(Default)]
pub struct Loaders(Vec<Known>);

/// A datagram does not name its loaders, so those with the same settings are taken as one.
fn is_alike(a: &MainLoader, b: &MainLoader) -> bool {
    match (a, b) {
        (MainLoader::DataLoader(a), MainLoader::DataLoader(b)) => {
            (a.workers, a.pin_memory, a.prefetch_factor, a.persistent_workers)
                == (b.workers, b.pin_memory, b.prefetch_factor, b.persistent_workers)
        }
        _ => matches!((a, b), (MainLoader::Other(_), MainLoader::Other(_))),
    }
}

impl Loaders {
    pub fn absorb(&mut self, message: &Message) {
        let own = message.loaders.iter();
        let other = message.profile.iter().flat_map(|profile| &profile.other_loader);
        let all = (own.map(|each| (MainLoader::DataLoader(each.clone()), each.wait_seconds)))
            .chain(other.map(|each| (MainLoader::Other(each.library.clone()), each.wait_seconds)));
        for (loader, _) in all.clone() {
            if !self.0.iter().any(|known| is_alike(&known.loader, &loader)) {
                self.0.truncate(MOST_REMEMBERED - 1);
                self.0.push(Known { loader, waited: 0.0, lately: 0.0 });
            }
        }
        for known in &mut self.0 {
            let alike = all.clone().filter(|(loader, _)| is_alike(&known.loader, loader));
            let waited: f64 = alike.clone().map(|(_, seconds)| seconds).sum();
            let longest = alike.max_by(|a, b| a.1.total_cmp(&b.1));
            known.lately = known.lately * FADING + (waited - known.waited).max(0.0);
            known.waited = waited;
            if let Some((loader, _)) = longest {
                known.loader = loader;
            }
        }
        self.0.sort_by(|a, b| b.lately.total_cmp(&a.lately));
    }

    pub fn main(&self) -> Option<&MainLoader> {
        self.0.first().map(|known| &known.loader)
    }
}
