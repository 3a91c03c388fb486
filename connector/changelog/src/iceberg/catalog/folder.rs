//! Tables with no catalog, whose commits are found by listing.

use crate::iceberg::metadata::Metadata;
use crate::storage::Storage;
use crate::{Error, Result, Setting, TableName};

const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn stem(path: &str) -> Option<&str> {
    SUFFIXES.iter().find_map(|suffix| file_name(path).strip_suffix(suffix))
}

pub(crate) fn is_metadata_file(path: &str) -> bool {
    stem(path).is_some()
}

/// The folder of the table whose `metadata` folder holds `path`.
pub(crate) fn of_metadata(path: &str) -> Option<&str> {
    parent(path).strip_suffix("/metadata")
}

pub(crate) fn name_of(folder: &str) -> TableName {
    let named = |path| Some(file_name(path)).filter(|name| !name.is_empty()).unwrap_or("default").into();
    TableName { db: named(parent(folder)), table: named(folder) }
}

/// The 7 of `v7.metadata.json` or `00007-UUID.metadata.json`.
pub(super) fn number(path: &str) -> Option<u64> {
    // A Hadoop catalog writes `UUID.metadata.json` before it commits, and a UUID can begin with digits alone.
    let stem = stem(path).filter(|stem| uuid::Uuid::try_parse(stem).is_err())?;
    stem.strip_prefix('v').or_else(|| stem.split('-').next())?.parse().ok()
}

/// Whether the file was committed by giving it its name.
pub(super) fn name_is_commit(path: &str) -> bool {
    file_name(path).starts_with('v') && number(path).is_some()
}

/// Spares an idle poll the listing, where the next commit's name can be foreseen. It can if the last commit added
/// one to the number. Some writers, such as BigQuery, use the time instead.
pub(super) fn lacks_next_number(storage: &Storage, location: &str, metadata: &Metadata) -> Result<bool> {
    let Some(own) = number(location).filter(|_| name_is_commit(location)) else { return Ok(false) };
    let previous = metadata.log.last().and_then(|logged| number(&logged.metadata_file));
    if own > 1 && previous != Some(own - 1) {
        return Ok(false);
    }
    for suffix in SUFFIXES {
        if storage.stamp(&format!("{}/v{}{suffix}", parent(location), own.saturating_add(1)))?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn newest_metadata(storage: &Storage, folder: &str) -> Result<String> {
    let names = storage.list(&format!("{folder}/metadata"))?.unwrap_or_default();
    let Some(highest) = names.iter().filter_map(|name| number(name)).max() else {
        return Err(Error::missing(format!(
            "{folder} is not a table: it has no metadata/*.metadata.json and no _delta_log/*.json. Check the path"
        )));
    };
    let newest =
        names.iter().filter(|name| number(name) == Some(highest)).map(|name| format!("{folder}/metadata/{name}"));
    match <[String; 1]>::try_from(newest.collect::<Vec<_>>()) {
        Ok([only]) => Ok(only),
        Err(rivals) => settle(storage, rivals),
    }
}

/// Several files have the highest number. Those of dropped tables lose; between two of one table, only the
/// catalog knows which commit failed.
fn settle(storage: &Storage, rivals: Vec<String>) -> Result<String> {
    let mut read = Vec::new();
    for location in rivals {
        if let Some(file) = storage.open_if_there(&location)? {
            let Metadata { updated_ms, uuid, .. } = Metadata::read(&file)?;
            read.push((updated_ms, uuid, location));
        }
    }
    read.sort_unstable();
    let Some((_, uuid, latest)) = read.pop() else {
        return Err(Error::unavailable("the table's metadata files vanished"));
    };
    match read.iter().find(|(_, other, _)| *other == uuid) {
        None => Ok(latest),
        Some((_, _, rival)) => Err(Error::unavailable(format!(
            "{latest} and {rival} are the same version, so one is a commit that failed. \
             Read the table through its catalog, or name the right metadata file"
        ))
        .about(Setting::Catalog)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_committed_name_has_a_number() {
        for (name, wanted) in [
            ("v7.metadata.json", Some(7)),
            ("v7.gz.metadata.json", Some(7)),
            ("00007-41827365-9c1e-4f6a-8d55-0a1b2c3d4e5f.metadata.json", Some(7)),
            ("41827365-9c1e-4f6a-8d55-0a1b2c3d4e5f.metadata.json", None),
            (".v7.metadata.json.crc", None),
        ] {
            assert_eq!(super::number(name), wanted, "{name}");
        }
    }
}
