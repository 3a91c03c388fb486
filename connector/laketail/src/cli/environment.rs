//! Every flag is also a variable: `--spill-dir` is `LAKETAIL_SPILL_DIR`. So is the table: `LAKETAIL_TABLE`.

use std::collections::BTreeSet;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

use crate::spelling::meant_by;

const PREFIX: &str = "LAKETAIL_";
const TABLE: &str = "table";

/// A TABLE that is optional may pick one of a config's tables, which the variable never does. See [`table`].
fn variable_of(arg: &Arg) -> Option<String> {
    let is_needed_table = arg.get_id() == TABLE && arg.is_required_set();
    arg.get_long().or(is_needed_table.then_some(TABLE)).map(variable_for)
}

/// For a pipeline that has neither a TABLE nor a config.
pub fn table() -> Option<String> {
    std::env::var(variable_for(TABLE)).ok().filter(|table| !table.is_empty())
}

fn variable_for(name: &str) -> String {
    format!("{PREFIX}{}", name.to_uppercase().replace('-', "_"))
}

pub fn add_variables(command: Command) -> Command {
    command.mut_subcommands(add_variables).mut_args(|arg: Arg| {
        let Some(variable) = variable_of(&arg) else { return arg };
        let arg = match arg.get_action() {
            ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
            // Snapshot ids can be negative.
            _ => arg.allow_negative_numbers(true),
        };
        arg.env(variable).hide_env(true)
    })
}

/// Those of `names` that look like a setting and that no command reads, each with the one that may be meant.
pub fn unknown_variables(command: &Command, names: impl Iterator<Item = String>) -> Vec<(String, Option<String>)> {
    let known = variables(command);
    let key_of = |variable: &str| variable[PREFIX.len()..].to_lowercase();
    let keys: BTreeSet<String> = known.iter().map(|variable| key_of(variable)).collect();
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let with_guess = |name: String| {
        let guess = meant_by(&key_of(&name), &keys).map(variable_for);
        (name, guess)
    };
    let unknown = names.filter(|name| name.starts_with(PREFIX) && !known.contains(name) && !is_from_kubernetes(name));
    unknown.map(with_guess).collect()
}

fn variables(command: &Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(variable_of);
    own.chain(command.get_subcommands().flat_map(variables)).collect()
}

/// Kubernetes sets such variables for every service whose name begins with `laketail`.
fn is_from_kubernetes(name: &str) -> bool {
    name.split('_').any(|word| matches!(word, "SERVICE" | "PORT"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_misspelt_setting_is_unknown() {
        let run = Command::new("run").args([Arg::new("a").long("where"), Arg::new("b").long("spill-dir")]);
        let names = ["PATH", "LAKETAIL_SPILL_DIR", "LAKETAIL_WEHRE", "LAKETAIL_SERVICE_HOST", "LAKETAIL_PORT_80_TCP"];
        let unknown = unknown_variables(&Command::new("laketail").subcommand(run), names.map(String::from).into_iter());
        assert_eq!(unknown, [("LAKETAIL_WEHRE".into(), Some("LAKETAIL_WHERE".into()))]);
    }
}
