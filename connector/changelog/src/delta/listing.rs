//! What a log's folder holds.

use std::collections::BTreeMap;

use delta_kernel::path::{LogPathFileType, ParsedLogPath};
use url::Url;

use super::registration::Ratified;

/// The file names of one checkpoint.
pub(super) type Parts = Vec<String>;

pub(super) struct Listing {
    /// Ascending.
    pub commits: Vec<i64>,
    /// The checkpoints that lack no part, for each version that has any.
    pub checkpoints: BTreeMap<i64, Vec<Parts>>,
    pub head: i64,
}

impl Listing {
    /// `None` if there is no version among them.
    pub fn of(names: Vec<String>) -> Option<Self> {
        let base = Url::parse("file:///_delta_log/").ok()?;
        let mut commits = Vec::new();
        let mut checkpoints = BTreeMap::<_, Vec<_>>::new();
        let mut parts = BTreeMap::<_, Parts>::new();
        for name in names {
            let parsed = base.join(&name).ok().and_then(|url| ParsedLogPath::try_from(url).ok()?);
            let Some(parsed) = parsed.filter(|parsed| parsed.filename == name) else { continue };
            // The next version must have a number too.
            let Some(version) = i64::try_from(parsed.version).ok().filter(|version| *version < i64::MAX) else {
                continue;
            };
            match parsed.file_type {
                LogPathFileType::Commit => commits.push(version),
                LogPathFileType::ClassicCheckpoint | LogPathFileType::UuidCheckpoint => {
                    checkpoints.entry(version).or_default().push(vec![name]);
                }
                LogPathFileType::MultiPartCheckpoint { num_parts, .. } => {
                    parts.entry((version, num_parts as usize)).or_default().push(name);
                }
                _ => {}
            }
        }
        let whole = parts.into_iter().filter(|((_, count), names)| names.len() == *count);
        for ((version, _), names) in whole {
            checkpoints.entry(version).or_default().push(names);
        }
        commits.sort_unstable();
        let head = *commits.last().max(checkpoints.keys().next_back())?;
        Some(Self { commits, checkpoints, head })
    }

    /// With the commits that only the catalog knows, and without any that it has not taken.
    pub fn with_ratified(mut self, ratified: &Ratified) -> Self {
        self.commits.retain(|version| *version <= ratified.latest && !ratified.staged.contains_key(version));
        self.commits.extend(ratified.staged.keys());
        self.commits.sort_unstable();
        self.checkpoints.retain(|version, _| *version <= ratified.latest);
        Self { head: ratified.latest, ..self }
    }

    /// Whether every commit after `from`, up to `to`, is there.
    pub fn links(&self, from: i64, to: i64) -> bool {
        let count_to = |version| self.commits.partition_point(|commit| *commit <= version) as i64;
        count_to(to) - count_to(from) == to - from
    }

    /// The checkpoints that lead to `version`, newest first. Last comes the start of the log if that does, as -1
    /// with no parts.
    pub fn bases_of(&self, version: i64) -> impl Iterator<Item = (i64, &[String])> {
        let earlier = self.checkpoints.range(..=version).rev();
        let checkpoints = earlier.flat_map(|(at, all)| all.iter().rev().map(|parts| (*at, &parts[..])));
        checkpoints.chain([(-1, &[][..])]).take_while(move |(base, _)| self.links(*base, version))
    }

    /// The first of [`bases_of`](Self::bases_of).
    pub fn base_of(&self, version: i64) -> Option<i64> {
        self.bases_of(version).next().map(|(base, _)| base)
    }

    /// The first version whose rows are known, and that leads to the head if any does.
    pub fn oldest(&self) -> Option<i64> {
        self.oldest_before(self.head)
    }

    /// The first version up to `last` whose rows are known, and that leads to `last` if any does.
    pub fn oldest_before(&self, last: i64) -> Option<i64> {
        let checkpoints = || self.checkpoints.range(..=last).map(|(at, _)| *at);
        let bases = || self.links(-1, 0).then_some(0).into_iter().chain(checkpoints());
        bases().find(|base| self.links(*base, last)).or_else(|| bases().next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commits_and_whole_checkpoints_count() {
        let names = [
            "00000000000000000001.checkpoint.parquet",
            "00000000000000000003.json",
            "00000000000000000004.json",
            "00000000000000000005.json",
            "00000000000000000004.checkpoint.0000000001.0000000002.parquet",
            "00000000000000000004.checkpoint.0000000002.0000000002.parquet",
            "00000000000000000005.checkpoint.0000000001.0000000002.parquet",
            "00000000000000000006.crc",
            "._00000000000000000007.json",
            "00000000000000000008.json#1",
            "00000000000000000003.00000000000000000009.compacted.json",
            "_last_checkpoint",
        ];
        let listing = Listing::of(names.map(String::from).into()).unwrap();
        assert_eq!((listing.head, listing.oldest()), (5, Some(4)));
        assert_eq!([3, 4, 5].map(|version| listing.base_of(version)), [None, Some(4), Some(4)]);
    }
}
