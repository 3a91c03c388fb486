//! Shares a pipeline's slots among the workers that the database's roster lists. Epochs keep a wrong share harmless.

use std::sync::Arc;
use std::time::{Duration, Instant};

use laketail_pipeline::Result;
use laketail_pipeline::clock::now_ms;
use laketail_pipeline::destination::{Members, Ownership};
use parking_lot::Mutex;

use crate::database::{SESSION, Session, Usage, Worker};
use crate::name::hash_of;
use crate::store::Store;

const ATTEND_INTERVAL: Duration = Duration::from_secs(1);

pub struct Membership {
    store: Arc<Store>,
    /// `None` until it has joined.
    standing: Mutex<Option<Standing>>,
    /// It is apart from the standing, since it is locked across I/O.
    attendance: Mutex<Attendance>,
}

#[derive(Clone)]
struct Standing {
    worker: Worker,
    /// The workers, and when they were listed.
    roster: Option<(Vec<Worker>, Instant)>,
}

#[derive(Default)]
struct Attendance {
    session: Option<Box<dyn Session>>,
    last_tried: Option<Instant>,
}

/// `workers` are in order. With one slot the oldest has it, and the others stand by.
pub fn owner_of(workers: &[Worker], slot: i32) -> Option<&Worker> {
    workers.get((slot as usize).checked_rem(workers.len())?)
}

fn label_of(table_list: &str) -> String {
    format!("{:08x}", hash_of(&[table_list]) as u32)
}

impl Membership {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, standing: None.into(), attendance: Mutex::default() }
    }

    pub fn join(&self, table_list: &str) {
        let worker = Worker {
            id: format!("{:012x}{:04x}", now_ms(), fastrand::u16(..)),
            label: label_of(table_list),
            name: format!("laketail#{}", std::process::id()),
        };
        *self.standing.lock() = Some(Standing { worker, roster: None });
    }

    /// The roster has it after the next attendance.
    pub fn relist(&self, table_list: &str) {
        if let Some(standing) = &mut *self.standing.lock() {
            standing.worker.label = label_of(table_list);
        }
    }

    pub fn leave(&self) {
        let standing = self.standing.lock().take();
        // A worker that cannot say so is forgotten after a session.
        let session =
            self.attendance.try_lock_for(ATTEND_INTERVAL).and_then(|mut attendance| attendance.session.take());
        if let (Some(standing), Some(mut session)) = (standing, session) {
            drop(self.store.database.leave(&mut *session, &self.store.pipeline, &standing.worker));
        }
    }

    pub fn serve(&self, time: Duration) -> Result<()> {
        let attended = self.attend_if_due();
        std::thread::sleep(time);
        attended
    }

    fn attend_if_due(&self) -> Result<()> {
        let mut attendance = self.attendance.lock();
        let Some(Standing { worker, .. }) = self.standing.lock().clone() else { return Ok(()) };
        if attendance.last_tried.is_some_and(|tried| tried.elapsed() < ATTEND_INTERVAL) {
            return Ok(());
        }
        let began = *attendance.last_tried.insert(Instant::now());
        let mut session = match attendance.session.take() {
            Some(session) => session,
            None => self.store.database.connect(Usage::Attending)?,
        };
        self.store.database.attend(&mut *session, &self.store.pipeline, &worker)?;
        let workers = self.workers_in_order(&mut *session)?;
        attendance.session = Some(session);
        if let Some(standing) = &mut *self.standing.lock() {
            standing.roster = Some((workers, began));
        }
        Ok(())
    }

    pub fn ownership(&self, slot: i32) -> Ownership {
        let standing = self.standing.lock();
        let Some(Standing { worker, roster }) = &*standing else { return Ownership::Ours };
        let roster = roster.as_ref().filter(|(_, listed)| listed.elapsed() < SESSION);
        match roster.and_then(|(workers, _)| owner_of(workers, slot)) {
            Some(owner) if owner.id == worker.id => Ownership::Ours,
            Some(_) => Ownership::Elsewhere,
            None => Ownership::Unassigned,
        }
    }

    pub fn workers(&self) -> Result<Vec<Worker>> {
        self.store.look(|session| self.workers_in_order(session))
    }

    pub fn members(&self) -> Result<Members> {
        let workers = self.workers()?;
        let label = self.standing.lock().as_ref().map(|standing| standing.worker.label.clone());
        let with_other_tables = workers.iter().filter(|worker| Some(&worker.label) != label.as_ref()).count();
        Ok(Members { count: workers.len(), with_other_tables })
    }

    fn workers_in_order(&self, session: &mut dyn Session) -> Result<Vec<Worker>> {
        let mut workers = self.store.database.workers(session, &self.store.pipeline)?;
        workers.sort_by(|one, other| one.id.cmp(&other.id));
        // A worker's broken connection can outlast its new one.
        workers.dedup_by(|one, other| one.id == other.id);
        Ok(workers)
    }
}
