//! How well a topic keeps its records, or would if it were created now.

use std::collections::HashMap;

use crate::cluster::TIMEOUT;
use crate::native::admin;
use crate::{Cluster, NewTopic, Result, TopicSettings};

/// A topic's setting, and the brokers' that give its default. The first that has a value counts.
const DEFAULTS: [(&str, &[&str]); 3] = [
    ("cleanup.policy", &["log.cleanup.policy"]),
    ("retention.ms", &["log.retention.ms", "log.retention.minutes", "log.retention.hours"]),
    ("retention.bytes", &["log.retention.bytes"]),
];

/// What the brokers will not tell is `None`.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outlook {
    pub is_there: bool,
    pub brokers: usize,
    pub partitions: Option<i32>,
    /// Of the partition that has the fewest.
    pub replicas: Option<i32>,
    /// Whether records are deleted by age or by size.
    pub expires: Option<bool>,
}

impl Cluster {
    #[doc(hidden)]
    pub fn outlook(&self, topic: &NewTopic) -> Result<Outlook> {
        let partitions = self.partitions(&topic.name)?;
        let is_there = partitions.is_some();
        let layout = self.client.layout(&topic.name, TIMEOUT);
        let layout = layout.map_err(|fault| self.explain(&format!("look up the topic {}", topic.name), fault))?;
        let brokers = layout.brokers.len();
        if is_there {
            let expires = self.settings(&topic.name)?.map(|settings| settings.expires);
            return Ok(Outlook { is_there, brokers, partitions, replicas: layout.fewest_replicas, expires });
        }
        // Few users may read a broker's settings, and hosted services may have none to show.
        let described = layout.brokers.first().and_then(|id| admin::describe_broker(&self.client, *id, TIMEOUT).ok());
        let defaults = described.unwrap_or_default();
        let partitions = topic.partitions.or_else(|| defaults.get("num.partitions")?.parse().ok());
        let replicas = topic.replication_factor.or_else(|| defaults.get("default.replication.factor")?.parse().ok());
        Ok(Outlook { is_there, brokers, partitions, replicas, expires: would_expire(topic, &defaults) })
    }
}

fn would_expire(topic: &NewTopic, defaults: &HashMap<String, String>) -> Option<bool> {
    let mut values = HashMap::from([("cleanup.policy".to_owned(), "delete".to_owned())]);
    for (key, sources) in DEFAULTS {
        let mut given = sources.iter().filter_map(|source| defaults.get(*source));
        values.extend(given.find(|value| !value.is_empty()).map(|value| (key.to_owned(), value.clone())));
    }
    values.extend(topic.settings.clone());
    let expires = TopicSettings::of(&values).expires;
    (expires || !defaults.is_empty()).then_some(expires)
}
