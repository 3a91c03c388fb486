//! Shares one memory budget among all tables. A step is read in a lane, and each size of step has lanes of its own,
//! so none waits for a step that is much larger.
//!
//! Nothing here blocks, and nobody holds a lane while planning. A reader that waits long for its storage has
//! stalled, and its lane is given to the next step. It keeps its memory, so only a few may be in that state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use laketail_changelog::{Plan, Reason, Step};
use parking_lot::Mutex;

use crate::budget::{Budget, SMALL_LANES, Share};
use crate::clock::Clock;

const SMALL_STEP_ROWS: u64 = 100_000;
const MEDIUM_STEP_ROWS: u64 = 5_000_000;

/// How many steps of a size may keep their plans while they wait. A small step's plan is small, and always kept.
const PLANS_KEPT: usize = 2;
/// The first steps in a queue ask often, since nobody is woken when a reader stalls.
const ASK_SOON: Duration = Duration::from_millis(100);
const ASK_LATER: Duration = Duration::from_secs(1);
/// A waiting step that has not asked for this long is passed over.
const SILENCE: Duration = Duration::from_secs(2);

/// One lane, in the units that shards share it by.
const WHOLE_LANE: usize = 1 << 16;

/// Of a step, and of the lanes for such steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Small,
    Medium,
    Large,
}

impl Size {
    fn lanes(self) -> usize {
        if self == Self::Small { SMALL_LANES } else { 1 }
    }

    /// How long a reader may go without progress and keep its lane.
    fn stall(self) -> Duration {
        match self {
            Self::Small => Duration::from_millis(500),
            Self::Medium => Duration::from_secs(2),
            Self::Large => Duration::from_secs(10),
        }
    }

    /// How many readers may hold rows, those that have lost their lanes included.
    fn most_readers(self) -> usize {
        if self == Self::Small { 4 * SMALL_LANES } else { 2 }
    }
}

pub struct Scheduler {
    budget: Budget,
    clock: Clock,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    issued: u64,
    /// By ticket number, so in the order of joining.
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    size: Size,
    /// How many such steps share the large lane. They are shards of one table.
    sharers: usize,
    stage: Stage,
    /// When it last asked, or made progress.
    heard: Instant,
    /// It has read rows. One whose storage hung from the start holds no memory.
    has_rows: bool,
    waker: Waker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unplanned,
    Planned,
    /// In a lane of that size.
    Reading(Size),
    /// It waits for the destination, which is no stall: a step that took its lane would only wait too.
    Committing(Size),
}

impl Entry {
    fn width_in(&self, lane: Size) -> usize {
        if lane == Size::Large { WHOLE_LANE / self.sharers } else { WHOLE_LANE }
    }

    fn waits_as(&self, size: Size, now: Instant) -> bool {
        self.size == size && matches!(self.stage, Stage::Unplanned | Stage::Planned) && now - self.heard <= SILENCE
    }

    fn holds_rows(&self, lane: Size) -> bool {
        self.has_rows && [Stage::Reading(lane), Stage::Committing(lane)].contains(&self.stage)
    }

    fn occupies(&self, lane: Size, now: Instant) -> bool {
        self.stage == Stage::Committing(lane)
            || (self.stage == Stage::Reading(lane) && now - self.heard <= lane.stall())
    }
}

impl Queue {
    fn count(&self, test: impl Fn(&Entry) -> bool) -> usize {
        self.entries.values().filter(|entry| test(entry)).count()
    }

    fn count_before(&self, number: u64, test: impl Fn(&Entry) -> bool) -> usize {
        self.entries.range(..number).filter(|(_, entry)| test(entry)).count()
    }

    /// How much of such lanes the entries before the number `end` take, of those that pass the test.
    fn width(&self, lane: Size, end: u64, test: impl Fn(&Entry) -> bool) -> usize {
        let entries = self.entries.range(..end).map(|(_, entry)| entry);
        entries.filter(|entry| test(entry)).map(|entry| entry.width_in(lane)).sum()
    }

    fn update(&mut self, number: u64, stage: Stage, now: Instant) {
        if let Some(entry) = self.entries.get_mut(&number) {
            entry.stage = stage;
            entry.heard = now;
        }
    }

    fn wake_first_waiters(&self, now: Instant) {
        for size in [Size::Small, Size::Medium, Size::Large] {
            let waiting = self.entries.values().filter(|entry| entry.waits_as(size, now));
            waiting.take(PLANS_KEPT).for_each(|entry| entry.waker.wake_by_ref());
        }
    }
}

impl Scheduler {
    pub fn new(budget: Budget, clock: Clock) -> Arc<Self> {
        Arc::new(Self { budget, clock, queue: Mutex::default() })
    }

    /// By what must be read and sorted. A reload reads its whole target too.
    pub fn size_of(&self, step: &Step, plan: &Plan) -> Size {
        if step.reason == Reason::Repair {
            return Size::Large;
        }
        let to_read = self.size_for([plan.stored_bytes(), plan.stored_rows()]);
        // A few deletes from large files leave little to sort, so they need not wait for the large lane.
        let is_light = self.size_for(plan.changed_size()) == Size::Small;
        if to_read == Size::Large && is_light { Size::Medium } else { to_read }
    }

    fn size_for(&self, [bytes, rows]: [u64; 2]) -> Size {
        if bytes <= self.budget.small_step_bytes && rows <= SMALL_STEP_ROWS {
            Size::Small
        } else if bytes <= self.budget.medium_step_bytes && rows <= MEDIUM_STEP_ROWS {
            Size::Medium
        } else {
            Size::Large
        }
    }

    /// The table has `shards` in this worker. As many of them as there are threads share the large lane.
    pub fn join(self: &Arc<Self>, size: Size, shards: usize, waker: &Waker) -> Ticket {
        let sharers = shards.clamp(1, self.budget.large.resources.threads);
        let mut queue = self.queue.lock();
        queue.issued += 1;
        let number = queue.issued;
        let entry = Entry {
            size,
            sharers,
            stage: Stage::Planned,
            heard: self.clock.now(),
            has_rows: false,
            waker: waker.clone(),
        };
        queue.entries.insert(number, entry);
        Ticket { scheduler: self.clone(), size, sharers, number }
    }
}

/// A step's place in the queue. It is given up when dropped.
pub struct Ticket {
    scheduler: Arc<Scheduler>,
    size: Size,
    sharers: usize,
    number: u64,
}

pub enum Answer {
    Granted(Lane),
    /// Keep the plan, and ask again at this time.
    Wait(Ticket, Instant),
    /// Too many steps are ahead. Drop the plan, and ask [`Ticket::may_plan`].
    Park(Ticket),
}

impl Ticket {
    pub fn size(&self) -> Size {
        self.size
    }

    /// For a step that has its plan.
    pub fn ask(self) -> Answer {
        let scheduler = self.scheduler.clone();
        let now = scheduler.clock.now();
        let mut queue = scheduler.queue.lock();
        if let Some(size) = self.free_lane(&queue, now) {
            queue.update(self.number, Stage::Reading(size), now);
            queue.wake_first_waiters(now);
            let Budget { large, small, .. } = &scheduler.budget;
            let share = if size == Size::Large { large.divided_by(self.sharers) } else { small.clone() };
            return Answer::Granted(Lane { ticket: self, size, share });
        }
        let is_far_back = queue.count_before(self.number, |entry| entry.waits_as(self.size, now)) >= PLANS_KEPT;
        let parks = is_far_back && self.size != Size::Small;
        queue.update(self.number, if parks { Stage::Unplanned } else { Stage::Planned }, now);
        match (parks, is_far_back) {
            (true, _) => Answer::Park(self),
            (false, true) => Answer::Wait(self, now + ASK_LATER),
            (false, false) => Answer::Wait(self, now + ASK_SOON),
        }
    }

    /// For a parked step. The error is when to ask again.
    pub fn may_plan(&self) -> Result<(), Instant> {
        let now = self.scheduler.clock.now();
        let mut queue = self.scheduler.queue.lock();
        queue.update(self.number, Stage::Unplanned, now);
        let ahead = queue.count_before(self.number, |entry| entry.waits_as(self.size, now));
        if ahead < PLANS_KEPT { Ok(()) } else { Err(now + ASK_LATER) }
    }

    fn free_lane(&self, queue: &Queue, now: Instant) -> Option<Size> {
        let is_waiting = |entry: &Entry| entry.stage == Stage::Planned && entry.waits_as(self.size, now);
        let has_room = |lane: Size| {
            let own = queue.entries.get(&self.number).map_or(WHOLE_LANE, |entry| entry.width_in(lane));
            let occupied = queue.width(lane, u64::MAX, |entry| entry.occupies(lane, now));
            let has_free_lane =
                occupied + queue.width(lane, self.number, is_waiting) + own <= lane.lanes() * WHOLE_LANE;
            let holding = queue.width(lane, u64::MAX, |entry| entry.holds_rows(lane));
            has_free_lane && holding + own <= lane.most_readers() * WHOLE_LANE
        };
        // A medium step is quicker with every thread, if no large step wants them.
        let no_large_waits = || queue.count(|entry| entry.waits_as(Size::Large, now)) == 0;
        if self.size == Size::Medium && has_room(Size::Large) && no_large_waits() {
            return Some(Size::Large);
        }
        has_room(self.size).then_some(self.size)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queue = self.scheduler.queue.lock();
        queue.entries.remove(&self.number);
        queue.wake_first_waiters(self.scheduler.clock.now());
    }
}

/// The right to a share of the memory. It is given up when dropped.
pub struct Lane {
    ticket: Ticket,
    size: Size,
    share: Share,
}

impl Lane {
    pub fn size(&self) -> Size {
        self.size
    }

    pub fn share(&self) -> &Share {
        &self.share
    }

    pub fn report_progress(&self) {
        self.enter(Stage::Reading(self.size));
    }

    /// Its progress ended when its storage stopped answering, `waiting_for` ago.
    pub fn report_reading(&self, waiting_for: Duration, has_rows: bool) {
        let scheduler = &self.ticket.scheduler;
        let last_answer = scheduler.clock.now().checked_sub(waiting_for);
        if let Some(entry) = scheduler.queue.lock().entries.get_mut(&self.ticket.number) {
            entry.heard = last_answer.map_or(entry.heard, |time| time.max(entry.heard));
            entry.has_rows |= has_rows;
        }
    }

    /// Keeps the lane until progress is next reported. Small lanes are not kept: one slot that is slow to commit would
    /// hold up all the others, and a slot's own queue bounds its small chunks.
    pub fn report_committing(&self) {
        self.enter(if self.size == Size::Small { Stage::Reading(self.size) } else { Stage::Committing(self.size) });
    }

    fn enter(&self, stage: Stage) {
        let scheduler = &self.ticket.scheduler;
        scheduler.queue.lock().update(self.ticket.number, stage, scheduler.clock.now());
    }

    pub fn others_wait(&self) -> bool {
        let scheduler = &self.ticket.scheduler;
        let now = scheduler.clock.now();
        scheduler.queue.lock().count(|entry| entry.waits_as(self.size, now)) > 0
    }

    /// Whether so many stalled readers have come back that this one must make way.
    pub fn is_crowded(&self) -> bool {
        let scheduler = &self.ticket.scheduler;
        let now = scheduler.clock.now();
        let earlier =
            scheduler.queue.lock().width(self.size, self.ticket.number, |entry| entry.occupies(self.size, now));
        earlier >= self.size.most_readers() * WHOLE_LANE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Limits;

    fn scheduler() -> (Arc<Scheduler>, Clock) {
        let clock = Clock::manual();
        (Scheduler::new(Budget::new(&Limits::default(), 1).unwrap(), clock.clone()), clock)
    }

    fn ask(scheduler: &Arc<Scheduler>, size: Size) -> Answer {
        scheduler.join(size, 1, Waker::noop()).ask()
    }

    fn granted(answer: Answer) -> Lane {
        let Answer::Granted(lane) = answer else { panic!("the step must wait") };
        lane
    }

    fn waiting(answer: Answer) -> Ticket {
        let Answer::Wait(ticket, _) = answer else { panic!("the step does not wait") };
        ticket
    }

    #[test]
    fn no_step_waits_for_a_larger_one() {
        let (scheduler, _) = scheduler();
        let _sort = granted(ask(&scheduler, Size::Large));
        let _next = waiting(ask(&scheduler, Size::Large));
        let medium = granted(ask(&scheduler, Size::Medium));
        assert_eq!((medium.size(), granted(ask(&scheduler, Size::Small)).size()), (Size::Medium, Size::Small));
    }

    #[test]
    fn a_medium_step_borrows_the_large_lane_while_it_is_free() {
        let (scheduler, _) = scheduler();
        let borrowed = granted(ask(&scheduler, Size::Medium));
        assert_eq!(borrowed.size(), Size::Large);
        let _large = waiting(ask(&scheduler, Size::Large));
        assert!(borrowed.others_wait());
    }

    #[test]
    fn a_stalled_reader_loses_its_lane_and_one_that_commits_does_not() {
        let (scheduler, clock) = scheduler();
        let first = granted(ask(&scheduler, Size::Large));
        first.report_committing();
        clock.advance(Duration::from_secs(60));
        let ticket = waiting(ask(&scheduler, Size::Large));
        first.report_progress();
        clock.advance(Duration::from_secs(11));
        let second = granted(ticket.ask());
        clock.advance(Duration::from_secs(11));
        let third = granted(ask(&scheduler, Size::Large));
        assert!(!third.is_crowded());
        first.report_progress();
        second.report_progress();
        assert_eq!([&first, &second, &third].map(Lane::is_crowded), [false, false, true]);
    }

    #[test]
    fn a_reader_keeps_its_lane_for_as_long_as_its_storage_answers() {
        let (scheduler, clock) = scheduler();
        let sort = granted(ask(&scheduler, Size::Large));
        clock.advance(Duration::from_secs(60));
        sort.report_reading(Duration::ZERO, true);
        let next = waiting(ask(&scheduler, Size::Large));
        clock.advance(Duration::from_secs(11));
        sort.report_reading(Duration::from_secs(11), true);
        granted(next.ask());
    }

    #[test]
    fn only_a_few_stalled_readers_may_hold_rows() {
        let (scheduler, clock) = scheduler();
        let stall = |has_rows| {
            let lane = granted(ask(&scheduler, Size::Large));
            lane.report_reading(Duration::ZERO, has_rows);
            clock.advance(Duration::from_secs(11));
            lane
        };
        let _empty = [false; 5].map(stall);
        let [first, _second] = [true; 2].map(stall);
        let next = waiting(ask(&scheduler, Size::Large));
        drop(first);
        granted(next.ask());
    }

    #[test]
    fn steps_far_back_drop_their_plans_until_they_near_the_front() {
        let (scheduler, _) = scheduler();
        let lane = granted(ask(&scheduler, Size::Large));
        let [second, third] = [(); 2].map(|()| waiting(ask(&scheduler, Size::Large)));
        let Answer::Park(fourth) = ask(&scheduler, Size::Large) else { panic!("the plan is kept") };
        assert!(fourth.may_plan().is_err());
        drop(lane);
        let _third = waiting(third.ask());
        let _lane = granted(second.ask());
        assert!(fourth.may_plan().is_ok());
    }
}
