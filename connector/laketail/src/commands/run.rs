//! `run`.

use std::sync::Arc;

use laketail_pipeline::status::Status;
use laketail_pipeline::{Error, Result};

use super::pipeline::run_worker;
use super::service::serve;
use crate::backend::with_backend;
use crate::cli::PipelineArgs;
use crate::config::{Config, Watch};
use crate::{logs, monitor, signals};

pub fn follow(args: &PipelineArgs) -> Result<()> {
    let signals = signals::listen()?;
    let mut watch = args.config.as_ref().map(|path| Watch::new(path, args.given()));
    let config = match (&mut watch, &args.table) {
        (Some(_), Some(_)) => Err(Error::usage("give a TABLE or --config, not both")),
        (Some(watch), None) => watch.read(),
        (None, _) => Config::load(args),
    };
    // A mistake in the config is logged too, in the form that the flags ask for.
    match &config {
        Ok(config) => logs::start(&config.process),
        Err(_) => logs::start(&args.process.filled()?),
    }
    let config = config?;
    config.warn_of_unused();
    let status = Arc::<Status>::default();
    if let Some(address) = &config.worker.listen {
        monitor::start(address, status.clone(), signals.shutdown.clone())?;
    }
    if let Some(watch) = watch.filter(|watch| !config.worker.once && watch.can_read_again()) {
        return with_backend!(config, serve(config, watch, status, signals));
    }
    drop(signals.hangups);
    with_backend!(config, run_worker(&config, status, signals.shutdown))
}
