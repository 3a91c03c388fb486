//! How `--memory` is shared out. The shares leave room for code and the allocator's slack.

use std::path::{Path, PathBuf};

use laketail_changelog::Resources;

use crate::config::Limits;
use crate::error::{Error, Result};

const MIB: usize = 1 << 20;
const DEFAULT: usize = 512 * MIB;
pub const LEAST: usize = 64 * MIB;
/// A reading thread holds a page and a dictionary of each column, and a few batches.
const BYTES_A_THREAD: usize = 96 * MIB;
/// Sending one must take far less than a transaction's time-out.
const LARGEST_CHUNK: usize = 64 * MIB;

const PART_CHANGES: usize = 2048;
const SMALL_STEP_BYTES: u64 = 4 << 20;

/// How many small steps may be read at once.
pub const SMALL_LANES: usize = 2;

#[derive(Clone, Debug)]
pub struct Budget {
    /// What the process must not exceed, if the user or a control group has said so.
    limit: Option<usize>,
    pub manifest_cache: usize,
    /// For the pages and dictionaries of all open files.
    pages: usize,
    pub large: Share,
    /// For each of the small and medium steps.
    pub small: Share,
    /// A step that reads more than this is not small.
    pub small_step_bytes: u64,
    /// A step that reads more than this is large. Its decoders' pages would not fit beside another large step's.
    pub medium_step_bytes: u64,
}

/// What one step may use.
#[derive(Clone, Debug)]
pub struct Share {
    pub resources: Resources,
    /// The weight of one chunk. As much again may wait for the next.
    pub chunk_bytes: usize,
    /// The most changes that are encoded as one part. A chunk cannot end within a part.
    pub part_changes: usize,
}

impl Share {
    /// What each of `steps` may use, if they read at once.
    pub fn divided_by(&self, steps: usize) -> Self {
        let Resources { memory, threads, spill_dir } = self.resources.clone();
        let resources = Resources { memory: memory / steps, threads: (threads / steps).max(1), spill_dir };
        Self { resources, chunk_bytes: self.chunk_bytes.div_ceil(steps), ..*self }
    }
}

impl Budget {
    pub fn new(options: &Limits, slots: usize) -> Result<Self> {
        let spill_dir = options.spill_dir.as_deref();
        let limit = options.memory.or_else(|| cgroup_limit().map(|limit| (limit / 10 * 9).max(LEAST)));
        let memory = options.memory.unwrap_or(limit.map_or(DEFAULT, |limit| limit.min(DEFAULT)));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or(cores.min(memory / BYTES_A_THREAD)).max(1);
        if let Some(folder) = spill_dir {
            tempfile::tempfile_in(folder).map_err(|error| {
                Error::usage(format!(
                    "cannot write to --spill-dir {}: {error}. Give a writable folder",
                    folder.display()
                ))
            })?;
        }
        let spill_dir = spill_dir.map_or_else(std::env::temp_dir, PathBuf::from);
        let share = |memory, threads, chunk_bytes| Share {
            resources: Resources { memory, threads, spill_dir: spill_dir.clone() },
            chunk_bytes,
            part_changes: PART_CHANGES,
        };
        Ok(Self {
            limit,
            manifest_cache: memory / 5,
            pages: memory / 5,
            small_step_bytes: SMALL_STEP_BYTES,
            medium_step_bytes: memory as u64 / 4,
            large: share(
                (memory - LEAST / 2) / 4,
                threads,
                (memory / if memory < DEFAULT { 12 } else { 8 }).min(LARGEST_CHUNK),
            ),
            // Every slot may be committing a small chunk at the same time.
            small: share(memory / 32, 1, (memory / 32 / slots.max(SMALL_LANES)).min(LARGEST_CHUNK)),
        })
    }

    /// Holds every later read of this process to the budget.
    pub fn enforce(self) -> Self {
        laketail_changelog::share_page_memory(self.pages, self.limit);
        self
    }
}

/// The least limit of this process's control group and those above it, under cgroup v2 or v1.
fn cgroup_limit() -> Option<usize> {
    least_limit(&std::fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

fn least_limit(memberships: &str, root: &Path) -> Option<usize> {
    let files = memberships.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((root.to_owned(), group, "memory.max")),
        [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
            Some((root.join("memory"), group, "memory.limit_in_bytes"))
        }
        _ => None,
    });
    let files = files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_enclosing_cgroup_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("pod/app/memory.max", "max\n"), ("pod/memory.max", "300\n"), ("memory/memory.limit_in_bytes", "200\n")]
        {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        assert_eq!(least_limit("0::/pod/app\n", root.path()), Some(300));
        assert_eq!(least_limit("5:cpu:/a\n4:memory:/not/mounted/here\n", root.path()), Some(200));
        assert_eq!(least_limit("0::/\n", root.path()), None);
    }
}
