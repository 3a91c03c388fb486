//! The settings that may differ between a pipeline's tables.

use laketail_kafka::config::{Format, TopicOptions, topic_template};
use laketail_mirror::CopyOptions;
use laketail_pipeline::config::{OnLostHistory, OnSchemaChange, ReadOptions, TableOptions};

use super::setting::{Setting, Settings, Shape};
use super::{masks, parse};

const LOST_HISTORY: [OnLostHistory; 3] = [OnLostHistory::Stop, OnLostHistory::Reload, OnLostHistory::Repair];
const LOST_HISTORY_NAMES: [&str; 3] = ["stop", "reload", "repair"];
const SCHEMA_CHANGE: [OnSchemaChange; 3] = [OnSchemaChange::Continue, OnSchemaChange::Stop, OnSchemaChange::Resend];
const SCHEMA_CHANGE_NAMES: [&str; 3] = ["continue", "stop", "resend"];

impl Settings for ReadOptions {
    const ALL: &[Setting<Self>] = &[
        Setting {
            key: "catalog",
            shape: Shape::Text("URI"),
            help: "sqlite:///PATH, postgresql://…, mysql://…, https://… (REST and Nessie), unity+https://…, \
                   thrift://HOST:PORT or glue",
            set: |options, value| value.text().map(|text| options.catalog = Some(text.into())),
        },
        Setting {
            key: "catalog_name",
            shape: Shape::Text("NAME"),
            help: "Which catalog, where a database or Unity Catalog holds several",
            set: |options, value| value.text().map(|text| options.catalog_name = Some(text.into())),
        },
        Setting {
            key: "property",
            shape: Shape::Pairs,
            help: "A catalog or storage property, by Iceberg's name, such as s3.endpoint",
            set: |options, value| value.pairs("property", "properties").map(|pairs| options.properties.extend(pairs)),
        },
        Setting {
            key: "as",
            shape: Shape::Text("NAMESPACE.TABLE"),
            help: "The name that the checkpoint, the events and the default topic or copy go by [default: its own]",
            set: |options, value| parse::from_str(value.text()?).map(|alias| options.alias = Some(alias)),
        },
        Setting {
            key: "key",
            shape: Shape::Names,
            help: "The columns that identify a row [default: the table's identifier fields]",
            set: |options, value| value.names().map(|names| options.key = names),
        },
        Setting {
            key: "columns",
            shape: Shape::Names,
            help: "Only these columns, which must include the key",
            set: |options, value| value.names().map(|names| options.columns = names),
        },
        Setting {
            key: "exclude_columns",
            shape: Shape::Names,
            help: "All columns but these, later ones included",
            set: masks::add_exclusions,
        },
        Setting {
            key: "mask",
            shape: Shape::Repeated("COLUMN=hash|null"),
            help: "Replace a column's values by their HMAC-SHA256 under --mask-secret, or by null",
            set: masks::add_masks,
        },
        Setting {
            key: "mask_secret",
            shape: Shape::Secret,
            help: "The key of the hashes. LAKETAIL_MASK_SECRET keeps it out of the process list",
            set: |options, value| value.text().map(|text| options.mask_secret = Some(text.into())),
        },
        Setting {
            key: "where",
            shape: Shape::Expression,
            help: "Only the rows for which this SQL condition is true",
            set: |options, value| value.text().map(|text| options.filter = Some(text.into())),
        },
        Setting {
            key: "ignore_changes",
            shape: Shape::Names,
            help: "These columns are sent, but a row that differs only in them yields nothing",
            set: |options, value| value.names().map(|names| options.ignore_changes = names),
        },
        Setting {
            key: "when_changed",
            shape: Shape::Names,
            help: "An update is sent, whole, only if one of these columns differs. Needs a key",
            set: |options, value| value.names().map(|names| options.when_changed = names),
        },
        Setting {
            key: "read_rewrites",
            shape: Shape::Switch,
            help: "Compare all rewritten files: read compactions, and ignore Delta's change files",
            set: |options, value| value.switch().map(|on| options.read_rewrites = on),
        },
    ];
}

/// Its `read` is filled apart, since the commands that print take only that.
impl Settings for TableOptions {
    const ALL: &[Setting<Self>] = &[
        Setting {
            key: "branch",
            shape: Shape::Text("NAME"),
            help: "The branch to follow [default: main, or that in a Nessie catalog's URI]",
            set: |options, value| value.text().map(|text| options.branch = Some(text.into())),
        },
        Setting {
            key: "exclude",
            shape: Shape::Repeated("PATTERN"),
            help: "Tables that a pattern leaves out, such as '*__dbt_tmp'",
            set: |options, value| value.patterns().map(|patterns| options.exclude.extend(patterns)),
        },
        Setting {
            key: "wait",
            shape: Shape::Switch,
            help: "Wait for a table that does not exist yet",
            set: |options, value| value.switch().map(|on| options.wait = on),
        },
        Setting {
            key: "start",
            shape: Shape::Text("WHERE"),
            help: "Where to begin while there is no checkpoint: load, latest, earliest, or after a REF [default: load]",
            set: |options, value| parse::from_str(value.text()?).map(|start| options.start = Some(start)),
        },
        Setting {
            key: "poll",
            shape: Shape::Text("TIME"),
            help: "How often to look for commits [default: 1s]",
            set: |options, value| parse::interval(value.text()?).map(|time| options.poll = time),
        },
        Setting {
            key: "on_lost_history",
            shape: Shape::Choice("ACTION", &LOST_HISTORY_NAMES),
            help: "What to do when a needed file is gone or the table was created again [default: stop]",
            set: |options, value| {
                value.choice(LOST_HISTORY_NAMES, LOST_HISTORY).map(|action| options.on_lost_history = action)
            },
        },
        Setting {
            key: "on_schema_change",
            shape: Shape::Choice("ACTION", &SCHEMA_CHANGE_NAMES),
            help: "What to do when the table's columns change [default: continue]",
            set: |options, value| {
                value.choice(SCHEMA_CHANGE_NAMES, SCHEMA_CHANGE).map(|action| options.on_schema_change = Some(action))
            },
        },
        Setting {
            key: "settle",
            shape: Shape::Text("TIME"),
            help: "Send commits as one step once the table has been quiet this long, or after ten times as long",
            set: |options, value| parse::interval(value.text()?).map(|time| options.settle = Some(time)),
        },
        Setting {
            key: "shards",
            shape: Shape::Text("N"),
            help: "Split the table's partitions among this many senders, which workers share [default: 1]",
            set: |options, value| {
                parse::count::<i32, 1024>(value.text()?).map(|count| options.shards = Some(count.unsigned_abs()))
            },
        },
        Setting {
            key: "trust_listing",
            shape: Shape::Switch,
            help: "Follow a folder even though its listing may show a commit that failed",
            set: |options, value| value.switch().map(|on| options.trust_listing = on),
        },
        Setting {
            key: "pin",
            shape: Shape::Switch,
            help: "Keep a tag on the checkpoint's snapshot, so that expiry spares it. Needs a REST or SQL catalog",
            set: |options, value| value.switch().map(|on| options.pin = on),
        },
        Setting {
            key: "pin_interval",
            shape: Shape::Text("TIME"),
            help: "The least time between two moves of that tag, each of which writes a metadata file [default: 1m]",
            set: |options, value| parse::interval(value.text()?).map(|time| options.pin_interval = time),
        },
    ];
}

impl Settings for TopicOptions {
    const ALL: &[Setting<Self>] = &[
        Setting {
            key: "topic",
            shape: Shape::Text("NAME"),
            help: "Where the events go [default: {namespace}.{table}]",
            set: |options, value| topic_template(value.text()?).map(|parsed| options.topic = Some(parsed)),
        },
        Setting {
            key: "partitions",
            shape: Shape::Text("N"),
            help: "For a topic that laketail creates [default: the brokers' own]",
            set: |options, value| {
                parse::count::<i32, 100_000>(value.text()?).map(|parsed| options.partitions = Some(parsed))
            },
        },
        Setting {
            key: "replication_factor",
            shape: Shape::Text("N"),
            help: "For the topics that laketail creates [default: the brokers' own]",
            set: |options, value| {
                parse::count::<i32, 32_767>(value.text()?).map(|parsed| options.replication_factor = Some(parsed))
            },
        },
        Setting {
            key: "topic_config",
            shape: Shape::Pairs,
            help: "A setting for the topics that laketail creates, such as cleanup.policy=compact",
            set: |options, value| {
                value.pairs("topic-config", "topic_config").map(|pairs| options.topic_config.extend(pairs))
            },
        },
        Setting {
            key: "format",
            shape: Shape::Choice("FORMAT", &Format::NAMES),
            help: "How events are encoded [default: json]",
            set: |options, value| value.choice(Format::NAMES, Format::ALL).map(|format| options.format = format),
        },
        Setting {
            key: "schema_registry",
            shape: Shape::Text("URL"),
            help: "For --format avro. A user and password in the URL are sent as basic authentication",
            set: |options, value| value.text().map(|text| options.schema_registry = Some(text.into())),
        },
        Setting {
            key: "schema_registry_ca",
            shape: Shape::Path("FILE"),
            help: "The certificate of a private CA that signed the registry's",
            set: |options, value| value.path().map(|path| options.schema_registry_ca = Some(path)),
        },
        Setting {
            key: "schema_registry_option",
            shape: Shape::Pairs,
            help: "An option for the registry's login, by Confluent's name, such as bearer.auth.token",
            set: |options, value| {
                let pairs = value.pairs("schema-registry-option", "schema_registry_option");
                pairs.map(|pairs| options.schema_registry_options.extend(pairs))
            },
        },
        Setting {
            key: "transaction_topic",
            shape: Shape::Text("NAME"),
            help: "Write Debezium's BEGIN and END here for each step that has events",
            set: |options, value| topic_template(value.text()?).map(|parsed| options.transaction_topic = Some(parsed)),
        },
        Setting {
            key: "schema_topic",
            shape: Shape::Text("NAME"),
            help: "Write the table's columns here before its first events, and again whenever they change",
            set: |options, value| topic_template(value.text()?).map(|parsed| options.schema_topic = Some(parsed)),
        },
        Setting {
            key: "dead_letter_topic",
            shape: Shape::Text("NAME"),
            help: "Record here any event that cannot be sent, and go on instead of stopping",
            set: |options, value| topic_template(value.text()?).map(|parsed| options.dead_letter_topic = Some(parsed)),
        },
        Setting {
            key: "share_topic",
            shape: Shape::Switch,
            help: "Let other tables with this setting write to the same topic",
            set: |options, value| value.switch().map(|on| options.share_topic = on),
        },
        Setting {
            key: "headers",
            shape: Shape::Switch,
            help: "Give each event CloudEvents' headers, and each update the names of its changed columns",
            set: |options, value| value.switch().map(|on| options.headers = on),
        },
        Setting {
            key: "heartbeat",
            shape: Shape::Text("TIME"),
            help: "This often, write to PIPELINE.heartbeats which commit of the table has been sent",
            set: |options, value| parse::interval(value.text()?).map(|time| options.heartbeat = Some(time)),
        },
    ];
}

impl Settings for CopyOptions {
    const ALL: &[Setting<Self>] = &[Setting {
        key: "into_table",
        shape: Shape::Text("NAME"),
        help: "The copy's name with --into [default: {namespace}.{table}]",
        set: |options, value| options.set_template(value.text()?),
    }];
}
