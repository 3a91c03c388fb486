//! `reload` and `repair`.

use std::sync::Arc;

use laketail_pipeline::Result;
use laketail_pipeline::config::Entry;
use laketail_pipeline::edit::Edit;
use laketail_pipeline::shutdown::Shutdown;
use laketail_pipeline::worker::group_empties;

use super::pipeline::{Pipeline, load_config, run_worker};
use crate::backend::{Backend, with_backend};
use crate::cli::PipelineArgs;
use crate::config::Config;
use crate::signals;

pub fn request(args: &PipelineArgs, edit: Edit) -> Result<()> {
    let config = load_config(args)?;
    with_backend!(config, carry_out(config, args, edit))
}

fn carry_out<D: Backend>(config: Config, args: &PipelineArgs, edit: Edit) -> Result<()> {
    let pipeline = Pipeline::<D>::new(config, args)?;
    let route = pipeline.only_table()?;
    let requested = pipeline.edit(route, edit)?;
    let has_begun = || Ok(pipeline.checkpoint(route)? != requested);
    // This and the slot's owner would keep fencing each other.
    if !group_empties(&*pipeline.destination, &Shutdown::default(), has_begun)? {
        let state = if has_begun()? { "have begun it" } else { "will carry it out, if they have the same settings" };
        let work = if matches!(edit, Edit::Repair) { "repair" } else { "reload" };
        tracing::info!("{}: the {work} is requested, and the pipeline's workers {state}", route.config.id);
        return Ok(());
    }
    let entry = Entry {
        table: route.config.location.clone(),
        options: route.config.options.as_ref().clone(),
        target: D::given_options(&route.target),
    };
    let name = pipeline.name().to_owned();
    let mut config = pipeline.config;
    config.entries = vec![entry];
    config.worker.name = Some(name);
    config.worker.once = true;
    let shutdown = signals::listen()?.shutdown;
    run_worker::<D>(&config, Arc::default(), shutdown)
}
