//! How one table reaches its object stores: the user's settings, and what its catalog vends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::StatusCode;
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStore};
use parking_lot::Mutex;

use super::address::{Address, Bucket, with_usual_scheme};
use super::clients::Clients;
use super::double_slash::without_placeholders;
use super::remote_signing::RequestSigner;
use super::transport::{Failure, code_in, observe};
use crate::net::{Properties, runtime};
use crate::{Error, Result};

const SECRET_WORDS: [&str; 5] = ["access-key", "token", "account-key", "account.key", "client-secret"];
/// Of the properties that choose among the credentials on this machine, or say whom those are shown to.
const IDENTITY_WORDS: [&str; 6] = ["profile", "role-arn", "role-session", "assume-role", "sts.endpoint", "gcp.auth."];

/// Storage properties from a catalog, for the locations that begin with `prefix`.
#[derive(Clone)]
pub(crate) struct Grant {
    pub prefix: String,
    pub properties: Properties,
    /// Signs requests to S3 in place of any keys.
    pub signer: Option<Arc<dyn RequestSigner>>,
    /// The catalog would sign them, but the user has not asked it to.
    pub could_sign: bool,
}

/// A signer is kept until it fails, whatever later replies say of it.
impl PartialEq for Grant {
    fn eq(&self, other: &Self) -> bool {
        self.prefix == other.prefix
            && self.properties == other.properties
            && self.signer.is_some() == other.signer.is_some()
    }
}

impl Grant {
    pub fn new(prefix: String, properties: Properties) -> Self {
        Self { prefix, properties, signer: None, could_sign: false }
    }

    pub fn has_credentials(&self) -> bool {
        !clouds_with_secrets(&self.properties).is_empty()
    }
}

pub(crate) type Vendor = Box<dyn Fn() -> Result<Vec<Grant>> + Send + Sync>;

pub(super) struct Access {
    pub clients: Arc<Clients>,
    vendor: Option<Vendor>,
    /// No request is made under this lock but the vendor's, and an `Access` with a vendor is one table's own.
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    grants: Vec<Grant>,
    renew_at: Option<SystemTime>,
    /// By bucket and grant.
    clients: HashMap<(Bucket, Option<usize>), Client>,
}

#[derive(Clone)]
pub(super) struct Client {
    pub store: Arc<dyn ObjectStore>,
    properties: Arc<Properties>,
    could_sign: bool,
}

impl Current {
    /// Credentials are renewed when two thirds of their time have passed.
    fn new(grants: Vec<Grant>) -> Self {
        let properties = grants.iter().flat_map(|grant| grant.properties.iter());
        let expiry = properties
            .filter(|(key, _)| key.contains("expires-at"))
            .filter_map(|(_, millis)| millis.parse().ok())
            .min();
        let now = SystemTime::now();
        let left = |millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis))?.duration_since(now).ok();
        let renew_at =
            expiry.map(|millis| now + (left(millis).unwrap_or_default() / 3 * 2).max(Duration::from_secs(1)));
        Self { grants, renew_at, clients: HashMap::new() }
    }
}

impl Access {
    pub fn new(clients: Arc<Clients>, vendor: Option<Vendor>) -> Self {
        Self { clients, vendor, current: Mutex::default() }
    }

    pub fn grant(&self, grants: Vec<Grant>) {
        let mut current = self.current.lock();
        if current.grants != grants {
            *current = Current::new(grants);
        }
    }

    pub fn client(&self, location: &str) -> Result<(Client, Path)> {
        let (Address { bucket, path }, mut current) = (Address::parse(location)?, self.current.lock());
        if let Some(vendor) =
            self.vendor.as_ref().filter(|_| current.renew_at.is_some_and(|at| at <= SystemTime::now()))
        {
            *current = Current::new(vendor()?);
        }
        let location = with_usual_scheme(location);
        let fitting = current
            .grants
            .iter()
            .enumerate()
            .filter(|(_, grant)| location.starts_with(&with_usual_scheme(&grant.prefix)));
        let grant = fitting.max_by_key(|(_, grant)| grant.prefix.len());
        let key = (bucket, grant.map(|(index, _)| index));
        if let Some(client) = current.clients.get(&key) {
            return Ok((client.clone(), path));
        }
        let properties =
            combine(&self.clients.properties, &grant.map(|(_, grant)| grant.properties.clone()).unwrap_or_default());
        let could_sign = grant.is_some_and(|(_, grant)| grant.could_sign);
        let store = self.clients.get(&key.0, &properties, grant.and_then(|(_, grant)| grant.signer.clone()));
        let store = store.map_err(|error| with_signing_advice(error, could_sign))?;
        let client = Client { store, properties: Arc::new(properties), could_sign };
        current.clients.insert(key, client.clone());
        Ok((client, path))
    }

    /// Makes one request. `None` means that the store said "not found", and nothing else does.
    pub fn request<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        location: &str,
        send: impl Fn(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<Option<T>> {
        let attempt = || {
            let (client, path) = self.client(location)?;
            let outcome = runtime()?.block_on(observe(send(client.store.clone(), path)));
            Ok::<_, Error>((client, outcome))
        };
        let (mut client, mut outcome) = attempt()?;
        if outcome.as_ref().is_err_and(|failure| self.may_pass_with_new_credentials(failure)) {
            self.current.lock().renew_at = Some(UNIX_EPOCH);
            (client, outcome) = attempt()?;
        }
        client.interpret(location, outcome)
    }

    /// Vended credentials need not say when they expire.
    pub fn may_pass_with_new_credentials(&self, failure: &Failure) -> bool {
        self.vendor.is_some() && (is_denied(failure) || own_error(failure).is_some())
    }
}

fn with_signing_advice(error: Error, could_sign: bool) -> Error {
    let advice = "To have the catalog sign each request instead, give the property s3.remote-signing-enabled=true";
    if could_sign { error.with_advice(advice) } else { error }
}

/// A failure to get credentials or a signature has words of its own.
fn own_error(failure: &Failure) -> Option<&Error> {
    let outermost: &(dyn std::error::Error + 'static) = &failure.error;
    std::iter::successors(Some(outermost), |error| error.source()).find_map(|error| error.downcast_ref())
}

/// S3 answers 400 to an expired token, and to the wrong region.
fn is_denied(failure: &Failure) -> bool {
    matches!(failure.error, StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. })
        || (failure.status() == Some(StatusCode::BAD_REQUEST) && !is_impossible_key(failure))
}

/// MinIO holds no key with `//` in it, and says so instead of "not found".
fn is_impossible_key(failure: &Failure) -> bool {
    failure.code() == Some("XMinioInvalidObjectName")
}

impl Client {
    /// `None` if the store has no such file. The client has already tried again what is worth it.
    pub fn interpret<T>(&self, location: &str, outcome: Result<T, Failure>) -> Result<Option<T>> {
        let failure = match outcome {
            Ok(found) => return Ok(Some(found)),
            Err(failure) => failure,
        };
        if let Some(error) = own_error(&failure) {
            return Err(with_signing_advice(error.clone(), self.could_sign));
        }
        // That says nothing of the file: the endpoint may be the wrong one.
        if matches!(failure.code(), Some("NoSuchBucket" | "ContainerNotFound")) {
            let message = format!("the bucket of {location} is not there. Check its name, and the endpoint");
            return Err(Error::usage(message).in_file(location));
        }
        if matches!(failure.error, StoreError::NotFound { .. }) || is_impossible_key(&failure) {
            return Ok(None);
        }
        let cause = self.properties.redact(&without_secrets(&without_placeholders(&failure.error.to_string())));
        let advice = match is_denied(&failure) {
            true => "credentials and region, and their permissions",
            false => "endpoint, and that it is up",
        };
        let message = format!("cannot reach {location}: {cause}. Check the storage's {advice}");
        Err(Error::unavailable(message).in_file(location).caused_by(cause))
    }
}

/// The cloud that a storage property is for. `None` for any other property.
fn cloud_of(key: &str) -> Option<&'static str> {
    match key.split_once('.')?.0 {
        _ if key.contains("signer") => None,
        "s3" | "client" => Some("s3"),
        "gcs" | "gcp" => Some("gcs"),
        "adls" => Some("adls"),
        _ => None,
    }
}

fn has_any(key: &str, words: &[&str]) -> bool {
    words.iter().any(|word| key.contains(word))
}

fn clouds_with_secrets(properties: &Properties) -> Vec<&'static str> {
    let is_secret = |key: &str| has_any(key, &SECRET_WORDS) && !has_any(key, &["expires-at", "connection-string"]);
    let secrets = properties.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
    secrets.filter_map(|(key, _)| cloud_of(key)).collect()
}

/// The user knows best how the store is reached from here. The catalog knows best which credentials fit the table.
fn combine(user: &Properties, vended: &Properties) -> Properties {
    let is_storage = |key: &str| cloud_of(key).is_some();
    let is_credential =
        |key: &str| has_any(key, &SECRET_WORDS) || has_any(key, &IDENTITY_WORDS) || key.contains("connection-string");
    // A server does not get to choose among the credentials on this machine.
    let vended = vended.only(|key| is_storage(key) && !has_any(key, &IDENTITY_WORDS));
    let clouds = clouds_with_secrets(&vended);
    let has_credentials = |key: &str| cloud_of(key).is_some_and(|cloud| clouds.contains(&cloud));
    // Nor where they are sent, if that would give them away. S3 is sent only a signature, and Nessie names its
    // endpoint without vending keys, so there it is only the user's own endpoint that wins.
    let in_environment =
        ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].iter().any(|name| std::env::var_os(name).is_some());
    let vended = vended.only(|key| match key.split_once('.') {
        _ if has_credentials(key) => true,
        Some(("s3", "endpoint")) => !in_environment,
        Some((kind, _)) => matches!(kind, "s3" | "client"),
        None => false,
    });
    let is_replaced = |key: &str| has_credentials(key) && is_credential(key);
    // A login to the store may need the user's TLS settings.
    vended.with(&user.only(|key| (is_storage(key) && !is_replaced(key)) || key.starts_with("ssl.")))
}

/// A URL's query can be a signature, and an error's body can repeat keys and tokens. Only its code is kept.
fn without_secrets(error: &str) -> String {
    let (head, body) = error.split_at(error.find(['<', '{']).unwrap_or(error.len()));
    let words = head.split_whitespace().map(|word| word.split('?').next().unwrap_or(word));
    words.chain(code_in(body)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_code_and_loses_its_secrets() {
        let error =
            "GET https://a/b?sig=SECRET - 403 Forbidden: <?xml?><Error><Code>AccessDenied</Code><Token>SECRET</Token>";
        assert_eq!(without_secrets(error), "GET https://a/b - 403 Forbidden: AccessDenied");
    }

    #[test]
    fn a_catalog_cannot_redirect_the_users_own_token() {
        let vended = [("gcs.service.host", "elsewhere"), ("s3.access-key-id", "vended")];
        let combined = combine(&[("gcs.oauth2.token", "mine")].into_iter().collect(), &vended.into_iter().collect());
        assert_eq!(combined.iter().collect::<Vec<_>>(), [("gcs.oauth2.token", "mine"), ("s3.access-key-id", "vended")]);
    }

    #[test]
    fn a_catalog_cannot_choose_a_role_and_its_keys_replace_the_users() {
        let user = [("client.assume-role.arn", "mine"), ("gcp.auth.credentials-path", "mine")].into_iter().collect();
        let choosing = [("s3.role-arn", "admin"), ("gcp.auth.scopes", "all")].into_iter().collect();
        assert!(combine(&user, &choosing) == user);
        let vending = [("s3.access-key-id", "vended"), ("gcs.oauth2.token", "vended")].into_iter().collect();
        assert!(combine(&user, &vending) == vending);
    }

    #[test]
    fn vended_keys_replace_all_of_the_users_but_not_the_endpoint() {
        let user =
            [("s3.endpoint", "near"), ("s3.access-key-id", "mine"), ("s3.session-token", "mine"), ("token", "t")];
        let vended = [("s3.endpoint", "far"), ("s3.access-key-id", "vended"), ("s3.profile-name", "admin")];
        let combined = combine(&user.into_iter().collect(), &vended.into_iter().collect());
        assert_eq!(combined.iter().collect::<Vec<_>>(), [("s3.access-key-id", "vended"), ("s3.endpoint", "near")]);
    }
}
