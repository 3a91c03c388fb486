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
/// Each follows `s3.` or `client.`.
const OWN_IDENTITY: [&str; 5] = ["access-key-id", "profile-name", "role-arn", "assume-role.arn", "anonymous"];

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
    /// `None` if the table's files are not read by remote signing. `served` is the catalog's config for the table,
    /// and `table` its URL.
    pub fn choose(client: &Client, table: &str, served: &Properties, config: Option<SigningConfig>) -> Option<Self> {
        let user = &*client.properties;
        let has_own = |name: &&str| user.first(&[&format!("s3.{name}"), &format!("client.{name}")]).is_some();
        let is_offered = switch(served).unwrap_or(config.is_some());
        if !switch(user).unwrap_or(is_offered && !OWN_IDENTITY.iter().any(has_own)) {
            return None;
        }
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
        Some(Self { is_trusted: is_users || client.has_origin_of(&url), url, config: config.unwrap_or_default() })
    }
}

/// Whether these properties turn remote signing on or off.
pub(super) fn switch(properties: &Properties) -> Option<bool> {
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

    const ON: (&str, &str) = (ENABLED, "true");

    fn chosen(user: &[(&str, &str)], served: &[(&str, &str)]) -> Option<(String, bool)> {
        let client = Client::new("https://catalog.example/api", &user.iter().copied().collect()).unwrap();
        let endpoint = Endpoint::choose(&client, "https://catalog.example/t", &served.iter().copied().collect(), None);
        endpoint.map(|endpoint| (endpoint.url, endpoint.is_trusted))
    }

    #[test]
    fn the_users_own_choice_beats_the_catalogs_offer() {
        assert_eq!(chosen(&[], &[]), None);
        assert_eq!(chosen(&[(ENABLED, "false")], &[ON]), None);
        assert_eq!(chosen(&[("s3.access-key-id", "mine")], &[ON]), None);
        assert!(chosen(&[("client.access-key-id", "mine"), ON], &[]).is_some());
    }

    #[test]
    fn only_the_user_can_trust_another_host() {
        let elsewhere = ("s3.signer.uri", "https://signer.example/");
        let at = |url: &str, is_trusted| Some((url.to_owned(), is_trusted));
        assert_eq!(chosen(&[], &[ON]), at("https://catalog.example/t/sign", true));
        assert_eq!(chosen(&[], &[ON, ("signer.endpoint", "/v1/x")]), at("https://catalog.example/api/v1/x", true));
        assert_eq!(chosen(&[], &[ON, elsewhere]), at("https://signer.example/v1/aws/s3/sign", false));
        assert_eq!(chosen(&[elsewhere], &[ON]), at("https://signer.example/v1/aws/s3/sign", true));
        assert_eq!(
            chosen(&[elsewhere], &[ON, ("signer.endpoint", "https://x.example")]),
            at("https://x.example", false)
        );
    }
}
