//! What a version declares of the table: its protocol, schema and properties.

use std::sync::Arc;
use std::time::Duration;

use delta_kernel::table_features::TableFeature;

use super::action::{Action, Metadata, Protocol};
use super::properties::Redirect;
use super::schema::{Mapping, Schema};
use crate::error::{Flaw, flaw};
use crate::{Error, Result};

const NEWEST_READER_VERSION: i32 = 3;
const NO_COLUMNS: &str = r#"{"type": "struct", "fields": []}"#;

/// The newest of each action so far.
#[derive(Clone, Default)]
pub(super) struct Declared {
    pub protocol: Option<Arc<Protocol>>,
    pub metadata: Option<Arc<Metadata>>,
}

impl Declared {
    /// Whether the action changed it.
    pub fn note(&mut self, action: &Action) -> bool {
        self.protocol = action.protocol.clone().or(self.protocol.take());
        self.metadata = action.meta_data.clone().or(self.metadata.take());
        action.protocol.is_some() || action.meta_data.is_some()
    }

    /// Whether there is a metaData action, and it has no schema.
    pub fn awaits_schema(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.schema_string.is_none())
    }

    /// Why the schema cannot be read, whatever the column mapping.
    pub fn schema_flaw(&self) -> Option<String> {
        let text = self.metadata.as_ref()?.schema_string.as_deref()?;
        Schema::parse(text, Mapping::None, 0).err().map(|Flaw(cause)| cause.to_string())
    }
}

/// Of a version that can be read.
pub(super) struct Definition {
    pub declared: Declared,
    pub table_id: String,
    pub schema: Schema,
    pub partition_columns: Vec<String>,
    /// Whether files may call columns by other names than the schema does, now or earlier.
    pub may_map_columns: bool,
    pub last_mapping_id: Option<i32>,
    pub has_change_feed: bool,
    /// How long both removed files and log entries are kept.
    pub retention: Option<Duration>,
    pub redirect: Option<Redirect>,
}

impl Definition {
    /// `entry` is the log entry of `version`, for errors to name. `is_ratified` if the catalog's commits are known.
    pub fn new(declared: Declared, version: i64, entry: &str, is_ratified: bool) -> Result<Self> {
        let Declared { protocol: Some(protocol), metadata: Some(metadata) } = declared.clone() else {
            return Err(Error::corrupt(entry, "the log up to it has no protocol or no metaData action"));
        };
        let may_map_columns = readable_features(&protocol, entry, is_ratified)?.contains(&TableFeature::ColumnMapping)
            || protocol.min_reader_version == 2;
        let schema = schema(&metadata, may_map_columns, version).map_err(|Flaw(cause)| {
            Error::unreadable(format!("cannot read the table's schema as of {entry}: {cause}")).in_file(entry)
        })?;
        Ok(Self {
            declared,
            table_id: metadata.id.clone(),
            schema,
            partition_columns: metadata.partition_columns.clone().unwrap_or_default(),
            may_map_columns,
            last_mapping_id: metadata.last_mapping_id(),
            has_change_feed: metadata.has_change_feed(),
            retention: metadata.retention(),
            redirect: metadata.redirect(),
        })
    }
}

fn schema(metadata: &Metadata, may_map_columns: bool, version: i64) -> Result<Schema, Flaw> {
    let text = metadata.schema_string.as_deref().unwrap_or(NO_COLUMNS);
    let mapping = metadata.mapping()?;
    if may_map_columns || mapping == Mapping::None {
        return Schema::parse(text, mapping, version);
    }
    // Some readers go by the property here and some by the protocol, so the files could have either name.
    if Schema::parse(text, mapping, version).is_ok_and(|mapped| mapped.has_other_physical_names()) {
        return flaw("it maps columns to other names, and its protocol has no column mapping. Upgrade its protocol");
    }
    Schema::parse(text, Mapping::None, version)
}

fn readable_features(protocol: &Protocol, entry: &str, is_ratified: bool) -> Result<Vec<TableFeature>> {
    use TableFeature::*;
    let refused = |needs: String| Error::unreadable(format!("as of {entry} the table needs {needs}. Upgrade laketail"));
    if protocol.min_reader_version > NEWEST_READER_VERSION {
        let version = protocol.min_reader_version;
        return Err(refused(format!("Delta reader version {version}, and this laketail has {NEWEST_READER_VERSION}")));
    }
    let readable = [
        ColumnMapping,
        DeletionVectors,
        TimestampWithoutTimezone,
        TypeWidening,
        TypeWideningPreview,
        V2Checkpoint,
        VacuumProtocolCheck,
        VariantType,
        VariantTypePreview,
        VariantShredding,
        VariantShreddingPreview,
    ];
    let feature = |name: &String| {
        let is_named = |feature: &TableFeature| feature.to_string().eq_ignore_ascii_case(name);
        if [CatalogManaged, CatalogOwnedPreview].iter().any(is_named) {
            if is_ratified {
                return Ok(CatalogManaged);
            }
            return Err(Error::unreadable(format!(
                "as of {entry} the table is catalog-managed (the feature {name:?}), so its folder may lack commits \
                 that only its catalog knows. Name it in a Unity Catalog that lists its commits"
            )));
        }
        let known = readable.iter().find(|feature| is_named(feature)).cloned();
        known.ok_or_else(|| refused(format!("the Delta reader feature {name:?}, which this laketail lacks")))
    };
    protocol.reader_features.iter().flatten().map(feature).collect()
}
