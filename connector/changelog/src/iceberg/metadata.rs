//! A table's metadata file. Only what a reader needs is parsed, and nothing else can make it fail.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use iceberg::spec::{MAIN_BRANCH, Transform};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::schemas::{Schema, Schemas, StoredSchema};
use crate::error::{Flaw, flaw};
use crate::storage::File;
use crate::{Error, Result, State};

/// A table with 100,000 snapshots has about a fifth of this.
const MAX_BYTES: u64 = 512 << 20;
const NEWEST_FORMAT: i64 = 3;
const FIRST_PARTITION_FIELD_ID: i32 = 1000;

#[derive(Debug)]
pub(crate) struct Metadata {
    pub format_version: i64,
    pub uuid: Option<String>,
    pub location: String,
    pub updated_ms: i64,
    pub schemas: Schemas,
    pub current_schema: i32,
    pub specs: Arc<Specs>,
    pub name_mapping: Option<Arc<str>>,
    pub nessie_commit: Option<String>,
    /// For the branches that have none of their own.
    pub retention: Retention,
    pub snapshots: HashMap<i64, Snapshot>,
    pub refs: HashMap<String, Reference>,
    /// Earlier metadata files, oldest first.
    pub log: Vec<Logged>,
    /// When each snapshot became the current one, oldest first.
    pub snapshot_log: Vec<Activation>,
}

pub(crate) type Specs = HashMap<i32, Vec<PartitionField>>;

#[derive(Clone, Debug)]
pub(crate) struct PartitionField {
    pub id: i32,
    pub source_id: Option<i32>,
    pub transform: Transform,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    #[serde(rename = "snapshot-id")]
    pub id: i64,
    #[serde(rename = "parent-snapshot-id")]
    pub parent: Option<i64>,
    pub timestamp_ms: i64,
    pub sequence_number: Option<i64>,
    pub schema_id: Option<i32>,
    pub manifest_list: Option<String>,
    pub manifests: Option<Vec<String>>,
    /// Boxed, since the spare room of a list or a map of snapshots would otherwise be mostly summaries.
    pub summary: Option<Box<Summary>>,
    key_id: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Summary {
    pub operation: Option<String>,
    pub added_data_files: Count,
    pub deleted_data_files: Count,
    pub added_delete_files: Count,
    pub removed_delete_files: Count,
    pub total_data_files: Count,
    pub total_delete_files: Count,
    pub total_records: Count,
    pub added_records: Count,
    pub deleted_records: Count,
    pub added_position_deletes: Count,
    pub removed_position_deletes: Count,
    pub added_equality_deletes: Count,
    pub engine_name: Option<Value>,
    pub engine_version: Option<Value>,
    #[serde(rename = "spark.app.id")]
    pub spark_app: Option<IgnoredAny>,
    #[serde(rename = "flink.job-id")]
    pub flink_job: Option<IgnoredAny>,
    #[serde(rename = "trino_query_id")]
    pub trino_query: Option<IgnoredAny>,
    #[serde(rename = "wap.id")]
    pub wap_id: Option<IgnoredAny>,
}

/// A number in a summary, where it is written as text.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Count(pub Option<u64>);

impl From<Value> for Count {
    fn from(value: Value) -> Self {
        Self(value.as_u64().or_else(|| value.as_str()?.parse().ok()))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub retention: Retention,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Retention {
    pub max_snapshot_age_ms: Count,
    pub min_snapshots_to_keep: Count,
    pub max_ref_age_ms: Count,
}

impl Retention {
    fn of_table(properties: &HashMap<String, Value>) -> Self {
        let count =
            |name| properties.get(&format!("history.expire.{name}")).cloned().map(Count::from).unwrap_or_default();
        Self {
            max_snapshot_age_ms: count("max-snapshot-age-ms"),
            min_snapshots_to_keep: count("min-snapshots-to-keep"),
            max_ref_age_ms: count("max-ref-age-ms"),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Logged {
    pub timestamp_ms: i64,
    pub metadata_file: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Activation {
    pub timestamp_ms: i64,
    pub snapshot_id: i64,
}

/// The file's own shape, in any format version.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Stored<'a> {
    format_version: i64,
    table_uuid: Option<String>,
    location: Option<String>,
    last_updated_ms: Option<i64>,
    #[serde(borrow)]
    schema: Option<StoredSchema<'a>>,
    #[serde(borrow)]
    schemas: Option<Vec<StoredSchema<'a>>>,
    current_schema_id: Option<i32>,
    partition_spec: Option<Vec<StoredPartitionField>>,
    partition_specs: Option<Vec<StoredSpec>>,
    properties: Option<HashMap<String, Value>>,
    current_snapshot_id: Option<i64>,
    snapshots: Option<Vec<Snapshot>>,
    refs: Option<HashMap<String, Reference>>,
    metadata_log: Option<Vec<Logged>>,
    snapshot_log: Option<Vec<Activation>>,
    encryption_keys: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredSpec {
    spec_id: i32,
    fields: Vec<StoredPartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredPartitionField {
    field_id: Option<i32>,
    source_id: Option<i32>,
    source_ids: Option<Vec<i32>>,
    transform: String,
}

/// Parsed alone where the rest does not parse, so that a later format is refused by name.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FormatOnly {
    format_version: i64,
}

pub(crate) enum Parsed {
    Readable(Box<Metadata>),
    UnknownFormat(i64),
    Encrypted,
}

impl Metadata {
    pub fn read(file: &File) -> Result<Self> {
        let parsed = file.explain(|| {
            if file.len() > MAX_BYTES {
                return too_large();
            }
            Self::parse(&file.read(0, file.len())?)
        })?;
        parsed.accept(file.location())
    }

    /// From a catalog that sends the metadata itself.
    pub fn from_reply(location: &str, text: &str) -> Result<Self> {
        Self::parse(text.as_bytes()).map_err(|Flaw(cause)| Error::corrupt(location, cause))?.accept(location)
    }

    pub fn parse(bytes: &[u8]) -> Result<Parsed, Flaw> {
        let bytes = inflate(bytes)?;
        let text = str::from_utf8(&bytes)?;
        let known = |version| (1..=NEWEST_FORMAT).contains(&version);
        match serde_json::from_str::<Stored>(text) {
            Ok(stored) if known(stored.format_version) => stored.into_metadata(),
            Ok(stored) => Ok(Parsed::UnknownFormat(stored.format_version)),
            Err(error) => match serde_json::from_str(text) {
                Ok(FormatOnly { format_version }) if !known(format_version) => {
                    Ok(Parsed::UnknownFormat(format_version))
                }
                _ => Err(error.into()),
            },
        }
    }

    pub fn current_schema(&self) -> Schema<'_> {
        self.schemas.listed(self.current_schema)
    }

    pub fn main_head(&self) -> Option<i64> {
        self.refs.get(MAIN_BRANCH).map(|head| head.snapshot_id)
    }

    /// The schema that a commit recorded, or else the current one.
    pub fn schema_id_of(&self, state: &State) -> i32 {
        state.schema_id.filter(|id| self.schemas.contains(*id)).unwrap_or(self.current_schema)
    }

    pub fn state_of(&self, snapshot: i64) -> Option<State> {
        Some(State { catalog_commit: self.nessie_commit.clone(), ..self.snapshots.get(&snapshot)?.state() })
    }

    /// In Nessie a table can be empty at several commits, with other commits between them.
    pub fn empty_state(&self) -> State {
        State { catalog_commit: self.nessie_commit.clone(), ..State::default() }
    }

    /// A listed child of a snapshot. With several, always the same one.
    pub fn child_of(&self, parent: i64) -> Option<&Snapshot> {
        self.snapshots.values().filter(|snapshot| snapshot.parent == Some(parent)).min_by_key(|snapshot| snapshot.id)
    }
}

impl Parsed {
    fn accept(self, location: &str) -> Result<Metadata> {
        match self {
            Self::Readable(metadata) => Ok(*metadata),
            Self::UnknownFormat(version) => Err(Error::unreadable(format!(
                "{location} has Iceberg format version {version}, and this laketail reads 1 to {NEWEST_FORMAT}. Upgrade laketail"
            )).in_file(location)),
            Self::Encrypted => Err(encrypted(location)),
        }
    }
}

/// A metadata file's JSON, whether or not it is gzipped.
pub(super) fn inflate(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Flaw> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes.into());
    }
    let mut inflated = Vec::new();
    flate2::bufread::MultiGzDecoder::new(bytes).take(MAX_BYTES + 1).read_to_end(&mut inflated)?;
    if inflated.len() as u64 > MAX_BYTES { too_large() } else { Ok(inflated.into()) }
}

fn too_large<T>() -> Result<T, Flaw> {
    flaw(format!("it is over the limit of {} MiB for table metadata; expire old snapshots", MAX_BYTES >> 20))
}

pub(super) fn encrypted(location: &str) -> Error {
    Error::unreadable(format!("{location} belongs to an encrypted table, and laketail cannot read those"))
        .in_file(location)
}

impl Stored<'_> {
    fn into_metadata(self) -> Result<Parsed, Flaw> {
        let properties = self.properties.unwrap_or_default();
        let mut snapshots = self.snapshots.unwrap_or_default();
        if properties.contains_key("encryption.key-id")
            || self.encryption_keys.is_some_and(|keys| !keys.is_empty())
            || snapshots.iter().any(|snapshot| snapshot.key_id.is_some())
        {
            return Ok(Parsed::Encrypted);
        }
        // Some writers spell "no snapshot" as -1.
        snapshots.iter_mut().for_each(|snapshot| snapshot.parent = snapshot.parent.filter(|id| *id != -1));
        let snapshots: HashMap<_, _> = snapshots.into_iter().map(|snapshot| (snapshot.id, snapshot)).collect();
        let mut refs = self.refs.unwrap_or_default();
        if let Some(snapshot_id) = self.current_snapshot_id.filter(|id| *id != -1) {
            let retention = refs.get(MAIN_BRANCH).map(|main| main.retention).unwrap_or_default();
            refs.insert(MAIN_BRANCH.into(), Reference { snapshot_id, kind: "branch".into(), retention });
        }

        let current_schema = self.current_schema_id.or(self.schema.as_ref().map(StoredSchema::id)).unwrap_or(0);
        let schemas = Schemas::parse(self.schema.into_iter().chain(self.schemas.into_iter().flatten()))?;
        if !schemas.contains(current_schema) {
            return flaw("it lacks its current schema");
        }
        let only_spec = || vec![StoredSpec { spec_id: 0, fields: self.partition_spec.unwrap_or_default() }];
        let specs = self.partition_specs.unwrap_or_else(only_spec).into_iter().map(StoredSpec::into_spec).collect();

        Ok(Parsed::Readable(Box::new(Metadata {
            retention: Retention::of_table(&properties),
            format_version: self.format_version,
            uuid: self.table_uuid,
            location: self.location.unwrap_or_default(),
            updated_ms: self.last_updated_ms.unwrap_or(0),
            schemas,
            current_schema,
            specs: Arc::new(specs),
            name_mapping: properties.get("schema.name-mapping.default").and_then(Value::as_str).map(Arc::from),
            nessie_commit: properties.get("nessie.commit.id").and_then(Value::as_str).map(String::from),
            snapshots,
            refs,
            log: self.metadata_log.unwrap_or_default(),
            snapshot_log: self.snapshot_log.unwrap_or_default(),
        })))
    }
}

impl StoredSpec {
    fn into_spec(self) -> (i32, Vec<PartitionField>) {
        let field = |(stored, id): (StoredPartitionField, i32)| PartitionField {
            id: stored.field_id.unwrap_or(id),
            source_id: stored.source_id.or_else(|| stored.source_ids?.first().copied()),
            transform: stored.transform.to_ascii_lowercase().parse().unwrap_or(Transform::Unknown),
        };
        (self.spec_id, self.fields.into_iter().zip(FIRST_PARTITION_FIELD_ID..).map(field).collect())
    }
}

impl Snapshot {
    pub fn state(&self) -> State {
        State {
            commit: Some(self.id),
            parent: self.parent,
            time_ms: self.timestamp_ms,
            schema_id: self.schema_id,
            manifest_list: self.manifest_list.clone(),
            manifests: self.manifests.clone().filter(|_| self.manifest_list.is_none()),
            catalog_commit: None,
        }
    }

    /// Rises with each commit to the table, on any branch.
    pub fn order(&self) -> (Option<i64>, i64, i64) {
        (self.sequence_number, self.timestamp_ms, self.id)
    }

    /// A first snapshot brings rows whatever it is called.
    pub fn claims_only_rewrite(&self) -> bool {
        self.parent.is_some() && self.summary.as_ref().is_some_and(|s| s.operation.as_deref() == Some("replace"))
    }
}
