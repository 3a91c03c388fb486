//! Notices a file that was overwritten, by the size and the count of rows that the table records for it.
//!
//! Writers get one or the other wrong, so one difference is only a warning. Both together stop the read.

use std::collections::HashSet;

use parking_lot::Mutex;

use crate::redaction::Redaction;
use crate::storage::File;
use crate::{Error, Result};

/// The files that one step has warned of. It opens some several times.
#[derive(Default)]
pub(crate) struct Warned(Mutex<HashSet<Box<str>>>);

/// A `recorded_bytes` of 0 is unknown. `count` reads a file that has no footer, so it waits for another difference.
pub(super) fn compare(
    file: &File,
    recorded_bytes: u64,
    recorded_rows: Option<u64>,
    footer_rows: Option<u64>,
    count: impl FnOnce() -> Result<u64>,
    warned: &Warned,
    redaction: &Redaction,
) -> Result<()> {
    let location = file.location();
    let bytes = file.len();
    let size_differs = recorded_bytes != 0 && recorded_bytes != bytes;
    let rows = match footer_rows {
        None if size_differs && recorded_rows.is_some() => Some(count()?),
        known => known,
    };
    let difference = match rows.zip(recorded_rows).filter(|(rows, recorded)| rows != recorded) {
        Some((rows, recorded)) if size_differs => {
            let message = format!(
                "{location} has {rows} rows in {bytes} bytes, but the table records {recorded} rows in \
                 {recorded_bytes} bytes, so it was overwritten after its commit. Restore the file, or have the \
                 table's engine rewrite it and send the table again with `laketail reload`"
            );
            return Err(Error::history_lost(message).in_file(location));
        }
        Some((rows, recorded)) => format!("{rows} rows, but the table records {recorded}"),
        None if size_differs => format!("{bytes} bytes, but the table records {recorded_bytes}"),
        None => return Ok(()),
    };
    if warned.0.lock().insert(location.into()) {
        let location = redaction.conceal_paths(location);
        tracing::warn!(
            "{location} has {difference}. Either its writer recorded that wrongly, or it was overwritten after its \
             commit. It is read as it is now"
        );
    }
    Ok(())
}
