//! Settings that are valid each, and do not fit the others.

use laketail_kafka::config::Format;
use laketail_pipeline::config::{Entry, TableOptions};
use laketail_pipeline::{Error, Result};

use super::target::TargetOptions;

type Entries<'a> = &'a [Entry<TargetOptions>];

/// Somebody who means columns by `exclude` must not find them sent.
pub fn stray_exclusion() -> Error {
    Error::usage("--exclude leaves tables out of a pattern, such as 'shop.*', and has no pattern to apply to")
        .with_advice("To leave out columns, give --exclude-columns, or exclude_columns in a config file")
}

pub fn check(entries: Entries) -> Result<()> {
    let mut patterns = entries.iter().filter(|entry| entry.is_pattern());
    if patterns.clone().next().is_none() && entries.iter().any(|entry| !entry.options.exclude.is_empty()) {
        return Err(stray_exclusion());
    }
    let has_one_name = |options: &TableOptions| options.read.alias.as_ref().is_some_and(|alias| alias.is_fixed());
    match patterns.find(|entry| has_one_name(&entry.options)) {
        Some(pattern) => Err(Error::usage("--as would give all its tables one name")
            .with_advice("Write {table} or {namespace} in it, as in eu.{table}")
            .in_table(&pattern.table)),
        None => Ok(()),
    }
}

/// A setting at the top of a file is for the tables that need it, so it is unused only if none does.
pub fn warn_of_unused(entries: Entries) {
    let any = |test: fn(&Entry<TargetOptions>) -> bool| entries.iter().any(test);
    let has_registry = any(|entry| entry.target.topic.schema_registry.is_some());
    let has_pin_interval = any(|entry| entry.options.pin_interval != TableOptions::default().pin_interval);
    let has_mask_secret = any(|entry| entry.options.read.mask_secret.is_some());
    for (is_given, setting, is_needed, needed_by) in [
        (has_registry, "--schema-registry", any(|entry| entry.target.topic.format == Format::Avro), "--format avro"),
        (has_pin_interval, "--pin-interval", any(|entry| entry.options.pin), "--pin"),
        (has_mask_secret, "--mask-secret", any(|entry| !entry.options.read.masks.is_empty()), "--mask"),
    ] {
        if is_given && !is_needed {
            tracing::warn!("{setting} is ignored, since no table has {needed_by}");
        }
    }
}
