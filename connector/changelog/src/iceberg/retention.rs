//! What a table's own settings let snapshot expiry take.

use std::time::Duration;

use iceberg::spec::MAIN_BRANCH;

use super::metadata::{Metadata, Reference};
use crate::State;

/// Five days.
const DEFAULT_AGE_MS: u64 = 432_000_000;
/// The age that a pin's tag is given, so that it does not take the table's. It is a hundred years, since the largest
/// number would not survive every catalog's JSON and arithmetic.
pub(super) const LASTING_REF_AGE_MS: u64 = 3_155_760_000_000;

impl Reference {
    /// Whether it stays, whatever the table's own maximum age for references.
    pub(super) fn is_lasting(&self) -> bool {
        self.retention.max_ref_age_ms.0.is_some_and(|age| age >= LASTING_REF_AGE_MS)
    }
}

impl Metadata {
    fn age_ms(&self, branch: Option<&Reference>) -> u64 {
        let own = branch.and_then(|branch| branch.retention.max_snapshot_age_ms.0);
        own.or(self.retention.max_snapshot_age_ms.0).unwrap_or(DEFAULT_AGE_MS)
    }

    pub(super) fn retention(&self) -> Duration {
        Duration::from_millis(self.age_ms(self.refs.get(MAIN_BRANCH)))
    }

    /// When expiry drops a reference, which ages with the snapshot that it is on. `None` if it stays.
    fn ref_expires_at_ms(&self, name: &str, head: &Reference) -> Option<i64> {
        if name == MAIN_BRANCH || head.is_lasting() {
            return None;
        }
        let age = head.retention.max_ref_age_ms.0.or(self.retention.max_ref_age_ms.0)?;
        Some(self.snapshots.get(&head.snapshot_id)?.timestamp_ms.saturating_add_unsigned(age))
    }

    /// When no branch or tag keeps a snapshot any longer. `None` if it is kept at any age.
    pub(super) fn expires_at_ms(&self, state: &State) -> Option<i64> {
        let id = state.commit?;
        let time = self.snapshots.get(&id).map_or(state.time_ms, |snapshot| snapshot.timestamp_ms);
        let old_for = |branch| time.saturating_add_unsigned(self.age_ms(branch));
        let mut by_staying_refs = None;
        let mut by_expiring_refs = None;
        for (name, head) in &self.refs {
            let Some(depth) = self.lineage(Some(head.snapshot_id)).position(|snapshot| snapshot.id == id) else {
                continue;
            };
            let is_branch = head.kind == "branch";
            let kept = head.retention.min_snapshots_to_keep.0.or(self.retention.min_snapshots_to_keep.0);
            let is_held = depth == 0 || (is_branch && Some(depth as u64) < kept);
            match self.ref_expires_at_ms(name, head) {
                None if is_held => return None,
                None if is_branch => by_staying_refs = by_staying_refs.max(Some(old_for(Some(head)))),
                Some(end) if is_held => by_expiring_refs = by_expiring_refs.max(Some(end)),
                Some(end) if is_branch => by_expiring_refs = by_expiring_refs.max(Some(end.min(old_for(Some(head))))),
                _ => {}
            }
        }
        by_expiring_refs.max(Some(by_staying_refs.unwrap_or(old_for(None))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// For the first of two snapshots, from the time 1000. Snapshots are kept for 10 ms, and references for 500.
    fn expiry_with(reference: Value) -> Option<i64> {
        let snapshot = |id: i64, parent: Option<i64>| json!({"snapshot-id": id, "parent-snapshot-id": parent, "timestamp-ms": id * 1000, "manifest-list": "/t/l"});
        let table = json!({
            "format-version": 2,
            "location": "/t",
            "last-updated-ms": 2000,
            "current-schema-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": []}],
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "properties": {"history.expire.max-snapshot-age-ms": "10", "history.expire.max-ref-age-ms": "500"},
            "current-snapshot-id": 2,
            "snapshots": [snapshot(1, None), snapshot(2, Some(1))],
            "refs": {"main": {"snapshot-id": 2, "type": "branch"}, "other": reference},
        });
        let metadata = Metadata::from_reply("/t/m", &table.to_string()).unwrap();
        assert_eq!(metadata.expires_at_ms(&State { commit: Some(2), ..State::default() }), None);
        metadata.expires_at_ms(&State { commit: Some(1), ..State::default() })
    }

    #[test]
    fn a_reference_keeps_a_snapshot_only_while_it_lasts() {
        let tag = |age: Option<u64>| json!({"snapshot-id": 1, "type": "tag", "max-ref-age-ms": age});
        assert_eq!(expiry_with(tag(None)), Some(1500));
        assert_eq!(expiry_with(tag(Some(70))), Some(1070));
        assert_eq!(expiry_with(tag(Some(1))), Some(1010));
        assert_eq!(expiry_with(tag(Some(LASTING_REF_AGE_MS))), None);
        assert_eq!(expiry_with(json!({"snapshot-id": 2, "type": "branch", "min-snapshots-to-keep": 2})), Some(2500));
    }
}
