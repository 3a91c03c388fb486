//! The checks of what the brokers allow.

use laketail_changelog::View;
use laketail_checkpoints::Right;
use laketail_checkpoints::full::Checkpoints;
use laketail_kafka::events::check_names;
use laketail_kafka::{Advise, Kafka, Topic};
use laketail_pipeline::Result;
use laketail_pipeline::config::OnLostHistory;
use laketail_pipeline::destination::Target;

use super::destination::Checks;
use super::report::Report;
use crate::commands::pipeline::{Pipeline, RouteOf};
use crate::config::Config;

impl Checks for Kafka {
    fn try_reaching(config: &Config, report: &mut Report) -> bool {
        let options = &config.worker.kafka;
        let size = || Ok(((), format!("{} in the cluster", options.cluster()?.size().advised()?)));
        report.require("brokers", options.brokers.as_deref().unwrap_or_default(), size).is_some()
    }

    fn try_checkpoints(pipeline: &Pipeline<Self>, report: &mut Report) -> Option<Checkpoints> {
        let (store, name) = (pipeline.destination.store(), pipeline.name());
        report
            .require("permissions", name, || Ok((store.try_transactions().advised()?, "may use transactions".into())));
        let may_join =
            report.require("permissions", name, || Ok((store.try_group().advised()?, "may join its group".into())));
        let (topic, slots) = (store.topic(), Some(pipeline.config.slots()));
        if !try_topic(pipeline, topic, slots, &[Right::Read, Right::Write], report)? {
            return Some(Checkpoints::new());
        }
        match store.cluster().settings(topic) {
            Ok(None) => report.warn("retention", topic, "cannot see that it is compacted. Grant DescribeConfigs on it"),
            _ => {
                _ = report.require("retention", topic, || {
                    Ok((store.check_retention().advised()?, "keeps its records".into()))
                })
            }
        }
        may_join?;
        report.require("checkpoint", topic, || Ok((pipeline.checkpoints()?, "can be read".into())))
    }

    fn try_target(pipeline: &Pipeline<Self>, route: &RouteOf<Self>, is_reached: bool, report: &mut Report) -> bool {
        // Settings that make no client have failed already, in opening the table.
        if let Some(answer) = route.target.check_options().ok().and_then(|()| route.target.try_registry()) {
            report.require("registry", &route.config.id, || Ok((answer?, "it answers".into())));
        }
        is_reached && try_topics(pipeline, route, report)
    }

    fn check_view(topic: &Topic, view: &View) -> Result<()> {
        check_names(topic.options.format, view)
    }

    fn check_key(&self, topic: &Topic, has_key: bool) -> Result<()> {
        if self.store().cluster().partitions(&topic.name).advised()?.is_some() {
            topic.check_compaction(&topic.name, has_key)?;
        }
        Ok(())
    }
}

/// Says whether all of a table's topics can be used.
fn try_topics(pipeline: &Pipeline<Kafka>, route: &RouteOf<Kafka>, report: &mut Report) -> bool {
    let options = &route.target.options;
    let needed: &[Right] = match route.config.options.on_lost_history {
        OnLostHistory::Reload | OnLostHistory::Repair => &[Right::Read, Right::Write],
        OnLostHistory::Stop => &[Right::Write],
    };
    let mut usable = try_topic(pipeline, &route.target.name, options.partitions, needed, report).is_some();
    for topic in options.side_topics() {
        usable &= try_topic(pipeline, topic, Some(1), &[Right::Write], report).is_some();
    }
    if let Some(topic) = route.target.heartbeat_topic() {
        usable &= try_topic(pipeline, &topic, Some(pipeline.config.slots()), &[Right::Write], report).is_some();
    }
    usable
}

/// Says whether it is there.
fn try_topic(
    pipeline: &Pipeline<Kafka>,
    topic: &str,
    partitions: Option<i32>,
    needed: &[Right],
    report: &mut Report,
) -> Option<bool> {
    report.require("permissions", topic, || {
        let is_there = pipeline.destination.store().cluster().try_topic(topic, partitions, needed).advised()?;
        let found =
            if is_there { "may use the topic" } else { "may create the topic; other rights show once it is there" };
        Ok((is_there, found.into()))
    })
}
