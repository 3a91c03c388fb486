//! The schemas that a metadata file lists.
//!
//! Each change of a column adds a whole schema, so they are nearly alike. Each distinct top-level field is parsed
//! once, and a schema is put together only when it is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::types::parse_field;
use crate::error::{Flaw, flaw};
use crate::schema::Field;

/// A schema in the file's own shape.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StoredSchema<'a> {
    schema_id: Option<i32>,
    /// They are a set, which writers list in any order.
    identifier_field_ids: Option<BTreeSet<i32>>,
    #[serde(borrow)]
    fields: Option<Vec<&'a RawValue>>,
}

impl StoredSchema<'_> {
    pub fn id(&self) -> i32 {
        self.schema_id.unwrap_or(0)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Schemas {
    distinct: Vec<Field>,
    by_id: BTreeMap<i32, Listed>,
}

#[derive(Debug)]
struct Listed {
    /// Indexes into the distinct fields.
    members: Vec<u32>,
    identifiers: Vec<i32>,
    fields: OnceLock<Vec<Field>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Schema<'a> {
    pub fields: &'a [Field],
    pub identifiers: &'a [i32],
}

impl Schemas {
    /// Of two with the same id, the later one counts.
    pub(super) fn parse<'a>(stored: impl Iterator<Item = StoredSchema<'a>>) -> Result<Self, Flaw> {
        let mut schemas = Self::default();
        let mut by_text: HashMap<&str, u32> = HashMap::default();
        for schema in stored {
            let id = schema.id();
            let Some(fields) = schema.fields else { return flaw("a struct has no fields") };
            let mut members = Vec::with_capacity(fields.len());
            for text in fields.into_iter().map(RawValue::get) {
                let next = u32::try_from(schemas.distinct.len())?;
                let index = *by_text.entry(text).or_insert(next);
                if index == next {
                    schemas.distinct.push(parse_field(&serde_json::from_str(text)?, 0)?);
                }
                members.push(index);
            }
            let identifiers = schema.identifier_field_ids.into_iter().flatten().collect();
            schemas.by_id.insert(id, Listed { members, identifiers, fields: OnceLock::new() });
        }
        Ok(schemas)
    }

    pub fn contains(&self, id: i32) -> bool {
        self.by_id.contains_key(&id)
    }

    /// Ascending.
    pub fn ids(&self) -> impl Iterator<Item = i32> {
        self.by_id.keys().copied()
    }

    pub fn get(&self, id: i32) -> Option<Schema<'_>> {
        Some(self.assemble(self.by_id.get(&id)?))
    }

    /// For an id that is known to be listed.
    pub(super) fn listed(&self, id: i32) -> Schema<'_> {
        self.assemble(&self.by_id[&id])
    }

    /// The schema with the highest id among those that have a `wanted` top-level field.
    pub fn latest_with(&self, wanted: impl Fn(&Field) -> bool) -> Option<Schema<'_>> {
        let is_wanted: Vec<bool> = self.distinct.iter().map(wanted).collect();
        let has_one = |listed: &&Listed| listed.members.iter().any(|index| is_wanted[*index as usize]);
        Some(self.assemble(self.by_id.values().rev().find(has_one)?))
    }

    /// The top-level fields of all the schemas, oldest first, with only the first and last mention of each.
    pub fn all_fields(&self) -> Vec<&Field> {
        let mentions = || self.by_id.values().flat_map(|listed| &listed.members).map(|index| *index as usize);
        let mut totals = vec![0; self.distinct.len()];
        for index in mentions() {
            totals[index] += 1;
        }
        let mut seen = vec![0; self.distinct.len()];
        let mut fields = Vec::new();
        for index in mentions() {
            seen[index] += 1;
            if seen[index] == 1 || seen[index] == totals[index] {
                fields.push(&self.distinct[index]);
            }
        }
        fields
    }

    fn assemble<'a>(&'a self, listed: &'a Listed) -> Schema<'a> {
        let gather = || listed.members.iter().map(|index| self.distinct[*index as usize].clone()).collect();
        Schema { fields: listed.fields.get_or_init(gather), identifiers: &listed.identifiers }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A schema for each list of names. A field's id is its name's length.
    fn schemas(names: &[&[&str]]) -> Schemas {
        let field = |name: &&str| json!({"id": name.len(), "name": name, "type": "long"});
        let schema = |(id, names): (usize, &&[&str])| {
            let fields = Value::from_iter(names.iter().map(field));
            json!({"schema-id": id, "fields": fields})
        };
        let text = Value::from_iter(names.iter().enumerate().map(schema)).to_string();
        Schemas::parse(serde_json::from_str::<Vec<StoredSchema>>(&text).unwrap().into_iter()).unwrap()
    }

    fn names<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<&'a str> {
        fields.into_iter().map(|field| &*field.name).collect()
    }

    #[test]
    fn a_field_is_parsed_once_and_a_schema_is_put_together_on_demand() {
        let schemas = schemas(&[&["a"], &["a", "bb"], &["bb", "a", "ccc"], &["a", "ccc"]]);
        assert_eq!(names(&schemas.distinct), ["a", "bb", "ccc"]);
        assert_eq!(names(schemas.all_fields()), ["a", "bb", "bb", "ccc", "a", "ccc"]);
        assert_eq!(names(schemas.latest_with(|field| field.id == 2).unwrap().fields), ["bb", "a", "ccc"]);
        assert_eq!(schemas.by_id.values().filter(|listed| listed.fields.get().is_some()).count(), 1);
    }
}
