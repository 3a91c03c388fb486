//! Nessie's own API, for the commits that changed a table.

use std::collections::VecDeque;

use http::StatusCode;
use serde::Deserialize;

use crate::catalog_client::Client;
use crate::net::escape;
use crate::step::parse_instant;
use crate::{Error, Result, TableName};

/// A follower wants only the last few, and each costs the server a search.
const PAGE_SIZES: [usize; 2] = [4, 100];

#[derive(Clone, Copy)]
pub(crate) struct Nessie<'a> {
    pub(super) client: &'a Client,
    pub(super) api: &'a str,
    pub(super) table: &'a TableName,
}

/// A Nessie commit that changed the table.
#[derive(Clone)]
pub(crate) struct Commit {
    pub hash: String,
    pub metadata_location: String,
    pub snapshot: Option<i64>,
    pub time_ms: Option<i64>,
}

/// What follows a table's name to ask for it on a branch or tag, or at a hash.
pub(super) fn suffix(reference: &str) -> String {
    format!("{}{reference}", if is_hash(reference) { '#' } else { '@' })
}

/// Nessie takes no name that could be a hash.
fn is_hash(reference: &str) -> bool {
    reference.len() >= 8 && reference.len().is_multiple_of(2) && reference.chars().all(|c| c.is_ascii_hexdigit())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    log_entries: Vec<LogEntry>,
    #[serde(default)]
    has_more: bool,
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogEntry {
    commit_meta: CommitMeta,
    operations: Option<Vec<Operation>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitMeta {
    hash: String,
    commit_time: Option<String>,
}

#[derive(Deserialize)]
struct Operation {
    key: Key,
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Key {
    elements: Vec<String>,
}

impl Key {
    /// A table's own name may hold dots, so `shop."a.b"` and `shop.a.b` are two tables.
    fn names(&self, table: &TableName) -> bool {
        self.elements
            .split_last()
            .is_some_and(|(last, namespace)| *last == table.table && namespace.join(".") == table.db)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    metadata_location: Option<String>,
    snapshot_id: Option<i64>,
}

impl<'a> Nessie<'a> {
    /// The table's commits up to `hash`, newest first, back to its creation.
    pub fn log(self, hash: &str) -> Log<'a> {
        self.log_from(format!("@{hash}"))
    }

    /// The same from a branch, a tag or a hash.
    pub fn log_of(self, reference: &str) -> Log<'a> {
        if is_hash(reference) { self.log(reference) } else { self.log_from(format!("{reference}@")) }
    }

    fn log_from(self, start: String) -> Log<'a> {
        Log { nessie: self, start, ready: VecDeque::new(), token: None, has_more: true, is_closed: false }
    }
}

pub(crate) struct Log<'a> {
    nessie: Nessie<'a>,
    start: String,
    ready: VecDeque<Commit>,
    token: Option<String>,
    has_more: bool,
    /// The server would not give the log, or the rest of it.
    pub is_closed: bool,
}

impl Log<'_> {
    pub fn next(&mut self) -> Result<Option<Commit>> {
        while self.ready.is_empty() && self.has_more {
            self.fetch()?;
        }
        Ok(self.ready.pop_front())
    }

    fn fetch(&mut self) -> Result<()> {
        let Nessie { client, api, table } = self.nessie;
        // A JSON string is also one in Nessie's filter language.
        let filter = format!("operations.exists(op, op.name == {})", serde_json::Value::from(&*table.table));
        let size = PAGE_SIZES[usize::from(self.token.is_some())];
        let mut url = format!(
            "{api}/trees/{}/history?fetch=ALL&max-records={size}&filter={}",
            escape(&self.start),
            escape(&filter)
        );
        url.extend(self.token.as_deref().map(|token| format!("&page-token={}", escape(token))));
        let answer = client.get(&url)?;
        if answer.status == StatusCode::NOT_FOUND && self.token.is_some() {
            return Err(Error::unavailable(format!("{answer} in the middle of the commits of {table}. Try again")));
        }
        if matches!(answer.status.as_u16(), 401 | 403 | 404 | 405) {
            (self.has_more, self.is_closed) = (false, true);
            return Ok(());
        }
        let page: Page = answer.parse()?;
        self.has_more = page.has_more && page.token.is_some() && page.token != self.token;
        self.token = page.token;
        for LogEntry { commit_meta, operations } in page.log_entries {
            let own = operations.into_iter().flatten().filter(|operation| operation.key.names(table));
            match own.map(|operation| operation.content).reduce(Option::or) {
                None => {}
                Some(Some(Content { metadata_location: Some(metadata_location), snapshot_id })) => {
                    self.ready.push_back(Commit {
                        hash: commit_meta.hash,
                        time_ms: commit_meta
                            .commit_time
                            .and_then(|time| parse_instant(&time))
                            .map(|time| time.timestamp_millis()),
                        metadata_location,
                        snapshot: snapshot_id.filter(|id| *id != -1),
                    });
                }
                // It was dropped here, so all before is another table's.
                Some(_) => {
                    self.has_more = false;
                    break;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_in_a_name_is_not_a_level_of_the_namespace() {
        let key = |elements: &[&str]| Key { elements: elements.iter().map(ToString::to_string).collect() };
        let dotted = TableName { db: "shop".into(), table: "a.b".into() };
        let nested = TableName { db: "shop.a".into(), table: "b".into() };
        assert!(key(&["shop", "a.b"]).names(&dotted));
        assert!(key(&["shop", "a", "b"]).names(&nested));
        assert!(!key(&["shop", "a.b"]).names(&nested));
        assert!(!key(&["shop", "a", "b"]).names(&dotted));
    }
}
