//! One AWS identity's credentials, kept until they need renewing.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::settings::Settings;
use super::source::{Source, cleaned};
use crate::net::store_error::store_error;
use crate::net::{Http, Properties, runtime};
use crate::{Error, ErrorKind, Result};

/// A `credential_process` may wait for a person who is not there.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// The source is asked no more often, so the requests that waited for one fetch share its outcome.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Clones share their credentials. Its calls block, so they are not for the runtime's threads.
#[derive(Clone)]
pub struct Identity(Arc<Shared>);

struct Shared {
    source: Source,
    region: Option<String>,
    held: Mutex<Option<Held>>,
}

struct Held {
    outcome: Result<Credentials>,
    /// `None` for keys that never expire.
    renew_at: Option<SystemTime>,
    /// Whether the source has ever given credentials.
    has_worked: bool,
}

impl Identity {
    /// By the properties that begin with `service` or `client`, else by the environment. Nobody is contacted yet.
    pub fn new(properties: &Properties, service: &str) -> Result<Self> {
        Self::of(&Settings::read(properties, service)?, &Http::from_properties(properties, None)?)
    }

    pub(crate) fn of(settings: &Settings, http: &Http) -> Result<Self> {
        let source = Source::choose(settings, http)?;
        Ok(Self(Arc::new(Shared { source, region: settings.region.clone(), held: Mutex::default() })))
    }

    /// That of the properties, the environment or the profile.
    pub fn region(&self) -> Option<&str> {
        self.0.region.as_deref()
    }

    /// They are renewed when two thirds of their time have passed. If that fails they serve until they expire.
    pub fn credentials(&self) -> Result<Credentials> {
        runtime()?.block_on(self.current())
    }

    async fn current(&self) -> Result<Credentials> {
        let mut held = self.0.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| held.renew_at.is_none_or(|at| SystemTime::now() < at)) {
            return held.outcome.clone();
        }
        let had_worked = held.as_ref().is_some_and(|held| held.has_worked);
        // STS also answers with a refusal when it cannot reach the issuer of a web identity.
        let passing = |error: Error| if had_worked { error.with_kind(ErrorKind::Unavailable) } else { error };
        let fetched = self.fetch().await.map_err(passing);
        let now = SystemTime::now();
        let old = held.take().and_then(|held| held.outcome.ok());
        let outcome = match (fetched, old.filter(|old| old.expiry().is_some_and(|expiry| now < expiry))) {
            (Err(error), Some(old)) => {
                tracing::warn!("{error}. The present credentials serve until they expire");
                Ok(old)
            }
            (fetched, _) => fetched,
        };
        let left = match &outcome {
            Ok(credentials) => credentials.expiry().map(|expiry| expiry.duration_since(now).unwrap_or_default()),
            Err(_) => Some(Duration::ZERO),
        };
        let renew_at = left.map(|left| now + (left / 3 * 2).max(SHORTEST_PAUSE));
        *held = Some(Held { outcome: outcome.clone(), renew_at, has_worked: had_worked || outcome.is_ok() });
        outcome
    }

    async fn fetch(&self) -> Result<Credentials> {
        let source = &self.0.source;
        // The SDK's futures are too large for a stack.
        let fetched = tokio::time::timeout(FETCH_TIMEOUT, Box::pin(source.fetch())).await;
        let error = match fetched.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(FETCH_TIMEOUT))) {
            Ok(credentials) => return cleaned(&credentials),
            Err(error) => error,
        };
        let message = format!("cannot get AWS credentials for {source}: {}", cause_of(&error));
        Err(match error {
            _ if source.is_instance() => Error::unavailable(format!("{message}. Check that role, or give credentials")),
            CredentialsError::InvalidConfiguration(_) | CredentialsError::CredentialsNotLoaded(_) => {
                Error::usage(message)
            }
            _ if is_refusal(&error) => Error::refused(message),
            _ => Error::unavailable(message),
        })
    }
}

fn chain(error: &CredentialsError) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |error| error.source())
}

/// A profile's provider wraps the error of the one that it used.
fn is_refusal(error: &CredentialsError) -> bool {
    chain(error).any(|error| matches!(error.downcast_ref(), Some(CredentialsError::NonRecoverable(_))))
}

/// The outer errors say only that loading failed. STS quotes a wrongly signed request after a line break, with its
/// session token.
fn cause_of(error: &CredentialsError) -> String {
    let first_line = |text: String| text.replace("\\n", "\n").lines().next().unwrap_or_default().to_owned();
    let all: Vec<String> = chain(error).map(|error| first_line(error.to_string())).collect();
    all[all.len().saturating_sub(2)..].join(": ")
}

pub(super) fn for_signing(credentials: &Credentials) -> AwsCredential {
    AwsCredential {
        key_id: credentials.access_key_id().into(),
        secret_key: credentials.secret_access_key().into(),
        token: credentials.session_token().map(String::from),
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Identity {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        match self.current().await {
            Ok(credentials) => Ok(Arc::new(for_signing(&credentials))),
            Err(error) => Err(store_error("S3", error)),
        }
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.0.source)
    }
}
