//! `verify`.

use laketail_pipeline::checkpoint::states;
use laketail_pipeline::shard::Shard;
use laketail_pipeline::{Error, Result, policy};

use super::output::write_out;
use super::pipeline::{Pipeline, RouteOf, load_config};
use crate::backend::{Backend, Verdict, with_backend};
use crate::cli::PipelineArgs;
use crate::config::Config;

pub fn verify(args: &PipelineArgs) -> Result<()> {
    let config = load_config(args)?;
    with_backend!(config, verify_all(config, args))
}

fn verify_all<D: Backend>(config: Config, args: &PipelineArgs) -> Result<()> {
    let pipeline = Pipeline::<D>::new(config, args)?;
    let mut errors = Vec::new();
    for route in &pipeline.tables {
        if let Err(error) = verify_table(&pipeline, route) {
            errors.push(policy::advised(error.in_table(&route.config.id)));
        }
    }
    errors.sort_by_key(Error::kind);
    let worst = errors.pop();
    errors.iter().for_each(|error| tracing::error!("{error}"));
    worst.map_or(Ok(()), Err)
}

fn verify_table<D: Backend>(pipeline: &Pipeline<D>, route: &RouteOf<D>) -> Result<()> {
    D::check_comparable(&route.target)?;
    let shards = pipeline.places(route)?;
    let Some(first) = shards.first().filter(|first| first.position.is_some()) else {
        return Err(Error::failed("it has no checkpoint to compare at. Check --name, or run the pipeline first"));
    };
    if shards.len() < Shard::of(first).count as usize && !states::is_loading(first) {
        return Err(Error::failed(
            "its checkpoint was moved, and its shards have yet to follow. Run the pipeline first",
        ));
    }
    if shards.iter().any(states::is_loading) {
        return Err(Error::failed(
            "it is in the middle of a load, so there is no state to compare with. Let the load finish",
        ));
    }
    let Verdict { report, difference } = D::compare(route, &shards, &pipeline.budget.large.resources)?;
    write_out(format!("{report}\n").as_bytes())?;
    difference.map_or(Ok(()), |difference| Err(Error::failed(difference)))
}
