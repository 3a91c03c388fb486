//! Moves a tag through a SQL catalog, where the client writes the new metadata file itself.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::directory::Swap;
use super::folder;
use crate::error::Flaw;
use crate::iceberg::metadata;
use crate::iceberg::retention::LASTING_REF_AGE_MS;
use crate::storage::Storage;
use crate::{Error, Result, TableName};

/// The swap succeeds only from the very file that was copied, so no writer's commit can be lost.
pub(super) fn commit(
    catalog: &dyn Swap,
    name: &TableName,
    storage: &Storage,
    location: &str,
    tag: &str,
    snapshot: i64,
) -> Result<bool> {
    let Some(file) = storage.open_if_there(location)? else { return Ok(false) };
    let (next, dropped) =
        file.explain(|| with_tag(&metadata::inflate(&file.read(0, file.len())?)?, location, tag, snapshot))?;
    let number = folder::number(location).map_or(0, |number| number.saturating_add(1));
    let next_location = format!("{}/{number:05}-{}.metadata.json", folder::parent(location), uuid::Uuid::new_v4());
    storage.create(&next_location, next)?;
    let swapped = catalog.swap(name, location, &next_location);
    // After a lost connection the swap may have happened, and then the file is the table's.
    if !matches!(swapped.as_ref().map_err(Error::kind), Ok(true) | Err(crate::ErrorKind::Unavailable)) {
        storage.remove(&next_location)?;
    }
    if matches!(swapped, Ok(true)) {
        // The commit stands whether or not these can be removed.
        dropped.iter().for_each(|old| drop(storage.remove(old)));
    }
    swapped
}

/// Every other field is copied as it was written. Also gives the old files that the table wants deleted.
fn with_tag(text: &[u8], location: &str, tag: &str, snapshot: i64) -> Result<(Vec<u8>, Vec<String>), Flaw> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(text)?;
    let field = |name: &str| fields.get(name).map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()));
    let (updated, properties) = (field("last-updated-ms")?.as_i64().unwrap_or(0), field("properties")?);

    let mut refs = field("refs")?.as_object().cloned().unwrap_or_default();
    // Readers assume a main branch only while there are no refs at all.
    if let Some(current) = field("current-snapshot-id")?.as_i64().filter(|id| *id != -1) {
        refs.entry("main").or_insert(json!({"snapshot-id": current, "type": "branch"}));
    }
    refs.insert(tag.into(), json!({"snapshot-id": snapshot, "type": "tag", "max-ref-age-ms": LASTING_REF_AGE_MS}));
    let mut log = field("metadata-log")?.as_array().cloned().unwrap_or_default();
    log.push(json!({"timestamp-ms": updated, "metadata-file": location}));
    let kept = properties["write.metadata.previous-versions-max"]
        .as_str()
        .and_then(|count| count.parse().ok())
        .unwrap_or(100usize);
    let deletes = properties["write.metadata.delete-after-commit.enabled"]
        .as_str()
        .is_some_and(|on| on.eq_ignore_ascii_case("true"));
    let unlogged: Vec<_> = log.drain(..log.len().saturating_sub(kept.max(1))).collect();
    let is_own =
        |file: &&str| deletes && folder::is_metadata_file(file) && folder::parent(file) == folder::parent(location);
    let dropped =
        unlogged.iter().filter_map(|entry| entry["metadata-file"].as_str()).filter(is_own).map(String::from).collect();
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis())?;

    for (name, value) in
        [("refs", refs.into()), ("metadata-log", log.into()), ("last-updated-ms", Value::from(now.max(updated)))]
    {
        fields.insert(name.into(), to_raw_value(&value)?);
    }
    Ok((serde_json::to_vec(&fields)?, dropped))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_keeps_the_main_branch_and_trims_the_log() {
        let properties =
            json!({"write.metadata.previous-versions-max": "1", "write.metadata.delete-after-commit.enabled": "true"});
        let log =
            json!([{"timestamp-ms": 1, "metadata-file": "/t/1-a.metadata.json"}, {"metadata-file": "/other/file"}]);
        let old =
            json!({"current-snapshot-id": 7, "last-updated-ms": 2, "properties": properties, "metadata-log": log});
        let (new, dropped) = with_tag(old.to_string().as_bytes(), "/t/2-a.metadata.json", "pin", 5).unwrap();
        let new: Value = serde_json::from_slice(&new).unwrap();
        let pin = json!({"snapshot-id": 5, "type": "tag", "max-ref-age-ms": LASTING_REF_AGE_MS});
        assert_eq!(new["refs"], json!({"main": {"snapshot-id": 7, "type": "branch"}, "pin": pin}));
        assert_eq!(new["metadata-log"], json!([{"timestamp-ms": 2, "metadata-file": "/t/2-a.metadata.json"}]));
        assert_eq!(dropped, ["/t/1-a.metadata.json"]);
    }
}
