//! Ending on request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Asks every task to end after the transaction that is under way.
#[derive(Default)]
pub struct Shutdown {
    requested: Mutex<bool>,
    wake: Condvar,
    parts: Mutex<Vec<Weak<Shutdown>>>,
}

impl Shutdown {
    pub fn request(&self) {
        *self.requested.lock() = true;
        self.wake.notify_all();
        self.parts.lock().iter().filter_map(Weak::upgrade).for_each(|part| part.request());
    }

    /// One that is requested with this one, and can also be requested alone.
    pub fn part(&self) -> Arc<Self> {
        let part = Arc::<Self>::default();
        self.parts.lock().push(Arc::downgrade(&part));
        if self.is_requested() {
            part.request();
        }
        part
    }

    pub fn is_requested(&self) -> bool {
        *self.requested.lock()
    }

    /// False, and early, once it is time to end.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut requested = self.requested.lock();
        self.wake.wait_while_for(&mut requested, |requested| !*requested, time);
        !*requested
    }
}
