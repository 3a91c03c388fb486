//! Turns a step into the files whose live rows may differ.

use std::sync::Arc;

use foldhash::HashSet;
use iceberg::spec::{MappedField, NameMapping, Transform};
use parking_lot::Mutex;

use super::cache::ManifestCache;
use super::deletes::DeleteIndex;
use super::difference::{self, Overwrites, Presence, Split};
use super::manifest::{Content, Entry, Status};
use super::manifest_list::{self, ManifestFile};
use super::metadata::{Metadata, Snapshot, Specs};
use super::pruning::Pruner;
use super::retyped::StepSchemas;
use crate::filter::Bound;
use crate::key_cache::KeyCache;
use crate::naming::{Alias, Naming};
use crate::plan::{DataFile, Deletes, FileChange, digest, total_size};
use crate::retype::OldTypes;
use crate::storage::{Storage, without_hdfs_host};
use crate::{Error, ErrorKind, Plan, Result, State, Step, View, parallel, read};

type Manifests = Arc<[ManifestFile]>;
type Entries = Split<Arc<Entry>>;

/// The manifest list read last, with its path. One step's end is the next one's start.
pub(super) type LastList = Mutex<Option<(String, Manifests)>>;

pub(super) struct Planner<'a> {
    pub metadata: &'a Metadata,
    pub storage: &'a Storage,
    pub cache: &'a ManifestCache,
    pub key_cache: &'a KeyCache,
    pub last_list: &'a LastList,
}

impl Planner<'_> {
    pub fn plan(&self, step: &Step, view: View) -> Result<Plan> {
        let direct = self.manifests(&step.from).and_then(|before| self.plan_from(&before, step, &view));
        let child = || self.metadata.child_of(step.from.commit.filter(|id| !self.metadata.snapshots.contains_key(id))?);
        match direct {
            Err(lost) if lost.kind() == ErrorKind::HistoryLost => match child().map(|child| self.undo(child)) {
                Some(before) => self.plan_from(&before?.ok_or(lost)?, step, &view),
                None => Err(lost),
            },
            other => other,
        }
    }

    fn manifests(&self, state: &State) -> Result<Manifests> {
        let listed = state.commit.and_then(|id| self.metadata.snapshots.get(&id));
        let inline = |path: &String| ManifestFile { path: path.as_str().into(), ..ManifestFile::default() };
        let state = listed.map_or_else(|| state.clone(), Snapshot::state);
        match (state.commit, state.manifest_list, state.manifests) {
            (None, ..) => Ok(Arc::default()),
            (_, Some(path), _) => self.read_list(path, listed),
            (_, None, Some(paths)) => Ok(paths.iter().map(inline).collect()),
            (Some(id), None, None) => Err(Error::history_lost(format!(
                "the files of snapshot {id} are no longer known. Start again from a retained snapshot"
            ))),
        }
    }

    fn read_list(&self, path: String, snapshot: Option<&Snapshot>) -> Result<Manifests> {
        if let Some((_, manifests)) = self.last_list.lock().as_ref().filter(|(known, _)| *known == path) {
            return Ok(manifests.clone());
        }
        let file = self.storage.open(&path)?;
        let summary = snapshot.and_then(|snapshot| snapshot.summary.as_deref());
        let manifests = Manifests::from(file.explain(|| manifest_list::parse(file.read_through(), summary))?);
        *self.last_list.lock() = Some((path, manifests.clone()));
        Ok(manifests)
    }

    /// The manifests of an expired snapshot, from its child's own entries. These are believed only as far as
    /// the child's summary, which leaves out zeros, agrees with them.
    fn undo(&self, child: &Snapshot) -> Result<Option<Manifests>> {
        let mut manifests = self.manifests(&child.state())?.to_vec();
        let mut counts = [[0; 2]; 2];
        for manifest in manifests.iter_mut().filter(|manifest| manifest.added_by == Some(child.id)) {
            manifest.undone = true;
            let entries = self.cache.entries(self.storage, manifest, &self.metadata.specs)?;
            for entry in entries.iter().filter(|entry| entry.status != Status::Existing) {
                counts[usize::from(entry.content != Content::Data)][usize::from(entry.status == Status::Deleted)] += 1;
            }
        }
        let agrees = child.summary.as_ref().is_some_and(|s| {
            let claimed = [s.added_data_files, s.deleted_data_files, s.added_delete_files, s.removed_delete_files];
            let has_counts = claimed.iter().chain([&s.total_data_files]).any(|count| count.0.is_some());
            has_counts && claimed.iter().zip(counts.as_flattened()).all(|(claim, found)| claim.0.unwrap_or(0) == *found)
        });
        Ok((agrees && manifests.iter().all(|manifest| manifest.added_by.is_some())).then(|| manifests.into()))
    }

    /// Calls `each` with the live entries of `manifests`, holding only a few manifests at a time.
    fn visit<'m>(
        &self,
        manifests: impl IntoIterator<Item = &'m ManifestFile>,
        mut each: impl FnMut(&Arc<Entry>),
    ) -> Result<()> {
        let (manifests, lanes) = (manifests.into_iter().collect::<Vec<_>>(), self.storage.lanes(1));
        for some in manifests.chunks(lanes) {
            let read = parallel::map(lanes, some, |manifest| {
                self.cache.entries(self.storage, manifest, &self.metadata.specs)
            })?;
            for (manifest, entries) in some.iter().zip(read) {
                let dead = if manifest.undone { Status::Added } else { Status::Deleted };
                entries.iter().filter(|entry| entry.status != dead).for_each(&mut each);
            }
        }
        Ok(())
    }

    fn live<'m>(
        &self,
        manifests: impl IntoIterator<Item = &'m ManifestFile>,
        mut keep: impl FnMut(&Entry) -> bool,
    ) -> Result<Vec<Arc<Entry>>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        self.visit(manifests, |entry| {
            if !keep(entry) {
                return;
            }
            bytes += entry.stats.bytes();
            // A data file's statistics only spare work, and on a wide table they are most of a plan.
            let is_kept = bytes <= self.cache.limit() / 6 || entry.content != Content::Data;
            entries.push(if is_kept { entry.clone() } else { Arc::new(entry.without_stats()) });
        })?;
        Ok(entries)
    }

    fn plan_from(&self, before: &[ManifestFile], step: &Step, view: &View) -> Result<Plan> {
        let row_ids = view.has_row_ids();
        let mut manifests = difference::of_manifests(before, &self.manifests(&step.to)?, row_ids);
        // The manifest lists show an append before anything is pruned, and whether or not its parent has expired.
        let had_no_file = |manifest: &ManifestFile| match manifest.undone {
            true => manifest.added_count == manifest.entry_count,
            false => manifest.live_count == 0 && manifest.entry_count > 0,
        };
        let is_append =
            manifests.removed.iter().all(had_no_file) && manifests.added.iter().all(|manifest| !manifest.holds_deletes);
        let schemas = StepSchemas::new(self.metadata, step);
        let old_types = schemas.as_written().map(|fields| OldTypes::new(view, fields)).transpose()?.flatten();
        let old_filter = old_types.as_ref().map_or(&view.filter, |types| &types.filter);
        // A rewrite's counts agree only over all its files.
        let [old_pruner, pruner] = [old_filter, &view.filter].map(|filter| Pruner {
            filter: filter.as_deref().filter(|_| !step.only_rewrites),
            specs: &self.metadata.specs,
        });
        manifests.removed.retain(|manifest| old_pruner.keeps_manifest(manifest));
        for list in [&mut manifests.kept, &mut manifests.added] {
            list.retain(|manifest| pruner.keeps_manifest(manifest));
        }
        // The filter may rule out just one of an overwritten file's two entries, so all are looked at.
        let mut overwrites = Overwrites::default();
        let old = self.live(&manifests.removed, |entry| {
            overwrites.see_before(entry);
            old_pruner.keeps_file(entry)
        })?;
        let new = self.live(&manifests.added, |entry| {
            overwrites.see_after(entry);
            pruner.keeps_file(entry)
        })?;
        let overwritten = overwrites.into_found();
        let [data, deletes] = difference::of_entries(old, new, row_ids);
        if let Some(types) = old_types.as_ref().filter(|_| !data.removed.is_empty()) {
            types.check_key(view)?;
        }
        let deletes_changed = deletes.changed().next().is_some();
        // What a filter prunes may change between versions, so it affects neither the order nor the digest.
        let is_whole = view.filter.is_none();
        let only_adds = before.is_empty() || ((is_whole || is_append) && data.removed.is_empty() && !deletes_changed);
        let lists = [&data.removed, &data.added, &deletes.removed, &deletes.added].into_iter().filter(|_| is_whole);
        let paths = lists.map(|entries| entries.iter().map(|entry| &*entry.stored.path).collect());
        let digest = digest(step, view, only_adds, paths);

        let all_fields = self.metadata.schemas.all_fields().into_iter().map(std::slice::from_ref);
        let naming = naming(step.name_mapping.as_deref())?.numbered_as(all_fields);
        let key_cache = self.key_cache_for(&naming);
        let index_for = |files: &[(Arc<Entry>, Presence)]| {
            DeleteIndex::new(&schemas, &key_cache, self.deletes_reaching(files, &deletes, &manifests.kept)?)
        };

        let mut files: Vec<_> = data.changed().collect();
        // A rewrite that hands out the first row ids does change the rows.
        let believed = step.only_rewrites
            && overwritten.as_ref().is_none_or(|file| file.has_as_many_rows)
            && !(row_ids && data.removed.iter().any(|entry| entry.first_row_id.is_none()))
            && counts_agree(&data, &index_for(&files)?);
        if believed {
            files.clear();
        } else if let Some(file) = overwritten {
            return Err(overwritten_in_place(&self.storage.locate(&file.path)));
        } else if deletes_changed {
            let changed = DeleteIndex::new(&schemas, &key_cache, deletes.changed().collect())?;
            let touched = self.touched(&changed, &data, &manifests.kept)?;
            files.extend(touched.into_iter().filter(|entry| pruner.keeps_file(entry)).map(|entry| (entry, [true; 2])));
        }
        files.sort_by(|(a, _), (b, _)| (&a.stored.path, a.sequence).cmp(&(&b.stored.path, b.sequence)));

        let index = index_for(&files)?;
        let [stored_bytes, stored_rows] = total_size(files.iter().map(|(entry, _)| &entry.stored));
        let changed = [&data.removed, &data.added, &deletes.removed, &deletes.added];
        let changed_size = total_size(changed.into_iter().flatten().map(|entry| &entry.stored));
        let (specs, is_empty) = (self.metadata.specs.clone(), files.is_empty());
        let filter = view.filter.clone();
        let files = Box::new(files.into_iter().map(move |(entry, presence)| FileChange {
            listed_path: entry.stored.path.clone(),
            file: data_file(&entry, &specs, filter.as_deref()),
            deletes: index.deletes_for(&entry, presence),
        }));
        let (view, storage) = (view.clone(), self.storage.clone());
        Ok(Plan {
            view,
            old_types: old_types.filter(|_| !data.removed.is_empty()),
            storage,
            naming,
            files,
            change_files: None,
            only_adds,
            stored_bytes,
            stored_rows,
            changed_size,
            digest,
            is_empty,
            rows_read: Arc::default(),
            corrections: Default::default(),
            ignored: Vec::new(),
            picker: None,
            keeps_variant_types: false,
            interleaves_files: false,
        })
    }

    /// A table can be made again in its place, or copied to another. A name mapping decides which column is the key.
    fn key_cache_for(&self, naming: &Naming) -> KeyCache {
        let Metadata { uuid, location, .. } = self.metadata;
        let folder = self.storage.locate(&format!("{}/data", location.trim_end_matches('/')));
        self.key_cache.scoped((uuid, folder, format!("{:?}", naming.aliases)))
    }

    /// The data files of both states that a changed delete applies to.
    fn touched(&self, changed: &DeleteIndex, data: &Entries, shared: &[ManifestFile]) -> Result<Vec<Arc<Entry>>> {
        let mut touched: Vec<_> = data.kept.iter().filter(|entry| changed.any_applies(entry)).cloned().collect();
        let (likely, unlikely): (Vec<_>, Vec<_>) =
            shared.iter().filter(|manifest| !manifest.holds_deletes).partition(|manifest| changed.may_reach(manifest));
        self.visit(likely, |entry| touched.extend(changed.any_applies(entry).then(|| entry.clone())))?;

        // A delete that names its file applies whatever partition it claims.
        let seen = touched.iter().chain(&data.removed).chain(&data.added);
        let seen: HashSet<&str> = seen.map(|entry| without_hdfs_host(&entry.stored.path)).collect();
        if changed.named_files().any(|path| !seen.contains(path)) {
            self.visit(unlikely, |entry| touched.extend(changed.any_applies(entry).then(|| entry.clone())))?;
        }
        changed.keep_named(&mut touched, |delete| read::named_files(self.storage, delete))?;
        Ok(touched)
    }

    /// All the deletes that may apply to `files`. A manifest older than all of them stays shut.
    fn deletes_reaching(
        &self,
        files: &[(Arc<Entry>, Presence)],
        deletes: &Entries,
        shared: &[ManifestFile],
    ) -> Result<Vec<(Arc<Entry>, Presence)>> {
        let Some(oldest) = files.iter().map(|(entry, _)| entry.sequence).min() else {
            return Ok(Vec::new());
        };
        let shared = self
            .live(shared.iter().filter(|manifest| manifest.holds_deletes && manifest.sequence >= oldest), |_| true)?;
        let in_both = shared.into_iter().chain(deletes.kept.iter().cloned()).map(|entry| (entry, [true; 2]));
        Ok(in_both.chain(deletes.changed()).collect())
    }
}

fn overwritten_in_place(location: &str) -> Error {
    Error::history_lost(format!(
        "{location} was overwritten: the table lists it before and after this step with different sizes or row counts. \
         Its old rows are gone, so the changes cannot be worked out. Start after this step, or send the table again \
         with `laketail reload`"
    ))
    .in_file(location)
}

/// Whether as many rows may have been added as removed. A file's count is exact where no delete applies to it.
fn counts_agree(data: &Entries, deletes: &DeleteIndex) -> bool {
    let least_and_most = |entries: &[Arc<Entry>], presence| {
        let rows = |entry: &Arc<Entry>| u128::from(entry.stored.rows);
        let exact =
            entries.iter().filter(|entry| deletes.deletes_for(entry, presence).iter().flatten().all(Deletes::is_empty));
        (exact.map(rows).sum::<u128>(), entries.iter().map(rows).sum::<u128>())
    };
    let (removed, added) = (least_and_most(&data.removed, [true, false]), least_and_most(&data.added, [false, true]));
    removed.0 <= added.1 && added.0 <= removed.1
}

fn data_file(entry: &Entry, specs: &Specs, filter: Option<&Bound>) -> DataFile {
    let values = specs[&entry.spec_id].iter().zip(&entry.partition);
    let identities = values.filter(|(field, _)| field.transform == Transform::Identity);
    let partition = identities.filter_map(|(field, value)| Some((field.source_id?, value.clone()))).collect();
    let recorded_rows = Some(entry.stored.rows).filter(|rows| *rows > 0);
    let is_ruled_out_as_recorded = !Pruner { filter, specs }.keeps_file_as_recorded(entry);
    DataFile {
        stored: entry.stored.clone(),
        recorded_rows,
        partition,
        first_row_id: entry.first_row_id,
        naming: None,
        is_ruled_out_as_recorded,
    }
}

fn naming(name_mapping: Option<&str>) -> Result<Naming> {
    fn alias(field: &MappedField) -> Alias {
        let inner = field.fields().iter().map(|member| alias(member)).collect();
        Alias { id: field.field_id(), names: field.names().to_vec(), stored_id: None, inner }
    }
    let mapping = name_mapping.map(str::parse::<NameMapping>).transpose().map_err(|error| {
        Error::unreadable(format!("the table's schema.name-mapping.default property is not valid: {error}"))
    })?;
    Ok(Naming { aliases: mapping.map(|mapping| mapping.fields().iter().map(alias).collect()), ..Naming::default() })
}
