//! One table of a REST catalog.

use std::sync::Arc;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::nessie::Nessie;
use super::restrictions::{self, PLANNING_MODE};
use super::signing::{self, Endpoint, RestSigner, SigningConfig};
use super::{NOT_ICEBERG, Rest, Routes};
use crate::catalog_client::{Answer, Client};
use crate::iceberg::metadata::Metadata;
use crate::iceberg::retention::LASTING_REF_AGE_MS;
use crate::net::{Properties, Token};
use crate::step::unknown_time;
use crate::storage::{Grant, RequestSigner};
use crate::{Error, Result, Setting, TableName};

const DELEGATION: &str = "x-iceberg-access-delegation";

pub(crate) struct RestTable {
    rest: Arc<Rest>,
    routes: Arc<Routes>,
    name: TableName,
    /// A Nessie branch, tag or hash, where it is not the one in the catalog's URI.
    pub reference: Option<String>,
    url: String,
    learnt: Mutex<Learnt>,
}

/// What the table's replies have shown.
#[derive(Default)]
struct Learnt {
    /// The catalog would not load it when asked for access to its files, so polls no longer ask.
    lacks_delegation: bool,
    /// The last reply had credentials in it, and a location that a cheaper reply can be compared with.
    is_worth_probing: bool,
    /// The last reply's, with any token and headers for the table's other requests.
    config: Properties,
}

pub(crate) enum Fetched {
    /// With what the catalog said.
    Missing(String),
    Unchanged,
    Table(TableReply),
}

pub(crate) struct TableReply {
    pub location: Option<String>,
    pub metadata: Box<RawValue>,
    pub grants: Vec<Grant>,
    pub etag: Option<String>,
}

/// The spec's `LoadTableResult`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LoadTableResult {
    metadata_location: Option<String>,
    metadata: Box<RawValue>,
    #[serde(default)]
    config: Properties,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<SigningConfig>,
    #[serde(default)]
    read_restrictions: Value,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl RestTable {
    pub fn new(rest: Arc<Rest>, name: TableName, branch: Option<&str>) -> Result<Self> {
        let routes = rest.routes()?;
        let reference = branch.filter(|_| routes.nessie.is_some()).map(String::from);
        let suffix = reference.as_deref().map(super::nessie::suffix).unwrap_or_default();
        let url = routes.table(&name.db, &format!("{}{suffix}", name.table));
        Ok(Self { rest, routes, name, reference, url, learnt: Mutex::default() })
    }

    /// The Nessie reference that it is read on.
    pub fn branch(&self) -> Option<&str> {
        let in_uri = self.routes.properties.get("nessie.default-branch.name");
        self.reference.as_deref().or(in_uri).filter(|_| self.routes.nessie.is_some())
    }

    pub fn nessie(&self) -> Option<Nessie<'_>> {
        self.routes.nessie.as_deref().map(|api| Nessie { client: &self.routes.client, api, table: &self.name })
    }

    /// Whether it is in Amazon S3 Tables, by its own endpoint or by Glue's. `folder` is the table's.
    pub fn is_in_s3_tables(&self, folder: &str) -> bool {
        let warehouse = self.rest.client.properties.get("warehouse").unwrap_or_default();
        let bucket = folder.split('/').nth(2).unwrap_or_default();
        // AWS reserves an ending after two hyphens for each special kind of bucket.
        let is_table_bucket = bucket.rsplit_once("--").is_some_and(|(_, kind)| kind == "table-s3");
        self.rest.signs_for("s3tables") || warehouse.contains(":s3tables") || is_table_bucket
    }

    /// Looks for other metadata than that at `location`. With an `etag`, an idle table costs the server a 304.
    pub fn poll(&self, location: &str, etag: Option<&str>) -> Result<Fetched> {
        // Unity Catalog has no ETag, and would have credentials made for every poll.
        let should_probe = etag.is_none() && self.learnt.lock().is_worth_probing;
        if should_probe && self.is_still_at(location)? {
            return Ok(Fetched::Unchanged);
        }
        self.fetch(etag)
    }

    /// Asks for no credentials, and for few snapshots.
    fn is_still_at(&self, location: &str) -> Result<bool> {
        let answer = self.routes.client.get(&format!("{}?snapshots=refs", self.url))?;
        // The whole request tells what is wrong, if anything is.
        if answer.declines() {
            return Ok(false);
        }
        Ok(self.readable(&answer)?.metadata_location.as_deref() == Some(location))
    }

    /// Asks for access to the table's files too, unless the catalog cannot give it.
    fn load(&self, etag: Option<&str>) -> Result<Answer> {
        let client = &self.routes.client;
        let mut headers = Vec::from_iter(etag.map(|etag| ("if-none-match", etag)));
        // A header that the user or the server has set is sent as it is.
        if client.has_header(DELEGATION) || self.learnt.lock().lacks_delegation {
            return client.call(Method::GET, &self.url, &headers, b"");
        }
        if signing::is_wanted(&client.properties) {
            headers.push((DELEGATION, "remote-signing"));
            return client.call(Method::GET, &self.url, &headers, b"");
        }
        headers.push((DELEGATION, "vended-credentials"));
        let asked = client.call(Method::GET, &self.url, &headers, b"")?;
        if !self.may_be_about_delegation(&asked) {
            return Ok(asked);
        }
        headers.pop();
        let plain = client.call(Method::GET, &self.url, &headers, b"")?;
        if plain.status == StatusCode::OK || plain.status == StatusCode::NOT_MODIFIED {
            // It may be a passing fault, and whoever reads with vended credentials may have no others.
            if self.rest.vended_for.lock().contains(&self.name) {
                return Err(asked.error());
            }
            self.learnt.lock().lacks_delegation = true;
            tracing::info!("{}: {asked} when asked for access to its files, so laketail uses its own", self.name);
        }
        Ok(plain)
    }

    /// Polaris declines with 400 or 403. Gravitino's 503 differs from an outage only by its words.
    fn may_be_about_delegation(&self, answer: &Answer) -> bool {
        if answer.declines() {
            return answer.status != StatusCode::NOT_FOUND;
        }
        answer.status.is_server_error() && answer.mentions("credential") && self.rest.vended_for.lock().is_empty()
    }

    fn readable(&self, answer: &Answer) -> Result<LoadTableResult> {
        let result: LoadTableResult = answer.parse()?;
        let planning_mode = result.config.get(PLANNING_MODE).or(self.routes.planning_mode.as_deref());
        restrictions::check(&self.name, planning_mode, &result.read_restrictions)?;
        Ok(result)
    }

    pub fn fetch(&self, etag: Option<&str>) -> Result<Fetched> {
        let answer = self.load(etag)?;
        match (answer.status, &self.reference) {
            (StatusCode::NOT_MODIFIED, _) => return Ok(Fetched::Unchanged),
            (StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST, Some(reference)) => {
                let advice = format!("Check that Nessie has {reference:?}, and the table on it");
                return Err(unknown_time(reference).unwrap_or_else(|| Error::missing(format!("{answer}. {advice}"))));
            }
            (StatusCode::NOT_FOUND, None) => {
                if answer.is_error_type(NOT_ICEBERG) {
                    self.rest.formats.note_other_format(&self.name);
                }
                return Ok(Fetched::Missing(answer.to_string()));
            }
            (StatusCode::BAD_REQUEST, None) => return Err(Error::usage(format!("{answer}. Check the name"))),
            _ => {}
        }
        let result = self.readable(&answer)?;
        let common = self.routes.properties.with(&result.config);
        let scoped = result.storage_credentials.into_iter().flatten();
        let mut grants = vec![Grant::new(String::new(), common.clone())];
        grants.extend(scoped.map(|each| Grant::new(each.prefix, common.with(&each.config))));
        let is_offered = signing::is_offered(&common, result.remote_signing_config.as_ref());
        let signer = self.signer(&common, &result.config, result.remote_signing_config)?;
        for grant in grants.iter_mut().filter(|grant| !grant.has_credentials()) {
            grant.signer = signer.clone();
            grant.could_sign = is_offered && signer.is_none();
        }

        let location = result.metadata_location.filter(|location| !location.is_empty());
        let is_vended = grants.iter().any(Grant::has_credentials);
        if is_vended {
            self.rest.vended_for.lock().insert(self.name.clone());
        }
        let mut learnt = self.learnt.lock();
        learnt.is_worth_probing = is_vended && location.is_some();
        learnt.config = result.config;

        let etag = answer.header("etag").map(String::from);
        Ok(Fetched::Table(TableReply { location, metadata: result.metadata, grants, etag }))
    }

    /// `common` is the table's `own` config on top of the catalog's.
    fn signer(
        &self,
        common: &Properties,
        own: &Properties,
        config: Option<SigningConfig>,
    ) -> Result<Option<Arc<dyn RequestSigner>>> {
        let client = self.routes.client.clone();
        if !signing::is_wanted(&client.properties) {
            return Ok(None);
        }
        let endpoint = Endpoint::find(&client, &self.url, common, config);
        let client = if endpoint.is_trusted { client } else { client.anonymous_at(&endpoint.url) };
        Ok(Some(Arc::new(RestSigner { client: with_table_config(client, own)?, endpoint })))
    }

    /// Fresh credentials. Every server that vends them does so with the table, and not all have a call for them alone.
    pub fn grants(&self) -> Result<Vec<Grant>> {
        // The store has refused what there is, and the catalog may have learnt to vend.
        self.learnt.lock().lacks_delegation = false;
        match self.fetch(None)? {
            Fetched::Table(reply) => Ok(reply.grants),
            Fetched::Missing(said) => {
                Err(Error::unavailable(format!("{said} when asked for credentials for {}", self.name)))
            }
            Fetched::Unchanged => Err(Error::unavailable("the catalog said \"not modified\" unasked")),
        }
    }

    /// The server applies this one update to its latest metadata, so no writer's commit can be lost.
    pub fn set_tag(&self, metadata: &Metadata, tag: &str, snapshot: i64) -> Result<bool> {
        let tagged = metadata.refs.get(tag).map(|reference| reference.snapshot_id);
        let mut requirements = vec![json!({"type": "assert-ref-snapshot-id", "ref": tag, "snapshot-id": tagged})];
        requirements.extend(metadata.uuid.as_ref().map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid})));
        let body = json!({
            "identifier": {"namespace": self.name.db.split('.').collect::<Vec<_>>(), "name": self.name.table},
            "requirements": requirements,
            "updates": [{
                "action": "set-snapshot-ref",
                "ref-name": tag,
                "type": "tag",
                "snapshot-id": snapshot,
                "max-ref-age-ms": LASTING_REF_AGE_MS,
            }],
        });
        let client = with_table_config(self.routes.client.clone(), &self.learnt.lock().config)?;
        let answer = client.post(&self.url, &body)?;
        match answer.status.as_u16() {
            200 => Ok(true),
            409 => Ok(false),
            403 | 405 | 406 => {
                Err(Error::unreadable(format!("{answer} to a commit. Moving a tag needs leave to commit"))
                    .about(Setting::Pin))
            }
            401 | 419 => Err(answer.error()),
            _ => Err(Error::unavailable(format!("{answer} to the commit that moves the tag"))),
        }
    }
}

/// A table's config may have a token and headers for the requests that follow its load.
fn with_table_config(client: Client, config: &Properties) -> Result<Client> {
    let client = client.with_headers(config);
    Ok(match config.get("token") {
        Some(token) => client.with_token(Arc::new(Token::new(token)?)),
        None => client,
    })
}
