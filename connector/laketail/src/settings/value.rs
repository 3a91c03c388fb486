//! A setting's value before it has a type. Each error says what to write instead.

use std::path::PathBuf;

#[derive(Clone)]
pub enum Value {
    Text(String),
    /// From the command line, where a path need not be UTF-8.
    Path(PathBuf),
    List(Vec<String>),
    /// A table of the config file.
    Section(Vec<(String, Value)>),
}

const NOT_PLAIN: &str = "write one plain value here";

impl Value {
    /// One text counts as a list of one.
    pub fn list(&self) -> Result<&[String], String> {
        match self {
            Self::Text(text) => Ok(std::slice::from_ref(text)),
            Self::List(items) => Ok(items),
            Self::Path(_) | Self::Section(_) => Err(NOT_PLAIN.into()),
        }
    }

    pub fn text(&self) -> Result<&str, String> {
        match self.list()? {
            [only] => Ok(only),
            _ => Err("write one value, not a list".into()),
        }
    }

    pub fn path(&self) -> Result<PathBuf, String> {
        match self {
            Self::Path(path) => Ok(path.clone()),
            _ if self.text()?.is_empty() => Err("write a path".into()),
            _ => Ok(self.text()?.into()),
        }
    }

    pub fn switch(&self) -> Result<bool, String> {
        self.text()?.parse().map_err(|_| "write true or false".into())
    }

    /// `names` and `choices` are in the same order.
    pub fn choice<T: Copy, const N: usize>(&self, names: [&str; N], choices: [T; N]) -> Result<T, String> {
        let text = self.text()?;
        let index = names.iter().position(|name| *name == text);
        index.map(|index| choices[index]).ok_or_else(|| format!("write one of: {}", names.join(", ")))
    }

    /// Columns' names, in a list or with commas between.
    pub fn names(&self) -> Result<Vec<String>, String> {
        let names = self.list()?.iter().flat_map(|item| item.split(','));
        let names: Vec<String> = names.map(|name| name.trim().into()).collect();
        if names.iter().any(String::is_empty) { Err("a column's name is empty".into()) } else { Ok(names) }
    }

    /// Patterns of tables, in a list or with commas or line ends between.
    pub fn patterns(&self) -> Result<Vec<String>, String> {
        let patterns = self.list()?.iter().flat_map(|item| item.split([',', '\n'])).map(str::trim);
        Ok(patterns.filter(|pattern| !pattern.is_empty()).map(String::from).collect())
    }

    /// A section, or texts such as `KEY=VALUE`. A wrong one is not repeated, since it may be a secret.
    pub fn pairs(&self, flag: &str, section: &str) -> Result<Vec<(String, String)>, String> {
        if let Self::Section(entries) = self {
            return flatten("", entries);
        }
        let pair = |text: &String| match text.split_once('=') {
            Some((key, value)) => Ok((key.trim().into(), value.into())),
            None => Err(format!(
                "a --{flag} has no '='. Write --{flag} KEY=VALUE, or in a config file write [{section}], then one \
                 \"KEY\" = \"VALUE\" a line"
            )),
        };
        self.list()?.iter().filter(|text| !text.is_empty()).map(pair).collect()
    }
}

/// Without quotes, TOML reads `security.protocol` as a section in a section.
fn flatten(prefix: &str, entries: &[(String, Value)]) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    for (key, value) in entries {
        let key = format!("{prefix}{}", key.trim());
        match value {
            Value::Text(text) => pairs.push((key, text.clone())),
            Value::Section(inner) => pairs.extend(flatten(&format!("{key}."), inner)?),
            Value::Path(_) | Value::List(_) => return Err(format!("{key}: {NOT_PLAIN}")),
        }
    }
    Ok(pairs)
}
