//! Google's access tokens, for GCS, REST catalogs and Kafka.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::service_account::AccessSpecifier;
use google_cloud_auth::credentials::{
    AccessTokenCredentials, CacheableResource, CredentialsProvider, external_account, external_account_authorized_user,
    impersonated, mds, service_account, user_account,
};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use object_store::gcp::GcpCredential;
use parking_lot::Mutex;
use serde_json::Value;

use super::environment::{is_set_to_true, variable};
use super::google_key;
use super::http::{Http, HttpSettings, causes};
use super::oauth::OAuthClient;
use super::properties::Properties;
use super::runtime::runtime;
use super::store_error::store_error;
use super::token::{Token, TokenSource};
use crate::{Error, ErrorKind, Result};

const PATH_PROPERTY: &str = "gcp.auth.credentials-path";
const JSON_PROPERTY: &str = "gcp.auth.credentials-json";
const DEFAULT_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The library's own requests have no limit.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// Clones share their token, which is renewed four minutes before it expires. Its calls block, so they are not for
/// the runtime's threads.
#[derive(Clone)]
pub struct Identity(Arc<Shared>);

struct Shared {
    /// What the credentials file holds. With none, the instance's account is used.
    file: Option<Value>,
    /// Where the credentials are from, for messages.
    origin: String,
    scopes: Option<Vec<String>>,
    /// Dropped after a failure, which the library would repeat for ever.
    credentials: Mutex<Option<AccessTokenCredentials>>,
    /// Takes the place of the library's credentials.
    user_login: Option<Arc<OAuthClient>>,
}

impl Identity {
    /// By the `gcp.auth.` properties, else the application default credentials. Nobody is contacted yet.
    pub fn new(properties: &Properties) -> Result<Self> {
        // The library has no cryptography of its own. This fails only if the process has chosen already.
        #[allow(deprecated, reason = "all other TLS here is ring's too")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let path = properties.get(PATH_PROPERTY).map(PathBuf::from);
        let (origin, text) = match (properties.get(JSON_PROPERTY), path) {
            (Some(_), Some(_)) => {
                return Err(Error::usage(format!("give only one of {PATH_PROPERTY} and {JSON_PROPERTY}")));
            }
            (Some(text), None) => (format!("the property {JSON_PROPERTY}"), Some(text.to_owned())),
            (None, path) => match path.or_else(default_file) {
                Some(path) => (path.display().to_string(), Some(read(&path)?)),
                None => ("the instance's metadata server".into(), None),
            },
        };
        let file = text.map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}'))).transpose();
        let file: Option<Value> = file.map_err(|error| unusable(&origin, error))?;
        let scopes =
            properties.get("gcp.auth.scopes").map(|list| list.split(',').map(|one| one.trim().into()).collect());
        let user_login = user_login(file.as_ref(), properties)?;
        let shared = Shared { file, origin, scopes, credentials: Mutex::default(), user_login };
        let _in_runtime = runtime()?.enter();
        shared.credentials()?;
        Ok(Self(Arc::new(shared)))
    }

    /// Whether the properties name credentials.
    pub(crate) fn is_given(properties: &Properties) -> bool {
        properties.first(&[PATH_PROPERTY, JSON_PROPERTY]).is_some()
    }

    /// Tokens that Google has issued, as its own Kafka and registry clients send them. For a service account's key the
    /// library would give a JWT that it has signed itself, which only Google's APIs are known to take.
    pub fn access_tokens(&self) -> Result<Box<dyn TokenSource>> {
        let Some(key) = self.0.file.as_ref().filter(|file| file["type"] == "service_account") else {
            return Ok(Box::new(self.clone()));
        };
        let settings = google_key::exchange(key, &self.0.scopes_of_key().join(" "))
            .ok_or_else(|| unusable(&self.0.origin, "their \"private_key\" is no RSA key in PEM"))?;
        Ok(Box::new(OAuthClient::new(settings, Http::new(&HttpSettings::default())?)))
    }

    /// The service account's address, if the credentials file gives it.
    pub fn email(&self) -> Option<&str> {
        let file = self.0.file.as_ref()?;
        match file["service_account_impersonation_url"].as_str() {
            Some(url) => url.rsplit('/').next()?.split(':').next(),
            None => file["client_email"].as_str(),
        }
    }
}

impl TokenSource for Identity {
    fn token(&self) -> Result<Token> {
        Token::new(&runtime()?.block_on(self.0.token())?)
    }
}

impl Shared {
    /// The other kinds of credentials have a default of their own.
    fn scopes_of_key(&self) -> Vec<String> {
        self.scopes.clone().unwrap_or(vec![DEFAULT_SCOPE.into()])
    }

    async fn token(&self) -> Result<String> {
        if let Some(login) = self.user_login.clone() {
            let token = tokio::task::spawn_blocking(move || login.token()).await;
            return Ok(token.map_err(|error| self.no_token(&error.to_string()))??.value().into());
        }
        let headers = self.headers().await?;
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        token.map(|(_, token)| token.to_owned()).ok_or_else(|| self.no_token("the answer holds none"))
    }

    async fn headers(&self) -> Result<HeaderMap> {
        let credentials = self.credentials()?;
        let error = match tokio::time::timeout(FETCH_TIMEOUT, credentials.headers(http::Extensions::new())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => return Ok(data),
            Ok(Ok(CacheableResource::NotModified)) => self.no_token("the answer holds none"),
            Ok(Err(error)) if error.is_transient() => self.no_token(&causes(&error)),
            Ok(Err(error)) => self.no_token(&causes(&error)).with_kind(ErrorKind::Refused),
            Err(_) => self.no_token("no answer came in time"),
        };
        self.credentials.lock().take();
        Err(error)
    }

    fn no_token(&self, cause: &str) -> Error {
        let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        Error::unavailable(format!("cannot get a Google token with the credentials of {}: {cause}", self.origin))
    }

    fn credentials(&self) -> Result<AccessTokenCredentials> {
        let mut held = self.credentials.lock();
        match &*held {
            Some(credentials) => Ok(credentials.clone()),
            None => Ok(held.insert(self.build()?).clone()),
        }
    }

    /// The library tells the kinds of file apart only when it finds the file itself.
    fn build(&self) -> Result<AccessTokenCredentials> {
        // The builders have no trait in common.
        macro_rules! scoped {
            ($builder:expr) => {
                match self.scopes.clone() {
                    Some(scopes) => $builder.with_scopes(scopes).build_access_token_credentials(),
                    None => $builder.build_access_token_credentials(),
                }
            };
        }
        let Some(mut file) = self.file.clone() else {
            return scoped!(instance()?).map_err(|error| unusable(&self.origin, error));
        };
        let built = match file["type"].as_str() {
            Some("service_account") => {
                // The library demands it, though no token depends on it.
                if file["project_id"].is_null() {
                    file["project_id"] = "".into();
                }
                let scopes = AccessSpecifier::from_scopes(self.scopes_of_key());
                service_account::Builder::new(file).with_access_specifier(scopes).build_access_token_credentials()
            }
            Some("external_account") if needs_a_forbidden_instance(&file) => {
                let cause = "they need AWS's instance metadata, which AWS_EC2_METADATA_DISABLED forbids";
                return Err(unusable(&self.origin, cause));
            }
            Some("external_account") => scoped!(external_account::Builder::new(file)),
            Some("external_account_authorized_user") => {
                external_account_authorized_user::Builder::new(file).build_access_token_credentials()
            }
            Some("authorized_user") => scoped!(user_account::Builder::new(file)),
            Some("impersonated_service_account") => scoped!(impersonated::Builder::new(file)),
            _ => return Err(unusable(&self.origin, "their \"type\" is missing or unknown")),
        };
        built.map_err(|error| unusable(&self.origin, error))
    }
}

/// The library's HTTP takes no settings, so a user's login that needs the `ssl.` properties goes through ours.
fn user_login(file: Option<&Value>, properties: &Properties) -> Result<Option<Arc<OAuthClient>>> {
    let needs_own_tls = properties.first(&["ssl.cabundle", "ssl.client.cert"]).is_some();
    let user = file.filter(|file| needs_own_tls && file["type"] == "authorized_user");
    let Some(mut settings) = user.and_then(google_key::refresh) else { return Ok(None) };
    settings.form.extend(properties.get("gcp.auth.scopes").map(|list| ("scope".into(), list.replace(',', " "))));
    Ok(Some(Arc::new(OAuthClient::new(settings, Http::from_properties(properties, None)?))))
}

/// The file of the application default credentials.
fn default_file() -> Option<PathBuf> {
    let of_gcloud = || Some(std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"));
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    named.or_else(|| of_gcloud().filter(|path| path.exists()))
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| unusable(&path.to_string_lossy(), error))
}

fn instance() -> Result<mds::Builder> {
    if is_set_to_true("NO_GCE_CHECK") {
        return Err(Error::usage(format!(
            "no Google credentials were found. Set GOOGLE_APPLICATION_CREDENTIALS, or give the property {PATH_PROPERTY}"
        )));
    }
    // The library reads only GCE_METADATA_HOST, which beats these older names.
    Ok(match variable("GCE_METADATA_ROOT").or_else(|| variable("GCE_METADATA_IP")) {
        Some(host) => mds::Builder::default().with_endpoint(format!("http://{host}")),
        None => mds::Builder::default(),
    })
}

/// An external account on AWS asks the instance for whatever the environment lacks.
fn needs_a_forbidden_instance(file: &Value) -> bool {
    let is_on_aws = file["credential_source"]["environment_id"].as_str().is_some_and(|id| id.starts_with("aws"));
    let has_keys = variable("AWS_ACCESS_KEY_ID").is_some() && variable("AWS_SECRET_ACCESS_KEY").is_some();
    let has_region = variable("AWS_REGION").is_some() || variable("AWS_DEFAULT_REGION").is_some();
    is_on_aws && is_set_to_true("AWS_EC2_METADATA_DISABLED") && !(has_keys && has_region)
}

fn unusable(origin: &str, cause: impl fmt::Display) -> Error {
    Error::usage(format!("cannot use the Google credentials of {origin}: {cause}"))
}

#[async_trait::async_trait]
impl object_store::CredentialProvider for Identity {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        match self.0.token().await {
            Ok(bearer) => Ok(Arc::new(GcpCredential { bearer })),
            Err(error) => Err(store_error("GCS", error)),
        }
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.origin)
    }
}
