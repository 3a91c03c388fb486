//! The steps of a route, made ready to be given in one schema: that of a scan at its end.
//!
//! The rows that one step adds must equal those that a later one removes, and a scan's. A step that the table's format
//! can read in the last schema is read in it. Any other is read in its own, and its rows then pass through each later
//! schema in turn, as the table's rows did. So a column that is dropped on the way loses its values for good.

use std::sync::Arc;

use laketail_changelog::shape::{self, SchemaChange};
use laketail_changelog::{Ref, Step, Table, View};
use laketail_pipeline::Result;

use crate::{Query, Route};

pub struct AlignedRoute {
    pub steps: Vec<AlignedStep>,
    pub last_view: View,
    /// Each that the steps are read through, in their order, and then the last.
    views: Arc<[View]>,
}

pub struct AlignedStep {
    pub step: Step,
    views: Arc<[View]>,
    /// Where the views after its own begin.
    first_later: usize,
}

impl AlignedRoute {
    /// `route` ends at `end`.
    pub fn new(query: &mut Query, route: &Route, end: &Ref) -> Result<Self> {
        let last_load = query.table().load(end)?;
        let mut views = Vec::new();
        let mut steps: Vec<(Step, usize)> = Vec::new();
        for step in &route.steps {
            let schema_id = query.table().schema_to_read(last_load.schema_id, step);
            let only_rewrites = step.only_rewrites && !may_lose_values(query.table(), step, schema_id)?;
            let step = Step { schema_id, only_rewrites, ..step.clone() };
            if steps.last().is_none_or(|(earlier, _)| earlier.schema_id != step.schema_id) {
                // A step that has no view cannot be planned either. It fails in its turn, after those before it.
                views.extend(query.view_of(&step).ok());
            }
            steps.push((step, views.len()));
        }
        let last_view = query.view_of(&last_load)?;
        views.push(last_view.clone());
        let views: Arc<[View]> = views.into();
        let steps =
            steps.into_iter().map(|(step, first_later)| AlignedStep { step, views: views.clone(), first_later });
        Ok(Self { steps: steps.collect(), last_view, views })
    }

    /// How the columns change from those that `route` starts with. Empty if it starts with no commit.
    pub fn schema_changes(&self, query: &mut Query, route: &Route) -> Vec<SchemaChange> {
        query.first_view(route).map(|view| self.schema_changes_since(&view)).unwrap_or_default()
    }

    /// How the columns change along the route, for somebody who has those of `earlier`.
    pub fn schema_changes_since(&self, earlier: &View) -> Vec<SchemaChange> {
        let olds = std::iter::once(earlier).chain(self.views.iter());
        olds.zip(self.views.iter()).flat_map(|(old, new)| shape::changes(old.fields(), new.fields())).collect()
    }
}

/// Whether a compaction may change the rows as `schema_id` shows them. A name that it did not know can find values in
/// files that have no ids, and it did not carry those over.
fn may_lose_values(table: &Table, compaction: &Step, schema_id: i32) -> Result<bool> {
    if compaction.name_mapping.is_none() {
        return Ok(false);
    }
    // The schema of an expired start is not known.
    let written_in = compaction.from.schema_id.unwrap_or(compaction.schema_id);
    Ok(table.may_add_names(written_in, schema_id)?)
}

impl AlignedStep {
    /// The views that its rows must pass through, in order. The last is the route's.
    pub fn later_views(&self) -> &[View] {
        &self.views[self.first_later..]
    }
}
