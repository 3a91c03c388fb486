//! Parsed manifests, shared by all the tables of a catalog.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::manifest::{self, Entry};
use super::manifest_list::ManifestFile;
use super::metadata::{Specs, encrypted};
use crate::Result;
use crate::error::flaw;
use crate::key_cache::KeyCache;
use crate::storage::Storage;

type Entries = Arc<[Arc<Entry>]>;
/// The location, and what the entries inherit.
type Key = (String, i64, Option<i64>);

/// The [hashes of keys](crate::key_cache) count towards its limit. Most tables have none, and leave it all to manifests.
pub(crate) struct ManifestCache {
    limit: usize,
    held: Mutex<Held>,
}

struct Held {
    manifests: LruCache<Key, (Entries, usize)>,
    bytes: usize,
    key_bytes: usize,
}

impl ManifestCache {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: Mutex::new(Held { manifests: LruCache::unbounded(), bytes: 0, key_bytes: 0 }) }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn entries(&self, storage: &Storage, listed: &ManifestFile, specs: &Specs) -> Result<Entries> {
        let key = (storage.locate(&listed.path), listed.sequence, listed.first_row_id);
        if let Some((entries, _)) = self.held.lock().manifests.get(&key) {
            return Ok(entries.clone());
        }
        let entries = read(storage, listed, specs)?;
        self.put(key, entries.clone());
        Ok(entries)
    }

    /// Makes the cache of key hashes. It takes room from the manifests as it fills, up to a third of the limit.
    pub fn share_with_keys(self: Arc<Self>) -> KeyCache {
        KeyCache::new(self.limit / 3, move |key_bytes| self.make_room_for_keys(key_bytes))
    }

    /// `key_bytes` is what all the hashes of keys take now.
    fn make_room_for_keys(&self, key_bytes: usize) {
        let mut held = self.held.lock();
        held.key_bytes = key_bytes;
        held.shrink_to(self.limit);
    }

    fn put(&self, key: Key, entries: Entries) {
        let bytes = 256 + key.0.len() + entries.iter().map(|entry| entry.bytes()).sum::<usize>();
        let mut held = self.held.lock();
        held.bytes += bytes;
        held.bytes -= held.manifests.put(key, (entries, bytes)).map_or(0, |(_, replaced)| replaced);
        held.shrink_to(self.limit);
    }
}

impl Held {
    fn shrink_to(&mut self, limit: usize) {
        while self.bytes + self.key_bytes > limit {
            let Some((_, (_, freed))) = self.manifests.pop_lru() else { break };
            self.bytes -= freed;
        }
    }
}

fn read(storage: &Storage, listed: &ManifestFile, specs: &Specs) -> Result<Entries> {
    let file = storage.open(&listed.path)?;
    tracing::debug!("reading manifest {}", file.location());
    if listed.encrypted {
        return Err(encrypted(file.location()));
    }
    let entries = file.explain(|| {
        let entries = manifest::parse(file.read_through(), listed, specs)?;
        // Cut between two blocks, it looks whole. Either figure alone may be wrong, but not both.
        if file.len() < listed.length && (entries.len() as u64) < listed.entry_count.max(1) {
            return flaw("it is cut short");
        }
        Ok(entries)
    })?;
    match entries.iter().find(|entry| entry.encrypted) {
        Some(entry) => Err(encrypted(&entry.stored.path)),
        None => Ok(entries.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key_cache::Fingerprint;

    #[test]
    fn manifests_have_all_the_room_that_keys_do_not_take() {
        let manifests = Arc::new(ManifestCache::new(300 * 256));
        let keys = manifests.clone().share_with_keys();
        let put_manifests = || (0..300).for_each(|number| manifests.put((String::new(), number, None), Arc::default()));
        let count = || manifests.held.lock().manifests.len();
        put_manifests();
        assert_eq!(count(), 300);

        // A file's eight hashes weigh as much as an empty manifest.
        (0..10).for_each(|file| keys.put(Fingerprint::of(file), &[0; 8]));
        assert_eq!(count(), 290);
        (10..1000).for_each(|file| keys.put(Fingerprint::of(file), &[0; 8]));
        put_manifests();
        assert_eq!(count(), 200);
    }
}
