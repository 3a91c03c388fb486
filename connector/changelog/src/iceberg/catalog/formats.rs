//! Which of a catalog's tables are Iceberg's, where its listings have others too and do not say.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::{Result, TableName};

/// Asking about each table at every listing is slow, so an answer is kept for as long as the table is listed.
#[derive(Default)]
pub(super) struct Formats {
    is_iceberg: Mutex<HashMap<TableName, bool>>,
}

impl Formats {
    /// The Iceberg tables among all that are `listed` in a namespace. `ask` tells for one that is new.
    pub fn keep_iceberg(
        &self,
        namespace: &str,
        listed: Vec<String>,
        ask: impl Fn(&TableName) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let still_there: HashSet<&String> = listed.iter().collect();
        self.is_iceberg.lock().retain(|name, _| name.db != namespace || still_there.contains(&name.table));
        let mut tables = Vec::new();
        for table in listed {
            let name = TableName { db: namespace.into(), table };
            let known = self.is_iceberg.lock().get(&name).copied();
            let is_iceberg = known.map_or_else(|| ask(&name), Ok)?;
            if is_iceberg {
                tables.push(name.table.clone());
            }
            self.is_iceberg.lock().entry(name).or_insert(is_iceberg);
        }
        Ok(tables)
    }

    pub fn note_other_format(&self, name: &TableName) {
        self.is_iceberg.lock().insert(name.clone(), false);
    }
}
