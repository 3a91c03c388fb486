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
