//! Sorts the rows that a writer recorded as changed, in place of the files that it rewrote.
//!
//! They differ from the rewritten files' rows only by pairs that cancel, so the same changes come out. That holds
//! only if the writer recorded them rightly, which real writers fail to do. So they are checked first.

mod counts;
mod new_rows;
mod rows;

use arrow_array::RecordBatch;

use self::rows::{take_change_types, with_column};
use super::sort::{Run, Sorter};
use crate::plan::{ChangeFiles, DataFile, Side};
use crate::read::{Reader, Rows, Selection};
use crate::{ErrorKind, Resources, Result, View, parallel};

/// Gives `sorter` the rows of `changes`, and hands it back. `None` if the data files must be read instead.
pub(super) fn sort<'a>(
    sorter: Sorter<'a>,
    reader: Reader,
    view: &View,
    changes: &ChangeFiles,
    resources: &Resources,
) -> Result<Option<Sorter<'a>>> {
    match check_and_sort(&sorter, reader, view, changes, resources) {
        Ok(()) => Ok(Some(sorter)),
        // An outage says nothing of the change files, and the data files may be gone.
        Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Unavailable) => Err(error),
        Err(error) => {
            // An error about a file ends in advice, and here nothing needs doing.
            let cause = error.file().map_or_else(|| error.to_string(), |file| format!("{file} is gone or unreadable"));
            let cause = reader.redaction.conceal_paths(&cause);
            tracing::info!("a commit's data files are read in place of its change files: {cause}");
            Ok(None)
        }
    }
}

fn check_and_sort(
    sorter: &Sorter,
    reader: Reader,
    view: &View,
    changes: &ChangeFiles,
    resources: &Resources,
) -> Result<()> {
    let mut fields = view.fields.clone();
    fields.extend(view.filter.iter().flat_map(|filter| filter.branches.clone()));
    let new_row_count = counts::check(reader, &fields, changes, resources)?;
    new_rows::check(reader, view, &fields, changes, new_row_count, resources)?;

    let typed = with_column(view, &changes.change_type);
    let add = |run: &mut Run, file: &DataFile| {
        let listed_path = file.stored.path.clone();
        let whole = Selection { listed_path, file: file.clone(), side: Side::After, rows: Rows::all().into() };
        reader.selected(&typed, &whole).try_for_each(|batch| add_batch(run, view, batch?))
    };
    let runs = parallel::fold(resources.threads, changes.files.iter().collect(), || sorter.run(), add)?;
    runs.into_iter().for_each(Run::close);
    Ok(())
}

fn add_batch(run: &mut Run, view: &View, mut batch: RecordBatch) -> Result<()> {
    let types = take_change_types(&mut batch)?;
    for side in Side::BOTH {
        run.add(view, &batch, (0..types.len()).filter(|row| types[*row].side() == side), side)?;
    }
    Ok(())
}
