//! `check`: tries all that `run` will need, and writes nothing. A check that needs what has failed is left out.

mod destination;
mod kafka;
mod mirror;
mod report;
mod table;

use laketail_pipeline::budget::Budget;
use laketail_pipeline::{Error, Result};

use self::destination::Checks;
use self::report::Report;
use super::pipeline::Pipeline;
use crate::backend::with_backend;
use crate::cli::ReportArgs;
use crate::config::Config;
use crate::logs;

pub fn check(args: &ReportArgs) -> Result<()> {
    let mut report = Report::new(args.output);
    try_all(args, &mut report);
    report.conclude()
}

fn try_all(args: &ReportArgs, report: &mut Report) -> Option<()> {
    let source = args.pipeline.config.as_ref().map_or("flags".into(), |path| path.display().to_string());
    let mut config = report.require("config", &source, || {
        let config = Config::load(&args.pipeline)?;
        with_backend!(config, check_address(&config))?;
        Ok((config, "the settings are valid".into()))
    })?;
    logs::start(&config.process);
    config.warn_of_unused();
    if report.require("storage", "--spill-dir", || try_spilling(&config)).is_none() {
        // The other checks need none.
        config.process.limits.spill_dir = None;
    }
    with_backend!(config, try_pipeline(config, args, &source, report))
}

fn check_address<D: Checks>(config: &Config) -> Result<()> {
    D::new(config, "laketail").map(drop)
}

fn try_pipeline<D: Checks>(config: Config, args: &ReportArgs, source: &str, report: &mut Report) -> Option<()> {
    let is_reached = D::try_reaching(&config, report);
    let pipeline = report.require("catalog", source, || {
        let pipeline = Pipeline::<D>::new(config, &args.pipeline)?;
        let names = format!("the pipeline {} has {} table(s)", pipeline.name(), pipeline.tables.len());
        Ok((pipeline, names))
    })?;

    let mut checkpoints = if is_reached { D::try_checkpoints(&pipeline, report) } else { None };
    for route in &pipeline.tables {
        let table = match route.config.options.wait.then(|| route.config.open()) {
            Some(Err(error)) if route.config.is_awaited(&error) => {
                report.warn("catalog", &route.config.id, &format!("{error}. It will be waited for"));
                None
            }
            _ => table::try_reading(&pipeline, route, report),
        };
        let may_write = D::try_target(&pipeline, route, is_reached, report);
        let stored = checkpoints.as_mut().filter(|_| may_write).map(|all| all.remove(&route.config.id).transpose());
        if let Some(table) = table {
            let resumed = stored.and_then(|stored| table::try_resuming(&pipeline, route, &table, stored, report));
            table::try_retention(&route.config, &table, resumed.flatten().as_ref(), report);
        }
    }
    Some(())
}

/// The file has no name, and is gone at once.
fn try_spilling(config: &Config) -> Result<((), String)> {
    let folder = Budget::new(&config.process.limits, 1)?.large.resources.spill_dir;
    match tempfile::tempfile_in(&folder) {
        Ok(_) => Ok(((), format!("sorts can spill to {}", folder.display()))),
        Err(error) => Err(Error::usage(format!(
            "sorts cannot spill to {}: {error}. Give --spill-dir a writable folder",
            folder.display()
        ))),
    }
}
