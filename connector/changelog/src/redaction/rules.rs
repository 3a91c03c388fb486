//! How an excluded or masked column is found again in each schema.
//!
//! A rule holds for every field that has one of its ids or one of its names. The id outlasts a rename. The name outlasts
//! a column that is dropped and added again, and a table that is replaced. Each finding adds to both, so any chain of
//! such changes is followed, forwards or back.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::fields::{Treatment, every_field, treated};
use super::secret::Secret;
use crate::schema::Field;
use crate::{ColumnRef, Error, Result};

/// The columns that a reader excludes or masks. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Redaction {
    pub rules: Vec<Rule>,
    /// How far the table's schemas have been followed, in its format's own count. Only later ones add names, so a name
    /// that the column gave up before its rule was made stays free.
    pub followed_to: i64,
    /// The ids of the schemas that need no search back from there, since a step has been read in each.
    pub schemas_read: Vec<i32>,
    /// Only reading a hashed column's values needs it.
    pub secret: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub treatment: Treatment,
    /// The paths that the column has had.
    pub names: Vec<String>,
    /// The fields that it has been, each as it was last seen.
    pub fields: Vec<ColumnRef>,
}

impl Rule {
    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub fn has_id(&self, id: i32) -> bool {
        self.fields.iter().any(|field| field.id == id)
    }

    /// Makes it hold wherever `other` does too.
    pub fn absorb(&mut self, other: &Self) {
        other.names.iter().for_each(|name| self.add_name(name));
        other.fields.iter().for_each(|field| self.add_field(field));
    }

    pub(crate) fn holds_in(&self, schema: &[Field]) -> bool {
        !self.find(&every_field(schema)).is_empty()
    }

    /// Follows it from the last of `schemas` that has one of its names. They are oldest first.
    pub(crate) fn catch_up(&mut self, schemas: &[Vec<Field>]) {
        let is_named = |schema: &Vec<Field>| every_field(schema).iter().any(|field| self.has_name(&field.name));
        let Some(first) = schemas.iter().rposition(is_named) else { return };
        for schema in &schemas[first..] {
            self.find(&every_field(schema)).into_iter().for_each(|field| self.add(field));
        }
    }

    fn add(&mut self, field: &ColumnRef) {
        self.add_field(field);
        self.add_name(&field.name);
    }

    fn add_name(&mut self, name: &str) {
        if !self.has_name(name) {
            self.names.push(name.into());
        }
    }

    fn add_field(&mut self, field: &ColumnRef) {
        match self.fields.iter_mut().find(|known| known.id == field.id) {
            Some(known) => field.clone_into(known),
            None => self.fields.push(field.clone()),
        }
    }

    /// Delta's names are the same in any case, and a rebuild can change it. So another case stands in for a missing name.
    fn find<'a>(&self, all: &'a [ColumnRef]) -> Vec<&'a ColumnRef> {
        let is_found = |name: &String| all.iter().any(|field| field.name == *name);
        let missing: Vec<String> =
            self.names.iter().filter(|name| !is_found(name)).map(|name| name.to_lowercase()).collect();
        let stands_in = |field: &ColumnRef| !missing.is_empty() && missing.contains(&field.name.to_lowercase());
        all.iter().filter(|field| self.has_id(field.id) || self.has_name(&field.name) || stands_in(field)).collect()
    }
}

impl Redaction {
    pub(crate) const NONE: Self = Self { rules: Vec::new(), followed_to: 0, schemas_read: Vec::new(), secret: None };

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// `chosen` are some of the fields of `schema`, whole or in part.
    pub(crate) fn apply(&self, schema: &[Field], chosen: &[Field]) -> Vec<Field> {
        if self.is_empty() {
            return chosen.to_vec();
        }
        let found = self.find(schema).into_iter();
        let treatments: HashMap<_, _> = found.map(|(rule, field)| (field.id, self.rules[rule].treatment)).collect();
        treated(chosen, &treatments)
    }

    /// Refuses a column that had a member to exclude or mask, and is now text or the like, which may hold it still.
    /// `fields` are as [`apply`](Self::apply) gives them.
    pub(crate) fn check_reachable(&self, fields: &[Field], prefix: &str) -> Result<()> {
        for field in fields.iter().filter(|field| field.mask.is_none() && !self.is_empty()) {
            let inside = format!("{prefix}{}.", field.name);
            if !field.ty.members().is_empty() {
                self.check_reachable(field.ty.members(), &inside)?;
                continue;
            }
            // A name with a dot in it may also be a neighbour's own.
            let is_neighbour = |name: &String| fields.iter().any(|other| *name == format!("{prefix}{}", other.name));
            for rule in &self.rules {
                if let Some(name) = rule.names.iter().find(|name| name.starts_with(&inside) && !is_neighbour(name)) {
                    return Err(Error::usage(format!(
                        "the column \"{prefix}{}\" is a {} here, so {name:?} cannot be found in it. Name the whole \
                         column too",
                        field.name, field.ty
                    ))
                    .about(rule.treatment.setting()));
                }
            }
        }
        Ok(())
    }

    /// Takes in the ids of its columns in `schema`.
    pub(crate) fn learn_ids(&mut self, schema: &[Field]) {
        for (rule, field) in self.find(schema) {
            self.rules[rule].add_field(&field);
        }
    }

    /// Takes in their names too.
    pub(crate) fn learn(&mut self, schema: &[Field]) {
        for (rule, field) in self.find(schema) {
            self.rules[rule].add(&field);
        }
    }

    /// Takes in the ids that its columns had in earlier schemas, which come newest first. Their names lead from one id
    /// to the next, and are not kept.
    pub(crate) fn learn_earlier_ids<'a>(&mut self, schemas: impl Iterator<Item = &'a Vec<Field>>) {
        let mut traced = self.clone();
        schemas.for_each(|schema| traced.learn(schema));
        for (rule, traced) in self.rules.iter_mut().zip(traced.rules) {
            // Those that it knows come first, and keep the types that they were last read in.
            rule.fields.extend(traced.fields.into_iter().skip(rule.fields.len()));
        }
    }

    /// Each field that a rule holds for, with that rule's index. An id outweighs a name, and then the stricter rule wins.
    fn find(&self, schema: &[Field]) -> Vec<(usize, ColumnRef)> {
        let all = every_field(schema);
        let mut found = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            found.extend(rule.find(&all).into_iter().map(|field| (index, field.clone())));
        }
        found.sort_by_key(|(index, field)| {
            let rule = &self.rules[*index];
            (field.id, Reverse((rule.has_id(field.id), rule.treatment)))
        });
        found.dedup_by_key(|(_, field)| field.id);
        found
    }
}
