//! The checks of what the brokers allow.

use laketail_changelog::View;
use laketail_checkpoints::full::Checkpoints;
use laketail_checkpoints::{NewTopic, Outlook, Right};
use laketail_kafka::events::check_names;
use laketail_kafka::{Advise, Kafka, Topic, advised_for};
use laketail_pipeline::Result;
use laketail_pipeline::config::OnLostHistory;
use laketail_pipeline::destination::Target;
use laketail_pipeline::shard::check_count;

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
        let topic = store.topic();
        let needed = [Right::Read, Right::Write];
        if !try_topic(pipeline, pipeline.destination.checkpoint_topic(), &needed, report)?.is_there {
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
        match self.store().cluster().partitions(&topic.name).advised()? {
            Some(_) => topic.check_compaction(&topic.name, has_key).map(drop),
            None => topic.check_creation(has_key),
        }
    }
}

/// Says whether all of a table's topics can be used.
fn try_topics(pipeline: &Pipeline<Kafka>, route: &RouteOf<Kafka>, report: &mut Report) -> bool {
    let options = &route.target.options;
    let needed: &[Right] = match route.config.options.on_lost_history {
        OnLostHistory::Reload | OnLostHistory::Repair => &[Right::Read, Right::Write],
        OnLostHistory::Stop => &[Right::Write],
    };
    let outlook = try_topic(pipeline, &options.event_topic(&route.target.name), needed, report);
    // A shared topic cannot be verified in any case.
    if let Some(outlook) = outlook.as_ref().filter(|outlook| outlook.expires == Some(true) && !options.share_topic) {
        warn_of_retention(&route.target.name, outlook, report);
    }
    let mut usable = outlook.is_some();
    let shards = route.config.shard.count;
    if let Some(partitions) =
        outlook.filter(|outlook| outlook.is_there && shards > 1).and_then(|there| there.partitions)
    {
        let check = || Ok((check_count(shards, &route.target.name, partitions)?, "each shard has a partition".into()));
        usable &= report.require("topic", &route.target.name, check).is_some();
    }
    let side_topics = options.side_topics().map(|name| options.side_topic(name));
    for topic in side_topics.chain(route.target.heartbeat_topic()) {
        usable &= try_topic(pipeline, &topic, &[Right::Write], report).is_some();
    }
    usable
}

/// `None` if it cannot be used.
fn try_topic(pipeline: &Pipeline<Kafka>, topic: &NewTopic, needed: &[Right], report: &mut Report) -> Option<Outlook> {
    let cluster = pipeline.destination.store().cluster();
    let outlook = report.require("permissions", &topic.name, || {
        let is_there = advised_for(topic, cluster.try_using(topic, needed))?;
        let found =
            if is_there { "may use the topic" } else { "may create the topic; other rights show once it is there" };
        Ok((cluster.outlook(topic).advised()?, found.into()))
    })?;
    if outlook.replicas == Some(1) && outlook.brokers > 1 {
        warn_of_one_replica(&topic.name, &outlook, report);
    }
    Some(outlook)
}

fn warn_of_one_replica(topic: &str, outlook: &Outlook, report: &mut Report) {
    let (has, remedy) = match outlook.is_there {
        true => ("has", "Reassign its partitions to more brokers"),
        false => ("would have", "Give a larger --replication-factor"),
    };
    let brokers = outlook.brokers;
    let message = format!("it {has} one replica among {brokers} brokers, so one lost disk loses its records. {remedy}");
    report.warn("replicas", topic, &message);
}

fn warn_of_retention(topic: &str, outlook: &Outlook, report: &mut Report) {
    let (deletes, set) =
        if outlook.is_there { ("deletes", "Set its") } else { ("would delete", "Give --topic-config") };
    let message = format!(
        "it {deletes} old records, after which `verify` and `repair` cannot tell what consumers hold. {set} \
         cleanup.policy=compact if the table has a key, or else retention.ms=-1 and retention.bytes=-1"
    );
    report.warn("topic", topic, &message);
}
