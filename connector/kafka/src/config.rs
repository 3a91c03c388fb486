//! The settings that are Kafka's, and the names that it allows.

use std::path::PathBuf;
use std::time::Duration;

use laketail_changelog::encode::Dialect;
use laketail_checkpoints::{Cluster, Connection};
use laketail_pipeline::{Error, Result};

const LONGEST_TOPIC: usize = 249;

/// How to reach the cluster. It has no `Debug`, since options hold passwords.
#[derive(Clone, Default)]
pub struct BrokerOptions {
    pub brokers: Option<String>,
    /// librdkafka's options. Of two with one key, the later counts.
    pub options: Vec<(String, String)>,
}

impl BrokerOptions {
    /// Contacts nobody yet.
    pub fn cluster(&self) -> Result<Cluster> {
        let Some(brokers) = &self.brokers else {
            return Err(Error::usage(
                "no brokers are named. Give --brokers HOST:PORT, or brokers in the config file; or --into URL for a database",
            ));
        };
        let cluster = Connection::new(brokers, self.options.clone()).and_then(Cluster::new);
        cluster.map_err(|error| Error::from(error).with_advice("See --brokers and --kafka"))
    }
}

/// Where one table's events go, and how they are encoded.
#[derive(Clone, Default)]
pub struct TopicOptions {
    pub topic: Option<String>,
    pub partitions: Option<i32>,
    pub format: Format,
    pub schema_registry: Option<String>,
    pub schema_registry_ca: Option<PathBuf>,
    pub transaction_topic: Option<String>,
    pub schema_topic: Option<String>,
    pub dead_letter_topic: Option<String>,
    pub share_topic: bool,
    pub headers: bool,
    pub heartbeat: Option<Duration>,
}

impl TopicOptions {
    pub fn topic_of(&self, table: &str) -> String {
        self.topic.clone().unwrap_or_else(|| legal_topic(table))
    }

    /// The topics for dead letters, transaction markers and schema records.
    pub fn side_topics(&self) -> impl Iterator<Item = &String> {
        self.dead_letter_topic.iter().chain(&self.transaction_topic).chain(&self.schema_topic)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    FlatJson,
    ConnectJson,
    Avro,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Json, Self::FlatJson, Self::ConnectJson, Self::Avro];
    pub const NAMES: [&str; 4] = ["json", "flat-json", "connect-json", "avro"];

    pub const fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub(crate) fn dialect(self) -> Dialect {
        match self {
            Self::Json | Self::FlatJson => Dialect::Json,
            Self::ConnectJson => Dialect::Connect,
            Self::Avro => Dialect::Avro,
        }
    }

    /// Loaders of plain rows cannot take them.
    pub(crate) fn has_tombstones(self) -> bool {
        self != Self::FlatJson
    }
}

/// The error says what is wrong with the name.
pub fn topic_name(text: &str) -> Result<String, String> {
    let legal = legal_topic(text);
    match text {
        "" | "." | ".." => Err("Kafka does not allow this name".into()),
        _ if text.len() > LONGEST_TOPIC => Err(format!("Kafka allows at most {LONGEST_TOPIC} characters")),
        _ if legal != text => Err(format!("Kafka allows only letters, digits, '.', '_' and '-'; write {legal}")),
        _ => Ok(legal),
    }
}

fn legal_topic(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect()
}
