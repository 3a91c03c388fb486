//! The config file. Every mistake is reported with its line.

use std::io::Read;
use std::path::Path;

use laketail_kafka::config::TopicOptions;
use laketail_mirror::CopyOptions;
use laketail_pipeline::config::{ReadOptions, TableOptions};
use laketail_pipeline::{Error, Result};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use crate::settings::{Layer, ProcessOptions, Settings, Value, WorkerOptions};

const LARGEST_FILE: usize = 1 << 20;

pub struct File {
    pub top: Layer,
    pub tables: Vec<(String, Layer)>,
}

pub fn read(path: &Path) -> Result<File> {
    let mut bytes = Vec::new();
    // A pipe or a device has no size to ask for.
    let reading = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
    reading.map_err(|error| Error::usage(error).with_advice("Check the path after --config"))?;
    if bytes.len() > LARGEST_FILE {
        let cause = format!("it is larger than {} MiB, the limit for a config file", LARGEST_FILE >> 20);
        return Err(Error::usage(cause).with_advice("Check the path after --config, or list tables by a pattern"));
    }
    parse(&decode(&bytes)?, &|name| std::env::var(name).ok())
}

/// Windows editors add a byte-order mark, or save as UTF-16.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(Error::usage(format!("line {line}: this is not {}. Save the file as UTF-8", encoding.name())));
    }
    Ok(text.into())
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

fn parse(text: &str, environment: Environment) -> Result<File> {
    let parser = Parser { text, environment, keys: all_keys() };
    // The line itself is not shown, since it may hold a secret.
    let document = DeTable::parse(text).map_err(|error| {
        parser.at(
            error.span().map_or(0, |span| span.start),
            format!("this is not valid TOML: {}", error.message().trim()),
        )
    })?;
    let mut file = File { top: Layer::default(), tables: Vec::new() };
    for (key, value) in document.get_ref() {
        match (&**key.get_ref(), value.get_ref()) {
            ("tables", DeValue::Array(tables)) => {
                file.tables = tables.iter().map(|table| parser.table(table)).collect::<Result<_>>()?;
            }
            ("tables" | "table", _) => {
                return Err(parser.at(key.span().start, "start each table with [[tables]], then table = \"NAME\""));
            }
            _ => parser.setting(key, value, true, &mut file.top)?,
        }
    }
    if file.tables.is_empty() {
        return Err(Error::usage("it lists no table. Add [[tables]], then table = \"NAME\""));
    }
    Ok(file)
}

/// A setting, whichever struct it fills.
struct Key {
    name: &'static str,
    is_for_tables: bool,
    check: Check,
}

type Check = Box<dyn Fn(&Value) -> Result<(), String>>;

fn keys_of<T: Settings>(is_for_tables: bool) -> impl Iterator<Item = Key> {
    T::ALL.iter().map(move |setting| Key {
        name: setting.key,
        is_for_tables,
        check: Box::new(|value| setting.check(value)),
    })
}

fn all_keys() -> Vec<Key> {
    let for_targets = keys_of::<TopicOptions>(true).chain(keys_of::<CopyOptions>(true));
    let for_tables = keys_of::<ReadOptions>(true).chain(keys_of::<TableOptions>(true)).chain(for_targets);
    for_tables.chain(keys_of::<WorkerOptions>(false)).chain(keys_of::<ProcessOptions>(false)).collect()
}

struct Parser<'a> {
    text: &'a str,
    environment: Environment<'a>,
    keys: Vec<Key>,
}

impl Parser<'_> {
    fn at(&self, offset: usize, cause: impl std::fmt::Display) -> Error {
        Error::usage(cause).about(format!("line {}", line_at(self.text.as_bytes(), offset)))
    }

    fn table(&self, table: &Spanned<DeValue>) -> Result<(String, Layer)> {
        let (mut name, mut layer) = (None, Layer::default());
        match table.get_ref() {
            DeValue::Table(settings) => {
                for (key, value) in settings {
                    match &**key.get_ref() {
                        "table" => name = Some(self.scalar(value)?),
                        _ => self.setting(key, value, false, &mut layer)?,
                    }
                }
            }
            _ => name = Some(self.scalar(table)?),
        }
        let name = name.filter(|name| !name.is_empty());
        Ok((name.ok_or_else(|| self.at(table.span().start, "this table has no name. Add table = \"NAME\""))?, layer))
    }

    fn setting(
        &self,
        key: &Spanned<DeString>,
        value: &Spanned<DeValue>,
        at_top: bool,
        layer: &mut Layer,
    ) -> Result<()> {
        let name: &str = key.get_ref();
        let here = |cause: String| self.at(key.span().start, cause);
        let singular = if name == "properties" { "property" } else { name };
        let Some(known) = self.keys.iter().find(|known| known.name == singular) else {
            return Err(here(format!("{name:?} is not a setting. Did you mean {:?}?", self.nearest(name, at_top))));
        };
        if !at_top && !known.is_for_tables {
            return Err(here(format!("{name} is for the whole pipeline. Move it to the top, above every [[tables]]")));
        }
        let value = self.value(value)?;
        (known.check)(&value).map_err(|cause| here(format!("{name}: {cause}")))?;
        layer.0.push((known.name, value));
        Ok(())
    }

    fn nearest(&self, name: &str, at_top: bool) -> &'static str {
        let name = name.to_lowercase().replace('-', "_");
        let settings = self.keys.iter().map(|key| if key.name == "property" { "properties" } else { key.name });
        let known = settings.chain([if at_top { "tables" } else { "table" }]);
        known.min_by_key(|key| strsim::damerau_levenshtein(key, &name)).unwrap_or_default()
    }

    fn value(&self, value: &Spanned<DeValue>) -> Result<Value> {
        let entry = |(key, inner): (&Spanned<DeString>, _)| Ok((key.get_ref().to_string(), self.value(inner)?));
        Ok(match value.get_ref() {
            DeValue::Table(section) => Value::Section(section.iter().map(entry).collect::<Result<_>>()?),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.scalar(item)).collect::<Result<_>>()?),
            _ => Value::Text(self.scalar(value)?),
        })
    }

    fn scalar(&self, value: &Spanned<DeValue>) -> Result<String> {
        let text = match value.get_ref() {
            DeValue::String(text) => self.expand(text),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|n| n.to_string())
                .map_err(|error| error.to_string()),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(switch) => Ok(switch.to_string()),
            DeValue::Datetime(time) => Ok(time.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => Err("write one plain value here".into()),
        };
        text.map_err(|cause| self.at(value.span().start, cause))
    }

    /// Replaces each `${VAR}`. `$${` is a plain `${`.
    fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            expanded.push_str(before);
            text = rest;
            if before.ends_with('$') {
                expanded.push('{');
                continue;
            }
            let (name, rest) = rest.split_once('}').ok_or("a ${ has no closing }. For a plain ${, write $${")?;
            expanded += &(self.environment)(name).ok_or(format!("the environment variable {name} is not set"))?;
            text = rest;
        }
        Ok(expanded + text)
    }
}

#[cfg(test)]
mod tests {
    use laketail_changelog::Ref;
    use laketail_pipeline::config::Start;

    use super::*;
    use crate::settings::fill;

    fn parsed(text: &str) -> Result<File> {
        parse(&decode(text.as_bytes())?, &|name| (name == "SECRET").then(|| "a\n${b}".into()))
    }

    #[test]
    fn a_file_is_taken_as_people_save_it() {
        let text = "\u{feff}brokers = ['a:1', 'b:2']\r\nkey = 'id'\r\n[kafka]\r\nsasl.password = '${SECRET}$${x}'\r\n\
                    [[tables]]\r\ntable = 'a.b'\r\nkey = ['x', 'y']\r\npoll = '2 seconds'\r\nstart = 12\r\n";
        let File { top, tables } = parsed(text).unwrap();
        let kafka = fill::<WorkerOptions>(&[&top]).unwrap().kafka;
        assert_eq!(kafka.brokers.unwrap(), "a:1,b:2");
        assert_eq!(kafka.options, [("sasl.password".into(), "a\n${b}${x}".into())]);
        assert_eq!(fill::<ReadOptions>(&[&top]).unwrap().key, ["id"]);
        let layers = [&top, &tables[0].1];
        assert_eq!(fill::<ReadOptions>(&layers).unwrap().key, ["x", "y"]);
        let table: TableOptions = fill(&layers).unwrap();
        assert_eq!((table.poll.as_secs(), table.start), (2, Some(Start::After(Ref::Commit(12)))));
    }

    #[test]
    fn a_file_with_no_end_is_refused() {
        let said = read(Path::new("/dev/zero")).err().unwrap().to_string();
        assert!(said.contains("larger than 1 MiB"), "{said}");
    }

    #[test]
    fn a_mistake_is_given_with_its_line_and_its_fix() {
        for (text, wanted) in [
            ("\nbrokres = 'a'", "line 2: \"brokres\" is not a setting. Did you mean \"brokers\"?"),
            ("spill-dir = 'a'", "Did you mean \"spill_dir\"?"),
            ("[[tables]]\ntabel = 'a'", "line 2: \"tabel\" is not a setting. Did you mean \"table\"?"),
            ("[[tables]]\ntable = 'a'\nmemory = '1GB'", "line 3: memory is for the whole pipeline"),
            ("\n\npoll = 5", "line 3: poll: write a time"),
            ("once = 'maybe'", "line 1: once: write true or false"),
            ("format = 'jsno'", "line 1: format: write one of: json"),
            ("topic = ['a', 'b']", "line 1: topic: write one value"),
            ("[topic]\na = 1", "line 1: topic: write one plain value"),
            ("name = '${UNSET}'", "line 1: the environment variable UNSET is not set"),
            ("[tables]\ntable = 'a'", "line 1: start each table with [[tables]]"),
            ("name = 'a'\nname = 'b'", "line 2: this is not valid TOML"),
            ("name = 'a'", "it lists no table"),
        ] {
            let said = parsed(text).err().unwrap().to_string();
            assert!(said.contains(wanted), "{text:?} gave {said:?}");
        }
    }
}
