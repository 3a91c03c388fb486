//! An external sort of old and new rows, by key and then by value.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::atomic::AtomicBool;

use arrow_array::RecordBatch;
use parking_lot::Mutex;

use super::spill::{BUFFER_BYTES, Spill, SpillReader, SpillWriter, frame, unframe};
use crate::columns::Column;
use crate::plan::Side;
use crate::read::check_stop;
use crate::{Resources, Result, View};

/// Bounds open files and read buffers. Reaching it merges the smaller half.
const MAX_SPILLS: usize = 128;
/// A merge takes this many spills, however large their records are.
const FEWEST_SPILLS: usize = 4;

/// Follows the values of an old row that lost one, so that it equals no new row. Decoding ends before it.
const LOST: u8 = 0xff;

/// What two rows must share to cancel.
pub(super) enum Likeness {
    Exact,
    /// The columns at these indexes, whatever the order of their maps' entries.
    ///
    /// A record's key is then followed by those columns with their maps sorted, and by the bare key's length. So rows
    /// that are alike lie together. A map within the key is still compared as stored, since it makes the message's key.
    In(Vec<usize>),
}

/// The bare key, from the key of a record under [`Likeness::In`].
pub(super) fn bare_key(long_key: &[u8]) -> &[u8] {
    long_key.last_chunk().map_or(long_key, |length| &long_key[..u32::from_le_bytes(*length) as usize])
}

/// The key's and the row's ordered bytes, the key's length, and the side. Plain byte order sorts them.
#[derive(Clone, Copy)]
pub(super) struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    const TRAILER: usize = 5;

    /// What equal rows share, whichever side they are on.
    pub fn value(self) -> &'a [u8] {
        &self.0[..self.0.len() - 1]
    }

    pub fn key_and_row(self) -> (&'a [u8], &'a [u8]) {
        let (both, trailer) = self.0.split_at(self.0.len() - Self::TRAILER);
        both.split_at(u32::from_le_bytes([trailer[0], trailer[1], trailer[2], trailer[3]]) as usize)
    }

    pub fn side(self) -> Side {
        if self.0[self.0.len() - 1] == Side::Before as u8 { Side::Before } else { Side::After }
    }
}

/// A record's first bytes, which settle most comparisons without touching the rest.
#[inline]
fn prefix(record: &[u8]) -> [u64; 2] {
    let mut first = [0; 16];
    match record.first_chunk() {
        Some(chunk) => first = *chunk,
        None => first[..record.len()].copy_from_slice(record),
    }
    let wide = u128::from_be_bytes(first);
    [(wide >> 64) as u64, wide as u64]
}

#[derive(Default)]
struct Buffer {
    framed: Vec<u8>,
    entries: Vec<([u64; 2], usize)>,
}

impl Buffer {
    fn bytes(&self) -> usize {
        self.framed.len() + size_of_val(&self.entries[..])
    }

    fn sort(&mut self) {
        let record = |start: usize| unframe(&self.framed[start..]);
        self.entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| record(a.1).cmp(record(b.1))));
    }
}

pub(super) struct Sorter<'a> {
    stop: &'a AtomicBool,
    resources: &'a Resources,
    likeness: &'a Likeness,
    /// Those that no [`Run`] holds. There is at most one for each thread.
    buffers: Mutex<Vec<Buffer>>,
    spills: Mutex<Vec<Spill<'a>>>,
}

impl<'a> Sorter<'a> {
    pub fn new(stop: &'a AtomicBool, resources: &'a Resources, likeness: &'a Likeness) -> Self {
        Self { stop, resources, likeness, buffers: Mutex::default(), spills: Mutex::default() }
    }

    /// One thread's way in. Its rows count once it is closed.
    pub fn run(&self) -> Run<'_, 'a> {
        Run {
            sorter: self,
            buffer: self.buffers.lock().pop().unwrap_or_default(),
            limit: self.resources.memory / 2 / self.resources.threads,
        }
    }

    fn spill(&self, buffer: &mut Buffer) -> Result<()> {
        buffer.sort();
        let mut file = SpillWriter::create(&self.resources.spill_dir)?;
        buffer.entries.drain(..).try_for_each(|(_, start)| file.write(unframe(&buffer.framed[start..])))?;
        buffer.framed.clear();

        let mut spills = self.spills.lock();
        spills.push(file.finish()?);
        if spills.len() >= MAX_SPILLS {
            self.merge_smallest(&mut spills, MAX_SPILLS / 2)?;
        }
        Ok(())
    }

    /// How many spills can be merged at once. A merge holds a record and a buffer of each.
    fn widest_merge(&self, spills: &[Spill]) -> usize {
        let largest = spills.iter().map(|spill| spill.largest_record).max().unwrap_or(0);
        if largest <= BUFFER_BYTES { MAX_SPILLS } else { (self.resources.memory / 4 / largest).max(FEWEST_SPILLS) }
    }

    /// Makes one spill of up to `count`.
    fn merge_smallest(&self, spills: &mut Vec<Spill<'a>>, count: usize) -> Result<()> {
        let count = count.min(self.widest_merge(spills));
        spills.sort_unstable_by_key(|spill| std::cmp::Reverse(spill.bytes));
        let mut merge = Merge::new(self.stop, Vec::new(), spills.split_off(spills.len() - count))?;
        let mut file = SpillWriter::create(&self.resources.spill_dir)?;
        while let Some(record) = merge.peek() {
            file.write(record.0)?;
            merge.advance()?;
        }
        spills.push(file.finish()?);
        Ok(())
    }

    pub fn finish(self) -> Result<Merge<'a>> {
        let mut spills = std::mem::take(&mut *self.spills.lock());
        while let excess @ 1.. = spills.len().saturating_sub(self.widest_merge(&spills)) {
            self.merge_smallest(&mut spills, excess + 1)?;
        }
        let mut buffers = self.buffers.into_inner();
        crate::parallel::map(self.resources.threads, &mut buffers, |buffer| {
            buffer.sort();
            Ok(())
        })?;
        Merge::new(self.stop, buffers, spills)
    }
}

pub(super) struct Run<'s, 'a> {
    sorter: &'s Sorter<'a>,
    buffer: Buffer,
    limit: usize,
}

impl Run<'_, '_> {
    pub fn add(
        &mut self,
        view: &View,
        batch: &RecordBatch,
        rows: impl Iterator<Item = usize>,
        side: Side,
    ) -> Result<()> {
        self.add_rows(view, batch, rows.map(|row| (row, false)), side)
    }

    /// Adds old rows. One that lost a value when it was converted cancels no other.
    pub fn add_converted(
        &mut self,
        view: &View,
        batch: &RecordBatch,
        rows: impl Iterator<Item = (usize, bool)>,
    ) -> Result<()> {
        self.add_rows(view, batch, rows, Side::Before)
    }

    fn add_rows(
        &mut self,
        view: &View,
        batch: &RecordBatch,
        mut rows: impl Iterator<Item = (usize, bool)>,
        side: Side,
    ) -> Result<()> {
        let key = view.key_columns(batch);
        let (key, columns) = (Column::all(&key), Column::all(batch.columns()));
        let likeness = self.sorter.likeness;
        rows.try_for_each(|(row, has_lost)| {
            self.push(|out| {
                let key_start = out.len();
                key.iter().for_each(|column| column.write_ordered(row, out));
                if let Likeness::In(compared) = likeness {
                    let bare_length = (out.len() - key_start) as u32;
                    for &index in compared {
                        columns[index].write_with_sorted_maps(&view.fields[index].ty, row, out);
                    }
                    if has_lost {
                        out.push(LOST);
                    }
                    out.extend_from_slice(&bare_length.to_le_bytes());
                }
                let key_length = (out.len() - key_start) as u32;
                columns.iter().for_each(|column| column.write_ordered(row, out));
                if has_lost {
                    out.push(LOST);
                }
                out.extend_from_slice(&key_length.to_le_bytes());
                out.push(side as u8);
            })
        })
    }

    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let Buffer { framed, entries } = &mut self.buffer;
        let (start, limit) = (framed.len(), self.limit);
        // Growing by doubling would hold the old and the new buffer at once. Untouched pages cost nothing.
        if start > limit / 16 && framed.capacity() < limit {
            framed.reserve_exact(limit + limit / 16 - start);
        }
        frame(framed, write);
        entries.push((prefix(unframe(&framed[start..])), start));
        if self.buffer.bytes() >= limit { self.sorter.spill(&mut self.buffer) } else { Ok(()) }
    }

    pub fn close(self) {
        self.sorter.buffers.lock().push(self.buffer);
    }
}

enum Source<'a> {
    Memory { framed: Vec<u8>, entries: std::vec::IntoIter<([u64; 2], usize)> },
    Disk(SpillReader<'a>),
}

/// A sorted source and its next record. The least is the greatest, since the heap yields its greatest.
struct Head<'a> {
    prefix: [u64; 2],
    record: Vec<u8>,
    source: Box<Source<'a>>,
}

impl Head<'_> {
    /// False at the end.
    fn advance(&mut self) -> Result<bool> {
        let found = match &mut *self.source {
            Source::Disk(file) => file.read(&mut self.record)?,
            Source::Memory { framed, entries } => {
                entries.next().map(|(_, start)| unframe(&framed[start..]).clone_into(&mut self.record)).is_some()
            }
        };
        self.prefix = prefix(&self.record);
        Ok(found)
    }
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.cmp(&self.prefix).then_with(|| other.record.cmp(&self.record))
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.record == other.record
    }
}

impl Eq for Head<'_> {}

/// All the records, in order.
pub(super) struct Merge<'a> {
    stop: &'a AtomicBool,
    heads: BinaryHeap<Head<'a>>,
}

impl<'a> Merge<'a> {
    fn new(stop: &'a AtomicBool, sorted: Vec<Buffer>, spills: Vec<Spill<'a>>) -> Result<Self> {
        let in_memory = sorted
            .into_iter()
            .map(|Buffer { framed, entries }| Source::Memory { framed, entries: entries.into_iter() });
        let mut heads = BinaryHeap::new();
        for source in in_memory.chain(spills.into_iter().map(|spill| Source::Disk(spill.into_reader()))) {
            let mut head = Head { prefix: [0; 2], record: Vec::new(), source: Box::new(source) };
            if head.advance()? {
                heads.push(head);
            }
        }
        Ok(Self { stop, heads })
    }

    pub fn peek(&self) -> Option<Record<'_>> {
        self.heads.peek().map(|head| Record(&head.record))
    }

    pub fn advance(&mut self) -> Result<()> {
        if let Some(mut head) = self.heads.peek_mut()
            && !head.advance()?
        {
            PeekMut::pop(head);
        }
        check_stop(self.stop)
    }
}
