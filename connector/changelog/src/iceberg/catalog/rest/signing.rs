//! The catalog's side of S3 remote signing.

use std::collections::BTreeMap;

use http::header::{CACHE_CONTROL, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::catalog_client::Client;
use crate::net::Properties;
use crate::storage::{RequestSigner, Signature, Target};

const ENABLED: &str = "s3.remote-signing-enabled";
/// PyIceberg's way to turn it on.
const SIGNER_CLASS: &str = "s3.signer";
const URI: [&str; 2] = ["signer.uri", "s3.signer.uri"];
const ENDPOINT: [&str; 2] = ["signer.endpoint", "s3.signer.endpoint"];
/// Where the signer was before the spec gave each table one.
const OLD_ENDPOINT: &str = "v1/aws/s3/sign";

type Headers = BTreeMap<String, Vec<String>>;

/// The spec's `RemoteSigningConfig`.
#[derive(Default, Deserialize)]
pub(super) struct SigningConfig {
    properties: Option<BTreeMap<String, Value>>,
    headers: Option<Headers>,
}

/// The spec's `RemoteSignResult`.
#[derive(Deserialize)]
struct SignResult {
    uri: String,
    headers: Headers,
}

pub(super) struct Endpoint {
    pub url: String,
    /// It is on the catalog's host, or the user has named it, so it may be sent the user's credentials.
    pub is_trusted: bool,
    config: SigningConfig,
}

pub(super) struct RestSigner {
    pub client: Client,
    pub endpoint: Endpoint,
}

impl Endpoint {
    /// `served` is the catalog's config for the table, and `table` its URL.
    pub fn find(client: &Client, table: &str, served: &Properties, config: Option<SigningConfig>) -> Self {
        let user = &*client.properties;
        let get = |keys: &[&str]| user.first(keys).or(served.first(keys));
        let is_old = config.is_none() && (get(&URI).is_some() || get(&[SIGNER_CLASS]).is_some());
        let (url, is_users) = match get(&ENDPOINT).or(is_old.then_some(OLD_ENDPOINT)) {
            None => (format!("{table}/sign"), false),
            Some(url) if url.contains("://") => (url.into(), user.first(&ENDPOINT).is_some()),
            Some(path) => {
                let base = get(&URI).unwrap_or(&client.base).trim_end_matches('/');
                (format!("{base}/{}", path.trim_start_matches('/')), user.first(&URI).is_some())
            }
        };
        Self { is_trusted: is_users || client.has_origin_of(&url), url, config: config.unwrap_or_default() }
    }
}

/// An offer is not enough. The catalog signs as its own identity, and whether this machine has a role that the user
/// counts on cannot be told from the settings.
pub(super) fn is_wanted(user: &Properties) -> bool {
    switch(user) == Some(true)
}

pub(super) fn is_offered(served: &Properties, config: Option<&SigningConfig>) -> bool {
    switch(served).unwrap_or(config.is_some())
}

/// Whether these properties turn remote signing on or off.
fn switch(properties: &Properties) -> Option<bool> {
    properties.flag(ENABLED).or(properties.get(SIGNER_CLASS).map(|class| class == "S3V4RestSigner"))
}

impl RequestSigner for RestSigner {
    fn sign(&self, target: &Target, headers: &HeaderMap) -> Result<Signature> {
        let Endpoint { url, config, .. } = &self.endpoint;
        let mut to_sign = Headers::new();
        to_sign.insert(HOST.to_string(), Vec::from_iter(target.uri.authority().map(ToString::to_string)));
        for (name, value) in headers {
            to_sign.entry(name.to_string()).or_default().extend(value.to_str().map(String::from));
        }
        let mut body = json!({
            "region": target.region,
            "method": target.method.as_str(),
            "uri": target.uri.to_string(),
            "headers": to_sign,
        });
        if let Some(properties) = &config.properties {
            body["properties"] = json!(properties);
        }
        let asked = config.headers.iter().flatten().map(|(name, values)| (name.to_lowercase(), values.join(", ")));
        let asked: Vec<_> = asked.collect();
        let mut own = vec![("content-type", "application/json")];
        own.extend(asked.iter().map(|(name, value)| (&**name, &**value)));

        let answer = self.client.call(Method::POST, url, &own, body.to_string().as_bytes())?;
        let result: SignResult = answer.parse()?;
        let is_reusable = answer.header(CACHE_CONTROL.as_str()).is_some_and(|value| value == "private");
        signature(result, is_reusable).ok_or_else(|| answer.misshapen())
    }
}

fn signature(result: SignResult, is_reusable: bool) -> Option<Signature> {
    let mut headers = HeaderMap::new();
    for (name, values) in result.headers {
        headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::try_from(values.join(",")).ok()?);
    }
    // Some signers put the header of their own reply among these.
    headers.remove(CACHE_CONTROL);
    Some(Signature { uri: result.uri.parse().ok()?, headers, is_reusable })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(user: &[(&str, &str)], served: &[(&str, &str)]) -> (String, bool) {
        let client = Client::new("https://catalog.example/api", &user.iter().copied().collect()).unwrap();
        let endpoint = Endpoint::find(&client, "https://catalog.example/t", &served.iter().copied().collect(), None);
        (endpoint.url, endpoint.is_trusted)
    }

    #[test]
    fn only_the_user_can_trust_another_host() {
        let elsewhere = ("s3.signer.uri", "https://signer.example/");
        let at = |url: &str, is_trusted| (url.to_owned(), is_trusted);
        assert_eq!(found(&[], &[]), at("https://catalog.example/t/sign", true));
        assert_eq!(found(&[], &[("signer.endpoint", "/v1/x")]), at("https://catalog.example/api/v1/x", true));
        assert_eq!(found(&[], &[elsewhere]), at("https://signer.example/v1/aws/s3/sign", false));
        assert_eq!(found(&[elsewhere], &[]), at("https://signer.example/v1/aws/s3/sign", true));
        assert_eq!(found(&[elsewhere], &[("signer.endpoint", "https://x.example")]), at("https://x.example", false));
    }
}
