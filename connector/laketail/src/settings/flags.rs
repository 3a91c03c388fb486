//! A struct's settings as flags of a command.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use laketail_pipeline::Result;

use super::setting::{Layer, Setting, Settings, Shape, fill};
use super::value::Value;

/// The settings of `T` that flags and variables gave.
pub struct Flags<T> {
    pub given: Layer,
    settings: PhantomData<T>,
}

impl<T: Settings> Flags<T> {
    /// For a command that has no config file.
    pub fn filled(&self) -> Result<T> {
        fill(&[&self.given])
    }
}

impl<T: Settings> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        command.args(T::ALL.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Settings> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = T::ALL.iter().filter_map(|setting| Some((setting.key, value_of(setting, matches)?)));
        Ok(Self { given: Layer(given.collect()), settings: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn flag<T: Settings>(setting: &'static Setting<T>) -> Arg {
    let flag = Arg::new(setting.key).long(setting.key.replace('_', "-")).help(setting.help);
    let checked = move |text: &str| setting.check(&Value::Text(text.into())).map(|()| text.to_owned());
    match setting.shape {
        Shape::Switch => flag.action(ArgAction::SetTrue),
        Shape::Text(name) => flag.value_name(name).value_parser(checked),
        Shape::Expression => flag.value_name("EXPR").allow_hyphen_values(true),
        Shape::Path(name) => flag.value_name(name).value_parser(value_parser!(PathBuf)),
        Shape::Choice(name, choices) => flag.value_name(name).value_parser(PossibleValuesParser::new(choices)),
        Shape::Names => flag.value_name("A,B").action(ArgAction::Append).value_parser(checked),
        Shape::Repeated(name) => flag.value_name(name).action(ArgAction::Append).value_parser(checked),
        Shape::Secret => flag.value_name("SECRET").allow_hyphen_values(true),
        // They are checked later, since clap would print a wrong one, and it may be a secret.
        Shape::Pairs => flag.value_name("KEY=VALUE").action(ArgAction::Append).value_delimiter('\n'),
    }
}

fn value_of<T>(setting: &Setting<T>, matches: &ArgMatches) -> Option<Value> {
    let key = setting.key;
    if matches.value_source(key)? == ValueSource::DefaultValue {
        return None;
    }
    Some(match setting.shape {
        Shape::Switch => Value::Text(matches.get_flag(key).to_string()),
        Shape::Path(_) => Value::Path(matches.get_one::<PathBuf>(key)?.clone()),
        _ => Value::List(matches.get_many::<String>(key)?.cloned().collect()),
    })
}
