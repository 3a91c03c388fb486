//! The hashes of files' keys, kept between steps so that a step need not open a file to learn that it lacks a key.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::Mutex;

/// What an entry takes beside its hashes, with the spare room of the map and the list.
const ENTRY_BYTES: usize = 224;
/// No file may take more than one part in this many, or a few large ones would push out thousands.
const LEAST_FILES: usize = 16;

/// Stands for a value within this process. It has 128 bits under secret keys, so no two values share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u64; 2]);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        static HALVES: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        Self(HALVES.each_ref().map(|half| half.hash_one(&value)))
    }
}

/// Clones share their entries. An entry is found only under the [scope](Self::scoped) that it was put in.
#[derive(Clone)]
pub(crate) struct KeyCache {
    limit: usize,
    scope: Fingerprint,
    held: Arc<Mutex<Held>>,
    make_room: Arc<dyn Fn(usize) + Send + Sync>,
}

/// A scope and a file.
type Key = [Fingerprint; 2];

#[derive(Default)]
struct Held {
    hashes: HashMap<Key, Arc<[u32]>>,
    /// The keys of `hashes`, so that one can be drawn at random.
    keys: Vec<Key>,
    bytes: usize,
}

impl KeyCache {
    /// As it fills, it calls `make_room` with all the bytes that it takes, so that another cache can give way.
    pub fn new(limit: usize, make_room: impl Fn(usize) + Send + Sync + 'static) -> Self {
        Self { limit, scope: Fingerprint::default(), held: Arc::default(), make_room: Arc::new(make_room) }
    }

    /// Narrows the scope by something that decides which keys are read from a file.
    pub fn scoped(&self, by: impl Hash) -> Self {
        Self { scope: Fingerprint::of((self.scope, by)), ..self.clone() }
    }

    pub fn scope(&self) -> Fingerprint {
        self.scope
    }

    /// Whether it would keep a file with so many rows.
    pub fn admits(&self, rows: usize) -> bool {
        bytes_of(rows) <= self.limit / LEAST_FILES
    }

    pub fn get(&self, file: Fingerprint) -> Option<Arc<[u32]>> {
        self.held.lock().hashes.get(&[self.scope, file]).cloned()
    }

    /// `hashes` must be those of all the file's rows.
    pub fn put(&self, file: Fingerprint, hashes: &[u32]) {
        let key = [self.scope, file];
        let mut held = self.held.lock();
        if !self.admits(hashes.len()) || held.hashes.contains_key(&key) {
            return;
        }
        while held.bytes + bytes_of(hashes.len()) > self.limit {
            held.evict(file);
        }
        held.bytes += bytes_of(hashes.len());
        (self.make_room)(held.bytes);
        held.keys.push(key);
        held.hashes.insert(key, hashes.into());
    }
}

impl Held {
    /// Each step goes through the same files, so the one used longest ago is the one needed next. A random one goes.
    fn evict(&mut self, Fingerprint([random, _]): Fingerprint) {
        let key = self.keys.swap_remove(random as usize % self.keys.len());
        if let Some(hashes) = self.hashes.remove(&key) {
            self.bytes -= bytes_of(hashes.len());
        }
    }
}

fn bytes_of(rows: usize) -> usize {
    ENTRY_BYTES + rows * size_of::<u32>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_limit(limit: usize) -> KeyCache {
        KeyCache::new(limit, |_| ())
    }

    #[test]
    fn it_stays_within_its_limit_and_keeps_some_of_a_round_that_does_not_fit() {
        let cache = with_limit(100 * bytes_of(10));
        let mut found = 0;
        for file in (0..120).chain(0..120) {
            match cache.get(Fingerprint::of(file)) {
                Some(hashes) => {
                    assert_eq!(*hashes, [file; 10]);
                    found += 1;
                }
                None => cache.put(Fingerprint::of(file), &[file; 10]),
            }
            assert!(cache.held.lock().hashes.len() <= 100);
        }
        assert!(found > 30, "{found}");
    }

    #[test]
    fn scopes_do_not_share_entries() {
        let cache = with_limit(1 << 20);
        let file = Fingerprint::of("a");
        cache.scoped(1).put(file, &[7]);
        assert!(cache.scoped(1).get(file).is_some());
        assert!(cache.scoped(2).get(file).is_none());
        assert!(cache.scoped(2).scoped(1).get(file).is_none());
    }
}
