//! The settings of a pipeline that do not depend on its destination. The program fills them in.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use laketail_changelog::redaction::{Redaction, Secret, Treatment};
use laketail_changelog::shape::Compared;
use laketail_changelog::{Catalog, Choice, Filter, FullChoice, Ref, Table, TableName};

use crate::error::{Error, Result};
use crate::naming::Alias;

/// What the whole process may use. `None` leaves the choice to [`Budget`](crate::budget::Budget).
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub memory: Option<usize>,
    pub spill_dir: Option<PathBuf>,
    pub threads: Option<usize>,
}

/// Where a table is, and which of its columns and rows are read. It has no `Debug`, since properties hold secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ReadOptions {
    pub catalog: Option<String>,
    pub catalog_name: Option<String>,
    /// Of two with one key, the later counts.
    pub properties: Vec<(String, String)>,
    pub alias: Option<Alias>,
    /// Empty means the table's identifier fields.
    pub key: Vec<String>,
    /// Empty means all of them.
    pub columns: Vec<String>,
    pub exclude_columns: Vec<String>,
    /// Each column is named once.
    pub masks: Vec<(String, Treatment)>,
    pub mask_secret: Option<String>,
    pub filter: Option<String>,
    pub ignore_changes: Vec<String>,
    pub when_changed: Vec<String>,
    pub read_rewrites: bool,
}

impl ReadOptions {
    /// `base`, with these properties and joined to the catalog if one is named.
    pub fn connect(&self, base: &Catalog) -> Result<Catalog> {
        let properties = self.properties.iter().cloned().collect();
        Ok(base.connect(self.catalog.as_deref(), self.catalog_name.as_deref(), &properties)?)
    }

    /// What the table that is called `own` goes by.
    pub fn name_of(&self, own: &TableName) -> TableName {
        self.alias.as_ref().map_or_else(|| own.clone(), |alias| alias.of(own))
    }

    /// Opens a table under the name that it goes by.
    pub fn open(&self, catalog: &Catalog, location: &str, branch: Option<&str>) -> Result<Table> {
        let table = catalog.open_on(location, branch)?;
        let name = self.name_of(table.name());
        Ok(table.with_name(name))
    }

    pub fn choice(&self, table: &Table) -> Result<Choice> {
        let find = |names: &[String]| (!names.is_empty()).then(|| table.columns(names)).transpose();
        Ok(Choice { key: find(&self.key)?, columns: find(&self.columns)?, filter: self.filter(table)? })
    }

    /// For a reader with no checkpoint.
    pub fn full_choice(&self, table: &Table) -> Result<FullChoice> {
        Ok(FullChoice { redaction: self.redaction(table)?, ..self.choice(table)?.into() })
    }

    pub fn redaction(&self, table: &Table) -> Result<Redaction> {
        let rules = self.redacted().map(|(name, treatment)| table.rule(name, treatment));
        Ok(Redaction { secret: self.secret(), ..table.redaction(rules.collect::<Result<_, _>>()?)? })
    }

    /// Each column that is excluded or masked.
    pub fn redacted(&self) -> impl Iterator<Item = (&str, Treatment)> {
        let excluded = self.exclude_columns.iter().map(|name| (&**name, Treatment::Exclude));
        excluded.chain(self.masks.iter().map(|(name, treatment)| (&**name, *treatment)))
    }

    /// What an editor adds to a file is no part of it, and an empty one is none.
    pub fn secret(&self) -> Option<Secret> {
        let text = self.mask_secret.as_ref()?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        (!text.is_empty()).then(|| Secret::new(text))
    }

    /// `None` if no column is hashed. Fails if one is, and there is no secret.
    pub fn secret_fingerprint(&self) -> Result<Option<String>> {
        let Some((name, _)) = self.redacted().find(|(_, treatment)| *treatment == Treatment::Hash) else {
            return Ok(None);
        };
        let missing =
            || Error::usage(format!("the column {name:?} is hashed, and that needs a secret. Give --mask-secret"));
        Ok(Some(self.secret().ok_or_else(missing)?.fingerprint()))
    }

    pub fn compared(&self, table: &Table) -> Result<Compared> {
        match (&self.ignore_changes[..], &self.when_changed[..]) {
            ([], []) => Ok(Compared::All),
            (ignored, []) => Ok(Compared::AllBut(table.columns(ignored)?)),
            ([], watched) => Ok(Compared::Only(table.columns(watched)?)),
            _ => Err(Error::usage("--ignore-changes and --when-changed are opposites. Give one of them")),
        }
    }

    pub fn filter(&self, table: &Table) -> Result<Option<Filter>> {
        Ok(self.filter.as_deref().map(|text| Filter::parse(text, |name| table.column(name))).transpose()?)
    }
}

/// How a table is followed.
#[derive(Clone, PartialEq)]
pub struct TableOptions {
    pub read: ReadOptions,
    pub branch: Option<String>,
    /// The tables that a pattern leaves out, as patterns.
    pub exclude: Vec<String>,
    /// Whether a table that does not exist is waited for.
    pub wait: bool,
    /// `None` is a load.
    pub start: Option<Start>,
    pub poll: Duration,
    pub on_lost_history: OnLostHistory,
    /// `None` goes on too, but notices a change only at the commit after it.
    pub on_schema_change: Option<OnSchemaChange>,
    pub settle: Option<Duration>,
    /// `None` is one.
    pub shards: Option<u32>,
    pub trust_listing: bool,
    pub pin: bool,
    pub pin_interval: Duration,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self {
            read: ReadOptions::default(),
            branch: None,
            exclude: Vec::new(),
            wait: false,
            start: None,
            poll: Duration::from_secs(1),
            on_lost_history: OnLostHistory::Stop,
            on_schema_change: None,
            settle: None,
            shards: None,
            trust_listing: false,
            pin: false,
            pin_interval: Duration::from_secs(60),
        }
    }
}

impl TableOptions {
    pub fn start(&self) -> &Start {
        self.start.as_ref().unwrap_or(&Start::Load)
    }

    pub fn head(&self) -> Ref {
        self.branch.clone().map_or(Ref::Head, Ref::Named)
    }
}

/// Where a table with no checkpoint begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Load,
    Latest,
    Earliest,
    After(Ref),
}

impl FromStr for Start {
    type Err = laketail_changelog::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "load" => Self::Load,
            "latest" => Self::Latest,
            "earliest" => Self::Earliest,
            other => Self::After(other.parse()?),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnLostHistory {
    Stop,
    Reload,
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSchemaChange {
    Continue,
    Stop,
    Resend,
}

/// A table, or a pattern that stands for many. `O` is the destination's settings for it.
#[derive(Clone)]
pub struct Entry<O> {
    pub table: String,
    pub options: TableOptions,
    pub target: O,
}

impl<O> Entry<O> {
    pub fn is_pattern(&self) -> bool {
        self.table.contains('*')
    }
}
