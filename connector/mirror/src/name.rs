//! The names of copies.

use std::fmt::{self, Display};

use laketail_changelog::TableName;
use laketail_pipeline::naming::{check_template, fill};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// A table in the database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    /// `None` is the connection's own.
    pub schema: Option<String>,
    pub table: String,
}

impl Name {
    pub fn new(schema: &str, table: impl Into<String>) -> Self {
        Self { schema: Some(schema.into()), table: table.into() }
    }

    /// Another table in the same schema.
    pub fn beside(&self, table: impl Into<String>) -> Self {
        Self { schema: self.schema.clone(), table: table.into() }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

/// Where one table's rows go.
#[derive(Clone, Default, PartialEq)]
pub struct CopyOptions {
    template: Option<String>,
}

impl CopyOptions {
    /// The error says what is wrong with it.
    pub fn set_template(&mut self, template: &str) -> Result<(), String> {
        check_template(template)?;
        if template.split('.').count() > 2 || template.split('.').any(str::is_empty) {
            return Err("write TABLE or SCHEMA.TABLE".into());
        }
        self.template = Some(template.into());
        Ok(())
    }

    /// Only the template's own dot parts a schema from a table. Those in the table's name are text.
    pub fn name_of(&self, table: &TableName) -> Name {
        let template = self.template.as_deref().unwrap_or("{namespace}.{table}");
        match template.split_once('.') {
            Some((schema, name)) => Name::new(&fill(schema, table), fill(name, table)),
            None => Name { schema: None, table: fill(template, table) },
        }
    }
}

/// Stored names and slots go by it, so it cannot change.
pub fn hash_of(parts: &[&str]) -> u64 {
    XxHash64::oneshot(0, parts.join("\0").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_fill_a_template_are_text() {
        let table = TableName { db: "a.{table}".into(), table: "b.{namespace}".into() };
        let mut options = CopyOptions::default();
        assert_eq!(options.name_of(&table), Name::new("a.{table}", "b.{namespace}"));
        options.set_template("raw_{table}").unwrap();
        assert_eq!(options.name_of(&table), Name { schema: None, table: "raw_b.{namespace}".into() });
        for wrong in ["{tabel}", "a.b.c", ".b", ""] {
            assert!(options.set_template(wrong).is_err(), "{wrong}");
        }
    }
}
