//! Reads a row group whose columns do not fit in memory together.
//!
//! Each group of columns but the last is decoded into its own stretch of a spill file. Then they are all read side by side.

use std::collections::VecDeque;
use std::fs::File as SpillFile;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};

use super::decoder::Decoder;
use super::leaves;
use super::row_group::RowGroup;
use super::sealed::Seal;
use crate::error::{Flaw, flaw};
use crate::read::rows::RawBatches;
use crate::resources::spill_error;

const BUFFER_BYTES: usize = 32 << 10;

pub(super) struct ColumnGroups {
    group: Arc<RowGroup>,
    /// Of all the columns.
    schema: SchemaRef,
    /// The groups that are yet to be spilled, and then the last. A decoder holds no page before its first batch.
    unread: VecDeque<Decoder>,
    file: Option<Arc<SpillFile>>,
    /// Where the group that is being spilled starts in the file.
    start: u64,
    spill: Option<Spill>,
    ready: Vec<Ready>,
}

/// The group that is being spilled.
struct Spill {
    batches: StreamWriter<BufWriter<Box<dyn Write>>>,
    file: Arc<SpillFile>,
    seal: Option<Seal>,
}

struct Ready {
    batches: RawBatches,
    /// What is left of its latest batch.
    rest: Option<RecordBatch>,
}

impl ColumnGroups {
    pub fn new(group: Arc<RowGroup>, schema: SchemaRef, decoders: Vec<Decoder>) -> Self {
        Self { group, schema, unread: decoders.into(), file: None, start: 0, spill: None, ready: Vec::new() }
    }

    /// While it spills it gives empty batches, so that the read can be stopped.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Flaw> {
        let Some(mut decoder) = self.unread.pop_front() else { return self.join_next() };
        if self.unread.is_empty() {
            self.ready.push(Ready { batches: Box::new(decoder), rest: None });
            return self.join_next();
        }
        match decoder.next().transpose()? {
            Some(batch) => {
                self.write(&batch).map_err(|error| cannot_spill(&self.group, error))?;
                self.unread.push_front(decoder);
            }
            None => self.finish_spill().map_err(|error| cannot_spill(&self.group, error))?,
        }
        Ok(Some(RecordBatch::new_empty(Arc::new(arrow_schema::Schema::empty()))))
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        if let Some(spill) = &mut self.spill {
            return spill.batches.write(batch);
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Arc::new(tempfile::tempfile_in(&self.group.decoding.spill_dir)?)),
        };
        let seal = self.group.decoding.seals_spills.then(Seal::new).transpose()?;
        let sink: Box<dyn Write> = match &seal {
            Some(seal) => Box::new(seal.writer(file.clone())),
            None => Box::new(file.clone()),
        };
        let batches = StreamWriter::try_new(BufWriter::with_capacity(4 * BUFFER_BYTES, sink), batch.schema_ref())?;
        self.spill.insert(Spill { batches, file: file.clone(), seal }).batches.write(batch)
    }

    fn finish_spill(&mut self) -> Result<(), ArrowError> {
        // Every group has rows, since the row group is read only if some are wanted.
        let Some(Spill { batches, mut file, seal }) = self.spill.take() else { return Ok(()) };
        batches.into_inner()?.flush()?;
        let start = std::mem::replace(&mut self.start, file.stream_position()?);
        metrics::counter!("laketail_spilled_bytes_total").increment(self.start - start);
        let stretch = Stretch { file, next: start }.take(self.start - start);
        let source: Box<dyn Read> = match seal {
            Some(seal) => Box::new(seal.reader(stretch)),
            None => Box::new(BufReader::with_capacity(BUFFER_BYTES, stretch)),
        };
        let batches = StreamReader::try_new(source, None)?;
        let group = self.group.clone();
        let batches = batches.map(move |batch| batch.map_err(|error| cannot_spill(&group, error)));
        self.ready.push(Ready { batches: Box::new(batches), rest: None });
        Ok(())
    }

    /// As many rows as every group has at hand.
    fn join_next(&mut self) -> Result<Option<RecordBatch>, Flaw> {
        let mut heads = Vec::new();
        for ready in &mut self.ready {
            heads.extend(ready.next_rows()?);
        }
        let Some(rows) = heads.iter().map(RecordBatch::num_rows).min() else { return Ok(None) };
        if heads.len() < self.ready.len() {
            return flaw("its columns disagree on the number of rows");
        }
        let mut pieces = Vec::new();
        for (head, ready) in heads.iter().zip(&mut self.ready) {
            if head.num_rows() == rows {
                pieces.extend_from_slice(head.columns());
            } else {
                pieces.extend_from_slice(head.slice(0, rows).columns());
                ready.rest = Some(head.slice(rows, head.num_rows() - rows));
            }
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), leaves::join(self.schema.fields(), pieces)?)?))
    }
}

impl Ready {
    fn next_rows(&mut self) -> Result<Option<RecordBatch>, Flaw> {
        if let Some(rest) = self.rest.take() {
            return Ok(Some(rest));
        }
        self.batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0)).transpose()
    }
}

/// Reads the spill file from a place of its own.
struct Stretch {
    file: Arc<SpillFile>,
    next: u64,
}

impl Read for Stretch {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        let count = self.file.read_at(into, self.next)?;
        self.next += count as u64;
        Ok(count)
    }
}

/// The table's file is not at fault.
fn cannot_spill(group: &RowGroup, error: ArrowError) -> Flaw {
    group.file.fail(spill_error(&group.decoding.spill_dir, std::io::Error::other(error)))
}

impl Iterator for ColumnGroups {
    type Item = Result<RecordBatch, Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
