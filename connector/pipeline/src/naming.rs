//! Names that are made from a table's own: its alias, its topics and its copy.

use std::fmt::{self, Display};
use std::str::FromStr;

use laketail_changelog::TableName;

/// Puts the table's names for `{namespace}` and `{table}`. Braces in those names stay text.
pub fn fill(template: &str, table: &TableName) -> String {
    let pieces: Vec<String> =
        template.split("{namespace}").map(|piece| piece.replace("{table}", &table.table)).collect();
    pieces.join(&table.db)
}

/// The error says what to write instead.
pub fn check_template(template: &str) -> Result<(), String> {
    if template.contains("${") {
        return Err("write {namespace} or {table}, with no $ before it".into());
    }
    if fill(template, &TableName { db: "a".into(), table: "b".into() }).contains(['{', '}']) {
        return Err("the only words in braces are {namespace} and {table}".into());
    }
    Ok(())
}

/// The name that a table goes by in place of its own. Both parts are templates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias(TableName);

impl Alias {
    pub fn of(&self, table: &TableName) -> TableName {
        TableName { db: fill(&self.0.db, table), table: fill(&self.0.table, table) }
    }

    /// Whether it is the same for every table.
    pub fn is_fixed(&self) -> bool {
        !self.to_string().contains('{')
    }
}

impl Display for Alias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Alias {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        check_template(text)?;
        if text.contains('*') {
            return Err("a name has no *. For the name of each table that a pattern matches, write {table}".into());
        }
        let has_gap = text.split('.').any(|part| part.trim().is_empty());
        match text.rsplit_once('.') {
            Some((db, table)) if !has_gap && !text.contains(char::is_control) => {
                Ok(Self(TableName { db: db.into(), table: table.into() }))
            }
            _ => Err("write NAMESPACE.TABLE, such as eu.orders".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_a_namespace_and_a_table() {
        let own = TableName { db: "shop.{table}".into(), table: "orders.v2".into() };
        for (alias, db, table) in [
            (" eu.orders\r\n", "eu", "orders"),
            ("main.eu.orders", "main.eu", "orders"),
            ("{namespace}_eu.{table}", "shop.{table}_eu", "orders.v2"),
        ] {
            assert_eq!(alias.parse::<Alias>().unwrap().of(&own), TableName { db: db.into(), table: table.into() });
        }
        for wrong in ["orders", "eu.", ".orders", "a..b", "eu.*", "eu.{tabel}", "eu.${table}", "e\nu.orders"] {
            assert!(wrong.parse::<Alias>().is_err(), "{wrong}");
        }
    }
}
