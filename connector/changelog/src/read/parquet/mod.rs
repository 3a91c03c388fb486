//! Parquet files, a page at a time.

mod codecs;
mod column_groups;
mod cost;
mod decoder;
mod footer;
mod headers;
mod leaves;
mod meter;
mod pages;
mod projection;
mod row_group;
mod sealed;
mod statistics;
mod thrift;

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::Fields;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;

use self::headers::PAGE_BYTES_ALWAYS_BELIEVED;
use self::projection::Projection;
use self::row_group::RowGroup;
use self::statistics::may_match;
use super::calendar::Calendar;
use super::rows::{RawBatches, position};
use super::source::{PathOf, Request, Source, Trust};
use crate::error::Flaw;
use crate::filter::Bound;
use crate::storage::File;

struct Parquet {
    file: File,
    largest_page: u64,
    /// As the file has them. Those of `metadata` have bytes for text and for INT96.
    fields: Fields,
    metadata: Arc<ParquetMetaData>,
    calendar: Calendar,
    /// The positions of each row group.
    groups: Vec<Range<u32>>,
}

pub(super) fn open(file: File, with_statistics: bool) -> Result<Box<dyn Source>, Flaw> {
    let stored = footer::read(&file, with_statistics)?;
    // A writer's Arrow schema may ask for dictionaries or large types; Parquet's own is plainer.
    let fields = parquet_to_arrow_schema(stored.file_metadata().schema_descr(), None)?.fields;
    let calendar = Calendar::of(|key| {
        let pair = stored.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?;
        Some(pair.value.as_deref().unwrap_or_default())
    });

    let mut groups: Vec<Range<u32>> = Vec::new();
    for group in stored.row_groups() {
        let start = groups.last().map_or(0, |previous| previous.end);
        groups.push(start..position(u64::from(start) + u64::from(position(group.num_rows())?))?);
    }
    let chunks = stored.row_groups().iter().flat_map(|group| group.columns());
    let largest_page =
        chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs()).fold(PAGE_BYTES_ALWAYS_BELIEVED, u64::max);
    let rows = groups.last().map_or(0, |group| group.end);
    let metadata = Arc::new(footer::for_decoder(stored, rows, &file)?);
    Ok(Box::new(Parquet { file, largest_page, fields, metadata, calendar, groups }))
}

impl Source for Parquet {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn calendar(&self) -> Calendar {
        self.calendar.clone()
    }

    fn excluded(&self, filter: &Bound, path_of: PathOf, trust: Trust) -> Vec<Range<u32>> {
        let groups = self.metadata.row_groups().iter().zip(&self.groups);
        let excluded = groups.filter(|(group, _)| !may_match(group, filter, path_of, &self.calendar, trust));
        excluded.map(|(_, range)| range.clone()).collect()
    }

    fn footer_rows(&self) -> Option<u64> {
        Some(self.groups.last().map_or(0, |group| group.end.into()))
    }

    fn read(self: Box<Self>, request: Request) -> Result<RawBatches, Flaw> {
        let projection = Projection::new(self.metadata.file_metadata().schema_descr(), &request)?;
        let is_lzo =
            |group: usize, leaf: &usize| self.metadata.row_group(group).column(*leaf).compression() == Compression::LZO;
        if (0..self.groups.len()).any(|group| projection.leaves.iter().any(|leaf| is_lzo(group, leaf))) {
            return Err(self
                .file
                .refuse("the Parquet codec LZO is not supported. Rewrite it with another, such as zstd"));
        }
        let wanted =
            self.groups.iter().enumerate().filter(|(_, positions)| request.rows.count((*positions).clone()) > 0);
        let group = |(index, positions): (usize, &Range<u32>)| RowGroup {
            file: self.file.clone(),
            largest_page: self.largest_page,
            metadata: self.metadata.clone(),
            index,
            positions: positions.clone(),
            rows: request.rows.clone(),
            row_bytes: 0,
            decoding: request.decoding.clone(),
        };
        let groups: Vec<RowGroup> = wanted.map(group).collect();
        let extents: Vec<_> = groups.iter().map(|group| group.extents(&projection.leaves)).collect();
        let file = self.file.read_ahead(&extents);
        Ok(Box::new(groups.into_iter().flat_map(move |group| {
            let batches = projection.read(RowGroup { file: file.clone(), ..group });
            batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }
}
