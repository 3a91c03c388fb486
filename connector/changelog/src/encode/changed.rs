//! Which columns an update has changed.

use arrow_array::RecordBatch;

use crate::View;
use crate::columns::{Block, Column, has_unsorted_map};
use crate::schema::Type;

/// Compares a batch's old rows with its new ones, by the same rules that made them changes.
pub struct ChangedColumns<'a>(Vec<Pair<'a>>);

struct Pair<'a> {
    before: Column<'a>,
    after: Column<'a>,
    /// The type, if equal values can differ in the order of a map's entries.
    unsorted: Option<&'a Type>,
}

impl<'a> ChangedColumns<'a> {
    /// Both have the view's schema.
    pub fn new(view: &'a View, before: &'a RecordBatch, after: &'a RecordBatch) -> Self {
        let columns = before.columns().iter().zip(after.columns());
        let pairs = columns.zip(view.fields()).map(|((before, after), field)| Pair {
            before: Column::new(before),
            after: Column::new(after),
            unsorted: has_unsorted_map(&field.ty).then_some(&field.ty),
        });
        Self(pairs.collect())
    }

    /// The indexes of the columns in which that old row and that new one differ.
    pub fn between(&self, before: usize, after: usize) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |index| self.0[*index].differs(before, after))
    }
}

impl Pair<'_> {
    fn differs(&self, before: usize, after: usize) -> bool {
        if self.before.differing(&self.after, Block { left: before, right: after, rows: 1 }) == 0 {
            return false;
        }
        let Some(ty) = self.unsorted else { return true };
        let sorted = |column: &Column, row| {
            let mut bytes = Vec::new();
            column.write_with_sorted_maps(ty, row, &mut bytes);
            bytes
        };
        sorted(&self.before, before) != sorted(&self.after, after)
    }
}
