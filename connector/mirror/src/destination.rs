//! A pipeline's slots in a database.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use laketail_checkpoints::full::Checkpoints;
use laketail_pipeline::destination::{Destination, Group, Members, Ownership};
use laketail_pipeline::table_config::TableConfig;
use laketail_pipeline::{Error, Kind, Result};
use parking_lot::Mutex;

use crate::address::database_at;
use crate::batch::Work;
use crate::copy::MirroredTable;
use crate::database::SESSION;
use crate::group::{Membership, owner_of};
use crate::job::Place;
use crate::layout::OWN_PREFIX;
use crate::ledger;
use crate::name::{CopyOptions, Name};
use crate::store::{Store, checkpoints_of};
use crate::writer::{SlotWriter, prepared_session};

pub struct Mirror {
    store: Arc<Store>,
    membership: Membership,
    /// The table that has each copy.
    claims: Mutex<HashMap<String, String>>,
}

impl Mirror {
    /// Contacts nobody yet.
    pub fn new(url: &str, pipeline: &str, slots: i32) -> Result<Self> {
        let store = Arc::new(Store::new(database_at(url)?, pipeline, slots));
        Ok(Self { membership: Membership::new(store.clone()), store, claims: Mutex::default() })
    }

    /// The database's address, with no password.
    pub fn shown(&self) -> &str {
        self.store.database.shown()
    }

    /// Logs in, and does no more.
    pub fn try_connecting(&self) -> Result<()> {
        self.store.look(|session| session.count("SELECT 1")).map(drop)
    }

    /// Refuses a user who could not keep checkpoints. It writes nothing.
    pub fn try_rights(&self) -> Result<()> {
        let database = &self.store.database;
        self.store.look(|session| database.try_rights(session, &database.own_table(ledger::CHECKPOINTS)))
    }

    /// The name of the worker that has each slot.
    pub fn owners(&self) -> Result<HashMap<i32, String>> {
        let workers = self.membership.workers()?;
        Ok((0..self.store.slots).filter_map(|slot| Some((slot, owner_of(&workers, slot)?.name.clone()))).collect())
    }

    /// Why each stopped table has stopped.
    pub fn stops(&self) -> Result<BTreeMap<String, String>> {
        self.store.look(|session| self.store.stops(session))
    }

    fn copy_name(&self, wanted: Name) -> Result<Name, String> {
        let database = &self.store.database;
        if wanted.to_string().contains('\0') || wanted.table.is_empty() || wanted.schema.as_deref() == Some("") {
            return Err("a name cannot be empty or hold a zero byte".into());
        }
        let name = database.copy_name(wanted)?;
        let is_in_ledger = name.schema.is_some() && name.schema == database.own_table("").schema;
        if is_in_ledger || name.table.to_lowercase().starts_with(OWN_PREFIX) {
            return Err("such names are laketail's own".into());
        }
        Ok(name)
    }
}

impl Destination for Mirror {
    type Options = CopyOptions;
    type Batch = Work;
    type Target = MirroredTable;
    type Writer = SlotWriter;

    fn pipeline(&self) -> &str {
        &self.store.pipeline
    }

    /// A mirror has no shards.
    fn slot_of(&self, table: &str, _: u32) -> i32 {
        self.store.slot_of(table)
    }

    fn target(&self, table: &TableConfig, options: &CopyOptions) -> Result<MirroredTable> {
        let advice = "Choose another name with --into-table, which takes {namespace} and {table}";
        let wanted = options.name_of(&table.name);
        let name = self.copy_name(wanted.clone());
        let name =
            name.map_err(|why| Error::usage(format!("its copy cannot be called {wanted}: {why}")).with_advice(advice))?;
        let mut claims = self.claims.lock();
        let claimant = claims.entry(self.store.database.identity_of(&name)).or_insert_with(|| table.id.clone());
        if *claimant != table.id {
            return Err(Error::usage(format!("its copy {name} would be that of {claimant} too")).with_advice(advice));
        }
        Ok(MirroredTable {
            options: options.clone(),
            store: self.store.clone(),
            table: table.id.clone(),
            shown: name.to_string(),
            place: Place::new(name, &self.store.pipeline, &table.id),
        })
    }

    fn release(&self, table: &str) {
        self.claims.lock().retain(|_, claimant| claimant != table);
    }

    fn prepare(&self) -> Result<()> {
        let _turn = self.store.database.wait_for_turn();
        prepared_session(&self.store).map(drop)
    }

    fn open(&self, slot: i32) -> Result<(SlotWriter, Checkpoints)> {
        if self.ownership(slot) != Ownership::Ours {
            return Err(Error::new(Kind::Fenced, format!("slot {slot} has gone to another worker")));
        }
        SlotWriter::open(&self.store, slot)
    }

    fn read(&self, slot: i32) -> Result<Checkpoints> {
        Ok(checkpoints_of(&self.store.look(|session| self.store.records(session, slot))?))
    }
}

impl Group for Mirror {
    fn join(&self, table_list: &str) -> Result<()> {
        self.membership.join(table_list);
        Ok(())
    }

    fn relist(&self, table_list: &str) {
        self.membership.relist(table_list);
    }

    fn leave(&self) {
        self.membership.leave();
    }

    fn serve(&self, time: Duration) -> Result<()> {
        self.membership.serve(time)
    }

    fn ownership(&self, slot: i32) -> Ownership {
        self.membership.ownership(slot)
    }

    fn members(&self) -> Result<Members> {
        self.membership.members()
    }

    fn session(&self) -> Duration {
        SESSION
    }
}
