//! Iceberg's REST catalog: the few calls that a reader needs.

mod config;
pub(crate) mod nessie;
mod restrictions;
mod signing;
mod table;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Deserialize;

use self::config::Routes;
pub(crate) use self::table::{Fetched, RestTable, TableReply};
use super::formats::Formats;
use crate::catalog_client::{Client, Paging};
use crate::net::Properties;
use crate::{Result, TableName};

const PAGING: Paging = Paging { token_parameter: "pageToken", token_field: "next-page-token" };
/// Glue's answer for a table of another format, which its listings have too.
const NOT_ICEBERG: &str = "NoSuchIcebergTableException";

pub(crate) struct Rest {
    /// With the user's own login and headers.
    client: Client,
    /// From `/v1/config`, once that has answered.
    routes: OnceLock<Arc<Routes>>,
    formats: Formats,
    /// The tables that it has given credentials for.
    vended_for: Mutex<HashSet<TableName>>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl Rest {
    pub fn new(uri: &str, properties: &Properties) -> Result<Self> {
        Ok(Self {
            client: Client::new(uri, properties)?,
            routes: OnceLock::new(),
            formats: Formats::default(),
            vended_for: Mutex::default(),
        })
    }

    pub fn is_near(&self) -> bool {
        self.client.is_near()
    }

    fn signs_for(&self, aws_service: &str) -> bool {
        self.client.properties.get("rest.signing-name") == Some(aws_service)
    }

    fn routes(&self) -> Result<Arc<Routes>> {
        if let Some(routes) = self.routes.get() {
            return Ok(routes.clone());
        }
        let routes = Routes::fetch(&self.client)?;
        Ok(self.routes.get_or_init(|| Arc::new(routes)).clone())
    }

    /// Empty if there is no such namespace.
    pub fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let routes = self.routes()?;
        let listed: Vec<Identifier> =
            routes.client.list(&routes.tables(namespace), &PAGING, "identifiers", namespace)?;
        // Behind a proxy Glue is not known for what it is. Such a table is then noted when it is first loaded.
        let is_iceberg = |name: &TableName| {
            if !self.signs_for("glue") {
                return Ok(true);
            }
            Ok(!routes.client.get(&routes.table(&name.db, &name.table))?.is_error_type(NOT_ICEBERG))
        };
        self.formats.keep_iceberg(namespace, listed.into_iter().map(|each| each.name).collect(), is_iceberg)
    }

    /// The last levels of the namespaces just below `parent`.
    pub fn namespaces(&self, parent: Option<&str>) -> Result<Vec<String>> {
        let routes = self.routes()?;
        let query = parent.map(|parent| format!("?parent={}", routes.namespace(parent))).unwrap_or_default();
        let url = format!("{}/namespaces{query}", routes.root);
        let listed: Vec<Vec<String>> = routes.client.list(&url, &PAGING, "namespaces", "the namespaces")?;
        // A server without nested namespaces may ignore the parent.
        let child = |mut levels: Vec<String>| levels.pop().filter(|_| levels.join(".") == parent.unwrap_or_default());
        Ok(listed.into_iter().filter_map(child).collect())
    }
}
