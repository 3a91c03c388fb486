//! One table, whatever its format, as of its last refresh.

use std::fmt::{self, Display};
use std::time::Duration;

use crate::format::{Format, Version};
use crate::redaction::{Redaction, Rule, Treatment, every_field};
use crate::schema::{Field, Leaf, all_names};
use crate::shape::numbered_by_name;
use crate::shape::{self, Change};
use crate::{
    Choice, ColumnRef, Commit, Error, ErrorKind, Filter, FullChoice, Plan, Ref, Result, Setting, State, Step, View,
};

/// A table's namespace and name. For a folder, its parent's name and its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    /// The namespace, with dots between its levels.
    pub db: String,
    /// The table's name within its namespace.
    pub table: String,
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.db, self.table)
    }
}

/// An Iceberg or Delta table, as it was when it was opened or last [refreshed](Self::refresh).
pub struct Table {
    name: TableName,
    format: Box<dyn Format>,
    /// Names are looked up here before the current schema.
    preferred_names: Vec<Field>,
}

impl Table {
    pub(crate) fn new(name: TableName, format: impl Format + 'static) -> Self {
        Self { name, format: Box::new(format), preferred_names: Vec::new() }
    }

    /// Returns the table's namespace and name.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// The same table under another name. Its catalog still knows it by its own.
    #[doc(hidden)]
    pub fn with_name(self, name: TableName) -> Self {
        Self { name, ..self }
    }

    /// Returns how far the table's metadata had come when it was last read.
    pub fn version(&self) -> Version {
        self.format.version()
    }

    /// Says whether this is the table that had the version `seen`. It is not if it was dropped and created again since.
    pub fn is_same_table(&self, seen: &Version) -> Result<bool> {
        self.format.is_same_table(seen)
    }

    /// Says whether this metadata is older than `seen`. That comes from a lagging listing or replica, and is no
    /// rollback.
    pub fn is_stale(&self, seen: &Version) -> Result<bool> {
        self.format.is_stale(seen)
    }

    /// Says whether the metadata was found by a listing that can also show commits that failed.
    pub fn may_be_uncommitted(&self) -> bool {
        self.format.may_be_uncommitted()
    }

    /// Returns the catalog's own branch that the table is read on, where the catalog has them.
    pub fn branch(&self) -> Option<&str> {
        self.format.branch()
    }

    /// Looks for newer metadata, and says whether there was any. It also says so when the table turns
    /// [stale](Self::is_stale), or ceases to be.
    pub fn refresh(&mut self) -> Result<bool> {
        // A table that was there may be in the middle of being replaced.
        let passing = |error: Error| {
            if error.kind() == ErrorKind::Usage { error.with_kind(ErrorKind::Unavailable) } else { error }
        };
        self.format.refresh().map_err(passing)
    }

    /// Returns the state at a point in history. A point that the table lacks is a usage error.
    pub fn resolve(&self, point: &Ref) -> Result<State> {
        self.format.resolve(&self.without_ancestor(point)?)
    }

    /// Resolves the point where changes start. Unlike with [`resolve`](Self::resolve), that may be an expired commit
    /// whose child is listed.
    pub fn resolve_start(&self, point: &Ref) -> Result<State> {
        match self.without_ancestor(point)? {
            Ref::Commit(id) => self.format.start_at(id),
            other => self.format.resolve(&other),
        }
    }

    /// The same point, with an ancestor named by its commit. That commit may have expired.
    fn without_ancestor(&self, point: &Ref) -> Result<Ref> {
        let Ref::Ancestor(base, count) = point else { return Ok(point.clone()) };
        if let Some(name) = base.name().map(|name| format!("{name}~{count}"))
            && self.format.has_ref(&name)
        {
            return Ok(Ref::Named(name));
        }
        let mut ancestor = self.without_ancestor(base)?;
        for found in 0..*count {
            let parent = self.format.resolve(&ancestor)?.parent.ok_or_else(|| {
                Error::usage(format!(
                    "~{count} goes back too far: that commit has {found} before it. For the state before the first, write `empty`"
                ))
            })?;
            ancestor = Ref::Commit(parent);
        }
        Ok(ancestor)
    }

    /// Adds the identity of its commit to a Delta state that was stored without one, if the log still has it.
    #[doc(hidden)]
    pub fn identify(&self, state: &State) -> Result<State> {
        self.format.identify(state)
    }

    /// Returns the retained commits, newest first.
    pub fn history(&self) -> Result<Vec<Commit>> {
        self.format.history()
    }

    /// Returns the steps that lead from one state to another, each starting where the last one ended.
    pub fn steps(&self, from: &State, to: &State) -> Result<Vec<Step>> {
        self.format.steps(from, to)
    }

    /// Returns the states that were current between two points and were then left behind, as by a rollback, oldest
    /// first.
    pub fn detours(&self, from: &Ref, to: &Ref) -> Vec<State> {
        match (self.without_ancestor(from), self.without_ancestor(to)) {
            (Ok(from), Ok(to)) => self.format.detours(&from, &to),
            _ => Vec::new(),
        }
    }

    /// Returns one step with the net difference between any two states, related or not.
    pub fn diff(&self, from: &State, to: &State) -> Result<Step> {
        self.format.diff(from, to)
    }

    /// Returns the step that loads the rows at `point`. A branch's head is read in the table's current schema.
    pub fn load(&self, point: &Ref) -> Result<Step> {
        self.format.load(&self.without_ancestor(point)?)
    }

    /// Returns how long the table's own settings keep a commit, or `None` where cleanup does not go by them.
    pub fn retention(&self) -> Option<Duration> {
        self.format.retention()
    }

    /// Returns the time from which, by the table's own retention settings, cleanup may take what the step after `state`
    /// needs. It is `None` where nothing is at risk, as at a branch's head or a tag, or where the table does not say.
    pub fn expires_at_ms(&self, state: &State) -> Option<i64> {
        self.format.expires_at_ms(state)
    }

    /// Says whether the table's catalog can hold a tag and commit it safely.
    pub fn can_tag(&self) -> bool {
        self.format.can_tag()
    }

    /// Puts a tag on a snapshot, by a commit that changes nothing else. Does nothing for one that has expired.
    pub fn set_tag(&self, tag: &str, snapshot: i64) -> Result<()> {
        self.format.set_tag(tag, snapshot)
    }

    /// Returns the current schema's identifier fields, which are the default key.
    pub fn identifiers(&self) -> Vec<ColumnRef> {
        let leaves = self.format.identifiers().iter().filter_map(|id| Leaf::by_id(self.format.current_fields(), *id));
        leaves.map(|leaf| ColumnRef::of(&leaf)).collect()
    }

    /// From now on a column's name means what it meant at `point`, if it meant anything then.
    pub fn use_names_at(&mut self, point: &Ref) -> Result<()> {
        let fields = if *point == Ref::Head { None } else { self.format.fields(self.load(point)?.schema_id)? };
        self.preferred_names = fields.filter(|fields| fields != self.format.current_fields()).unwrap_or_default();
        Ok(())
    }

    /// Looks up each of `names`, none of which may repeat.
    pub fn columns(&self, names: &[String]) -> Result<Vec<ColumnRef>> {
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            return Err(Error::usage(format!("the column {name:?} is named twice. Name it once")));
        }
        names.iter().map(|name| self.column(name)).collect()
    }

    /// Looks a column up in the current schema, or else in an earlier one. Dots reach into structs.
    pub fn column(&self, name: &str) -> Result<ColumnRef> {
        let current = self.format.current_fields();
        let listed = Leaf::by_name(&self.preferred_names, name).or_else(|| Leaf::by_name(current, name));
        if let Some(leaf) = listed.map_or_else(|| self.format.other_column(name), |leaf| Ok(Some(leaf)))? {
            return Ok(ColumnRef::of(&leaf));
        }
        let distance = |known: &String| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
        let nearest =
            all_names(current).into_iter().min_by_key(distance).map(|known| format!(" The nearest is {known:?}"));
        Err(Error::usage(format!("the table has no column {name:?}.{}", nearest.unwrap_or_default())))
    }

    /// The rule that excludes or masks a column. Its path may also pass through lists and maps.
    #[doc(hidden)]
    pub fn rule(&self, name: &str, treatment: Treatment) -> Result<Rule> {
        let mut listed = [&self.preferred_names[..], self.format.current_fields()].into_iter().flat_map(every_field);
        let found = listed.find(|field| field.name == name).map_or_else(|| self.column(name), Ok);
        let field = found.map_err(|error| match error.kind() {
            ErrorKind::Usage => error.about(treatment.setting()),
            _ => error,
        })?;
        Ok(Rule { treatment, names: vec![name.into()], fields: vec![field] })
    }

    /// The redaction that begins with `rules` at the current schema. It has no secret yet.
    #[doc(hidden)]
    pub fn redaction(&self, mut rules: Vec<Rule>) -> Result<Redaction> {
        let current = self.format.current_fields();
        let followed_to = self.format.schema_count();
        // A column that is given by an old name may have had a new one when its table was replaced.
        let lost: Vec<&mut Rule> = rules.iter_mut().filter(|rule| !rule.holds_in(current)).collect();
        if !lost.is_empty() {
            let schemas = self.format.schemas_in(0..=followed_to)?;
            lost.into_iter().for_each(|rule| rule.catch_up(&schemas));
        }
        let mut redaction = Redaction { rules, followed_to, ..Redaction::default() };
        redaction.learn(current);
        Ok(redaction)
    }

    /// Takes in the ids and names that a redaction's columns have at `step`. Doing so again changes nothing.
    #[doc(hidden)]
    pub fn follow_redaction(&self, redaction: &mut Redaction, step: &Step) -> Result<()> {
        if redaction.is_empty() {
            return Ok(());
        }
        let trail = self.format.schemas_after(redaction.followed_to, step)?;
        trail.later.iter().for_each(|schema| redaction.learn(schema));
        if trail.count < redaction.followed_to && !redaction.schemas_read.contains(&step.schema_id) {
            let since = self.format.schemas_in(trail.count..=redaction.followed_to)?;
            redaction.learn_earlier_ids(since.iter().rev().chain([&trail.own]));
            redaction.schemas_read.push(step.schema_id);
        }
        redaction.learn_ids(&trail.own);
        redaction.followed_to = redaction.followed_to.max(trail.count);
        Ok(())
    }

    /// Returns the id that a column looked up earlier has now. Only replacing a Delta table changes it.
    pub fn current_id(&self, column: &ColumnRef) -> i32 {
        let successor = column.find(self.format.current_fields()).filter(|_| self.format.renumbers_columns());
        successor.map_or(column.id, |leaf| leaf.field.id)
    }

    /// The `fields` that a schema had when it was looked at earlier, with the ids that they have now.
    #[doc(hidden)]
    pub fn with_current_ids(&self, schema_id: i32, fields: Vec<Field>) -> Result<Vec<Field>> {
        if !self.format.renumbers_columns() {
            return Ok(fields);
        }
        let current = self.format.current_fields();
        let has_kept_ids = fields.iter().any(|field| current.iter().any(|other| other.id == field.id));
        Ok(match self.format.fields(schema_id)? {
            Some(renumbered) => numbered_by_name(&fields, &renumbered),
            None if has_kept_ids => fields,
            None => numbered_by_name(&fields, current),
        })
    }

    /// The schema to read `step` in, for a reader that has come to the schema `so_far` and never goes back.
    #[doc(hidden)]
    pub fn schema_after(&self, so_far: i32, step: &Step) -> i32 {
        self.format.schema_after(so_far, step)
    }

    /// `wanted`, if `step` can be read in that schema as a scan would read its new state. Otherwise the step's own.
    #[doc(hidden)]
    pub fn schema_to_read(&self, wanted: i32, step: &Step) -> i32 {
        self.format.schema_to_read(wanted, step)
    }

    /// Whether a field at any depth was added or renamed between two schemas. True if the table has forgotten either.
    #[doc(hidden)]
    pub fn may_add_names(&self, old: i32, new: i32) -> Result<bool> {
        let (Some(old), Some(new)) = (self.format.fields(old)?, self.format.fields(new)?) else { return Ok(true) };
        Ok(shape::changes(&old, &new)
            .iter()
            .any(|found| matches!(found.change, Change::Added { .. } | Change::Renamed { .. })))
    }

    /// Returns the columns and key that a choice has in one of the table's schemas, by default the current one.
    pub fn view(&self, schema_id: Option<i32>, choice: &Choice) -> Result<View> {
        self.view_full(schema_id, &choice.clone().into())
    }

    /// [`view`](Self::view), with columns excluded or masked.
    #[doc(hidden)]
    pub fn view_full(&self, schema_id: Option<i32>, choice: &FullChoice) -> Result<View> {
        self.format.view(schema_id, choice)
    }

    /// Works out from the table's metadata which files and rows a step must read, for the chosen key, columns and
    /// filter.
    pub fn plan(&self, step: &Step, choice: &Choice) -> Result<Plan> {
        self.plan_full(step, &choice.clone().into())
    }

    /// [`plan`](Self::plan), with columns excluded or masked.
    #[doc(hidden)]
    pub fn plan_full(&self, step: &Step, choice: &FullChoice) -> Result<Plan> {
        let plan = self.format.plan(step, choice).map_err(|error| choice.redaction.conceal_error(error))?;
        plan.view.filter.iter().flat_map(|filter| &filter.missing).try_for_each(|id| self.check_absent(*id))?;
        Ok(plan)
    }

    /// A filter's column is null before it exists. Dropping it, or adding it with a default, would move rows
    /// across the filter with no event to say so.
    fn check_absent(&self, id: i32) -> Result<()> {
        let later = Leaf::by_id(&self.preferred_names, id).or_else(|| Leaf::by_id(self.format.current_fields(), id));
        match later.map(|leaf| leaf.field) {
            None => Err(Filter::dropped()),
            Some(Field { name, default: Some(default), .. }) if !default.is_null() => {
                Err(Error::history_lost(format!(
                    "the filter names the column {name:?}, which was added later, with a default. Start at a commit that has it"
                )).about(Setting::Filter))
            }
            Some(_) => Ok(()),
        }
    }
}
