//! Unity Catalog's temporary credentials, as the storage properties that Iceberg has for them.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::catalog_client::{Answer, Client};
use crate::net::Properties;
use crate::storage::Grant;

/// Storage renews a grant by any property with `expires-at` in its name.
const EXPIRY: &str = "expires-at-ms";
/// Where the spec's `TemporaryCredentials` has each property. Only Databricks has `azure_aad`.
const FIELDS: [(&str, &str); 6] = [
    ("/aws_temp_credentials/access_key_id", "s3.access-key-id"),
    ("/aws_temp_credentials/secret_access_key", "s3.secret-access-key"),
    ("/aws_temp_credentials/session_token", "s3.session-token"),
    ("/azure_user_delegation_sas/sas_token", "adls.sas-token"),
    ("/azure_aad/aad_token", "adls.token"),
    ("/gcp_oauth_token/oauth_token", "gcs.oauth2.token"),
];
/// The Delta API's names, where they are not Iceberg's.
const DELTA_NAMES: [(&str, &str); 2] = [("azure.sas-token", "adls.sas-token"), ("gcs.oauth-token", "gcs.oauth2.token")];

/// How to ask for leave to read one table.
pub(super) struct Vending {
    client: Client,
    url: String,
    /// The Delta API goes by the URL alone.
    body: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct DeltaCredentials {
    storage_credentials: Vec<DeltaCredential>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct DeltaCredential {
    prefix: String,
    expiration_time_ms: Option<i64>,
    #[serde(default)]
    config: Properties,
}

impl Vending {
    pub fn by_id(client: Client, table_id: &str) -> Self {
        let url = format!("{}/temporary-table-credentials", client.base);
        Self { client, url, body: Some(json!({"table_id": table_id, "operation": "READ"})) }
    }

    /// A server may have no other for a catalog-managed table.
    pub fn by_delta_api(client: Client, table_url: &str) -> Self {
        Self { client, url: format!("{table_url}/credentials?operation=READ"), body: None }
    }

    pub fn ask(&self) -> Result<Answer> {
        match &self.body {
            Some(body) => self.client.post(&self.url, body),
            None => self.client.get(&self.url),
        }
    }

    pub fn grants(&self, answer: &Answer) -> Result<Vec<Grant>> {
        if self.body.is_some() {
            return Ok(vec![temporary_grant(&answer.parse()?)]);
        }
        Ok(answer.parse::<DeltaCredentials>()?.storage_credentials.into_iter().map(delta_grant).collect())
    }
}

fn temporary_grant(reply: &Value) -> Grant {
    let secrets = FIELDS.iter().filter_map(|(path, key)| Some((*key, reply.pointer(path)?.as_str()?)));
    Grant::new(String::new(), expiring(secrets.collect(), reply["expiration_time"].as_i64()))
}

fn delta_grant(credential: DeltaCredential) -> Grant {
    let renamed = credential.config.iter().map(|(key, value)| {
        let known = DELTA_NAMES.iter().find(|(delta, _)| *delta == key);
        (known.map_or(key, |(_, iceberg)| iceberg), value)
    });
    Grant::new(credential.prefix, expiring(renamed.collect(), credential.expiration_time_ms))
}

fn expiring(secrets: Properties, time_ms: Option<i64>) -> Properties {
    secrets.with(&time_ms.map(|time| (EXPIRY, time.to_string())).into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(grant: &Grant) -> Vec<(&str, &str)> {
        grant.properties.iter().collect()
    }

    #[test]
    fn each_clouds_credentials_get_icebergs_names() {
        let azure =
            json!({"azure_user_delegation_sas": {"sas_token": "sig=1"}, "gcp_oauth_token": null, "expiration_time": 7});
        assert_eq!(pairs(&temporary_grant(&azure)), [("adls.sas-token", "sig=1"), (EXPIRY, "7")]);
        let google = json!({"gcp_oauth_token": {"oauth_token": "t"}});
        assert_eq!(pairs(&temporary_grant(&google)), [("gcs.oauth2.token", "t")]);

        let both = json!({"prefix": "", "config": {"azure.sas-token": "sig=1", "gcs.oauth-token": "t"}});
        let grant = delta_grant(serde_json::from_value(both).unwrap());
        assert_eq!(pairs(&grant), [("adls.sas-token", "sig=1"), ("gcs.oauth2.token", "t")]);
    }
}
