//! When to give up on a login that a catalog turns down.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A token file may be renewed late, and a catalog refuses good tokens while its identity provider is down.
const GRACE: Duration = Duration::from_secs(15 * 60);

/// A login that never worked is given up at once, and one that did after a grace.
#[derive(Default)]
pub(super) struct Standing {
    was_accepted: AtomicBool,
    /// By URL, so that other tables' successes do not keep one table trying.
    refused_since: Mutex<HashMap<String, Instant>>,
}

impl Standing {
    pub fn was_accepted(&self) -> bool {
        self.was_accepted.load(Ordering::Relaxed)
    }

    pub fn note_acceptance(&self, url: &str) {
        self.was_accepted.store(true, Ordering::Relaxed);
        self.forget_refusals(url);
    }

    /// Only refusals in a row count, so that two far apart do not use the grace up.
    pub fn forget_refusals(&self, url: &str) {
        self.refused_since.lock().remove(without_query(url));
    }

    pub fn is_refusal_final(&self, url: &str, now: Instant) -> bool {
        if !self.was_accepted() {
            return true;
        }
        let since = *self.refused_since.lock().entry(without_query(url).into()).or_insert(now);
        now.duration_since(since) >= GRACE
    }
}

fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_login_that_worked_has_a_grace() {
        let standing = Standing::default();
        let start = Instant::now();
        assert!(standing.is_refusal_final("config", start));

        standing.note_acceptance("config");
        assert!(!standing.is_refusal_final("orders?snapshots=refs", start));
        standing.note_acceptance("customers");
        assert!(!standing.is_refusal_final("orders", start + GRACE / 2));
        assert!(standing.is_refusal_final("orders", start + GRACE));

        standing.note_acceptance("orders");
        assert!(!standing.is_refusal_final("orders", start + GRACE * 2));
        standing.forget_refusals("orders");
        assert!(!standing.is_refusal_final("orders", start + GRACE * 4));
    }
}
