//! One run: tables that commit, two processes that share their slots, an operator, and time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laketail_checkpoints::full::{Checkpoint, Shape};
use laketail_pipeline::checkpoint::shards;
use laketail_pipeline::clock::Clock;
use laketail_pipeline::destination::Ownership;
use laketail_pipeline::edit::{self, Edit};
use laketail_pipeline::policy::Role;
use laketail_pipeline::shard::{Shard, checkpoint_name};
use laketail_pipeline::status::TableState;
use parking_lot::Mutex;

use crate::consumer::{self, Sight};
use crate::events::column_name;
use crate::faults::{Dice, Fault, Tally};
use crate::link::Link;
use crate::model::{Load, expected_events};
use crate::process::{Process, discover, entry, faulty_storage, random_budget};
use crate::store::{Flaw, Store};
use crate::table::{Kind, Table};
use crate::{heartbeats, sharded};

const SLOTS: usize = 3;
const PROCESSES: usize = 2;
const TABLES: [Kind; 5] = [Kind::Plain, Kind::Plain, Kind::Renamed, Kind::Settling, Kind::Sharded];
const SHARDED: usize = 4;
/// Of all tables but the first.
const HEARTBEAT: Duration = Duration::from_secs(3);
const TICKS_WITH_FAULTS: usize = 1500;
/// Once nothing fails, the pipeline must catch up in this many ticks.
const TICKS_TO_CATCH_UP: usize = 20_000;
const WORLD_FAULTS: [(Fault, u32); 6] = [
    (Fault::Freeze, 3),
    (Fault::Terminate, 2),
    (Fault::LeaseLost, 3),
    (Fault::Reload, 1),
    (Fault::Repair, 2),
    (Fault::Recount, 4),
];

#[derive(Debug)]
#[expect(dead_code, reason = "the texts are printed")]
pub enum Failure {
    WrongEvents(String),
    WrongHeartbeat(String),
    NeverCaughtUp(String),
}

struct Member {
    process: Process,
    frozen_until: Instant,
    /// Until then it hears nothing from the group.
    deaf_until: Instant,
}

pub struct World {
    rng: Rng,
    clock: Clock,
    dice: Arc<Dice>,
    store: Arc<Mutex<Store>>,
    tables: Vec<Table>,
    members: Vec<Member>,
    /// By slot, the member that the group gave it to.
    owners: [usize; SLOTS],
}

impl World {
    pub fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let tables: Vec<_> = TABLES.iter().map(|kind| Table::new(*kind, rng.fork())).collect();
        let mut store = Store::default();
        store.flaw = flaw;
        store.slots = tables.iter().map(|table| (table.id.clone(), rng.i32(0..SLOTS as i32))).collect();
        let sharded = &tables[SHARDED].id;
        let own_slot = store.slots[sharded];
        let slot_of = |shard: u32| (checkpoint_name(sharded, shard), (own_slot + shard as i32) % SLOTS as i32);
        store.slots.extend((1..SLOTS as u32).map(slot_of));
        store.sharded = Some(sharded.clone());
        let mut world = Self {
            dice: Arc::new(Dice::new(rng.u64(..))),
            owners: std::array::from_fn(|_| rng.usize(..PROCESSES)),
            rng,
            clock: Clock::manual(),
            store: Arc::new(store.into()),
            tables,
            members: Vec::new(),
        };
        world.members = (0..PROCESSES).map(|_| world.start_member(Role::Service)).collect();
        world
    }

    pub fn run(mut self) -> Result<(Tally, Vec<Sight>), Failure> {
        for _ in 0..TICKS_WITH_FAULTS {
            if self.rng.u32(..40) == 0 {
                self.tables[self.rng.usize(..TABLES.len())].change();
            }
            self.strike();
            self.tick();
        }
        let tally = self.dice.calm_down();
        self.settle_count();
        // A writer with nothing to commit never learns that it was fenced, and so never sees a reload.
        self.tables.iter_mut().for_each(Table::commit);
        let has_caught_up = (0..TICKS_TO_CATCH_UP).any(|_| {
            self.tick();
            self.tables.iter().all(|table| self.is_at_head(table))
                && self.tables[1..].iter().all(|table| self.says_so(table))
        });
        if !has_caught_up {
            return Err(Failure::NeverCaughtUp(self.troubles()));
        }
        let mut sights = Vec::new();
        for table in &self.tables {
            match table.kind {
                Kind::Plain => self.compare(table)?,
                Kind::Renamed | Kind::Settling => sights.extend(self.replay(table)?),
                Kind::Sharded => {
                    sights.extend(sharded::judge(&self.store.lock(), table).map_err(Failure::WrongEvents)?)
                }
            }
        }
        for table in &self.tables[..SHARDED] {
            heartbeats::judge(&self.store.lock(), table).map_err(Failure::WrongHeartbeat)?;
        }
        Ok((tally, sights))
    }

    fn start_member(&mut self, role: Role) -> Member {
        let try_to_start = || {
            let link = Link::new(self.store.clone(), self.dice.clone());
            let mut entries: Vec<_> = self.tables.iter().map(entry).collect();
            entries[1..].iter_mut().for_each(|entry| entry.target.heartbeat = Some(HEARTBEAT));
            discover(&link, entries, faulty_storage(link.clone()))
        };
        // A process that cannot find its folders ends, and is started again.
        let discovery = std::iter::repeat_with(try_to_start).take(100).find_map(Result::ok).unwrap();
        let process = Process::start(discovery, role, random_budget(&mut self.rng), &self.clock);
        Member { process, frozen_until: self.clock.now(), deaf_until: self.clock.now() }
    }

    /// Gives one task a turn, or lets time pass if none wants one.
    fn tick(&mut self) {
        self.deliver_late_commit();
        self.tell_leases();
        let first = self.rng.usize(..PROCESSES);
        let has_worked = (0..PROCESSES).any(|offset| self.take_turn((first + offset) % PROCESSES));
        self.clock.advance(Duration::from_millis(if has_worked { self.rng.u64(..20) } else { self.rng.u64(..1000) }));
    }

    fn take_turn(&mut self, index: usize) -> bool {
        if self.members[index].process.has_ended() {
            let role = if self.rng.u32(..5) == 0 { Role::SingleRun } else { Role::Service };
            self.members[index] = self.start_member(role);
        }
        let member = &mut self.members[index];
        member.frozen_until <= self.clock.now() && member.process.take_turn(&mut self.rng)
    }

    fn deliver_late_commit(&mut self) {
        let mut store = self.store.lock();
        if !store.late.is_empty() && self.rng.u32(..4) == 0 {
            let request = store.late.remove(0);
            store.commit(request);
        }
    }

    fn tell_leases(&self) {
        for (index, member) in
            self.members.iter().enumerate().filter(|(_, member)| member.deaf_until <= self.clock.now())
        {
            let takes_all = member.process.role == Role::SingleRun;
            let ownership =
                |owner: &usize| if *owner == index || takes_all { Ownership::Ours } else { Ownership::Elsewhere };
            *member.process.link.leases.lock() = (0..).zip(self.owners.iter().map(ownership)).collect();
        }
    }

    fn strike(&mut self) {
        let slot = self.rng.usize(..SLOTS);
        let owner = self.owners[slot];
        let other = (owner + 1) % PROCESSES;
        let later = self.clock.now() + Duration::from_millis(self.rng.u64(..8000));
        match self.dice.roll(&WORLD_FAULTS) {
            Some(Fault::Freeze) => {
                self.members[owner].frozen_until = later;
                self.members[owner].deaf_until = later + Duration::from_millis(self.rng.u64(..3000));
                self.owners = [other; SLOTS];
            }
            Some(Fault::LeaseLost) => {
                self.members[owner].deaf_until = later;
                self.owners[slot] = other;
            }
            Some(Fault::Terminate) => self.members[owner].process.shutdown.request(),
            Some(Fault::Recount) => {
                self.tables[SHARDED].shards = self.rng.u32(1..=SLOTS as u32);
                self.members[owner].process.shutdown.request();
            }
            Some(Fault::Repair) => self.request(Edit::Repair),
            Some(_) => self.request(Edit::Reload),
            None => {}
        }
    }

    /// Gives every process the count that the shards have, as the operator is told to when a change is refused.
    fn settle_count(&mut self) {
        self.members.iter().for_each(|member| member.process.link.kill());
        let mut store = self.store.lock();
        store.late.clear();
        let table = &mut self.tables[SHARDED];
        table.shards = store.checkpoint(&table.id).map_or(table.shards, |first| Shard::of(&first).count);
    }

    /// As `laketail reload` and `repair` do. The command meets no fault, since it retries by the machine's clock.
    fn request(&mut self, edit: Edit) {
        // The model of a plain table knows only reloads.
        let takes_it = |table: &&mut Table| matches!(edit, Edit::Reload) || table.kind != Kind::Plain;
        let table = self.rng.choice(self.tables.iter_mut().filter(takes_it).collect::<Vec<_>>()).unwrap();
        let old = self.store.lock().checkpoint(&table.id);
        if old.is_none() {
            return;
        }
        let was_in_a_step = old.as_ref().is_some_and(|old| old.unfinished.is_some());
        let after_events = self.store.lock().events(&table.id).len();
        let link = Link::new(self.store.clone(), Arc::new(Dice::calm()));
        let discovery = discover(&link, vec![entry(table)], Arc::new(|_| None)).unwrap();
        let route = &discovery.tables()[0];
        let new = edit::apply(edit, &**discovery.destination(), &route.config, &route.target).unwrap();
        // A reload that is under way goes on.
        if new.as_ref().map(|new| new.step) != old.map(|old| old.step) || !was_in_a_step {
            table.reloads.push(load_of(&new.unwrap(), after_events));
        }
    }

    fn is_at_head(&self, table: &Table) -> bool {
        let store = self.store.lock();
        let Some(first) = store.checkpoint(&table.id) else { return false };
        let is_current = |shape: &Shape| !shape.owes_resend && shape.columns[1]["name"] == column_name(table.name);
        let is_at_head = |checkpoint: Checkpoint| {
            checkpoint.shape.as_ref().is_some_and(is_current)
                && checkpoint.unfinished.is_none()
                && checkpoint.position.unwrap().commit == table.head().commit.to_string()
        };
        let places = shards::places(&first, |shard| Ok(store.checkpoint(&checkpoint_name(&table.id, shard))));
        places.unwrap().into_iter().all(is_at_head)
    }

    fn says_so(&self, table: &Table) -> bool {
        self.store.lock().heartbeats(&table.id).last().is_some_and(|(last, _)| last.commit == table.head().commit)
    }

    fn troubles(&self) -> String {
        let describe = |member: &Member| {
            let status = &member.process.status;
            let states: Vec<_> = status.tables().into_iter().map(|table| TableState::name(table.state)).collect();
            format!("{states:?} {:?}", status.blockers())
        };
        self.members.iter().map(describe).collect::<Vec<_>>().join("; ")
    }

    fn replay(&self, table: &Table) -> Result<Vec<Sight>, Failure> {
        let settles = table.kind == Kind::Settling;
        consumer::replay(self.store.lock().events(&table.id), &table.versions, table.name, settles)
            .map_err(Failure::WrongEvents)
    }

    fn compare(&self, table: &Table) -> Result<(), Failure> {
        let store = self.store.lock();
        let first = load_of(&store.first_checkpoint(&table.id).unwrap(), 0);
        let expected =
            expected_events(&[&[first], &table.reloads[..]].concat(), &table.versions).map_err(Failure::WrongEvents)?;
        let found = store.events(&table.id);
        match (0..expected.len().max(found.len())).find(|index| expected.get(*index) != found.get(*index)) {
            None => Ok(()),
            Some(at) => {
                Err(Failure::WrongEvents(format!("event {at} is {:?}, not {:?}", found.get(at), expected.get(at))))
            }
        }
    }
}

pub fn load_of(checkpoint: &Checkpoint, after_events: usize) -> Load {
    let commit = checkpoint.unfinished.as_ref().unwrap().to.commit.parse().unwrap();
    Load { commit, after_events, step: checkpoint.step + 1 }
}
