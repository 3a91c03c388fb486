//! A table's `_delta_log`: its entries, and what they add up to at a version.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::sync::{Arc, Once};

use lru::LruCache;
use parking_lot::Mutex;

use super::action::{self, Action};
use super::checkpoint::{self, Hint, Wanted};
use super::definition::{Declared, Definition};
use super::listing::Listing;
use super::registration::Ratified;
use super::summary::Summary;
use crate::storage::{File, Stamp, Storage, is_remote};
use crate::{Error, ErrorKind, Result, parallel};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4).unwrap();
/// Steps are listed first and planned later, and both check identities.
const REMEMBERED_IDENTITIES: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// A new commit is read several times, so a small remote one is kept.
const KEPT_ENTRY_BYTES: u64 = 16 << 10;
/// Past this many new commits, a listing finds the head sooner.
const MOST_PROBES: i64 = 16;

pub(super) struct Log {
    pub storage: Storage,
    /// The table's.
    pub folder: String,
    pub head: i64,
    /// For a catalog-managed table, as of the head or later.
    pub ratified: Option<Ratified>,
    /// A file of the head. If it is gone or another, the log was cleaned up or the table created again.
    witness: (String, Option<Stamp>),
    listing: Mutex<Arc<Listing>>,
    entries: Mutex<LruCache<i64, File>>,
    definitions: Mutex<LruCache<i64, Arc<Definition>>>,
    identities: Mutex<LruCache<i64, u64>>,
    damage_warning: Once,
    doubt_warning: Once,
}

pub(super) enum News {
    None,
    /// The new head.
    Commits(i64),
    /// What is known of the log may no longer hold.
    Disturbed,
}

/// Whether a file is damaged or gone, so that asking again is of no use.
pub(super) fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unreadable | ErrorKind::HistoryLost)
}

/// `ratified` must be older than this call, so that each commit which it no longer names is in the folder.
fn list(storage: &Storage, folder: &str, ratified: Option<&Ratified>) -> Result<Option<Listing>> {
    let listing = storage.list(&format!("{folder}/_delta_log"))?.and_then(Listing::of);
    Ok(match ratified {
        Some(ratified) => listing.map(|listing| listing.with_ratified(ratified)),
        None => listing,
    })
}

impl Log {
    pub fn open(storage: &Storage, folder: &str, ratified: Option<Ratified>) -> Result<Option<Self>> {
        let Some(listing) = list(storage, folder, ratified.as_ref())? else { return Ok(None) };
        let mut log = Self {
            storage: if is_remote(folder) { storage.remote_only() } else { storage.clone() },
            folder: folder.into(),
            head: listing.head,
            ratified,
            witness: Default::default(),
            listing: Mutex::new(Arc::new(listing)),
            entries: Mutex::new(LruCache::new(REMEMBERED)),
            definitions: Mutex::new(LruCache::new(REMEMBERED)),
            identities: Mutex::new(LruCache::new(REMEMBERED_IDENTITIES)),
            damage_warning: Once::new(),
            doubt_warning: Once::new(),
        };
        log.move_to(log.head)?;
        Ok(Some(log))
    }

    pub fn news(&self) -> Result<News> {
        let head = match &self.ratified {
            Some(ratified) => ratified.latest,
            None => self.newest_entry()?,
        };
        // Last, so that no entry of another table in the same folder is taken for the next.
        if self.is_disturbed()? {
            return Ok(News::Disturbed);
        }
        Ok(if head == self.head { News::None } else { News::Commits(head) })
    }

    /// Asks for the next entries by name, so that an idle poll lists nothing.
    fn newest_entry(&self) -> Result<i64> {
        let mut head = self.head;
        while self.entry_if_there(head + 1)?.is_some() {
            head += 1;
            if head - self.head == MOST_PROBES {
                return Ok(head.max(self.list_again()?.head));
            }
        }
        Ok(head)
    }

    pub fn is_disturbed(&self) -> Result<bool> {
        Ok(self.storage.stamp(&self.witness.0)? != self.witness.1)
    }

    pub fn move_to(&mut self, head: i64) -> Result<()> {
        let file = self.file_of(head)?;
        (self.head, self.witness) = (head, (file.location().into(), Some(file.stamp())));
        Ok(())
    }

    /// As of the head or later.
    pub fn listing(&self) -> Result<Arc<Listing>> {
        self.listing_with(self.head)
    }

    /// `version` may be a head that is yet to be moved to.
    fn listing_with(&self, version: i64) -> Result<Arc<Listing>> {
        let known = self.listing.lock().clone();
        if known.head < version.max(self.head) { self.list_again() } else { Ok(known) }
    }

    fn list_again(&self) -> Result<Arc<Listing>> {
        let listing = list(&self.storage, &self.folder, self.ratified.as_ref())?;
        let listing = listing.filter(|listing| listing.head >= self.head);
        let behind = || Error::unavailable(format!("the listing of {} lacks its newest commit", self.log_folder()));
        let listing = Arc::new(listing.ok_or_else(behind)?);
        *self.listing.lock() = listing.clone();
        Ok(listing)
    }

    fn log_folder(&self) -> String {
        format!("{}/_delta_log", self.folder)
    }

    fn staged_name(&self, version: i64) -> Option<&String> {
        self.ratified.as_ref()?.staged.get(&version)
    }

    pub fn location(&self, version: i64) -> String {
        match self.staged_name(version) {
            Some(name) => format!("{}/_staged_commits/{name}", self.log_folder()),
            None => format!("{}/{version:020}.json", self.log_folder()),
        }
    }

    pub fn entry_if_there(&self, version: i64) -> Result<Option<File>> {
        if let Some(file) = self.entries.lock().get(&version) {
            return Ok(Some(file.clone()));
        }
        if self.ratified.as_ref().is_some_and(|ratified| version > ratified.latest) {
            return Ok(None);
        }
        let location = self.location(version);
        let file = self.storage.open_if_there(&location)?;
        if file.is_none() && self.staged_name(version).is_some() {
            // It may have been published and cleaned up since the catalog was asked.
            let message =
                format!("the catalog names the commit {location}, which is not there. If this lasts, restore it");
            return Err(Error::unavailable(message).in_file(&location));
        }
        if let Some(file) = file.as_ref().filter(|file| is_remote(&self.folder) && file.len() <= KEPT_ENTRY_BYTES) {
            self.entries.lock().put(version, file.clone());
        }
        Ok(file)
    }

    pub fn entry(&self, version: i64) -> Result<File> {
        self.entry_if_there(version)?.ok_or_else(|| self.gone(version))
    }

    pub fn summarize(&self, version: i64, entry: File) -> Result<Summary> {
        let summary = Summary::read(entry)?;
        if let Some(identity) = summary.identity {
            self.identities.lock().put(version, identity);
        }
        Ok(summary)
    }

    /// `None` if the version's entry is gone.
    pub fn identity(&self, version: i64) -> Result<Option<u64>> {
        if let Some(known) = self.identities.lock().get(&version) {
            return Ok(Some(*known));
        }
        let Some(entry) = self.entry_if_there(version)? else { return Ok(None) };
        Ok(self.summarize(version, entry)?.identity)
    }

    /// Its entry, or else its checkpoint.
    pub fn file_of(&self, version: i64) -> Result<File> {
        if let Some(entry) = self.entry_if_there(version)? {
            return Ok(entry);
        }
        let listing = self.listing()?;
        let checkpoints = listing.checkpoints.get(&version).ok_or_else(|| self.gone(version))?;
        self.storage.open(&format!("{}/{}", self.log_folder(), checkpoints[0][0]))
    }

    /// In order, with a few opened ahead.
    pub fn entries(&self, mut versions: impl Iterator<Item = i64>) -> impl Iterator<Item = (i64, Result<File>)> {
        let lanes = self.storage.lanes(1);
        let open_some = move || {
            let some: Vec<_> = versions.by_ref().take(lanes).collect();
            let first = *some.first()?;
            let opened = parallel::map(lanes, some, |version| Ok((version, self.entry(version))));
            Some(opened.unwrap_or_else(|error| vec![(first, Err(error))]))
        };
        std::iter::from_fn(open_some).flatten()
    }

    fn gone(&self, version: i64) -> Error {
        Error::history_lost(format!(
            "{} is gone, most likely removed by log cleanup, so the changes cannot be worked out. \
             Restore the file, or send the table again with `laketail reload`",
            self.location(version)
        ))
    }

    /// Why a version that no checkpoint leads to cannot be read.
    fn unreachable(&self, listing: &Listing, version: i64) -> Error {
        self.gone((0..=version).rev().find(|earlier| !listing.links(earlier - 1, *earlier)).unwrap_or(version))
    }

    pub fn visit(&self, versions: RangeInclusive<i64>, each: &mut dyn FnMut(Action)) -> Result<()> {
        self.entries(versions).try_for_each(|(_, file)| action::read(file?).try_for_each(|next| next.map(&mut *each)))
    }

    /// Folds the actions of the first of `bases` that can be read, and gives its version too. A checkpoint only
    /// repeats the commits before it, so one that is damaged or gone is passed over. One that is only in doubt comes
    /// last. `None` if there is no base.
    fn fold_base<'a, T: Default>(
        &self,
        bases: impl Iterator<Item = (i64, &'a [String])>,
        wanted: Wanted,
        apply: &impl Fn(&mut T, Action),
    ) -> Result<Option<(i64, T)>> {
        let (mut first_error, mut doubted) = (None, None);
        for (base, parts) in bases {
            let (mut folded, mut adds, mut declared) = (T::default(), 0, Declared::default());
            let mut each = |action: Action| {
                adds += u64::from(action.add.is_some());
                declared.note(&action);
                apply(&mut folded, action);
            };
            match checkpoint::read(&self.storage, &self.log_folder(), parts, wanted, &mut each) {
                Ok(()) => {}
                Err(error) if is_damage(&error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            }
            let doubt = match wanted {
                _ if parts.is_empty() => None,
                Wanted::Files => self.doubt_of(base, adds)?,
                Wanted::Definition => declared.schema_flaw().map(|flaw| format!("version {base}'s schema: {flaw}")),
            };
            if let Some(doubt) = doubt {
                doubted = Some((base, folded, doubt));
                continue;
            }
            if let Some(cause) = first_error.map(|error| error.to_string()).or(doubted.map(|(.., doubt)| doubt)) {
                self.warn_of_passing_over(cause);
            }
            return Ok(Some((base, folded)));
        }
        let Some((base, folded, doubt)) = doubted else { return first_error.map_or(Ok(None), Err) };
        // A schema that cannot be read is an error of its own, unless a later commit replaces it.
        if wanted == Wanted::Files {
            let warn = || tracing::warn!("{doubt}. Nothing else leads to that version, so rows may be missing");
            self.doubt_warning.call_once(warn);
        }
        Ok(Some((base, folded)))
    }

    /// Why the checkpoint of `version` may be damaged, if `_last_checkpoint` counts other than its `adds`.
    fn doubt_of(&self, version: i64, adds: u64) -> Result<Option<String>> {
        let folder = self.log_folder();
        let hint = Hint::read(&self.storage, &folder)?.filter(|hint| hint.version == version);
        Ok(hint.map(|hint| hint.num_of_add_files).filter(|counted| *counted != adds).map(|counted| {
            format!(
                "the checkpoint of version {version} lists {adds} files, and {folder}/_last_checkpoint says {counted}"
            )
        }))
    }

    pub fn warn_of_passing_over(&self, cause: impl Display) {
        let warn = || tracing::warn!("a log checkpoint is passed over, as the log does without it: {cause}");
        self.damage_warning.call_once(warn);
    }

    /// Folds the adds and removes that make up a version, oldest first.
    pub fn replay<T: Default>(&self, version: i64, apply: impl Fn(&mut T, Action)) -> Result<T> {
        let listing = self.listing()?;
        let base = self.fold_base(listing.bases_of(version), Wanted::Files, &apply)?;
        let (base, mut folded) = base.ok_or_else(|| self.unreachable(&listing, version))?;
        self.visit(base + 1..=version, &mut |action| apply(&mut folded, action))?;
        Ok(folded)
    }

    pub fn definition(&self, version: i64) -> Result<Arc<Definition>> {
        let known = {
            let definitions = self.definitions.lock();
            let earlier = definitions.iter().filter(|(at, _)| (version - MOST_PROBES..=version).contains(*at));
            earlier.max_by_key(|(at, _)| **at).map(|(at, known)| (*at, known.clone()))
        };
        if let Some((at, known)) = known {
            match self.definition_from(at, known.declared.clone(), Some(known), version) {
                // A checkpoint may lead past the damage.
                Err(error) if is_damage(&error) => {}
                found => return found,
            }
        }
        let (base, declared) = self.declared_near(version)?;
        self.definition_from(base, declared, None, version)
    }

    /// `declared` holds at `base`, and so does `known`.
    fn definition_from(
        &self,
        base: i64,
        mut declared: Declared,
        known: Option<Arc<Definition>>,
        version: i64,
    ) -> Result<Arc<Definition>> {
        let mut has_changed = false;
        self.visit(base + 1..=version, &mut |action| has_changed |= declared.note(&action))?;
        // A version with no schema yet takes the first that follows, so that a key and a filter find their columns.
        for later in version + 1..=version.saturating_add(MOST_PROBES) {
            if !declared.awaits_schema() || self.entry_if_there(later)?.is_none() {
                break;
            }
            self.visit(later..=later, &mut |action| has_changed |= declared.note(&action))?;
        }
        let definition = match known.filter(|_| !has_changed) {
            Some(same) => same,
            None => Arc::new(Definition::new(declared, version, &self.location(version), self.ratified.is_some())?),
        };
        self.definitions.lock().put(version, definition.clone());
        Ok(definition)
    }

    /// What a checkpoint declares, and a version up to `version` that this holds for.
    fn declared_near(&self, version: i64) -> Result<(i64, Declared)> {
        let listing = self.listing_with(version)?;
        let note = |declared: &mut Declared, action: Action| _ = declared.note(&action);
        let damage = match self.fold_base(listing.bases_of(version), Wanted::Definition, &note) {
            Ok(Some(found)) => return Ok(found),
            Err(error) if error.kind() != ErrorKind::Unreadable => return Err(error),
            other => other.err(),
        };
        // Commits can lie before the oldest checkpoint that can be read. Until one of them declares anew, that holds.
        let lost = || damage.clone().unwrap_or_else(|| self.unreachable(&listing, version));
        let linked = listing.checkpoints.range(version..).take_while(|(at, _)| listing.links(version, **at));
        let bases = linked.flat_map(|(at, all)| all.iter().map(|parts| (*at, &parts[..])));
        let (later, mut declared) = self.fold_base(bases, Wanted::Definition, &note)?.ok_or_else(lost)?;
        let mut is_redeclared = false;
        self.visit(version + 1..=later, &mut |action| is_redeclared |= action.meta_data.is_some())?;
        if is_redeclared {
            declared.metadata = None;
            let first =
                (0..=version).rev().take_while(|at| listing.links(at - 1, version)).last().unwrap_or(version + 1);
            self.visit(first..=version, &mut |action| _ = declared.note(&action))?;
        }
        if is_redeclared && declared.metadata.is_none() { Err(lost()) } else { Ok((version, declared)) }
    }
}
