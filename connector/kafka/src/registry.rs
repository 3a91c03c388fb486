//! A schema registry with Confluent's API. Each request is sent once: the worker's policy does the retrying.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use laketail_changelog::net::{self, Http, HttpSettings, Method, StatusCode, Url};
use laketail_pipeline::{Error, Kind, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::config::TopicOptions;

const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_REASON: usize = 2000;

/// It prints as its URL, with no user or password.
pub struct Registry {
    http: Http,
    /// With no user or password.
    url: Url,
    authorization: Option<String>,
}

pub enum Lookup {
    Found(Value),
    Missing,
    /// This user may not read schemas by id.
    Forbidden,
}

/// A registry's URL and its CA file.
type Address = (String, Option<PathBuf>);

impl Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

impl Registry {
    /// Tables that name the same registry share a client. Nobody is contacted yet.
    pub fn shared(url: &str, options: &TopicOptions) -> Result<Arc<Self>> {
        let ca_file = options.schema_registry_ca.as_deref();
        static ALL: Mutex<BTreeMap<Address, Arc<Registry>>> = Mutex::new(BTreeMap::new());
        let address = (url.to_owned(), ca_file.map(PathBuf::from));
        let mut all = ALL.lock();
        if let Some(known) = all.get(&address) {
            return Ok(known.clone());
        }
        let registry = Self::new(url, ca_file).map_err(|error| {
            error.with_advice("Write --schema-registry as https://USER:PASSWORD@HOST, and name a PEM file as its CA")
        })?;
        Ok(all.entry(address).or_insert(Arc::new(registry)).clone())
    }

    fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let not_valid = || Error::usage("the registry's URL is not valid");
        let mut url =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(not_valid)?;
        if [Some(url.path()), url.query(), url.fragment()].iter().flatten().any(|part| part.contains('@')) {
            return Err(Error::usage("a / ? or # in the registry's password must be percent-encoded"));
        }
        let authorization = net::basic_authorization(&url);
        url.set_username("").and(url.set_password(None)).map_err(|()| not_valid())?;
        let mut settings = HttpSettings::default();
        settings.timeout = Some(TIMEOUT);
        settings.ca_file = ca_file.map(PathBuf::from);
        Ok(Self { http: Http::new(&settings)?, url, authorization })
    }

    /// A schema that is already there keeps its id.
    pub fn register(&self, subject: &str, schema: &Value) -> Result<u32> {
        let body = json!({"schema": schema.to_string()});
        let reply = self.call(Method::POST, &["subjects", subject, "versions"], Some(body))?;
        let answer = self.accept(reply, &format!("a new schema for {subject}"))?;
        answer["id"].as_u64().and_then(|id| id.try_into().ok()).ok_or_else(|| self.strange())
    }

    pub fn look_up(&self, id: u32) -> Result<Lookup> {
        self.get_schema(&["schemas", "ids", &id.to_string()])
    }

    pub fn latest(&self, subject: &str) -> Result<Lookup> {
        self.get_schema(&["subjects", subject, "versions", "latest"])
    }

    fn get_schema(&self, path: &[&str]) -> Result<Lookup> {
        match self.call(Method::GET, path, None)? {
            (StatusCode::NOT_FOUND, _) => Ok(Lookup::Missing),
            (StatusCode::FORBIDDEN, _) => Ok(Lookup::Forbidden),
            reply => {
                let answer = self.accept(reply, "a schema")?;
                let text = answer["schema"].as_str().ok_or_else(|| self.strange())?;
                // A schema of another kind, such as Protobuf, is no JSON.
                Ok(Lookup::Found(serde_json::from_str(text).unwrap_or_default()))
            }
        }
    }

    /// `None` if it has no such id.
    pub fn schema(&self, id: u32) -> Result<Option<Value>> {
        match self.look_up(id)? {
            Lookup::Found(schema) => Ok(Some(schema)),
            Lookup::Missing => Ok(None),
            Lookup::Forbidden => Err(self.denied(StatusCode::FORBIDDEN)),
        }
    }

    /// Proves the URL and the login, and registers nothing.
    pub fn try_listing(&self) -> Result<()> {
        let subjects = self.accept(self.call(Method::GET, &["subjects"], None)?, "to list its subjects")?;
        if subjects.is_array() { Ok(()) } else { Err(self.strange()) }
    }

    fn call(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<(StatusCode, Value)> {
        let mut url = self.url.clone();
        url.path_segments_mut().map_err(|()| self.strange())?.pop_if_empty().extend(path);
        let mut headers = Vec::new();
        headers.extend(self.authorization.as_deref().map(|value| ("authorization", value)));
        headers.extend(body.is_some().then_some(("content-type", "application/vnd.schemaregistry.v1+json")));
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let request = net::request(method, url.as_str(), &headers, body.as_bytes())?;
        let reply = self.http.send_once(&format!("the schema registry {self}"), request);
        let reply = reply.map_err(|error| Error::from(error).with_advice("Check that it is up, and its CA"))?;
        Ok((reply.status, serde_json::from_slice(&reply.body).unwrap_or_default()))
    }

    /// `what` was asked for.
    fn accept(&self, (status, answer): (StatusCode, Value), what: &str) -> Result<Value> {
        let reason: String = answer["message"].as_str().unwrap_or_default().chars().take(LONGEST_REASON).collect();
        let answered = format!("the schema registry {self} answered {status} {reason}");
        match status {
            StatusCode::OK => Ok(answer),
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                Err(Error::decision(format!("the schema registry refuses {what}: {reason}"))
                    .with_advice("Relax the subject's compatibility, or reload into a new topic"))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.denied(status)),
            StatusCode::NOT_FOUND => {
                Err(Error::usage(format!("{self} answered {status}"))
                    .with_advice("Check the path in --schema-registry"))
            }
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Err(Error::new(Kind::Unavailable, answered)),
            _ if status.is_server_error() => Err(Error::new(Kind::Unavailable, answered)),
            _ => Err(Error::failed(answered.trim_end()).with_advice("Check --schema-registry")),
        }
    }

    fn denied(&self, status: StatusCode) -> Error {
        Error::failed(format!("the schema registry {self} answered {status}"))
            .with_advice("Check the user and password in its URL")
    }

    fn strange(&self) -> Error {
        Error::failed(format!("{self} does not answer as a schema registry does"))
            .with_advice("Check --schema-registry")
    }
}
