//! What a catalog tells of a Delta table.

use std::collections::BTreeMap;

use crate::Result;
use crate::storage::Storage;

/// One name in a catalog of Delta tables.
pub(crate) trait Registry: Send + Sync {
    /// What the name stands for now. Every poll asks, since a table that is created again gets another folder.
    fn look_up(&self) -> Result<Registration>;

    /// With any credentials that the catalog gives for that table.
    fn storage(&self, registration: &Registration) -> Result<Storage>;
}

#[derive(Clone)]
pub(crate) struct Registration {
    /// The catalog's own, not the one in the log.
    pub id: String,
    pub folder: String,
    /// Only a catalog-managed table has these.
    pub ratified: Option<Ratified>,
}

impl Registration {
    /// Whether what was read by the one holds for the other.
    pub(super) fn has_log_of(&self, other: &Self) -> bool {
        let latest = |registration: &Self| registration.ratified.as_ref().map(|ratified| ratified.latest);
        let goes_on = self.ratified.is_some() == other.ratified.is_some() && latest(self) >= latest(other);
        self.id == other.id && self.folder == other.folder && goes_on
    }
}

/// The commits of a catalog-managed table. Only the catalog knows which staged files won their version.
#[derive(Clone)]
pub(crate) struct Ratified {
    /// No later version counts, whatever the folder holds.
    pub latest: i64,
    /// File names in `_staged_commits`. Each beats the log's own entry for its version, which may not be there yet.
    pub staged: BTreeMap<i64, String>,
}
