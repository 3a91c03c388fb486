//! `checkpoint show`, `set`, `reset` and `accept`.

use laketail_checkpoints::full::Checkpoint;
use laketail_pipeline::edit::Edit;
use laketail_pipeline::shard::checkpoint_name;
use laketail_pipeline::{Error, Result};
use serde_json::json;

use super::output::write_out;
use super::pipeline::{Pipeline, load_config, shard_count};
use crate::backend::{Backend, with_backend};
use crate::cli::{CheckpointAction, PipelineArgs};
use crate::config::Config;

pub fn act(action: &CheckpointAction) -> Result<()> {
    let (args, edit) = match action {
        CheckpointAction::Show(args) => (args, None),
        CheckpointAction::Set { pipeline, to } => (pipeline, Some(Edit::Set(to))),
        CheckpointAction::Reset(args) => (args, Some(Edit::Reset)),
        CheckpointAction::Accept(args) => (args, Some(Edit::Accept)),
    };
    let config = load_config(args)?;
    match edit {
        Some(edit) => with_backend!(config, change(config, args, edit)),
        None => with_backend!(config, show(config, args)),
    }
}

fn show<D: Backend>(config: Config, args: &PipelineArgs) -> Result<()> {
    let pipeline = Pipeline::<D>::new(config, args)?;
    let mut checkpoints = pipeline.checkpoints()?;
    for table in pipeline.tables.iter().map(|route| &route.config.id) {
        for shard in 0..shard_count(&checkpoints, table) {
            let name = checkpoint_name(table, shard);
            let checkpoint =
                checkpoints.remove(&name).transpose().map_err(|error| Error::from(error).in_table(name))?;
            print(&pipeline, table, shard, checkpoint.as_ref())?;
        }
    }
    Ok(())
}

fn change<D: Backend>(config: Config, args: &PipelineArgs, edit: Edit) -> Result<()> {
    let pipeline = Pipeline::<D>::new(config, args)?;
    let route = pipeline.only_table()?;
    print(&pipeline, &route.config.id, 0, pipeline.edit(route, edit)?.as_ref())
}

fn print<D: Backend>(pipeline: &Pipeline<D>, table: &str, shard: u32, checkpoint: Option<&Checkpoint>) -> Result<()> {
    let line = json!({"table": table, "slot": pipeline.destination.slot_of(table, shard), "checkpoint": checkpoint});
    write_out(format!("{line}\n").as_bytes()).map(drop)
}
