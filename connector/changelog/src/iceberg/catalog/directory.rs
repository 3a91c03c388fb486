//! What the SQL, Glue and Hive catalogs have in common.

use crate::{Result, TableName};

/// A catalog that keeps nothing but each table's current metadata location.
pub(crate) trait Directory: Send + Sync {
    /// `None` if there is no such Iceberg table.
    fn metadata_location(&self, table: &TableName) -> Result<Option<String>>;
    fn tables(&self, namespace: &str) -> Result<Vec<String>>;
    /// All of them, with dots between their levels.
    fn namespaces(&self) -> Result<Vec<String>>;
    /// Whether it is on this machine.
    fn is_near(&self) -> bool;
    /// `None` for one that is only ever read.
    fn writable(&self) -> Option<&dyn Swap> {
        None
    }
}

/// A [`Directory`] that takes commits.
pub(crate) trait Swap {
    /// Points a table at `new`, if it still points at `old`.
    fn swap(&self, table: &TableName, old: &str, new: &str) -> Result<bool>;
}
