//! Whether a table, with the settings that it has, is still a part of the pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Presence {
    is_gone: AtomicBool,
    watcher: Mutex<Option<Waker>>,
}

impl Presence {
    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::SeqCst)
    }

    /// `waker` is woken by each call of [`set_gone`](Self::set_gone).
    pub fn watch(&self, waker: &Waker) {
        self.watcher.lock().get_or_insert_with(|| waker.clone());
    }

    /// There is no way back: a table that returns is configured anew. Call it again then, to wake its task.
    pub fn set_gone(&self) {
        self.is_gone.store(true, Ordering::SeqCst);
        if let Some(watcher) = &*self.watcher.lock() {
            watcher.wake_by_ref();
        }
    }
}
