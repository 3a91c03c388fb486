//! What can go wrong, and the dice that decide when it does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A call to the destination fails, and does nothing.
    RequestLost,
    /// It does its work, and is reported as failed.
    ReplyLost,
    /// A commit is reported as failed, and reaches the destination later.
    RequestLate,
    CommitSentTwice,
    CommitDeclined,
    /// A chunk that is fed to an open transaction is declined.
    FeedDeclined,
    /// The process dies. The next one has other memory, threads and chunk sizes.
    CrashBeforeCall,
    CrashAfterCall,
    CrashInStorage,
    /// The process stands still, loses its slots, and wakes up without knowing.
    Freeze,
    /// The process is told to end, and another takes its place. That one may be a single run, which takes every slot.
    Terminate,
    /// A slot goes to another process, and its owner learns of that late.
    LeaseLost,
    StorageDown,
    /// The storage misses a file once.
    FileMissed,
    /// An operator fences the slot's owner, and asks for a reload.
    Reload,
    /// The same, for a repair.
    Repair,
    /// An operator changes the count of shards, whether or not they have caught up, and restarts one process.
    Recount,
}

impl Fault {
    pub const ALL: [Self; 17] = [
        Self::RequestLost,
        Self::ReplyLost,
        Self::RequestLate,
        Self::CommitSentTwice,
        Self::CommitDeclined,
        Self::FeedDeclined,
        Self::CrashBeforeCall,
        Self::CrashAfterCall,
        Self::CrashInStorage,
        Self::Freeze,
        Self::Terminate,
        Self::LeaseLost,
        Self::StorageDown,
        Self::FileMissed,
        Self::Reload,
        Self::Repair,
        Self::Recount,
    ];
}

pub type Tally = BTreeMap<Fault, u64>;

pub struct Dice {
    rng: Mutex<Rng>,
    tally: Mutex<Tally>,
    is_calm: AtomicBool,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed).into(), tally: Mutex::default(), is_calm: false.into() }
    }

    pub fn calm() -> Self {
        Self { is_calm: true.into(), ..Self::new(0) }
    }

    /// Each fault comes with its chance in a thousand.
    pub fn roll(&self, chances: &[(Fault, u32)]) -> Option<Fault> {
        if self.is_calm.load(Ordering::Relaxed) {
            return None;
        }
        let mut rng = self.rng.lock();
        let (fault, _) = chances.iter().find(|(_, chance)| rng.u32(..1000) < *chance)?;
        *self.tally.lock().entry(*fault).or_default() += 1;
        Some(*fault)
    }

    /// No fault strikes from now on.
    pub fn calm_down(&self) -> Tally {
        self.is_calm.store(true, Ordering::Relaxed);
        self.tally.lock().clone()
    }
}
