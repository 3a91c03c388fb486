//! Finds and reads one table's current metadata, and notices when there is newer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use twox_hash::XxHash64;

use super::rest::{Fetched, RestTable, TableReply};
use super::service::Service;
use super::{folder, tagging};
use crate::iceberg::metadata::Metadata;
use crate::storage::{Relocation, Stamp, Storage, is_remote};
use crate::{Error, Result, TableName, Version};

const POLLS_PER_LISTING: u64 = 8;

#[derive(Clone)]
pub(crate) enum Place {
    Named(Service, TableName),
    Folder(String),
    File(String),
}

pub(crate) struct Pointer {
    place: Place,
    storage: Storage,
    /// For a table in a REST catalog, which hands over the metadata itself.
    pub rest: Option<Arc<RestTable>>,
    polls: AtomicU64,
}

pub(crate) struct Loaded {
    /// The metadata file. Where the catalog names none, the table's folder.
    pub location: String,
    pub metadata: Metadata,
    /// Knows where the table has moved to.
    pub storage: Storage,
    pub may_be_uncommitted: bool,
    stamp: Option<Stamp>,
    etag: Option<String>,
    /// Of the metadata's text, where the catalog names no file to tell it by.
    digest: Option<u64>,
}

impl Loaded {
    pub fn version(&self) -> Version {
        let Metadata { uuid, updated_ms, log, .. } = &self.metadata;
        let number = match self.digest {
            None => folder::number(&self.location),
            // The file before it still tells an older reply from a newer one.
            Some(_) => log.last().and_then(|previous| folder::number(&previous.metadata_file)?.checked_add(1)),
        };
        Version { uuid: uuid.clone(), number, updated_ms: *updated_ms }
    }
}

impl Pointer {
    pub fn new(place: Place, storage: Storage, branch: Option<&str>) -> Result<Self> {
        let polls = AtomicU64::new(0);
        let Place::Named(Service::Rest(rest), name) = &place else {
            return Ok(Self { place, storage, rest: None, polls });
        };
        let table = Arc::new(RestTable::new(rest.clone(), name.clone(), branch)?);
        let vendor = table.clone();
        Ok(Self { storage: storage.vended(Box::new(move || vendor.grants())), rest: Some(table), place, polls })
    }

    /// The same table on another of Nessie's references.
    pub fn on(&self, reference: &str) -> Result<Self> {
        Self::new(self.place.clone(), self.storage.clone(), Some(reference))
    }

    pub fn load(&self) -> Result<Loaded> {
        self.load_if_changed(None)?.ok_or_else(|| Error::unavailable("the catalog said \"not modified\" unasked"))
    }

    pub fn load_if_changed(&self, known: Option<&Loaded>) -> Result<Option<Loaded>> {
        let is_known = |location: &str| known.is_some_and(|known| known.location == location);
        let location = match (&self.place, &self.rest, known) {
            (Place::Named(service, name), Some(rest), _) => {
                let fetched = match known {
                    Some(known) => rest.poll(&known.location, known.etag.as_deref())?,
                    None => rest.fetch(None)?,
                };
                return match fetched {
                    Fetched::Missing(said) => Err(service.no_such_table(name, Some(&said))),
                    Fetched::Unchanged => Ok(None),
                    Fetched::Table(reply) => self.load_reply(name, reply, known),
                };
            }
            (Place::Named(service @ Service::Directory(directory), name), ..) => {
                let location = directory.metadata_location(name)?.ok_or_else(|| service.no_such_table(name, None))?;
                if is_known(&location) {
                    return Ok(None);
                }
                location
            }
            (Place::Folder(_), _, Some(known)) if self.looks_idle(known)? => return Ok(None),
            (Place::Folder(path), ..) => folder::newest_metadata(&self.storage, path)?,
            (Place::File(path), _, None) => path.clone(),
            _ => return Ok(None),
        };
        if is_known(&location) && known.map_or(Ok(false), |known| self.is_untouched(known))? {
            return Ok(None);
        }
        let Some(file) = self.storage.open_if_there(&location)? else {
            let missing = match self.place {
                Place::File(_) => Error::missing(format!("there is no file {location}. Check the path")),
                // A writer that keeps few metadata files may have just replaced it.
                _ => Error::unavailable(format!("the table's current metadata file {location} is not there")),
            };
            return Err(missing.in_file(&location));
        };
        Ok(Some(self.loaded(location, Metadata::read(&file)?, Some(file.stamp()))))
    }

    /// Whether a poll of a folder can do without a listing. Any writer may skip a number, so not every poll does.
    fn looks_idle(&self, known: &Loaded) -> Result<bool> {
        let poll = self.polls.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(!poll.is_multiple_of(POLLS_PER_LISTING)
            && folder::lacks_next_number(&self.storage, &known.location, &known.metadata)?
            && self.is_untouched(known)?)
    }

    /// A table that is created again in its folder reuses file names.
    fn is_untouched(&self, known: &Loaded) -> Result<bool> {
        Ok(self.storage.stamp(&known.location)? == known.stamp)
    }

    fn load_reply(&self, name: &TableName, reply: TableReply, known: Option<&Loaded>) -> Result<Option<Loaded>> {
        let TableReply { location, metadata: text, grants, etag } = reply;
        self.storage.grant(grants);
        let digest = location.is_none().then(|| XxHash64::oneshot(0, text.get().as_bytes()));
        let is_same = |known: &Loaded| match &location {
            Some(location) => known.location == *location,
            None => known.digest == digest,
        };
        if known.is_some_and(|known| is_same(known) && known.etag == etag) {
            return Ok(None);
        }
        let shown = location.clone().unwrap_or_else(|| format!("the catalog's metadata of {name}"));
        let metadata = Metadata::from_reply(&shown, text.get())?;
        let location = location.unwrap_or_else(|| metadata.location.clone());
        Ok(Some(Loaded { etag, digest, ..self.loaded(location, metadata, None) }))
    }

    fn loaded(&self, location: String, metadata: Metadata, stamp: Option<Stamp>) -> Loaded {
        let mut storage = if is_remote(&location) { self.storage.remote_only() } else { self.storage.clone() };
        if let Some(folder) = folder::of_metadata(&location).filter(|_| !matches!(self.place, Place::Named(..))) {
            let lists = metadata.snapshots.values().filter_map(|s| folder::of_metadata(s.manifest_list.as_deref()?));
            storage = storage.relocated(Relocation::new(lists.chain([&*metadata.location]), folder));
        }
        let may_be_uncommitted = matches!(self.place, Place::Folder(_)) && !folder::name_is_commit(&location);
        Loaded { location, metadata, storage, may_be_uncommitted, stamp, etag: None, digest: None }
    }

    /// Registering a table again can restart its numbers, so in a catalog the time must agree.
    pub fn is_stale(&self, version: &Version, seen: &Version) -> bool {
        let lower = version.number.zip(seen.number).is_some_and(|(own, seen)| own < seen);
        let in_catalog = matches!(self.place, Place::Named(..));
        version.has_uuid_of(seen) && lower && (!in_catalog || version.updated_ms <= seen.updated_ms)
    }

    pub fn can_tag(&self, loaded: &Loaded) -> bool {
        match (&self.place, &self.rest) {
            // Nessie reports success and keeps nothing. S3 Tables stops expiring the snapshots of a table with a tag.
            (_, Some(rest)) => rest.nessie().is_none() && !rest.is_in_s3_tables(&loaded.metadata.location),
            (Place::Named(Service::Directory(directory), _), _) => directory.writable().is_some(),
            _ => false,
        }
    }

    /// False if the table has moved on from `loaded` in a way that matters, so that nothing was done.
    pub fn set_tag(&self, loaded: &Loaded, tag: &str, snapshot: i64) -> Result<bool> {
        if let Some(rest) = &self.rest {
            return rest.set_tag(&loaded.metadata, tag, snapshot);
        }
        match &self.place {
            Place::Named(Service::Directory(directory), name) => match directory.writable() {
                Some(catalog) => tagging::commit(catalog, name, &loaded.storage, &loaded.location, tag, snapshot),
                None => Ok(false),
            },
            _ => Ok(false),
        }
    }
}
